"""Input formats: equivalent files give equal verdicts, and invalid files give clear errors."""

import io
import json
import os
import pickle
import subprocess
import tarfile
import unittest
import zipfile
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import rfprint
import scipy.io
import scipy.io.wavfile
from numpy.typing import NDArray
from rfprint import wisig
from support import (
    BUILD_DIRECTORY,
    DATA_DIRECTORY,
    TemporaryDirectoryTestCase,
    simulate_bursts,
    simulate_capture,
    to_iq_pairs,
    write_archive,
    write_mat73,
    write_sigmf,
    write_xlsx,
)

COMPARED_FIELDS = ("sample", "row", "mac", "device", "verdict", "novelty", "label")


class FormatEquivalenceTest(TemporaryDirectoryTestCase):
    def get_verdicts(self, arguments: str) -> list[list[Any]]:
        lines = self.run_json_command(f"identify model {arguments}")
        return [[line.get(field) for field in COMPARED_FIELDS] for line in lines]

    def assert_same_verdicts(self, reference_input: str, inputs: list[str]) -> None:
        expected = self.get_verdicts(reference_input)
        self.assertGreaterEqual(len(expected), 6)
        for arguments in inputs:
            with self.subTest(arguments):
                self.assertEqual(self.get_verdicts(arguments), expected)

    def test_capture_formats_give_same_verdicts(self) -> None:
        rfprint.save(
            rfprint.train(rfprint.detect(simulate_capture(frames=40).samples, 20e6)), "model"
        )
        x = simulate_capture(frames=2, location=1).samples
        write_sigmf("reference", to_iq_pairs(x, "<i2").tobytes(), "ci16_le")
        write_sigmf("two", to_iq_pairs(np.stack([x[::-1], x], 1)).tobytes(), "cf32", num_channels=2)
        big_endian = to_iq_pairs(x, ">i2")
        write_sigmf(
            "headers",
            b"abc" + big_endian[:500].tobytes() + b"defgh" + big_endian[500:].tobytes() + b"!",
            "ci16_be",
            [
                {"core:sample_start": start, "core:header_bytes": n}
                for start, n in ((0, 3), (500, 5))
            ],
            trailing_bytes=1,
        )
        write_archive("archive", x)
        for version in (1, 2, 3):
            with open(f"v{version}.npy", "wb") as file:
                np.lib.format.write_array(file, x.astype(">c16"), (version, 0))
        np.save("shorts", np.asfortranarray(to_iq_pairs(x, "<i2")))
        np.save("flat", to_iq_pairs(x).ravel())
        np.savez_compressed("apart", I=x.real, Q=x.imag, fs=20e6)
        scipy.io.savemat("five.mat", {"rx": {"wave": x}, "Fs": 20e6}, do_compression=True)
        write_mat73("seven.mat", wave=x, fs=20e6)
        with h5py.File("plain.h5", "w") as file:
            file.create_dataset("run/iq", data=x, compression="gzip")
        scipy.io.wavfile.write("shorts.wav", 20_000_000, to_iq_pairs(x, "<i2"))
        scipy.io.wavfile.write("floats.wav", 20_000_000, to_iq_pairs(x))
        rows = to_iq_pairs(x, "<f8").tolist()
        write_xlsx(
            "book.xlsx", A=[["Capture 7"], [], [None, "Q", "I"]] + [[None, q, i] for i, q in rows]
        )
        text = "".join(f"{i!r};{q!r}\r\n\r\n".replace(".", ",") for i, q in rows)
        Path("europe.csv").write_text(f"\ufeffTitle\r\nI;Q\r\n{text}", "utf-8", newline="")
        inputs_with_rate = (
            "two --sigmf-channel 1,headers,archive.sigmf,apart.npz,five.mat,seven.mat"
        )
        inputs_without_rate = (
            "v1.npy,v2.npy,v3.npy,shorts.npy,flat.npy --layout interleaved,plain.h5,book.xlsx"
        )
        self.assert_same_verdicts(
            "reference",
            [*inputs_with_rate.split(","), "shorts.wav", "floats.wav"]
            + [f"{name} --rate 20e6" for name in [*inputs_without_rate.split(","), "europe.csv"]],
        )
        self.assertEqual(
            [line["source"] for line in self.run_json_command("info --json two")],
            ["two.sigmf-meta#0", "two.sigmf-meta#1"],
        )

    def test_burst_array_formats_give_same_verdicts(self) -> None:
        x, y = simulate_bursts(frames=20)
        names = np.array(["", "α", "two", "3"])[y]  # noqa: RUF001
        np.savez("reference", iq=x, device=names)
        self.run_command("train reference.npz -o model")
        np.save("names", names.astype(">U5"))
        np.save("last", to_iq_pairs(x))
        np.save("middle", np.asfortranarray(to_iq_pairs(x, ">f8").swapaxes(1, 2)))
        np.save("columns", x.T)
        np.savez("other", X=to_iq_pairs(x, "<i2")[..., None], y=names, cfo=np.arange(len(x)))
        scipy.io.savemat("cells.mat", {"data": x.T, "labels": names.astype(object)})
        scipy.io.savemat("chars.mat", {"data": x, "who": names, "noise": x[:9]})
        write_mat73("seven.mat", data=x, label=names)
        with h5py.File("strings.h5", "w") as file:
            file["iq"], file["device"] = x, names.astype(h5py.string_dtype())
        self.assert_same_verdicts(
            "reference.npz",
            [f"{name}.npy --labels names.npy" for name in ("last", "middle", "columns")]
            + ["other.npz", "cells.mat", "seven.mat", "strings.h5"]
            + ["chars.mat --variable data --label-variable who"],
        )
        self.assert_command_fails("info chars.mat", "--variable")
        self.assertIn(
            "(60, 2, 400) as N2L", self.run_json_command("info --json middle.npy")[0]["read_as"]
        )

    def test_frame_model_detects_frames_in_array_rows(self) -> None:
        rfprint.save(
            rfprint.train(rfprint.detect(simulate_capture(frames=40).samples, 20e6)), "model"
        )
        x, y = simulate_bursts(900, 200, location=1, frames=3)[0][:6], simulate_capture().labels[:6]
        np.savez("rows", iq=x, device=y, sample_rate=20e6)
        self.assertEqual(
            [line["device"] for line in self.run_json_command("identify model rows.npz")], y
        )


