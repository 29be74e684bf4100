"""Tests of the functions in the rfprint package."""

import os
import signal
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path
from typing import Any

import numpy as np
import rfprint
import scipy.signal
import torch
from support import (
    SOURCE_DIRECTORY,
    TemporaryDirectoryTestCase,
    simulate_bursts,
    simulate_capture,
    to_iq_pairs,
)


def simulate_packets(devices: int = 3, frames: int = 40, **options: Any) -> rfprint.Packets:
    return rfprint.detect(simulate_capture(devices, frames, **options).samples, 20e6)


class PackageTest(TemporaryDirectoryTestCase):
    def test_identify_example_flags_the_unknown_transmitter(self) -> None:
        example = SOURCE_DIRECTORY / "examples/identify.py"
        output = subprocess.check_output([sys.executable, example], text=True)
        self.assertEqual(
            [line.split()[-1] for line in output.splitlines()[:6]], ["known"] * 5 + ["unknown"]
        )

    def test_results_match_the_command_line(self) -> None:
        rfprint.save(simulate_packets(), "train")
        rfprint.save(simulate_packets(4, 5, location=1), "test")
        self.run_command("train train -o model")
        model, test = rfprint.train(rfprint.load("train")), rfprint.load("test")
        rfprint.save(model, "python_model")
        self.assertEqual(Path("model").read_bytes(), Path("python_model").read_bytes())
        verdicts = rfprint.identify(rfprint.load_model("model"), test)
        lines = self.run_json_command("identify model test")
        self.assertEqual(verdicts.names, [line["device"] for line in lines])
        self.assertEqual(
            [rfprint.VERDICTS[v] for v in verdicts.verdict], [line["verdict"] for line in lines]
        )
        self.assertEqual(test.records(), self.run_json_command("detect test"))
        self.assertEqual(
            rfprint.evaluate(model, test), self.run_json_command("eval model test --json")[0]
        )
        self.run_command("features test --model model -o rows.npy")
        np.testing.assert_array_equal(rfprint.embed(model, test).values, np.load("rows.npy"))
        with self.assertRaises(FileExistsError):
            rfprint.save(model, "model")

    def test_identify_keeps_no_state_between_calls(self) -> None:
        model, packets = rfprint.train(simulate_packets()), simulate_packets(3, 5, location=1)
        first, second = rfprint.identify(model, packets), rfprint.identify(model, packets)
        np.testing.assert_array_equal(second.llr, first.llr)

    def test_enrol_returns_a_new_model(self) -> None:
        model, packets = rfprint.train(simulate_packets()), simulate_packets(4, 20, location=1)
        fourth_device = packets.where([label.endswith("4") for label in packets.labels])
        new_model = rfprint.enrol(model, fourth_device, name="guest", remove=model.devices[0])
        self.assertEqual(new_model.devices, [*model.devices[1:], "guest"])
        verdicts = rfprint.identify(new_model, simulate_packets(4, 1, location=2))
        self.assertEqual(verdicts.names[3], "guest")

    def test_detect_reads_arrays_without_copying(self) -> None:
        x, y = simulate_bursts(frames=100)
        expected = rfprint.features(rfprint.detect(x)).values
        _, density = scipy.signal.welch(x[0], nperseg=64, detrend=False, return_onesided=False)
        self.assertGreater(np.corrcoef(np.fft.fftshift(density), expected[0])[0, 1], 0.999)
        strided = np.repeat(x, 2, 1)[:, ::2]
        strided.flags.writeable = False
        for array in (strided, torch.from_numpy(x), np.asfortranarray(to_iq_pairs(x, "<i2"))):
            tracemalloc.start()
            packets = rfprint.detect(array, device=y)
            self.assertLess(tracemalloc.get_traced_memory()[1], x.nbytes / 10)
            tracemalloc.stop()
            np.testing.assert_array_equal(rfprint.features(packets).values, expected)
        np.testing.assert_array_equal(packets.samples(7), x[7])
        self.assertFalse(expected.flags.owndata)

    def test_wifi_channel_selects_channels_of_a_wideband_array(self) -> None:
        capture = simulate_capture(3, 2, wifi_channel=[1, 6, 11])
        for wifi_channel, expected in (("all", [1, 6, 11]), ([11, 1], [1, 11]), (6, [6])):
            packets = rfprint.detect(
                capture.samples, capture.rate, freq=capture.freq, wifi_channel=wifi_channel
            )
            self.assertEqual(sorted(packets["wifi_channel"]), sorted(2 * expected))

    def test_errors_name_the_parameter_and_no_flag(self) -> None:
        packets = simulate_packets(2, 1)
        for expected_message, call in (
            ("`rate", lambda: rfprint.detect(simulate_capture().samples)),
            ("setting 'epoch'", lambda: rfprint.train(packets, epoch=3)),
            ("no such file", lambda: rfprint.load("absent")),
            ("NaN", lambda: rfprint.detect(np.full((3, 99), np.nan, "c8"))),
            ("devices", lambda: rfprint.simulate(0)),
            ("frames per device is 0", lambda: rfprint.simulate(frames=0)),
            ("invalid backend 'gpu'", lambda: rfprint.features(packets, backend="gpu")),
            ("invalid kind 'mel'", lambda: rfprint.features(packets, "mel")),
            ("mask has 1 elements; expected 2", lambda: packets.where([True])),
            ("with `backend`", lambda: rfprint.detect(np.ones((3, 99), "c8"), device="cuda")),
            ("with `backend`", lambda: rfprint.train(packets, device=torch.device("cpu"))),
            ("`epochs` of type Packets", lambda: rfprint.train(packets, epochs=packets)),
            ("`rate` is .*expected a value of type number", lambda: rfprint.load("a", rate="20")),
            ("count is 0", lambda: rfprint.set_threads(0)),
        ):
            with self.subTest(expected_message):
                with self.assertRaisesRegex(rfprint.Error, expected_message) as context:
                    call()
                self.assertNotIn("--", str(context.exception))

    def test_log_level_follows_message_severity(self) -> None:
        model = rfprint.train(simulate_packets())
        with self.assertLogs("rfprint", "INFO") as logs:
            rfprint.enrol(model, simulate_packets(4, 20, location=1))
        self.assertIn("INFO", [record.levelname for record in logs.records])
        # An adversarial recipe cannot learn channel invariance from a single location.
        with self.assertLogs("rfprint", "WARNING") as logs:
            rfprint.train(simulate_packets(), "dann", epochs=1, batch=16)
        self.assertIn("`augment=stored`", "\n".join(logs.output))

    def test_sigint_stops_training_with_the_gil_released(self) -> None:
        packets = simulate_packets()
        # The timer thread can run only if training has released the GIL.
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        with self.assertRaises(KeyboardInterrupt):
            rfprint.train(packets, "cvcnn", epochs=100_000)
        self.assertEqual(len(rfprint.train(packets).devices), 3)
