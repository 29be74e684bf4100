"""Tests wideband captures that NumPy mixes from recordings at 20 MS/s."""

import struct
import subprocess
import unittest
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from support import (
    BUILD_DIRECTORY,
    DATA_DIRECTORY,
    TemporaryDirectoryTestCase,
    simulate_capture,
    to_iq_pairs,
    write_sigmf,
)

CENTER_HZ = 2437e6


def get_channel_hz(wifi_channel: int) -> float:
    return 2407e6 + 5e6 * wifi_channel


def mix_channels(recordings: dict[int, NDArray[Any]], gain_db: float = 0) -> NDArray[Any]:
    """Returns the sum at 80 MS/s, with a peak of 0.9. `gain_db` applies to the first recording."""
    length = -(-max(len(samples) for samples in recordings.values()) // 4096) * 4096
    spectrum = np.zeros(4 * length, complex)
    bins = np.fft.fftfreq(length, 1 / length).round().astype(int)
    for index, (wifi_channel, samples) in enumerate(recordings.items()):
        gain = 10 ** (gain_db / 20 if index == 0 else 0) / np.abs(samples).max()
        shift = round((get_channel_hz(wifi_channel) - CENTER_HZ) / 20e6 * length)
        spectrum[bins + shift] += gain * np.fft.fft(samples, length)
    mixed = np.fft.ifft(spectrum)
    return 0.9 * mixed / np.abs(mixed).max()


def write_wideband(samples: NDArray[Any], annotations: Any = ()) -> None:
    captures = [{"core:sample_start": 0, "core:frequency": CENTER_HZ}]
    data = to_iq_pairs(samples, "<i2").tobytes()
    write_sigmf("wide", data, "ci16_le", captures, annotations, sample_rate=80e6)


class WidebandTest(TemporaryDirectoryTestCase):
    def detect_frames(self, arguments: str) -> list[tuple[Any, ...]]:
        lines = self.run_json_command(f"detect {arguments}")
        return [(line["wifi_channel"], line["mac"], line["label"]) for line in lines]

    def test_outputs_and_labels_carry_the_channel_of_each_frame(self) -> None:
        captures = {
            1: simulate_capture(2, 2, seed=1, phy="dsss", body_bytes=1),
            6: simulate_capture(2, 8, seed=2, mbps=12),
            11: simulate_capture(2, 8, seed=3, mbps=12),
        }
        annotations = [
            {
                "core:sample_start": 4 * int(start),
                "core:sample_count": 1600,
                "core:label": label,
                "core:freq_lower_edge": get_channel_hz(wifi_channel) - 10e6,
                "core:freq_upper_edge": get_channel_hz(wifi_channel) + 10e6,
            }
            for wifi_channel, capture in captures.items()
            for start, label in zip(capture.starts, capture.labels, strict=True)
        ]
        samples = mix_channels({number: capture.samples for number, capture in captures.items()})
        write_wideband(samples, sorted(annotations, key=lambda entry: entry["core:sample_start"]))
        frames = self.detect_frames("wide.sigmf-meta --pcap wide.pcap --sigmf copy -o set")
        self.assertCountEqual(
            frames,
            [
                (wifi_channel, label, label)
                for wifi_channel, capture in captures.items()
                for label in capture.labels
            ],
        )
        self.assertEqual(self.detect_frames("copy.sigmf-meta"), frames)
        self.assertEqual(self.detect_frames("set"), frames)
        pcap = Path("wide.pcap").read_bytes()
        for wifi_channel, capture in captures.items():
            flags = 0xA0 if wifi_channel == 1 else 0xC0  # 2.4 GHz, and CCK or OFDM.
            channel_field = struct.pack("<HH", round(get_channel_hz(wifi_channel) / 1e6), flags)
            self.assertEqual(pcap.count(channel_field), len(capture.labels))

        # Annotations on the channels that are not searched do not count as undetected.
        result = self.run_command("detect wide.sigmf-meta --wifi-channel 11")
        self.assertRegex(result.stderr, "found 16 frames\n")

        for datatype, zero in (("ci8", 0), ("cu8", 128)):
            data = (np.round(to_iq_pairs(samples) * 128) + zero).astype("<i2").astype("u1")
            data.tofile("raw")
            flags_text = f"--format {datatype} --rate 80e6 --freq 2437e6 --wifi-channel 1,6,11"
            self.assertEqual(self.detect_frames(f"raw {flags_text}"), frames)
        piped = subprocess.run(
            [BUILD_DIRECTORY / "rfprint", "detect", "-", *flags_text.split()],
            input=data.tobytes(),
            capture_output=True,
            check=True,
        )
        self.assertEqual(piped.stdout.count(b'"fcs_ok":true'), len(frames))

    def test_simultaneous_equal_frames_on_separate_channels_are_all_reported(self) -> None:
        capture = simulate_capture(2, 2, phy="mixed", body_bytes=1)
        write_wideband(mix_channels(dict.fromkeys((1, 6, 11), capture.samples), gain_db=20))
        self.assertCountEqual(
            self.detect_frames("wide.sigmf-meta"),
            [(number, label, label) for number in (1, 6, 11) for label in capture.labels],
        )

    @unittest.skipUnless(DATA_DIRECTORY.exists(), "RFPRINT_TEST_DATA is not a directory")
    def test_real_recordings_give_the_frames_of_each_alone(self) -> None:
        recordings = {}
        expected = []
        for wifi_channel, pattern in ((1, "dot11a_6mbps*"), (6, "dot11n_13*"), (11, "dot11a_24*")):
            path = next((DATA_DIRECTORY / "openofdm" / "conducted").glob(pattern))
            recordings[wifi_channel] = np.fromfile(path, "<i2").astype("f4").view("c8")
            expected += self.detect_frames(
                f"{path} --format ci16_le --rate 20e6 --wifi-channel {wifi_channel}"
            )
        write_wideband(mix_channels(recordings, gain_db=20))
        for flags in ("", "--wifi-channel 1,6,11"):
            self.assertCountEqual(self.detect_frames(f"wide.sigmf-meta {flags}"), expected)
