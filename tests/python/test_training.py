"""Tests of the options of `train`, of a model's description and weights, and of evaluation."""

import contextlib
import io
import os
import pickle
import signal
import sys
import types
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import rfprint
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import precision_recall_fscore_support
from support import SOURCE_DIRECTORY, TemporaryDirectoryTestCase, simulate_capture

NETWORK: dict[str, Any] = {"widths": [4], "hidden": 16, "latent": 8}


def make_tones(devices: str = "abc", seed: int = 0, noise: float = 0.5) -> rfprint.Packets:
    """Returns 20 bursts for each letter of `devices`, which selects the frequency of their tone."""
    labels = list(devices) * 20
    tones = np.exp(0.9j * np.outer([ord(label) for label in labels], np.arange(64)))
    rng = np.random.default_rng(seed)
    rows = tones + noise * rng.standard_normal((len(labels), 128)).view(complex)
    return rfprint.detect(rows, device=labels)


def train_network(packets: rfprint.Packets, epochs: int = 4, **options: Any) -> rfprint.Model:
    options = {"batch": 8, "learning_rate": 0.01, **NETWORK} | options
    return rfprint.train(packets, "cvcnn", epochs=epochs, **options)


class TrainingTest(TemporaryDirectoryTestCase):
    def assert_weights_equal(self, actual: rfprint.Model, expected: rfprint.Model) -> None:
        np.testing.assert_equal(actual.get_weights(), expected.get_weights())

    def test_validation_set_replaces_the_held_out_packets(self) -> None:
        packets, validation = make_tones(), make_tones(seed=1, noise=3)
        self.assert_weights_equal(
            train_network(packets, validation=validation),
            train_network(packets, validation_share=0),
        )
        for model in (
            train_network(packets, validation=validation),
            rfprint.train(packets, "psd-knn", validation=validation),
        ):
            accuracy = rfprint.evaluate(model, validation)["accuracy"]
            self.assertLess(accuracy, 1)
            self.assertAlmostEqual(model.history["validation_accuracy"][-1], accuracy, 6)
        with self.assertLogs("rfprint", "WARNING") as logs:
            train_network(packets, 1, validation=packets[:5] + make_tones("z"))
        self.assertRegex("".join(logs.output), "skipped 20 packets of.*5 of the 5 validation")
        with self.assertRaisesRegex(rfprint.Error, "`validation_share` has no effect"):
            train_network(packets, validation=validation, validation_share=0.5)
        with self.assertRaisesRegex(TypeError, "`validation` is of type tuple"):
            train_network(packets, validation=(1, 2))

    def test_callback_sees_each_epoch_and_stops_training(self) -> None:
        packets, epochs = make_tones(), list[rfprint.Epoch]()

        def stop_after_three_epochs(epoch: rfprint.Epoch) -> bool:
            epochs.append(epoch)
            return epoch.epoch == 3

        model = train_network(packets, 50, callback=stop_after_three_epochs)
        assert_array_equal(model.history["epoch"], [1, 2, 3])
        assert_array_equal(model.history["device_loss"], [e.scores["device_loss"] for e in epochs])
        self.assertNotIn("triplet_loss", model.history)
        self.assert_weights_equal(epochs[-1].model, model)
        self.assertFalse(
            np.array_equal(*(e.model.get_weights()["hidden.bias"] for e in epochs[:2]))
        )
        with self.assertRaises(ZeroDivisionError):
            train_network(packets, callback=lambda epoch: 1 / 0)

    def test_sigint_stops_training_after_a_callback_has_called_the_library(self) -> None:
        packets = make_tones()

        def evaluate_and_interrupt(epoch: rfprint.Epoch) -> None:
            rfprint.identify(epoch.model, packets)
            os.kill(os.getpid(), signal.SIGINT)

        with self.assertRaises(KeyboardInterrupt):
            train_network(packets, 1000, callback=evaluate_and_interrupt)
        self.assertEqual(len(train_network(packets, 1).devices), 3)

    def test_progress_appears_in_a_notebook_only(self) -> None:
        ipython = types.SimpleNamespace(get_ipython=lambda: types.SimpleNamespace(kernel=None))
        with (
            contextlib.redirect_stdout(io.StringIO()) as output,
            contextlib.redirect_stderr(io.StringIO()) as errors,
        ):
            train_network(make_tones(), 2)
            self.assertEqual(output.getvalue() + errors.getvalue(), "")
            with mock.patch.dict(sys.modules, IPython=ipython):
                train_network(make_tones(), 2)
        self.assertRegex(output.getvalue(), r"\r\[#{10}\] epoch 2/2, loss [\d.]+, validation .*\n$")

    def test_warm_start_matches_output_units_by_device_name(self) -> None:
        source = train_network(make_tones("bcd"))
        with self.assertLogs("rfprint", "WARNING") as logs:
            model = rfprint.train(
                make_tones("abc", 1), warm_start=source, epochs=1, learning_rate=0
            )
        self.assertIn("dropped 1 devices", "".join(logs.output))
        self.assertEqual((model.recipe, model.settings["widths"]), ("cvcnn", [4]))
        weights, source_weights = model.get_weights(), source.get_weights()
        for name, values in source_weights.items():
            is_head = name.startswith("device_head")
            assert_array_equal(
                *((weights[name][..., 1:], values[..., :2]) if is_head else (weights[name], values))
            )
        self.assertEqual(rfprint.evaluate(model, make_tones("bcd"))["trained_on"], 32)
        for message, options in (
            ("tensor 'hidden.weight' has the shape", {"hidden": 8}),
            ("requires a neural network", {"recipe": "robust"}),
        ):
            with self.assertRaisesRegex(rfprint.Error, message):
                rfprint.train(make_tones(), warm_start=source, **options)

    def test_command_line_matches_python_with_warm_start_and_validation(self) -> None:
        source, packets, validation = train_network(make_tones()), make_tones(), make_tones(seed=1)
        for name, value in {"source": source, "train": packets, "test": validation}.items():
            rfprint.save(value, name)
        Path("config.json").write_text('{"recipe": "tripletcnn", "epochs": 9}')
        command = "train --warm-start source --validation test train --config config.json"
        self.run_command(f"{command} --epochs 2 -o model")
        options: dict[str, Any] = {"warm_start": source, "validation": validation, "epochs": 2}
        rfprint.save(rfprint.train(packets, "tripletcnn", **options), "expected")
        self.assertEqual(Path("model").read_bytes(), Path("expected").read_bytes())
        for output in ("source", "test"):
            self.assert_command_fails(f"{command} -o {output} --overwrite", "also an input")

    def test_model_describes_and_reproduces_itself(self) -> None:
        model = pickle.loads(pickle.dumps(train_network(make_tones(), seed=7)))
        self.assertEqual(model.version, rfprint.__version__)
        self.assertRegex(repr(model), r"Model\(cvcnn, burst, 3 devices, [\d,]+ parameters\)")
        self.assert_weights_equal(rfprint.train(make_tones(), **model.settings), model)
        old_model = rfprint.load_model(SOURCE_DIRECTORY / "tests/released/version-2.model")
        self.assertIsNone(old_model.version)

    def test_weights_can_be_replaced_and_imported(self) -> None:
        packets = make_tones()
        model = train_network(packets)
        weights, expected = model.get_weights(), rfprint.predict_probabilities(model, packets)
        head = {name: weights[name][..., :0:-1] for name in weights if "device_head" in name}
        reduced = model.with_weights(head, devices=["c", "b"])
        assert_allclose(
            rfprint.predict_probabilities(reduced, packets),
            expected[:, 1:] / expected[:, 1:].sum(1, keepdims=True),
            atol=1e-5,
        )
        options: dict[str, Any] = {"phy": "burst", "packets": packets, **NETWORK}
        imported = rfprint.Model.from_weights(weights, "cvcnn", model.devices, **options)
        rfprint.save(imported, "model")
        actual = rfprint.predict_probabilities(rfprint.load_model("model"), packets)
        assert_array_equal(actual, expected)
        for message, call in (
            ("no tensor 'conv9'", lambda: model.with_weights({"conv9": [1]})),
            (r"expected the shape \(3\)", lambda: model.with_weights({"device_head.bias": [1]})),
            ("NaN", lambda: model.with_weights({"device_head.bias": [1, 2, np.nan]})),
            ("lacks the tensor 'device_head.weight'", lambda: model.with_weights({}, ["a", "b"])),
            ("neural network", lambda: rfprint.train(packets, "psd-knn").get_weights()),
        ):
            with self.subTest(message), self.assertRaisesRegex(rfprint.Error, message):
                call()

    def test_imported_resnet_has_the_automatic_layer_sizes_of_training(self) -> None:
        packets = make_tones()
        model = rfprint.train(packets, "complex-resnet", epochs=1)
        imported = rfprint.Model.from_weights(
            model.get_weights(), "complex-resnet", model.devices, phy="burst", packets=packets
        )
        assert_array_equal(*(rfprint.embed(x, packets).values for x in (imported, model)))

    def test_probabilities_agree_with_identify(self) -> None:
        frames = rfprint.detect(simulate_capture(3, 8, snr=8).samples, 20e6)
        frames = frames.assign(channel=np.arange(len(frames)) // 10)
        bursts = make_tones(seed=1, noise=3) + rfprint.detect(np.zeros((2, 64), "c8"))
        for model, packets in (
            (train_network(make_tones()), bursts),
            (rfprint.train(make_tones(), "psd-knn"), bursts),
            (rfprint.train(frames), frames),
        ):
            with self.subTest(model.recipe), self.assertLogs("rfprint", "WARNING"):
                probabilities = rfprint.evaluate(model, packets, probabilities=True)[
                    "probabilities"
                ]
                verdicts = rfprint.identify(model, packets)
                assert_allclose(probabilities.max(1), verdicts.confidence, atol=1e-4)
                is_classified = verdicts.device >= 0
                assert_allclose(probabilities[is_classified].sum(1), 1, atol=1e-5)
                assert_array_equal(
                    probabilities[is_classified].argmax(1), verdicts.device[is_classified]
                )

    def test_evaluation_matches_scikit_learn_and_writes_the_report(self) -> None:
        model = rfprint.train(make_tones("abcd"), "psd-knn")
        packets = make_tones(seed=1, noise=3).assign(snr_db=np.arange(60) - 7.5, day=[1, 2] * 30)
        scores = rfprint.evaluate(model, packets, group_by="day", report="report.html")
        names = np.array(rfprint.identify(model, packets).names)
        expected = precision_recall_fscore_support(
            packets.labels, names, labels=model.devices, zero_division=np.nan
        )
        for key, values in zip(("precision", "recall", "f1", "count"), expected, strict=True):
            assert_allclose(
                np.array([x[key] for x in scores["per_device"].values()], float), values
            )
        is_correct = names == packets["device"]
        self.assertEqual(scores["per_snr"]["-5"], {"accuracy": is_correct[3:8].mean(), "count": 5})
        self.assertEqual(scores["per_column"]["day"]["2"]["accuracy"], is_correct[1::2].mean())
        for title in ("Accuracy against SNR", "Accuracy by day", "Precision and recall"):
            self.assertIn(title, Path("report.html").read_text())
        os.remove("report.html")
        with self.assertRaisesRegex(FileExistsError, r"report\.json"):
            rfprint.evaluate(model, packets, report="report.html")
