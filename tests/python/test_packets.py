"""Tests of Packets as an array, and of their windows, impairments and data sets."""

import copy
import os
import pickle
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import rfprint
import torch
from numpy.testing import assert_allclose, assert_array_equal
from numpy.typing import NDArray
from support import TemporaryDirectoryTestCase, simulate_capture

ROW_COUNT = 12

SPAWN_PROGRAM = """
import multiprocessing, sys, numpy, rfprint

def save_windows(dataset):
    numpy.save("child.npy", dataset[:][0])
    assert "torch" not in sys.modules

if __name__ == "__main__":
    rfprint.wisig.load  # It needs no import of its own.
    del rfprint._core.serialize_packets
    dataset = rfprint.load("set")[::2].dataset()
    child = multiprocessing.get_context("spawn").Process(target=save_windows, args=(dataset,))
    child.start()
    child.join()
    sys.exit(child.exitcode)
"""


def make_rows(row_count: int = ROW_COUNT, length: int = 32) -> NDArray[np.complex64]:
    return np.random.default_rng(1).standard_normal((row_count, 2 * length), "f").view("c8")


def make_packets() -> rfprint.Packets:
    """Returns bursts whose `row` column is their index in make_rows()."""
    rows = np.arange(ROW_COUNT)
    columns = {"row": rows, "day": rows // 4, "gain": rows / 2, "is_odd": rows % 2 == 1, "lab": "a"}
    devices = np.array(["tv", "lamp", "fan"])[rows % 3]
    return rfprint.detect(make_rows(), device=devices, channel=rows // 6, columns=columns)


def make_legacy_preamble() -> NDArray[np.complex128]:
    """Returns the L-STF and L-LTF of IEEE 802.11-2020, 17.3.3, at 20 MS/s and unit power."""
    short, long = np.zeros(64, complex), np.zeros(64, complex)
    short[[-24, -20, -16, -12, -8, -4]] = [1, -1, 1, -1, -1, 1]
    short[[4, 8, 12, 16, 20, 24]] = [-1, -1, 1, 1, 1, 1]
    signs = "++--++-+-++++++--++-+-++++0+--++-+-+-----++--+-+-++++"
    long[np.arange(-26, 27)] = ["-0+".index(sign) - 1 for sign in signs]
    short, long = np.fft.ifft(short * (1 + 1j) * np.sqrt(13 / 6)), np.fft.ifft(long)
    return np.concatenate([np.tile(short[:16], 10), long[32:], long, long]) * 64 / np.sqrt(52)


class PacketsTest(TemporaryDirectoryTestCase):
    def assert_packets_equal(self, actual: rfprint.Packets, expected: rfprint.Packets) -> None:
        self.assertEqual(actual.columns, expected.columns)
        for name in expected.columns:
            assert_array_equal(actual[name], expected[name], name, strict=True)
        assert_array_equal(actual.windows(), expected.windows())

    def test_indexing_follows_numpy(self) -> None:
        packets, rows = make_packets(), np.arange(ROW_COUNT)
        for key in (
            *(slice(2, 9, 3), slice(None, None, -1), slice(20, None), ..., (slice(3), ...), []),
            *([5, -1, 5], range(3), np.array([7, 0], "u1"), rows > 7, list(rows < 2)),
            torch.tensor([3, 1]),
        ):
            with self.subTest(key=key):
                assert_array_equal(packets[key]["row"], rows[key])
                assert_array_equal(packets[key][::-1]["row"], rows[key][::-1])
        for index in (4, np.int16(4), 4 - ROW_COUNT):
            packet = packets[index]
            self.assertEqual((packet.device, packet["channel"], packet.day), ("lamp", "0", 1))
            assert_array_equal(packet.samples, make_rows()[4])
        self.assertEqual([packet.row for packet in packets], rows.tolist())
        for key in (ROW_COUNT, [-ROW_COUNT - 1], [True], 1.5, (0, 0), packets.labels == "tv"):
            with self.subTest(key=key), self.assertRaises(IndexError):
                packets[key]
        with self.assertRaisesRegex(rfprint.Error, "'dya'; the metadata columns are day, gain"):
            packets["dya"]

    def test_where_group_by_and_encode_select_by_column(self) -> None:
        packets = make_packets()
        assert_array_equal(packets.where(packets["is_odd"], day={0, 2})["row"], [1, 3, 9, 11])
        assert_array_equal(packets.where(device="tv", channel=1)["row"], [6, 9])
        groups = packets.group_by("device")
        self.assertEqual(list(groups), ["fan", "lamp", "tv"])
        assert_array_equal(groups["lamp"]["row"], [1, 4, 7, 10])
        codes, classes = packets[:4].encode()
        self.assertEqual((codes.tolist(), classes), ([2, 1, 0, 2], ["fan", "lamp", "tv"]))
        assert_array_equal(packets[:4].encode(classes=["tv", "fan"])[0], [0, -1, 1, 0])
        with self.assertRaisesRegex(rfprint.Error, "expected bool"):
            packets.where(packets["day"])

    def test_labels_are_cached_until_the_caller_modifies_them(self) -> None:
        packets = make_packets()
        labels = packets.labels
        self.assertIs(packets.labels, labels)
        labels.sort()
        self.assertEqual((labels[0], packets.labels[0]), ("fan", "tv"))
        self.assertFalse(packets["day"].flags.writeable)

    def test_assign_and_concatenate_keep_types_and_missing_values(self) -> None:
        packets = make_packets()[:2]
        edited = packets.assign(device=[7, None], channel=["x", "y"], day=[None, 2.5], site="roof")
        self.assertEqual((edited.labels, edited.channels), (["7", ""], ["x", "y"]))
        self.assertEqual(packets.labels, ["tv", "lamp"])
        joined = sum([packets, edited], rfprint.Packets())
        assert_array_equal(joined["day"], [0, 0, np.nan, 2.5])
        assert_array_equal(joined["site"], ["", "", "roof", "roof"])
        self.assertEqual(joined["is_odd"].dtype, bool)
        assert_array_equal(joined.samples(-1), make_rows()[1])
        assert_array_equal((packets + packets.assign(day="mon"))["day"], ["0", "0", "mon", "mon"])
        dates = np.array(["2021-03-01", "NaT"], "M8[D]")
        assert_array_equal(packets.assign(date=dates)["date"], ["2021-03-01", ""])
        with self.assertRaisesRegex(rfprint.Error, "'day' has 3 values; expected 1, or 2"):
            packets.assign(day=[1, 2, 3])

    def test_pickle_and_packet_set_round_trip(self) -> None:
        frames = rfprint.detect(simulate_capture(2, 2).samples, 20e6, freq=2437e6)
        bursts = make_packets()[[9, 2, 3]].assign(day=[1, None, 3], id=2**62 + 1)
        for packets in (frames, bursts, rfprint.Packets()):
            self.assert_packets_equal(pickle.loads(pickle.dumps(packets)), packets)
            rfprint.save(packets, "set", overwrite=True)
            self.assert_packets_equal(rfprint.load("set"), packets)
            self.assertIs(copy.deepcopy(packets), packets)
        assert_array_equal(pickle.loads(pickle.dumps(frames))["wifi_channel"], [6] * 4)

    def test_representations_abbreviate_and_escape(self) -> None:
        packets = make_packets().assign(note="<b>\x1b")
        lines = repr(packets).splitlines()
        self.assertEqual(lines[0], "Packets: 12 packets, 3 devices, 2 channels")
        self.assertEqual(lines[1].split()[:3], ["device", "channel", "day"])
        self.assertEqual([line.split()[0] for line in lines[6:9]], ["4", "...", "7"])
        self.assertIn("&lt;b&gt;\\x1b", packets._repr_html_())
        self.assertNotIn("\x1b", repr(packets) + repr(packets[0]))
        self.assertEqual(repr(packets[:0]), "Packets: 0 packets, 0 devices, 0 channels")

    def test_windows_equal_the_input_of_a_network(self) -> None:
        packets = rfprint.detect(simulate_capture(2, 4).samples, 20e6)
        settings = {"transient_samples": 8, "preamble_samples": 120, "cfo": "keep"}
        model = rfprint.train(packets, "cvcnn", epochs=1, widths=[4], **settings)
        expected = rfprint.onnx_inputs(model, packets).values.view("c8")[..., 0]
        assert_array_equal(packets.windows(**settings), expected)
        assert_array_equal(packets.windows(model), expected)
        self.assertEqual(packets.windows().shape, (8, 336))
        rfprint.save(packets, "set")
        self.run_command("features set --kind window -o windows.npy")
        assert_array_equal(np.load("windows.npy"), packets.windows())
        for message, call in (
            ("`preamble_samples` is 400; .* 320", lambda: packets.windows(preamble_samples=400)),
            ("`epochs` has no effect", lambda: packets.windows(epochs=3)),
            ("`cfo` has no effect with `model`", lambda: packets.windows(model, cfo="keep")),
            ("`cfo` has no effect on bursts", lambda: make_packets().windows(cfo="remove")),
            ("differ in length", lambda: (packets + make_packets()).windows()),
            ("OFDM preamble", lambda: make_packets().impairments()),
        ):
            with self.subTest(message), self.assertRaisesRegex(rfprint.Error, message):
                call()

    def test_windows_of_bursts_are_padded_and_never_skipped(self) -> None:
        rows = make_rows(5)
        rows[1], rows[2, 4:] = 0, 0
        scales = np.sqrt(np.mean(abs(rows) ** 2, 1, keepdims=True)) + 1e-30
        assert_allclose(rfprint.detect(rows).windows(), rows / scales, atol=1e-5)

    def test_impairments_recover_those_of_a_synthetic_transmitter(self) -> None:
        rng, preamble = np.random.default_rng(2), make_legacy_preamble()
        leakage, image, cfo_hz = 0.03 - 0.02j, -0.02 + 0.04j, 25e3
        transmitted = np.pad(preamble + image * preamble.conj() + leakage, (40, 40))
        rows = np.array([np.roll(transmitted, shift) for shift in rng.integers(-9, 9, 20)])
        rows += 0.2j * np.roll(rows, 1, 1)
        rows *= np.exp(2j * np.pi * (cfo_hz / 20e6 * np.arange(400) + rng.random((20, 1))))
        rows += 0.01 * rng.standard_normal((20, 800)).view(complex)
        rows[3] = 0
        packets = rfprint.detect(rows, 20e6)
        with self.assertLogs("rfprint", "WARNING"):
            fit = packets.impairments()
        self.assertTrue(all(np.isnan(values[3]).all() for values in fit.values()))
        fit = {name: np.delete(values, 3, 0) for name, values in fit.items()}
        assert_allclose(fit["cfo_hz"], cfo_hz, atol=300)
        for name, expected in (("lo_leakage", leakage), ("iq_image", image)):
            assert_allclose(fit[name].mean(), expected, atol=0.004, err_msg=name)
            self.assertLess(fit[f"{name}_error"].mean(), 0.01)
        self.assertLess(fit["iq_image"].std(), fit["iq_image_error"].mean())
        # A preamble hardly constrains the compression, and the standard error says so.
        self.assertLess(abs(fit["compression"].mean()), fit["compression_error"].mean())
        self.assertTrue(np.isnan(packets[:3].impairments(chain=1)["iq_image"]).all())
        windows = packets[:3].windows(find_preamble=True, transient_samples=0)
        self.assertGreater(min(abs(windows @ preamble[: windows.shape[1]].conj())) / 320, 0.95)

    def test_impairments_of_frames_are_independent_of_the_location(self) -> None:
        captures = [simulate_capture(1, 4, location=location) for location in (0, 1)]
        fits = [rfprint.detect(capture.samples, 20e6).impairments() for capture in captures]
        assert_allclose(*(fit["lo_leakage"].mean() for fit in fits), atol=0.003)
        # With a payload, the amplifier's compression is significant, and reduces the gain.
        self.assertLess(
            fits[0]["compression"].real.mean(), -3 * fits[0]["compression_error"].mean()
        )

    def test_dataset_serves_data_loader_workers_from_a_mapped_set(self) -> None:
        rfprint.save(make_packets(), "set")
        with mock.patch.dict(os.environ, RFPRINT_MEMORY_MB="0"):
            packets = rfprint.load("set")[::-1]
        self.assertIn(str(Path("set").resolve()), Path("/proc/self/maps").read_text())
        dataset = packets.dataset("device", "gain", classes={"device": ["tv", "lamp", "fan"]})
        expected = make_packets()[::-1].windows(), packets["row"] % 3, packets["gain"]
        # The thread pool has run in this process, so a forked worker must not inherit it.
        rfprint.detect(make_rows(100)).windows()
        for worker_count in (0, 2):
            batches = list(torch.utils.data.DataLoader(dataset, 5, num_workers=worker_count))
            for index, values in enumerate(expected):
                assert_array_equal(torch.cat([batch[index] for batch in batches]), values)

    def test_spawned_process_maps_the_packets_instead_of_receiving_them(self) -> None:
        Path("parent.py").write_text(SPAWN_PROGRAM)
        rfprint.save(make_packets(), "set")
        subprocess.run([sys.executable, "parent.py"], check=True)
        assert_array_equal(np.load("child.npy"), make_packets()[::2].windows())