class FileLabelTest(TemporaryDirectoryTestCase):
    def setUp(self) -> None:
        super().setUp()
        for name in ("data/ann/ann_day1", "data/bob/bob_day2"):
            Path(name).parent.mkdir(parents=True)
            np.savez(name, iq=simulate_capture(frames=1).samples, sample_rate=20e6)

    def load_labels(self, **options: Any) -> list[tuple[str, str]]:
        packets = rfprint.load("data", **options)
        return sorted(set(zip(packets.labels, packets.channels, strict=True)))

    def test_labels_from_paths(self) -> None:
        self.assertEqual(
            self.load_labels(labels="folder"), [("ann", "ann_day1"), ("bob", "bob_day2")]
        )
        self.assertEqual(self.load_labels(labels="file")[0], ("ann_day1", "ann_day1"))
        self.assertEqual(
            self.load_labels(label_pattern=r"(\w+)_day", channel_pattern=r"day\d"),
            [("ann", "day1"), ("bob", "day2")],
        )
        self.assert_command_fails(
            "info data --label-pattern ann", "bob_day2.npz: the path does not match"
        )

    def test_labels_from_manifest(self) -> None:
        rows = [
            ["room", "Label", "File"],
            ["hall", "A", "ann/ann_day1.npz"],
            ["loft", "B", "bob_day2"],
        ]
        text = "\ufeffMy files\r\n\r\n" + "".join(";".join(row) + "\r\n" for row in rows)
        Path("data/list.csv").write_text(text, "utf-8", newline="")
        write_xlsx("data/list.xlsx", A=rows)
        for manifest in ("data/list.csv", "data/list.xlsx"):
            self.assertEqual(self.load_labels(labels=manifest), [("A", "hall"), ("B", "loft")])
        Path("short.csv").write_text("ann_day1.npz,A\n")
        self.assert_command_fails("detect data --labels short.csv", "has no row for this file")


