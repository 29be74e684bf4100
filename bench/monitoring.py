"""Measures the monitor in a simulated office, through the receiver and the command line.

Usage: python bench/monitoring.py PROGRAM [SEED...]

For each seed it replays a week of 30 genuine devices, 5 of which rotate their addresses,
and then attacks, which it also times. The week needs about 1.5 GB in the temporary directory.
"""

from __future__ import annotations

import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import rfprint

DEVICE_COUNT = 30
ROTATING_COUNT = 5
DAY_COUNT = 7
MOVES_PER_DAY = 4
FRAMES_PER_LOCATION = 40
# Each device sends one frame in each round. Rounds are closer together than any of the monitor's
# timeouts, so evidence accumulates over a location's frames as it does in dense traffic.
ROUND_SECONDS = 61
ROGUE_COUNT = 25
IMPOSTOR_COUNT = 15
ATTACK_FRAMES = 30


class Office:
    def __init__(self, program: str, seed: int, directory: Path) -> None:
        self.program, self.seed, self.directory = program, seed, directory
        capture = self.simulate_capture("training", DEVICE_COUNT, 100, first_location=0, day=0)
        annotations = json.loads(capture.read_text())["annotations"][:DEVICE_COUNT]
        self.addresses = [annotation["core:label"] for annotation in annotations]
        rows = [
            f"d{index},{address},{index < ROTATING_COUNT}\n"
            for index, address in enumerate(self.addresses)
        ]
        (directory / "roster.csv").write_text("name,address,any_address\n" + "".join(rows))
        self.run_command("train", capture, "--devices", "roster.csv", "-o", "model")

    def run_command(self, *arguments: Any) -> str:
        command = [self.program, *map(str, arguments)]
        return subprocess.run(
            command, cwd=self.directory, check=True, capture_output=True, text=True
        ).stdout

    def simulate_capture(
        self, name: str, device_count: int, frame_count: int, **options: int
    ) -> Path:
        self.run_command(
            *("simulate", "-o", name, "--preset", "office", "--seed", self.seed, "--locations", 1),
            *("--devices", device_count, "--frames", frame_count),
            *(f"--{option.replace('_', '-')}={value}" for option, value in options.items()),
        )
        return next((self.directory / name).glob("*.sigmf-meta"))


def spread_rounds(capture: Path, start: datetime) -> None:
    """Dates `capture`, and inserts a recorded gap before each round of frames."""
    metadata = json.loads(capture.read_text())
    rate = metadata["global"]["core:sample_rate"]
    first_segment = metadata["captures"][0] | {"core:datetime": f"{start:%Y-%m-%dT%H:%M:%S}Z"}
    metadata["captures"] = [first_segment | {"core:global_index": 0}]
    first_frames = metadata["annotations"][DEVICE_COUNT::DEVICE_COUNT]
    for number, annotation in enumerate(first_frames, 1):
        metadata["captures"].append(
            {
                "core:sample_start": annotation["core:sample_start"] - 280,
                "core:global_index": int(number * ROUND_SECONDS * rate),
                "core:frequency": first_segment["core:frequency"],
            }
        )
    capture.write_text(json.dumps(metadata))


