"""rfprint.torch with the rest of the package and with SciPy: modules, models and the example."""

import copy
import io
import json
import re
import runpy
import subprocess
import sys
from contextlib import redirect_stdout

import numpy as np
import rfprint
import rfprint.torch as rt
import scipy.signal
import torch
from support import SOURCE_DIRECTORY, TemporaryDirectoryTestCase, simulate_bursts, simulate_capture
from torch.nn import functional

SMALL_DANN = {"widths": [8, 19], "taps": 5, "hidden": 24, "latent": 12, "leak": 0.3}
SMALL_RESNET = {"widths": [16, 32], "hidden": 16, "latent": 16}
# rfprint runs the ResNet in bfloat16, and the other network too on processors with AMX.
EMBEDDING_TOLERANCE = 0.03


def detect_packets(location=0):
    capture = simulate_capture(frames=12, location=location)
    return rfprint.detect(capture.samples, capture.rate, channel=str(location))


class NetworkConversionTest(TemporaryDirectoryTestCase):
    def setUp(self):
        super().setUp()
        torch.manual_seed(0)

    def assert_same_embeddings(self, network, model, packets):
        with torch.no_grad():
            actual = network.eval().embed(torch.tensor(packets.windows(model))).numpy()
        expected = rfprint.embed(model, packets).values
        error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
        self.assertLess(error, EMBEDDING_TOLERANCE)

    def train_network(self, network, x, labels, step_count):
        optimizer = torch.optim.Adam(network.train().parameters(), lr=0.003)
        for _ in range(step_count):
            optimizer.zero_grad()
            functional.cross_entropy(network(x), labels).backward()
            optimizer.step()

    def test_weights_convert_both_ways_and_give_the_same_embeddings(self):
        frames = detect_packets(0) + detect_packets(1)
        rows, labels = simulate_bursts(frames=12)
        for module, recipe, settings, packets in (
            (rt.TripletDann, "tripletdann", SMALL_DANN, frames),
            (rt.ComplexResNet, "complex-resnet", SMALL_RESNET, frames),
            (rt.ComplexResNet, "complex-resnet", SMALL_RESNET, rfprint.detect(rows, device=labels)),
        ):
            with self.subTest(recipe):
                model = rfprint.train(packets, recipe, epochs=2, batch=16, **settings)
                network = module.from_model(model)
                np.testing.assert_equal(network.to_model(model).get_weights(), model.get_weights())
                self.assert_same_embeddings(network, model, packets)
                # Training moves every tensor away from its initial symmetries.
                x = torch.tensor(packets.windows(model))
                self.train_network(network, x, torch.tensor(packets.encode("device")[0]), 8)
                self.assert_same_embeddings(network, network.to_model(model), packets)

    def test_network_fine_tuned_in_pytorch_runs_in_the_identify_command(self):
        packets = detect_packets()
        model = rfprint.train(packets, "cvcnn", epochs=1, cfo="keep", **SMALL_DANN)
        network = rt.TripletDann.from_model(model)
        # Only the fine-tuned weights can give these rotated labels.
        labels = (torch.tensor(packets.encode("device", model.get_devices())[0]) + 1) % 3
        x = torch.tensor(packets.windows(model))
        self.train_network(network, x, labels, 100)
        rfprint.save(network.to_model(model), "model")
        rfprint.save(packets, "packets")
        lines = map(json.loads, self.run_command("identify model packets").stdout.splitlines())
        names = [line["device"] for line in lines if "device" in line]
        actual = torch.tensor([model.get_devices().index(name) for name in names])
        self.assertEqual(actual.tolist(), network(x).argmax(1).tolist())
        self.assertGreater((actual == labels).float().mean().item(), 0.8)

    def test_new_networks_become_models(self):
        packets = detect_packets()
        for network, settings in (
            (rt.TripletDann(3, 2, **SMALL_DANN), {}),
            (
                rt.ComplexResNet(3, length=320, **SMALL_RESNET),
                {"transient_samples": 16, "preamble_samples": 304, "sample_rate_hz": 20e6},
            ),
        ):
            model = network.to_model(["c", "a", "b"], **settings)
            self.assertEqual(model.get_devices(), ["c", "a", "b"])
            self.assert_same_embeddings(network, model, packets)

    def test_mismatched_weights_are_errors(self):
        network = rt.TripletDann(3)
        model = network.to_model(["a", "b", "c"])
        for message, call in (
            ("recipe is 'cvcnn'; ComplexResNet needs", lambda: rt.ComplexResNet.from_model(model)),
            (
                r"device_head.bias has shape \(3,\)",
                lambda: rt.TripletDann(4).load_weights(model.get_weights()),
            ),
            ("device_head", lambda: rt.TripletDann(4).to_model(model)),
            ("`cfo` has no effect", lambda: network.to_model(model, cfo="keep")),
            ("leak is 0.5", lambda: rt.TripletDann(3, leak=0.5).to_model(model)),
        ):
            with self.subTest(message), self.assertRaisesRegex(rfprint.Error, message):
                call()

    def test_adversary_reverses_the_gradient_of_the_embedding(self):
        adversary = rt.TripletDann(3, 2, latent=5).adversary
        embedding = torch.randn(6, 5, requires_grad=True)
        gradients = []
        for scale in (-1, 0.5):
            adversary.reversal.scale.fill_(scale)
            gradients += torch.autograd.grad(adversary(embedding).square().sum(), embedding)
        torch.testing.assert_close(gradients[1], -0.5 * gradients[0])

    def test_networks_compile_as_one_graph_that_updates_running_statistics(self):
        network = rt.ComplexResNet(3, length=32, widths=[16], hidden=16, latent=16)
        x = torch.randn(8, 32, dtype=torch.complex64)
        for module, inputs in (
            (network.stem, x.unsqueeze(1)),
            (rt.TripletDann(3, length=32, **SMALL_DANN), x),
        ):
            compiled_copy = copy.deepcopy(module)
            compiled_copy.compile(fullgraph=True, backend="aot_eager")
            torch.testing.assert_close(compiled_copy(inputs), module(inputs))
            torch.testing.assert_close(compiled_copy.state_dict(), module.state_dict())

    def test_spectra_match_scipy_and_the_features_of_the_recipes(self):
        packets = detect_packets()
        x = packets.windows()
        for n_fft, window in ((64, "hann"), (75, "blackman"), (101, ("kaiser", 5))):
            expected = scipy.signal.welch(
                x, 1, window, n_fft, detrend=False, return_onesided=False
            )[1]
            taper = (
                window
                if isinstance(window, str)
                else torch.tensor(scipy.signal.get_window(window, n_fft))
            )
            actual = rt.power_spectrum(torch.tensor(x), n_fft, window=taper)
            np.testing.assert_allclose(actual, expected, atol=1e-5 * expected.max())
        settings = {
            "transient_samples": 16,
            "preamble_samples": 320,
            "sample_rate_hz": 20e6,
            "cfo": "remove",
        }
        for kind, actual in (
            ("psd", rt.power_spectrum(torch.tensor(x), fftshift=True)),
            ("bispectrum", rt.bispectrum(torch.tensor(x))),
        ):
            expected = rfprint.features(packets, kind, **settings).values
            np.testing.assert_allclose(actual, expected, atol=1e-5 * expected.max())

    def test_example_is_short_and_learns(self):
        example = SOURCE_DIRECTORY / "examples/train_torch.py"
        self.assertLess(len(example.read_text().splitlines()), 60)
        with redirect_stdout(io.StringIO()) as output:
            runpy.run_path(str(example), run_name="__main__")
        self.assertGreater(float(re.search(r"([\d.]+)%", output.getvalue())[1]), 80)

    def test_importing_rfprint_does_not_import_pytorch(self):
        program = "import sys, rfprint; assert 'torch' not in sys.modules"
        subprocess.run([sys.executable, "-c", program], check=True)