class InvalidInputTest(TemporaryDirectoryTestCase):
    def test_ambiguous_input_error_names_the_flag(self) -> None:
        np.save("real", np.ones((30, 64)))
        self.assert_command_fails("info real.npy", "--layout halves")
        self.assert_command_fails("info real.npy --layout NL2", "does not match float64 (30, 64)")
        write_xlsx("two.xlsx", A=[[1, 2]], B=[[3, 4]])
        self.assert_command_fails(
            "info two.xlsx --rate 1e6", "'A' and 'B' both have values; select one with --variable"
        )
        self.assertEqual(
            self.run_json_command("info --json two.xlsx --rate 1e6 --variable B")[0]["samples"], 1
        )

    def test_oversized_shape_is_rejected_before_allocation(self) -> None:
        header = io.BytesIO()
        oversized_header = {"descr": "<c8", "fortran_order": False, "shape": (10**9, 10**6)}
        np.lib.format.write_array_header_1_0(header, oversized_header)
        Path("a.npy").write_bytes(header.getvalue() + bytes(64))
        with zipfile.ZipFile("a.npz", "w") as file:
            file.write("a.npy", "iq.npy")
        with h5py.File("a.h5", "w") as file:
            file.create_dataset("iq", (10**6, 1024), "c8", chunks=(1, 1024))[0] = 1
        scipy.io.savemat("a.mat", {"iq": np.ones((77, 77), complex)})
        mat_bytes = Path("a.mat").read_bytes()
        Path("a.mat").write_bytes(mat_bytes.replace(b"M\0\0\0", (20_000).to_bytes(4, "little")))
        Path("cut.mat").write_bytes(mat_bytes[:-999])
        for name in ("a.npy", "a.npz", "a.h5", "a.mat", "cut.mat"):
            with self.subTest(name):
                command = ["prlimit", "--data=100000000", BUILD_DIRECTORY / "rfprint", "info", name]
                result = subprocess.run(command, capture_output=True, text=True)
                self.assertIn("truncated", result.stderr)

    def test_references_to_external_files_are_rejected(self) -> None:
        os.mkdir("in")
        write_sigmf("secret", bytes(4000), "ci16_le")
        write_sigmf("in/r", b"", "ci16_le", dataset="../secret.sigmf-data")
        self.assert_command_fails("info in/r", "same directory")
        with tarfile.open("in/a.sigmf", "w") as tar:
            tar.add("secret.sigmf-meta", "../secret.sigmf-meta")
            link = tarfile.TarInfo("../secret.sigmf-data")
            link.type, link.linkname = tarfile.SYMTYPE, os.path.abspath("secret.sigmf-data")
            tar.addfile(link)
        self.assert_command_fails("info in/a.sigmf", "no regular file")
        with h5py.File("in/a.h5", "w") as file:
            file.create_dataset("iq", (500,), "c8", external=[("secret.sigmf-data", 0, 4000)])
        self.assert_command_fails("info in/a.h5 --rate 1e6", "external storage")

    @unittest.skipUnless(DATA_DIRECTORY.exists(), "RFPRINT_TEST_DATA is not a directory")
    def test_third_party_sigmf_metadata(self) -> None:
        self.assert_command_fails(
            f"info {DATA_DIRECTORY}/sigmf/SigMF/logo/sigmf_logo", "real, not complex"
        )
        name = "Demod_WiFi_cable_X310_3123D76_IQ#13_run1"
        Path(f"{name}.sigmf-meta").write_bytes(
            (DATA_DIRECTORY / "sigmf/oracle-rebuilt.sigmf-meta").read_bytes()
        )
        with open(f"{name}.sigmf-data", "wb") as file:
            file.truncate(2754480 * 16)
        info = self.run_json_command(f"info --json {name}")[0]
        self.assertEqual((info["format"], info["carrier_hz"]), ("cf64_le", 2.45e9))
        self.assertEqual(info["labels"], {"3123D76_IQ#13": 1})


