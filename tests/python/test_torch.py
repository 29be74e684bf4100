"""Values, gradients and registration of the operators of rfprint.torch.

These tests need only that package, so the GPU bundle runs them with RFPRINT_TEST_DEVICE=cuda.
"""

import os
import sys
import unittest
from functools import partial
from pathlib import Path

import rfprint
import rfprint.torch as rt
import torch
from torch.nn import functional

sys.path.append(str((Path(__file__).parent / "../../bench").resolve()))
import torch_references as reference

DEVICE = os.environ.get("RFPRINT_TEST_DEVICE", "cpu")
# A GPU multiplies the plain convolution's operands with 16 significant bits.
CONV_TOLERANCE = 1e-5 if DEVICE == "cpu" else 1e-4
# The fused block's backward products are bfloat16 on a GPU, and on processors with AVX512-BF16.
BLOCK_TOLERANCES = {"tolerance": 1e-5 if DEVICE == "cpu" else 2e-3, "gradient_tolerance": 2e-2}


def draw_complex(*shape):
    return torch.randn(shape, dtype=torch.complex64).to(DEVICE).requires_grad_()


def draw_real(*shape):
    return torch.randn(shape).to(DEVICE).requires_grad_()


def draw_window(length):
    return torch.rand(length).to(DEVICE) + 0.1


def draw_convolution(batch_size, in_channels, length, out_channels, kernel_size):
    x = draw_complex(batch_size, in_channels, length)
    return x, draw_complex(out_channels, in_channels, kernel_size), draw_complex(out_channels)


def to_float64(value):
    if not isinstance(value, torch.Tensor):
        return value
    dtype = torch.complex128 if value.is_complex() else torch.float64
    return value.detach().to("cpu", dtype).requires_grad_(value.requires_grad)


def select_differentiable(arguments):
    return [a for a in arguments if isinstance(a, torch.Tensor) and a.requires_grad]


def make_calls(batch_size=2, length=45):
    """Returns each public function with small arguments, by name."""
    x, weight, bias = draw_convolution(batch_size, 3, length, 4, 3)
    signals = draw_complex(batch_size, length)
    triplets = [draw_real(batch_size, 5) for _ in range(3)]
    gains = draw_complex(batch_size, 19).detach()
    return {
        "complex_conv1d": (rt.complex_conv1d, (x, weight, bias, 2, 1)),
        "complex_conv_block": (
            partial(rt.complex_conv_block, channels_last=True),
            (x, weight, None, draw_real(4)),
        ),
        "mod_relu": (rt.mod_relu, (x, draw_real(3))),
        "magnitude": (rt.magnitude, (x,)),
        "complex_batch_norm": (rt.complex_batch_norm, (x, None, draw_real(3, 3), draw_complex(3))),
        "triplet_loss": (rt.triplet_loss, (*triplets, 30.0)),
        "gradient_reversal": (rt.gradient_reversal, (triplets[0], 0.3)),
        "cfar": (rt.cfar, (signals, 0.2)),
        "stft": (rt.stft, (signals, 11, 3, draw_window(11))),
        "power_spectrum": (rt.power_spectrum, (signals, 12)),
        "bispectrum": (rt.bispectrum, (signals, 10, "hamming", "radial")),
        "tgn_channel": (lambda x, gains: rt.tgn_channel(x, "D", gains=gains), (signals, gains)),
    }


def run_with_gradients(function, arguments):
    """Returns the output, and the gradients of a fixed function of it."""
    y = function(*arguments)
    if not y.requires_grad:
        return [y]
    dy = torch.arange(y.numel(), device=y.device).reshape(y.shape).sin().to(y.dtype)
    return [y.detach(), *torch.autograd.grad(y, select_differentiable(arguments), dy)]


class OperatorTestCase(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)

    def assert_near(self, actual, expected, tolerance):
        self.assertEqual(actual.shape, expected.shape)
        error = (actual.detach().cpu() - expected.detach().cpu()).norm() / expected.detach().norm()
        self.assertLess(error.item(), tolerance)

    def assert_matches(
        self, function, reference_function, *arguments, tolerance=1e-5, gradient_tolerance=None
    ):
        """Compares the value and every gradient with those of a float64 reference on the CPU."""
        exact_arguments = [to_float64(argument) for argument in arguments]
        actual, expected = function(*arguments), reference_function(*exact_arguments)
        self.assertEqual(actual.device.type, DEVICE)
        self.assert_near(actual, expected, tolerance)
        dy = torch.randn_like(expected)
        for actual_gradient, expected_gradient in zip(
            torch.autograd.grad(actual, select_differentiable(arguments), dy.to(actual)),
            torch.autograd.grad(expected, select_differentiable(exact_arguments), dy),
            strict=True,
        ):
            self.assert_near(actual_gradient, expected_gradient, gradient_tolerance or tolerance)


