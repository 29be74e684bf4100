"""Measures the default recipe on real WiSig rows and on simulated devices."""

from __future__ import annotations

import argparse
import logging
from collections.abc import Callable, Iterator
from pathlib import Path

import rfprint
import simulated_accuracy
import wisig_accuracy

REAL_PARTS = ["receivers", "days"]
SIMULATED_PARTS = ["office", "hundred", "curve"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wisig", type=Path, help="the directory of receivers.npz and days.npz")
    parser.add_argument("--parts", nargs="+", choices=REAL_PARTS + SIMULATED_PARTS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[201, 202, 203])
    parser.add_argument("--locations", type=int, default=35, help="test locations of the office")
    parser.add_argument("--threads", type=int, help="CPU threads; all cores by default")
    options = parser.parse_args()
    parts = options.parts or (REAL_PARTS if options.wisig else []) + SIMULATED_PARTS
    if options.wisig is None and set(parts) & set(REAL_PARTS):
        parser.error("the parts receivers and days need --wisig")
    logging.disable(logging.WARNING)
    if options.threads is not None:
        rfprint.set_threads(options.threads)

    # The recipe was tuned on the transmitters of even index, and on day 2.
    measurements: dict[str, Callable[[], Iterator[tuple[str, str]]]] = {
        "receivers": lambda: wisig_accuracy.measure_receivers(
            options.wisig, parity=1, subset_count=10
        ),
        "days": lambda: wisig_accuracy.measure_days(options.wisig, 3, ["robust", "cvcnn"]),
        "office": lambda: simulated_accuracy.measure_office(options.seeds, options.locations),
        "hundred": lambda: simulated_accuracy.measure_large_deployment(options.seeds),
        "curve": lambda: simulated_accuracy.measure_snr_curve(options.seeds),
    }
    print("| Data | Measure | Per cent |\n| --- | --- | --- |")
    for part in parts:
        for name, value in measurements[part]():
            print(
                f"| {'WiSig' if part in REAL_PARTS else 'Simulated'} | {name} | {value} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
