"""Tests of where metadata columns come from, and of the command line's options for them."""

import json
import os
from pathlib import Path
from typing import Any
from unittest import mock

import h5py
import numpy as np
import rfprint
import safetensors.numpy
import scipy.io
from numpy.testing import assert_array_equal
from support import (
    SOURCE_DIRECTORY,
    TemporaryDirectoryTestCase,
    simulate_bursts,
    simulate_capture,
    write_mat73,
)

ROWS = np.arange(24)
COLUMNS: dict[str, Any] = {
    "day": ROWS // 8 + 1,
    "receiver": np.array(["north", "s"])[ROWS % 2],
    "snr_db": (ROWS + 0.8).astype("f"),
}


def make_arrays() -> dict[str, Any]:
    """Returns 24 bursts of 3 devices, each of which is a tone of its own, and their metadata."""
    noise = np.random.default_rng(1).standard_normal((24, 128)).view(complex)
    iq = np.exp(1j * np.outer(ROWS % 3 + 1, np.arange(64))) + 0.1 * noise
    return {"iq": iq, "device": ROWS % 3, **COLUMNS}


class ColumnsTest(TemporaryDirectoryTestCase):
    def test_array_files_provide_columns(self) -> None:
        arrays = make_arrays() | {"site": 4, "sample_rate": 2e6, "unrelated": np.arange(5)}
        np.savez("a.npz", **arrays, is_odd=ROWS % 2 == 1)
        scipy.io.savemat("a.mat", arrays | {"is_odd": ROWS % 2 == 1})
        write_mat73("b.mat", **arrays)
        with h5py.File("a.h5", "w") as file:
            for name, values in arrays.items():
                is_text = np.asarray(values).dtype.kind == "U"
                file[f"train/{name}"] = values.astype("S") if is_text else values
            file["is_odd"], file["other/day"] = ROWS % 2 == 1, ROWS
        for name in ("a.npz", "a.mat", "b.mat", "a.h5"):
            with self.subTest(name):
                packets = rfprint.load(name)
                for column, values in (COLUMNS | {"site": 4}).items():
                    assert_array_equal(packets[column], values)
                self.assertFalse({"sample_rate", "unrelated", "other/day"} & set(packets.columns))
                if name != "b.mat":
                    assert_array_equal(packets["is_odd"], ROWS % 2 == 1, strict=True)

    def test_frames_detected_in_rows_get_the_columns_of_their_row(self) -> None:
        rows, devices = simulate_bursts(length=700, frames=2)
        rows[2] = 0
        packets = rfprint.detect(rows, 20e6, device=devices, columns={"row": range(6)}, wifi=True)
        assert_array_equal(packets["row"], [0, 1, 3, 4, 5])
        with self.assertRaisesRegex(rfprint.Error, "'row' has 2 values; expected 6, one per burst"):
            rfprint.detect(rows, columns={"row": [1, 2]})

    def test_manifest_and_option_provide_columns_of_captures(self) -> None:
        for name in ("a", "b"):
            simulate_capture(2, 1).samples.tofile(f"{name}.cf32")
        Path("list.csv").write_text("file,device,day,serial\na,*,1,007\nb,tv,2.5,\n")
        # With no memory budget, the parallel reader spills the second file's packets.
        with mock.patch.dict(os.environ, RFPRINT_MEMORY_MB="0"):
            lines = self.run_json_command(
                "detect --column lab=x a.cf32 b.cf32 --rate 20e6 --labels list.csv --threads 2"
            )
        self.assertEqual([line["label"] for line in lines[1:3]], [lines[1]["mac"], "tv"])
        self.assertEqual(lines[0]["columns"], {"day": 1, "lab": "x", "serial": "007"})
        self.assertEqual(lines[3]["columns"], {"day": 2.5, "lab": "x"})

    def test_packet_set_layout_is_as_documented(self) -> None:
        np.savez("a.npz", **make_arrays())
        self.run_command("detect a.npz -o set")
        tensors = safetensors.numpy.load_file("set")
        self.assertEqual(
            json.loads(tensors["description"].tobytes())["columns"],
            [
                {"name": "snr_db", "type": "real"},
                {"name": "day", "type": "integer"},
                {"name": "receiver", "type": "text", "values": ["north", "s"]},
            ],
        )
        assert_array_equal(tensors["real_columns"], [COLUMNS["snr_db"]])
        assert_array_equal(tensors["integer_columns"], [COLUMNS["day"], ROWS % 2])
        info = self.run_json_command("info set --json")[0]
        self.assertEqual(info["columns"]["day"], {"counts": {"1": 8, "2": 8, "3": 8}})

    def test_version_2_packet_set_takes_the_frequency_of_its_recording(self) -> None:
        packets = rfprint.load(SOURCE_DIRECTORY / "tests/released/version-2.packets")
        self.assertEqual(set(packets["wifi_channel"]), {6})

    def test_where_and_channel_column_select_and_label(self) -> None:
        np.savez("a.npz", **make_arrays())
        for conditions, expected_rows in (
            (["day=1,3", "receiver != s", "snr_db>=4.8", "snr_db<20"], [4, 6, 16, 18]),
            (["snr_db=20.8"], [20]),
            (["device==2", "receiver>north", "sample<=11"], [5, 11]),
        ):
            assert_array_equal(rfprint.load("a.npz", where=conditions)["sample"], expected_rows)
        self.run_command(
            "detect --where day=2 --channel-column receiver --channel-column day a.npz -o set"
        )
        self.assertEqual(rfprint.load("set").channels, ["north 2", "s 2"] * 4)
        for options, message, status in (
            ("--where day", "invalid --where 'day'", 2),
            ("--where day<1,2", "invalid --where", 2),
            ("--where dya=1", "'dya'; the metadata columns are day, receiver, snr_db", 1),
            ("--where day=7", "none of the 24 packets: 'day=7' (day has the values 1, 2, 3)", 1),
            ("--column day", "expected NAME=VALUE", 2),
            ("--column device=tv", "set it with --labels", 1),
            ("--channel-column room -o out", "the packet at row 0 has no such value", 1),
        ):
            self.assert_command_fails(f"detect a.npz {options}", message, status)

    def test_train_and_eval_hold_out_and_group_by_columns(self) -> None:
        np.savez("a.npz", **make_arrays())
        log = self.run_command(
            "train a.npz --recipe psd-knn --validation-where day=3 -o model"
        ).stderr
        self.assertIn("16 packets to train on, 8 to validate", log)
        command = "eval model a.npz --where day=3 --group-by receiver --group-by snr_db:10"
        scores = self.run_json_command(f"{command} --json")[0]
        self.assertEqual((scores["count"], scores["trained_on"]), (8, 0))
        self.assertEqual(scores["per_column"]["receiver"]["s"], {"accuracy": 1, "count": 4})
        self.assertEqual(list(scores["per_column"]["snr_db:10"]), ["10", "20"])
        self.assertEqual(list(scores["per_snr"]), ["15", "20"])
        self.assertRegex(self.run_command(command).stdout, r"receiver\n +100.0% +4  north\n")
        self.assert_command_fails("eval model a.npz --group-by room", "--group-by: no packet")
        self.assert_command_fails("train a.npz --validation-where day>0 -o m", "none is left")