class LayerOperatorTest(OperatorTestCase):
    def test_complex_conv1d_matches_pytorch(self):
        for sizes, stride, padding in (
            ((1, 1, 1, 1, 1), 1, 0),
            ((3, 1, 67, 17, 7), 1, 3),
            ((2, 3, 101, 4, 2), 5, 0),  # The stride skips positions.
            ((1, 2, 3, 3, 3), 1, 36),  # Most outputs read only padding.
            ((5, 9, 16, 130, 16), 16, 0),  # One output position.
            ((37, 17, 131, 19, 7), 1, 2),  # On the CPU, this and the next three use FFT tiles.
            ((9, 24, 403, 32, 11), 2, 4),
            ((3, 16, 701, 16, 29), 1, 14),
            ((12, 16, 150, 128, 4), 1, 0),
            ((2, 1, 9000, 1, 64), 1, 0),
        ):
            with self.subTest(sizes=sizes, stride=stride, padding=padding):
                arguments = (*draw_convolution(*sizes), stride, padding)
                self.assert_matches(
                    rt.complex_conv1d, functional.conv1d, *arguments, tolerance=CONV_TOLERANCE
                )

    def test_complex_conv1d_takes_pytorch_argument_forms(self):
        x, weight, bias = draw_convolution(2, 3, 20, 4, 5)
        for arguments in (
            (x, weight),
            (x.detach(), weight, None, (2,), (1,)),
            (x[0], weight.detach(), bias, 1, "same"),
            (x, weight, bias, 3, "valid"),
        ):
            self.assert_matches(
                rt.complex_conv1d, functional.conv1d, *arguments, tolerance=CONV_TOLERANCE
            )
        even_weight = weight[..., :4]
        expected = functional.conv1d(to_float64(functional.pad(x, (1, 2))), to_float64(even_weight))
        self.assert_near(
            rt.complex_conv1d(x, even_weight, padding="same"), expected, CONV_TOLERANCE
        )

    def test_complex_conv1d_keeps_a_nan_within_its_packet(self):
        x, weight, _ = draw_convolution(37, 17, 131, 19, 7)
        x.detach()[5] = torch.nan
        is_finite = rt.complex_conv1d(x, weight, padding=3).isfinite().flatten(1).all(1)
        self.assertEqual((~is_finite).nonzero().flatten().tolist(), [5])

    def test_complex_conv_block_matches_pytorch_in_both_layouts(self):
        for sizes in ((3, 1, 50, 16, 7), (5, 16, 33, 32, 7), (2, 3, 9, 19, 3), (2, 3, 9, 1, 3)):
            for channels_last in (False, True):
                with self.subTest(sizes=sizes, channels_last=channels_last):
                    x, weight, bias = draw_convolution(*sizes)
                    x = x.mT.contiguous().mT if channels_last else x
                    block = partial(rt.complex_conv_block, channels_last=channels_last)
                    arguments = x, weight, bias, draw_real(sizes[3])
                    self.assert_matches(
                        block, reference.complex_conv_block, *arguments, **BLOCK_TOLERANCES
                    )
                    y = block(*arguments)
                    self.assertTrue((y.mT if channels_last else y).is_contiguous())

    def test_complex_conv_block_needs_no_bias_or_input_gradient(self):
        x, weight, _ = draw_convolution(3, 1, 50, 5, 7)
        options = False, False, True, False
        torch.library.opcheck(
            torch.ops.rfprint.complex_conv_block.default,
            (x.detach(), weight, None, draw_real(5), *options),
        )
        arguments = x.detach(), weight, None, draw_real(5)
        self.assert_matches(
            rt.complex_conv_block, reference.complex_conv_block, *arguments, **BLOCK_TOLERANCES
        )

    def test_mod_relu_and_magnitude_match_pytorch(self):
        for shape in ((7,), (35, 19), (18, 3, 91), (2, 3, 2, 5, 7)):
            with self.subTest(shape=shape):
                x = draw_complex(*shape)
                for channel_count in (1, shape[min(1, len(shape) - 1)]):
                    threshold = (-0.5 + 0.2 * draw_real(channel_count)).detach().requires_grad_()
                    self.assert_matches(rt.mod_relu, reference.mod_relu, x, threshold)
                self.assert_matches(rt.magnitude, reference.magnitude, x)

    def test_complex_batch_norm_matches_pytorch_and_updates_its_statistics(self):
        for shape in ((70, 5), (9, 3, 7), (45, 2, 101), (2, 1, 4099), (3, 2, 4, 5)):
            with self.subTest(shape=shape):
                x = draw_complex(*shape)
                x = (x + 0.5 * x.conj() + 10).detach().requires_grad_()
                parameters = draw_real(3, shape[1]), draw_complex(shape[1])
                self.assert_matches(
                    rt.complex_batch_norm, reference.complex_batch_norm, x, None, *parameters
                )
                statistics = torch.ones(5, shape[1], device=DEVICE)
                rt.complex_batch_norm(x, statistics, *parameters, training=True, momentum=0.75)
                self.assert_near(
                    statistics, 0.25 + 0.75 * reference.compute_statistics(to_float64(x)), 1e-6
                )
                self.assert_matches(
                    rt.complex_batch_norm, reference.complex_batch_norm, x, statistics, *parameters
                )

    def test_triplet_loss_matches_pytorch(self):
        def compute_expected(anchor, positive, negative, margin, reduction):
            return functional.triplet_margin_with_distance_loss(
                *(anchor, positive, negative),
                distance_function=lambda a, b: (a - b).square().sum(-1),
                margin=margin,
                reduction=reduction,
            )

        for shape, margin, reduction in (
            ((131, 3), 0.5, "mean"),
            ((13, 67), 2, "none"),
            ((5,), 99, "sum"),
        ):
            triplets = [draw_real(*shape) for _ in range(3)]
            self.assert_matches(rt.triplet_loss, compute_expected, *triplets, margin, reduction)

    def test_gradient_reversal_scales_and_negates_the_gradient(self):
        for x in (draw_real(3, 5), draw_complex(7)):
            for scale in (0.25, torch.tensor(0.25, device=DEVICE)):
                y, dy = rt.gradient_reversal(x, scale), torch.randn_like(x)
                self.assertTrue(torch.equal(y, x))
                self.assertTrue(torch.equal(torch.autograd.grad(y, x, dy)[0], -0.25 * dy))


