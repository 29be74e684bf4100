"""Stream ordering and graph capture of rfprint.torch, on the CUDA emulator.

CPU tensors can wrap the emulator's device memory. The emulator runs a stream's work only
when something waits for that stream, so a synchronization or a wrong stream changes the results.
"""

import ctypes
import os
import unittest
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import torch
from test_torch import make_calls, select_differentiable

EMULATOR_PATH = Path(os.environ["BUILD"]) / "librfprint_emulator.so"
GPU_INDEX = 1
ARENA_BYTES = 1 << 24
UNWRITTEN_BYTE = 0xFF
# Values of the CUDA runtime's enumerations.
STREAM_NON_BLOCKING, HOST_TO_DEVICE, CAPTURE_MODE_GLOBAL = 1, 1, 0


@unittest.skipUnless(EMULATOR_PATH.exists(), "the build has no CUDA back end")
class EmulatedStreamTest(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)
        self.enterContext(mock.patch.dict(os.environ, RFPRINT_CUDA_PLUGIN=str(EMULATOR_PATH)))
        self.runtime = ctypes.CDLL(str(EMULATOR_PATH))
        self.call_cuda("cudaSetDevice", GPU_INDEX)
        self.stream = self.create_handle("cudaStreamCreateWithFlags", STREAM_NON_BLOCKING)
        arena = self.create_handle("cudaMalloc", ctypes.c_size_t(ARENA_BYTES))
        self.free_memory = memoryview((ctypes.c_uint8 * ARENA_BYTES).from_address(arena.value))

    def call_cuda(self, name, *arguments):
        self.assertEqual(getattr(self.runtime, name)(*arguments), 0, name)

    def create_handle(self, function_name, *arguments):
        handle = ctypes.c_void_p()
        self.call_cuda(function_name, ctypes.byref(handle), *arguments)
        return handle

    def allocate(self, shape, strides, dtype, device=None):
        """Replaces torch.empty_strided. Like PyTorch's allocator, it makes no CUDA call."""
        count = max(torch.Size(shape).numel(), 1)
        tensor = torch.frombuffer(self.free_memory, dtype=dtype, count=count)
        self.free_memory = self.free_memory[(tensor.nbytes + 511) // 512 * 512 :]
        return tensor.as_strided(shape, strides)

    def enqueue_upload(self, source):
        if not isinstance(source, torch.Tensor):
            return source
        tensor = self.allocate(source.shape, source.stride(), source.dtype)
        addresses = (ctypes.c_void_p(t.data_ptr()) for t in (tensor, source))
        size = ctypes.c_size_t(source.nbytes)
        self.call_cuda("cudaMemcpyAsync", *addresses, size, HOST_TO_DEVICE, self.stream)
        return tensor.detach().requires_grad_(source.requires_grad)

    @contextmanager
    def use_emulated_stream(self):
        stream = GPU_INDEX, self.stream.value
        with (
            mock.patch("rfprint.torch._dispatch.get_current_stream", return_value=stream),
            mock.patch("torch.empty_strided", self.allocate),
        ):
            yield

    @staticmethod
    def run_passes(function, dy, *arguments):
        y = function(*arguments)
        gradients = (
            torch.autograd.grad(y, select_differentiable(arguments), dy) if y.requires_grad else ()
        )
        return [y.detach(), *gradients]

    @staticmethod
    def make_host_calls():
        """Yields each native operator's name, function, and output gradient and arguments."""
        for name, (function, arguments) in make_calls().items():
            if name != "gradient_reversal":
                y = function(*arguments)
                yield name, function, (torch.randn_like(y) if y.requires_grad else None, *arguments)

    def enqueue_passes(self, function, host_arguments):
        with self.use_emulated_stream():
            return self.run_passes(function, *map(self.enqueue_upload, host_arguments))

    def assert_matches_cpu(self, name, results, function, host_arguments):
        # On a GPU, the fused block's gradients are bfloat16.
        tolerance = 2e-2 if name == "complex_conv_block" else 1e-4
        for actual, expected in zip(
            results, self.run_passes(function, *host_arguments), strict=True
        ):
            error = (actual * 1.0 - expected * 1.0).norm() / (expected * 1.0).norm()
            self.assertLess(error.item(), tolerance)

    def test_both_passes_are_enqueued_on_the_current_stream_without_waiting(self):
        for name, function, host_arguments in self.make_host_calls():
            with self.subTest(name):
                results = self.enqueue_passes(function, host_arguments)
                self.call_cuda("cudaStreamSynchronize", None)  # The default stream.
                for result in results:
                    self.assertEqual(
                        set(ctypes.string_at(result.data_ptr(), result.nbytes)), {UNWRITTEN_BYTE}
                    )
                self.call_cuda("cudaStreamSynchronize", self.stream)
                self.assert_matches_cpu(name, results, function, host_arguments)

    def test_first_calls_on_a_stream_are_captured_and_replay_on_new_inputs(self):
        for name, function, host_arguments in self.make_host_calls():
            with self.subTest(name):
                graph = ctypes.c_void_p()
                self.call_cuda("cudaStreamBeginCapture", self.stream, CAPTURE_MODE_GLOBAL)
                results = self.enqueue_passes(function, host_arguments)
                self.call_cuda("cudaStreamEndCapture", self.stream, ctypes.byref(graph))
                executable = self.create_handle(
                    "cudaGraphInstantiate", graph, ctypes.c_ulonglong(0)
                )
                host_arguments[1].detach().normal_()
                self.call_cuda("cudaGraphLaunch", executable, self.stream)
                self.call_cuda("cudaStreamSynchronize", self.stream)
                self.assert_matches_cpu(name, results, function, host_arguments)
