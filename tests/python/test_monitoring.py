"""`identify` as a long-running process: the manual's commands, SIGHUP, SIGKILL and the status."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import rfprint
from support import BUILD_DIRECTORY, SOURCE_DIRECTORY, TemporaryDirectoryTestCase, to_iq_pairs

PIPE_ARGUMENTS = "- --format ci16_le --rate 20e6 --threads 1"
ENVIRONMENT = os.environ | {"PATH": f"{BUILD_DIRECTORY}:{os.environ['PATH']}"}


def parse_complete_lines(text: str) -> list[Any]:
    return [json.loads(line) for line in text.split("\n")[:-1]]


def select_alerts(lines: list[Any]) -> list[Any]:
    return [line for line in lines if line["event"] == "alert"]


def write_roster(addresses: list[str]) -> None:
    Path("roster.csv").write_text("".join(f"{address},{address}\n" for address in addresses))


class ManualTest(TemporaryDirectoryTestCase):
    def test_commands_lead_from_an_empty_roster_to_an_accepted_alert(self) -> None:
        page = (SOURCE_DIRECTORY / "docs/monitoring.md").read_text()
        script = "".join(re.findall(r"^```sh\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
        result = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", script],
            capture_output=True,
            text=True,
            env=ENVIRONMENT,
        )
        self.assertEqual(result.returncode, 0, result.stderr)

        impersonation, unknown = parse_complete_lines(Path("site/alerts.jsonl").read_text())
        self.assertEqual(impersonation["kind"], "impersonation")
        self.assertEqual(unknown["kind"], "unknown_transmitter")
        for alert in (impersonation, unknown):
            self.assertEqual(result.stdout.count(f'"id":"{alert["id"]}"'), 1)
            self.assertEqual(alert["wifi_channel"], 6)
            pcap = (Path(alert["evidence"]) / "suspect.pcap").read_bytes()
            self.assertIn(bytes.fromhex(alert["mac"].replace(":", "")), pcap)
        model, monday = rfprint.load_model("site.model"), rfprint.load("monday")
        self.assertEqual([e["id"] for e in rfprint.monitor(model, monday)], [impersonation["id"]])
        self.assertEqual([len(rfprint.monitor(model, monday, state="s")) for _ in range(2)], [1, 0])
        example = json.loads(re.findall(r"^```json\n(.*?)^```", page, re.DOTALL | re.MULTILINE)[0])
        self.assertEqual(list(example), list(impersonation))
        self.assertIn("they are from another radio", result.stdout)
        self.assertIn("LO leakage", Path("alert.html").read_text())
        lines = self.run_json_command("identify site.model tuesday")
        self.assertEqual(select_alerts(lines), [])

        # Accepting an impersonation alert gives its device a second fingerprint.
        evidence = impersonation["evidence"]
        self.run_command(f"enroll site.model --accept {evidence} -o accepted.model")
        self.assertEqual(select_alerts(self.run_json_command("identify accepted.model monday")), [])
        self.assert_command_fails(f"enroll site.model {evidence} --name x -o x", "--accept", 2)
        self.assert_command_fails(
            f"enroll site.model --accept {unknown['evidence']} -o x", "--name", 2
        )
        self.assert_command_fails("compare site.model site -o x.html", "cannot read alert.json")
        self.assert_command_fails("identify site.model monday --evidence-mib 1", "--state", 2)

    def test_service_command_line_parses(self) -> None:
        unit = (SOURCE_DIRECTORY / "tools/systemd/rfprint.service").read_text().replace("\\\n", "")
        command = re.findall(r"^ExecStart=(.*)", unit, re.MULTILINE)[0]
        radio = re.findall(r'^Environment="RFPRINT_INPUT=(.*)"', unit, re.MULTILINE)[0]
        # The parser reports an unexpected argument last, and the command does not run.
        arguments = shlex.split(command.replace("$RFPRINT_INPUT", radio))[2:]
        self.assert_command_fails(
            " ".join([*arguments, "--sentinel"]), "argument was not expected: --sentinel", 2
        )


class ProcessTest(TemporaryDirectoryTestCase):
    """Three devices are enrolled. The traffic adds two unknown ones, and two impostors."""

    ALERT_COUNT = 4

    def setUp(self) -> None:
        super().setUp()
        training = rfprint.simulate(3, 30, 0, seed=5, placement="ml")
        self.addresses = training.labels[:3]
        write_roster(self.addresses)
        model = rfprint.train(rfprint.detect(training.samples, training.rate), devices="roster.csv")
        rfprint.save(model, "model")
        traffic = rfprint.simulate(7, 20, 1, seed=5, placement="ml", impostors=2)
        self.traffic = to_iq_pairs(traffic.samples, "<i2").tobytes()
        self.frame_count = len(traffic.starts)

    def start_monitor(self, options: str) -> "subprocess.Popen[bytes]":
        process = subprocess.Popen(
            [BUILD_DIRECTORY / "rfprint", *f"identify model {PIPE_ARGUMENTS} {options}".split()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self.enterContext(process)
        watchdog = threading.Timer(60, process.kill)
        watchdog.start()
        self.addCleanup(watchdog.cancel)
        self.addCleanup(process.kill)
        return process

    def write_samples(self, process: "subprocess.Popen[bytes]", data: bytes) -> None:
        assert process.stdin is not None
        process.stdin.write(data)
        process.stdin.flush()

    def read_lines(self, process: "subprocess.Popen[bytes]") -> Iterator[Any]:
        assert process.stdout is not None
        return map(json.loads, process.stdout)

    def test_sigkill_loses_and_repeats_no_printed_alert(self) -> None:
        # The kills are spread over the time from the first frame until after the last commit.
        for delay_ms in (0, 2, 4, 7, 10, 15, 25, 50):
            shutil.rmtree("state", ignore_errors=True)
            printed = []
            for is_killed in (True, False):
                process = self.start_monitor("--state state --alerts-only")
                if is_killed:
                    self.write_samples(process, self.traffic)
                    time.sleep(delay_ms / 1000)
                    process.kill()
                output = process.communicate(None if is_killed else self.traffic)[0]
                printed += select_alerts(parse_complete_lines(output.decode()))
            self.assertEqual(process.returncode, 0)
            logged = parse_complete_lines(Path("state/alerts.jsonl").read_text())
            self.assertEqual(printed, [alert for alert in logged if alert in printed])
            self.assertEqual(len({alert["mac"] for alert in logged}), self.ALERT_COUNT)
            self.assertEqual(len(logged), self.ALERT_COUNT)
            for alert in logged:
                self.assertGreater(len(rfprint.load(f"{alert['evidence']}/suspect.packets")), 0)
            self.assertEqual(list(Path("state").rglob("*.part")), [])

    def test_sighup_reloads_without_losing_a_frame_or_repeating_an_alert(self) -> None:
        process = self.start_monitor("--devices roster.csv --state state")
        lines = self.read_lines(process)
        received = []

        def read_until(event: str) -> Any:
            for line in lines:
                received.append(line)
                if line["event"] == event:
                    return line
            raise AssertionError(f"the output ended before a '{event}' line")

        # Each part ends inside a frame, and gives less output than a pipe holds.
        third = len(self.traffic) // 12 * 4
        self.write_samples(process, self.traffic[:third])
        read_until("frame")
        self.assert_command_fails(
            "identify model model --state state", "another process is using this directory"
        )
        Path("roster.csv").write_text("name,address\nbroken,02:00\n")
        process.send_signal(signal.SIGHUP)
        self.assertFalse(read_until("reload")["ok"])
        self.write_samples(process, self.traffic[third : 2 * third])
        write_roster(self.addresses[:2])
        process.send_signal(signal.SIGHUP)
        self.assertTrue(read_until("reload")["ok"])
        reload_index = len(received)
        self.write_samples(process, self.traffic[2 * third :])
        assert process.stdin is not None
        process.stdin.close()
        received += lines

        self.assertEqual(process.wait(), 0)
        self.assertEqual(sum(line.get("fcs_ok", False) for line in received), self.frame_count)
        self.assertEqual(len(select_alerts(received)), self.ALERT_COUNT)
        for part, expected in ((received[:reload_index], True), (received[reload_index:], False)):
            self.assertEqual(
                any(line.get("trusted") for line in part if line.get("mac") == self.addresses[2]),
                expected,
            )

    def test_status_reveals_a_silent_antenna_and_a_stalled_input(self) -> None:
        process = self.start_monitor("--alerts-only --status-interval 0.02")
        noise = np.random.default_rng(1).normal(0, 100, 2 * 1_000_000).astype("<i2").tobytes()
        self.write_samples(process, self.traffic * 2 + noise)
        states = []
        for line in self.read_lines(process):
            self.assertIn(line["event"], ("alert", "status"))
            if line["event"] == "status" and line["receiver"] not in states:
                states.append(line["receiver"])
            if "stalled" in states:
                break
        self.assertEqual(states, ["ok", "silent", "stalled"])