class SignalOperatorTest(OperatorTestCase):
    # Every radix, Bluestein's algorithm (11, 257 and 2,053), and each of the GPU's three kernels.
    FFT_SIZES = (2, 11, 64, 105, 128, 257, 400, 1024, 2053, 4096)

    def test_stft_matches_pytorch(self):
        for n_fft in self.FFT_SIZES:
            for hop_length in (n_fft // 3 + 1, n_fft + 5):
                with self.subTest(n_fft=n_fft, hop_length=hop_length):
                    x = draw_complex(3, 3 * n_fft + 7)
                    self.assert_matches(
                        rt.stft, reference.stft, x, n_fft, hop_length, draw_window(n_fft)
                    )

    def test_stft_takes_named_short_and_learned_windows(self):
        x = draw_complex(2, 100)
        for n_fft in (15, 16):
            for name in ("hann", "hamming", "blackman", "bartlett"):
                window = getattr(torch, f"{name}_window")(n_fft, dtype=torch.float64)
                expected = torch.fft.fftshift(reference.stft(to_float64(x), n_fft, 4, window), 1)
                self.assert_near(rt.stft(x, n_fft, 4, name, fftshift=True), expected, 1e-6)
        self.assert_near(
            rt.stft(x[0], 16), reference.stft(to_float64(x[0]), 16, 4, torch.ones(16)), 1e-6
        )
        self.assert_matches(rt.stft, reference.stft, x, 16, 5, draw_window(9))
        self.assert_matches(rt.stft, reference.stft, x, 16, 5, draw_window(16).requires_grad_())

    def test_power_spectrum_matches_pytorch(self):
        for n_fft in self.FFT_SIZES:
            with self.subTest(n_fft=n_fft):
                arguments = (
                    draw_complex(3, 3 * n_fft + 7),
                    n_fft,
                    n_fft // 3 + 1,
                    draw_window(n_fft),
                )
                self.assert_matches(rt.power_spectrum, reference.power_spectrum, *arguments)
        for shape in ((1, 9001), (131, 99), (50, 99)):  # These divide signals differently.
            arguments = draw_complex(*shape), 12, 5, draw_window(12)
            self.assert_matches(rt.power_spectrum, reference.power_spectrum, *arguments)

    def test_bispectrum_matches_pytorch(self):
        cases = [
            (n, i) for n in (11, 32) for i in ("square", "radial", "axial", "circular", "none")
        ]
        for n_fft, integration in (*cases, (4, "square"), (75, "circular")):
            with self.subTest(n_fft=n_fft, integration=integration):
                arguments = draw_complex(3, 5 * n_fft + 3), n_fft, draw_window(n_fft), integration
                self.assert_matches(
                    rt.bispectrum, reference.bispectrum, *arguments, gradient_tolerance=1e-4
                )

    def test_bispectrum_of_a_large_batch_equals_that_of_each_signal(self):
        x = draw_complex(55, 800)  # Both back ends divide this batch into groups.
        y = rt.bispectrum(x, 400)
        last = rt.bispectrum(x[-1], 400)
        self.assertTrue(torch.equal(y[-1], last))
        self.assert_near(
            torch.autograd.grad(y[-1].sum(), x)[0], torch.autograd.grad(last.sum(), x)[0], 1e-6
        )

    def test_silent_signals_give_finite_values_and_gradients(self):
        for name, (function, arguments) in make_calls().items():
            with self.subTest(name):
                arguments[0].detach().zero_()
                for result in run_with_gradients(function, arguments):
                    self.assertTrue(result.isfinite().all())

    def test_cfar_matches_pytorch_and_its_false_alarm_rate(self):
        x = draw_complex(2, 3, 20011)
        detections = rt.cfar(x, 0.01)
        # With 4 test and 32 reference samples, the energy ratio is 1/8 of an F(8, 64) variable.
        threshold = 2.802736 / 8
        for factor, is_subset in ((1.0001, torch.ge), (0.9999, torch.le)):
            self.assertTrue(is_subset(detections, reference.cfar(x, factor * threshold)).all())
        self.assertAlmostEqual(detections.float().mean().item(), 0.01, delta=0.002)

    def test_tgn_channel_matches_fft_convolution(self):
        for length, sample_rate, normalize in (
            (3, 20e6, False),
            (336, 20e6, True),
            (1031, 130e6, True),
        ):
            with self.subTest(length=length):
                options = {"sample_rate": sample_rate, "normalize": normalize}
                self.assert_matches(
                    lambda x, gains, options=options: rt.tgn_channel(
                        x, "B", gains=gains, **options
                    ),
                    partial(reference.tgn_channel, **options),
                    draw_complex(5, length),
                    draw_complex(5, 19).detach(),
                )

    def test_tgn_channel_draws_a_seeded_channel_of_unit_gain_for_each_signal(self):
        tone = torch.ones(2000, 80, dtype=torch.complex64, device=DEVICE)
        for model in "ACF":
            generators = [torch.Generator(DEVICE).manual_seed(1) for _ in range(2)]
            y, repeated = (
                rt.tgn_channel(tone, model, normalize=False, generator=g) for g in generators
            )
            self.assertTrue(torch.equal(y, repeated))
            powers = y[:, 40].abs().square()
            self.assertAlmostEqual(powers.mean().item(), 1, delta=0.1)
            self.assertGreater(powers.std().item(), 0.3)


class InterfaceTest(OperatorTestCase):
    def test_strided_and_conjugated_views_give_the_results_of_their_copies(self):
        def make_view(argument):
            if not isinstance(argument, torch.Tensor):
                return argument
            padded = torch.stack([argument.detach()] * 2, -1)
            if argument.is_complex():
                view = padded.conj_physical().conj()[..., 0]
            else:
                view = torch.complex(padded, -padded).conj().imag[..., 0]
            return view.requires_grad_(argument.requires_grad)

        for name, (function, arguments) in make_calls().items():
            expected = run_with_gradients(function, arguments)
            conjugates = [
                a.conj_physical().conj() if isinstance(a, torch.Tensor) else a for a in arguments
            ]
            for views in ([make_view(argument) for argument in arguments], conjugates):
                with self.subTest(name):
                    torch.testing.assert_close(
                        run_with_gradients(function, views), expected, rtol=0, atol=0
                    )

    def test_empty_batches_give_empty_outputs_and_zero_gradients(self):
        for name, (function, arguments) in make_calls(batch_size=0).items():
            with self.subTest(name):
                y, *gradients = run_with_gradients(function, arguments)
                full_function, full_arguments = make_calls()[name]
                self.assertEqual(y.shape[1:], full_function(*full_arguments).shape[1:])
                self.assertFalse(any(result.any() for result in (y, *gradients)))

    def test_unbatched_inputs_give_the_results_of_a_batch_of_one(self):
        for name, (function, arguments) in make_calls(batch_size=1).items():
            if name not in ("mod_relu", "complex_batch_norm", "triplet_loss"):
                with self.subTest(name):
                    unbatched = [
                        a[0] if isinstance(a, torch.Tensor) and len(a) == 1 else a
                        for a in arguments
                    ]
                    torch.testing.assert_close(
                        function(*unbatched), function(*arguments)[0], rtol=0, atol=0
                    )

    def test_errors_name_the_operator_and_the_argument(self):
        x, weight, bias = draw_convolution(3, 4, 50, 5, 3)
        threshold, signal = draw_real(5), x[0, 0]
        for message, call in (
            (
                "complex_conv1d: x must be torch.complex64",
                lambda: rt.complex_conv1d(x.real, weight),
            ),
            (
                r"shape \(out_channels, 4, kernel_size\)",
                lambda: rt.complex_conv1d(x, weight[:, :2]),
            ),
            ("weight must be .* got None", lambda: rt.complex_conv1d(x, None)),
            ("stride is 0", lambda: rt.complex_conv1d(x, weight, bias, 0)),
            ("padding is 1.5", lambda: rt.complex_conv1d(x, weight, bias, 1, 1.5)),
            ("'same' with stride 1", lambda: rt.complex_conv1d(x, weight, bias, 2, "same")),
            ("shorter than kernel_size 3", lambda: rt.complex_conv1d(x[..., :2], weight)),
            (
                "only the batch size may be 0",
                lambda: rt.complex_conv1d(x[..., :0], weight, None, 1, 9),
            ),
            (
                "^complex_conv_block: kernel_size is 2",
                lambda: rt.complex_conv_block(x, weight[..., :2], bias, threshold),
            ),
            (
                "threshold is on device meta",
                lambda: rt.complex_conv_block(x, weight, bias, threshold.to("meta")),
            ),
            (
                r"threshold must be torch.float32 with shape \(4\)",
                lambda: rt.mod_relu(x, threshold),
            ),
            ("x is a list; expected a Tensor", lambda: rt.stft([1j] * 9, 4)),
            ("at least n_fft = 64", lambda: rt.power_spectrum(signal)),
            ("window has 9 values", lambda: rt.stft(signal, 8, 2, draw_window(9))),
            ("invalid window 'kaiser'", lambda: rt.stft(signal, 8, 2, "kaiser")),
            ("with respect to window", lambda: rt.power_spectrum(signal, 5, 2, threshold)),
            ("n_fft is 3; expected 4 to 1024", lambda: rt.bispectrum(signal, 3)),
            ("invalid integration 'all'", lambda: rt.bispectrum(signal, 8, integration="all")),
            ("false_alarm_rate is 2", lambda: rt.cfar(signal, 2)),
            ("invalid model 'G'", lambda: rt.tgn_channel(signal, "G")),
            ("the sample rate is 0 Hz", lambda: rt.tgn_channel(signal, sample_rate=0)),
            (
                "invalid reduction 'max'",
                lambda: rt.triplet_loss(threshold, threshold, threshold, 1, "max"),
            ),
        ):
            with self.subTest(message), self.assertRaisesRegex(rfprint.Error, message):
                call()

    def test_second_derivative_is_an_error(self):
        x = draw_complex(5)
        (gradient,) = torch.autograd.grad(rt.magnitude(x).sum(), x, create_graph=True)
        with self.assertRaisesRegex(rfprint.Error, "magnitude has no second derivative"):
            gradient.real.sum().backward()


class RegistrationTest(OperatorTestCase):
    def test_every_operator_passes_opcheck(self):
        recorded_calls = {}

        class Recorder(torch.utils._python_dispatch.TorchDispatchMode):
            def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
                if operator.namespace == "rfprint":
                    recorded_calls[operator] = arguments
                return operator(*arguments, **(keywords or {}))

        calls = make_calls()
        for function, arguments in calls.values():
            with Recorder():
                run_with_gradients(function, arguments)
        scale = torch.tensor(0.3, device=DEVICE)
        recorded_calls[torch.ops.rfprint.gradient_reversal.default] = draw_real(3, 2), scale
        self.assertLessEqual(
            {f"rfprint::{name}" for name in calls}, {o.name() for o in recorded_calls}
        )
        for operator, arguments in recorded_calls.items():
            with self.subTest(operator.name()):
                if operator.name().endswith("_backward"):  # Its forward operator's check traces it.
                    constants = [
                        a.detach() if isinstance(a, torch.Tensor) else a for a in arguments
                    ]
                    torch.library.opcheck(
                        operator, constants, test_utils=("test_schema", "test_faketensor")
                    )
                else:
                    torch.library.opcheck(operator, arguments)

    def test_one_compiled_graph_matches_eager_mode_for_any_batch_size_and_length(self):
        functions = [function for function, _ in make_calls().values()]

        def call_all(*argument_lists):
            return [f(*arguments) for f, arguments in zip(functions, argument_lists, strict=True)]

        compiled = torch.compile(
            call_all, fullgraph=True, backend=os.environ.get("RFPRINT_TEST_COMPILER", "aot_eager")
        )
        for batch_size, length, stance in ((6, 45, "default"), (7, 52, "fail_on_recompile")):
            argument_lists = [arguments for _, arguments in make_calls(batch_size, length).values()]
            tensors = {
                a for arguments in argument_lists for a in arguments if isinstance(a, torch.Tensor)
            }
            for tensor in tensors:
                if len(tensor) == batch_size:
                    torch._dynamo.mark_dynamic(tensor, 0)
                if tensor.shape[-1] == length:
                    torch._dynamo.mark_dynamic(tensor, tensor.dim() - 1)
            results = []
            for function in (call_all, compiled):
                with torch.compiler.set_stance(stance):
                    outputs = function(*argument_lists)
                loss = sum(y.abs().sum() for y in outputs if y.requires_grad)
                results.append([outputs, torch.autograd.grad(loss, select_differentiable(tensors))])
            torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


@unittest.skipUnless(DEVICE == "cuda", "RFPRINT_TEST_DEVICE is not cuda")
class CudaTest(OperatorTestCase):
    def test_operators_follow_the_current_stream_without_synchronizing(self):
        stream = torch.cuda.Stream()
        for name, (function, arguments) in make_calls().items():
            with self.subTest(name), torch.cuda.stream(stream):
                torch.cuda.synchronize()
                expected = run_with_gradients(function, arguments)
                x = arguments[0].detach()
                values = x.clone()
                x.zero_()
                torch.cuda._sleep(200_000_000)
                x.copy_(values)
                actual = run_with_gradients(function, arguments)
                self.assertFalse(stream.query())
                torch.testing.assert_close(actual, expected, rtol=0, atol=0)

    def test_a_cuda_graph_replays_both_passes_on_new_inputs(self):
        for name in make_calls():
            with self.subTest(name):
                function, arguments = make_calls()[name]
                graph = torch.cuda.CUDAGraph()
                run_with_gradients(function, arguments)
                with torch.cuda.graph(graph):
                    actual = run_with_gradients(function, arguments)
                arguments[0].detach().normal_()
                graph.replay()
                torch.testing.assert_close(
                    actual, run_with_gradients(function, arguments), rtol=0, atol=0
                )

    def test_networks_match_the_cpu(self):
        for network, length in ((rt.TripletDann(5), 336), (rt.ComplexResNet(5), 1024)):
            x = draw_complex(16, length).detach()
            with torch.no_grad():
                expected = network.embed(x.cpu())
                self.assert_near(network.cuda().embed(x), expected, BLOCK_TOLERANCES["tolerance"])