def measure_week(office: Office) -> str:
    captures = []
    start = datetime(2027, 1, 4, tzinfo=UTC)
    for index in range(DAY_COUNT * MOVES_PER_DAY):
        day = 1 + index // MOVES_PER_DAY
        capture = office.simulate_capture(
            f"week-{index}",
            DEVICE_COUNT,
            FRAMES_PER_LOCATION,
            first_location=1 + index,
            day=day,
            rotating_devices=ROTATING_COUNT,
        )
        spread_rounds(capture, start + timedelta(days=index / MOVES_PER_DAY))
        captures.append(str(capture))
    command = [
        office.program,
        "identify",
        "model",
        *captures,
        "--state=week",
    ]
    counts: Counter[str] = Counter()
    peak_memory_mb: dict[str, float] = {}
    with subprocess.Popen(command, cwd=office.directory, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        for line in map(json.loads, process.stdout):
            counts[line["event"]] += 1
            if line["event"] in ("alert", "drift"):
                print(json.dumps(line), file=sys.stderr)
            status = Path(f"/proc/{process.pid}/status")
            if line["event"] == "status" and (
                memory := re.search(r"RssAnon:\s*(\d+)", status.read_text())
            ):
                date = line["utc"][:10]
                peak_memory_mb[date] = max(peak_memory_mb.get(date, 0), int(memory[1]) / 1000)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)
    return (
        f"{counts['frame']} frames, {counts['alert']} false alerts, {counts['drift']} drift "
        f"reports; peak MB on each day: {' '.join(f'{mb:.1f}' for mb in peak_memory_mb.values())}"
    )


def measure_attacks(office: Office) -> str:
    """Counts the attackers that raise an alert within their ATTACK_FRAMES frames."""
    capture = office.simulate_capture(
        "attack",
        DEVICE_COUNT + ROGUE_COUNT + IMPOSTOR_COUNT,
        ATTACK_FRAMES,
        first_location=100,
        day=DAY_COUNT + 1,
        impostors=IMPOSTOR_COUNT,
        rotating_devices=ROTATING_COUNT,
    )
    output = office.run_command("identify", "model", capture, "--alerts-only")
    annotations = json.loads(capture.read_text())["annotations"]
    rogues = {entry["core:label"] for entry in annotations[DEVICE_COUNT:][:ROGUE_COUNT]}
    alerted = {(alert["kind"], alert["mac"]) for alert in map(json.loads, output.splitlines())}
    rogue_count = sum(("unknown_transmitter", address) in alerted for address in rogues)
    victims = office.addresses[:IMPOSTOR_COUNT]
    impostor_count = sum(("impersonation", address) in alerted for address in victims)
    return (
        f"{rogue_count} of {ROGUE_COUNT} rogues and {impostor_count} of {IMPOSTOR_COUNT} impostors "
        f"alerted, and {len(output.splitlines()) - rogue_count - impostor_count} other alerts"
    )


def measure_cpu_seconds(call: Callable[[], object]) -> float:
    """Returns the shortest processor time of several calls."""
    durations = []
    for _ in range(7):
        start = time.process_time()
        call()
        durations.append(time.process_time() - start)
    return min(durations)


def measure_overhead(office: Office, capture_name: str) -> str:
    """Compares the monitor's time with that of receiving and identifying, on one thread."""
    rfprint.set_threads(1)
    model = rfprint.load_model(office.directory / "model")
    capture = office.directory / capture_name
    packets = rfprint.load(capture)
    receive_seconds = measure_cpu_seconds(lambda: rfprint.load(capture))
    identify_seconds = measure_cpu_seconds(lambda: rfprint.identify(model, packets))
    added_seconds = measure_cpu_seconds(lambda: rfprint.monitor(model, packets)) - identify_seconds
    state_seconds = measure_cpu_seconds(
        lambda: rfprint.monitor(model, packets, state=tempfile.mkdtemp(dir=office.directory))
    )
    total_seconds = receive_seconds + identify_seconds
    return (
        f"{capture_name}: {1e6 * total_seconds / len(packets):.0f} us a frame; the monitor adds "
        f"{added_seconds / total_seconds:.1%}, or "
        f"{(state_seconds - identify_seconds) / total_seconds:.1%} with a new state directory"
    )


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for seed in map(int, sys.argv[2:] or ["201"]):
        with tempfile.TemporaryDirectory() as directory:
            office = Office(str(Path(sys.argv[1]).resolve()), seed, Path(directory))
            print(f"seed {seed}: {measure_week(office)}; {measure_attacks(office)}", flush=True)
            for capture_name in ("training", "attack"):
                print(measure_overhead(office, capture_name), flush=True)


if __name__ == "__main__":
    main()