class PublishedDatasetTest(TemporaryDirectoryTestCase):
    """Synthetic files in the layouts of published data sets, split into training and test sets."""

    @staticmethod
    def make_narrowband_signal(
        transmitter_index: int, seed: int, has_idle_periods: bool
    ) -> NDArray[Any]:
        random = np.random.default_rng([transmitter_index, seed])
        x = np.repeat(np.exp(0.5j * np.pi * random.integers(4, size=15_000)), 4)
        x = (
            np.convolve(x, [1, 0.3 * transmitter_index, 0.2j], "same")
            + 0.1 * transmitter_index * x.conj()
        )
        if has_idle_periods:
            x *= np.arange(len(x)) % 4000 > 1500
        return x + 0.03 * random.standard_normal(2 * len(x)).view(complex)

    def train_and_evaluate(self, training_input: str, test_input: str, devices: list[str]) -> Any:
        self.run_command(f"train {training_input} -o model")
        scores = self.run_json_command(f"eval model {test_input} --json")[0]
        self.assertEqual(scores["devices"], devices)
        self.assertGreater(scores["accuracy"], 0.9)
        return scores

    def test_oracle_layout(self) -> None:
        serials = ["3123D52", "3123D54", "3123D58"]
        for transmitter_index, serial in enumerate(serials):
            for feet in (2, 8):
                os.makedirs(f"{feet}ft", exist_ok=True)
                name = f"{feet}ft/WiFi_air_X310_{serial}_{feet}ft_run1"
                x = self.make_narrowband_signal(transmitter_index, feet, has_idle_periods=True)
                x.tofile(f"{name}.sigmf-data")
                metadata = {
                    "global": {"core:datatype": "cf32", "core:sample_rate": 5e6},
                    "captures": [{"core:sample_start": 0, "frequency": 2450000000}],
                    "annotations": [{"core:sample_start": 0, "core:sample_count": len(x)}],
                }
                document = {"data_file": "/elsewhere/x", "_metadata": metadata}
                Path(f"{name}.sigmf-meta").write_text(json.dumps(document))
        scores = self.train_and_evaluate("2ft", "8ft", serials)
        # Each of the 45 bursts is 4.9 slices long.
        self.assertIn(scores["per_channel"]["8ft"]["count"], range(45 * 4, 45 * 5 + 1))

    def test_powder_layout(self) -> None:
        sites = ["bes", "browning", "honors"]
        for transmitter_index, site in enumerate(sites):
            for day in (1, 2):
                os.makedirs(f"day{day}", exist_ok=True)
                name = f"day{day}/WiFi_Day_{day}_{site}_s1"
                self.make_narrowband_signal(transmitter_index, day, has_idle_periods=False).astype(
                    "c8"
                ).tofile(f"{name}.bin")
                document = {
                    "global": {"core:datatype": "cf32", "core:sample_rate": "5000000"},
                    "captures": {"core:sample_start": "0", "core:center_frequency": "2685000000"},
                    "annotations": {"core:sample_count": "60000", "transmitter": {}},
                }
                Path(f"{name}.json").write_text(json.dumps(document))
        self.assertEqual(
            self.train_and_evaluate("day1", "day2", sites)["count"], 3 * (60_000 // 512)
        )

    def test_lora_rffi_layout(self) -> None:
        for seed in (0, 1):
            x = np.concatenate(
                [self.make_narrowband_signal(d, seed, False).reshape(-1, 2000) for d in range(3)]
            )
            with h5py.File(f"{seed}.h5", "w") as file:
                file["data"] = np.hstack([x.real, x.imag])
                file["label"] = np.repeat([[1.0, 2.0, 3.0]], 30, 1)
                file["rss"] = file["CFO"] = np.ones((1, 90))
        self.train_and_evaluate("0.h5", "1.h5", ["1", "2", "3"])

    def test_wisig_layout_loads_without_executing_pickled_code(self) -> None:
        days = [simulate_bursts(256, 20, frames=40, location=day, rate=25e6) for day in (0, 1)]
        content = {
            "tx_list": ["1-1", "1-10", np.str_("2-3")],
            "rx_list": ["7-7", "8-8"],
            "capture_date_list": ["03_01", "03_08"],
            "equalized_list": [0],
            "data": [
                [[[to_iq_pairs(x[y == tx], "<f8")] for x, y in days], [[np.zeros((0, 256, 2))]] * 2]
                for tx in (1, 2, 3)
            ],
        }
        for protocol in (2, 4, 5):
            Path("set.pkl").write_bytes(pickle.dumps(content, protocol))
            model = rfprint.train(wisig.load("set.pkl", days=["03_01"]))
            scores = rfprint.evaluate(model, wisig.load("set.pkl", days=["03_08"]))
            self.assertEqual(scores["devices"], ["1-1", "1-10", "2-3"])
            self.assertGreater(scores["per_channel"]["7-7 03_08"]["accuracy"], 0.9)
        groups = wisig.load("set.pkl").where(receiver="7-7").group_by("day")
        self.assertEqual({day: len(x) for day, x in groups.items()}, {"03_01": 120, "03_08": 120})

        class CallOnUnpickle:
            def __reduce__(self) -> tuple[Any, ...]:
                return os.mkdir, ("executed",)

        Path("callable.pkl").write_bytes(pickle.dumps(content | {"data": CallOnUnpickle()}))
        with self.assertRaisesRegex(rfprint.Error, "only NumPy arrays"):
            wisig.load("callable.pkl")
        self.assertFalse(os.path.exists("executed"))
