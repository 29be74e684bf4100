"""Registers a native operator with PyTorch, with its gradient and its fake implementation.

A call through PyTorch's dispatcher and back into Python takes longer than a small kernel. In eager
mode on ordinary tensors, `Operator.__call__` therefore runs the same kernels directly.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import Error
from ._library import CPU_STREAM, PlannedCall, Stream

LIBRARY = torch.library.Library("rfprint", "DEF")

_MAX_CACHED_PLANS = 1024
_ORDINARY_TYPES = frozenset((Tensor, torch.nn.Parameter, type(None)))

Tensors = tuple[Any, ...]
"""Tensor arguments. An optional one may be None."""


class TensorSpec(NamedTuple):
    shape: tuple[int, ...]
    dtype: torch.dtype
    is_transposed: bool = False
    """Whether the last two dimensions are exchanged in memory."""

    def compute_strides(self) -> tuple[int, ...]:
        axes = list(range(len(self.shape)))
        if self.is_transposed:
            axes[-2:] = axes[-1], axes[-2]
        strides = [1] * len(axes)
        for inner, outer in zip(axes[:0:-1], axes[-2::-1], strict=True):
            strides[outer] = strides[inner] * self.shape[inner]
        return tuple(strides)


class Signature(NamedTuple):
    """What an operator's arguments determine. Sizes may be symbolic."""

    parameters: tuple[float, ...]
    """The sizes and options that tools/python/operators/operators.cpp reads."""
    outputs: tuple[TensorSpec, ...]
    """Only the first has a gradient. A second one is saved for the backward pass."""
    is_input_transposed: bool = False
    """The memory layout in which the kernels take the first input and its gradient."""


class _Plan(NamedTuple):
    call: PlannedCall | None
    """None if the input is empty."""
    transposed_inputs: list[bool]
    outputs: list[tuple[tuple[int, ...], tuple[int, ...], torch.dtype] | None]


def get_current_stream(tensor: Tensor) -> Stream:
    if tensor.is_cpu:
        return CPU_STREAM
    if not tensor.is_cuda:
        raise Error(f"a tensor is on device {tensor.device}; expected the CPU or a CUDA device")
    gpu_index = tensor.get_device()
    return gpu_index, torch._C._cuda_getCurrentRawStream(gpu_index)


def can_bypass_dispatcher(tensors: Tensors) -> bool:
    """Returns whether no compiler, tracer, transform or tensor subclass needs to see the call."""
    return (
        not torch.compiler.is_compiling()
        and _ORDINARY_TYPES.issuperset(map(type, tensors))
        and tensors[0] is not None
        and not tensors[0].is_meta
        and not torch._C._len_torch_dispatch_stack()
        and not torch._C._are_functorch_transforms_active()
        and not torch._C._is_tracing()
    )


def define_operator(name: str, arguments: str, output_count: int, kernel: Any, fake: Any) -> Any:
    """Registers `kernel` for every device, and returns torch.ops.rfprint.<name>.default."""
    outputs = "Tensor" if output_count == 1 else f"({', '.join(['Tensor'] * output_count)})"
    LIBRARY.define(f"{name}({arguments}) -> {outputs}", tags=[torch.Tag.pt2_compliant_tag])
    LIBRARY.impl(name, kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(f"rfprint::{name}", fake, lib=LIBRARY)
    return getattr(torch.ops.rfprint, name).default


def _unpack_single(outputs: Sequence[Any]) -> Any:
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


class Operator:
    """The custom operators rfprint::<name> and rfprint::<name>_backward.

    Args:
        name: The operator's name in the native library too.
        tensors: The schema of the tensor arguments, which come first.
        options: The schema of the other arguments.
        describe: Checks the arguments and returns their Signature.
        gradient_count: The number of leading tensors that have gradients.
        output_count: 1 or 2.
        required_gradient_mask: The gradients that the backward kernel always writes.
    """

    def __init__(
        self,
        name: str,
        tensors: str,
        options: str,
        describe: Callable[..., Signature],
        *,
        gradient_count: int,
        output_count: int = 1,
        required_gradient_mask: int = 0,
    ) -> None:
        self._name = name
        self._tensor_names = [argument.split()[1] for argument in tensors.split(", ")]
        self._tensor_count = len(self._tensor_names)
        self._describe = describe
        self._gradient_count = gradient_count
        self._required_gradient_mask = required_gradient_mask
        self._plans: dict[object, _Plan] = {}
        options = options and ", " + options
        self._forward_op = define_operator(
            name, tensors + options, output_count, self._run_forward, self._run_fake_forward
        )
        if gradient_count == 0:
            return

        self._backward_tensor_count = self._tensor_count + output_count
        self._backward_op = define_operator(
            f"{name}_backward",
            f"{tensors}{', Tensor state' * (output_count - 1)}, Tensor dy{options}, int mask",
            gradient_count,
            self._run_backward,
            self._run_fake_backward,
        )
        torch.library.register_autograd(
            self._forward_op, self._compute_gradients, setup_context=self._save_context, lib=LIBRARY
        )
        torch.library.register_autograd(self._backward_op, self._reject_gradient, lib=LIBRARY)

        def forward(context: Any, *arguments: Any) -> Any:
            output = self._run_forward(*arguments)
            self._save_context(context, arguments, output)
            return output

        methods = {
            "forward": staticmethod(forward),
            "backward": staticmethod(self._compute_gradients),
        }
        function: Any = type(f"rfprint_{name}", (torch.autograd.Function,), methods)
        # Function.apply only adds the support for transforms, which use the registered operator.
        self._apply_function = super(torch.autograd.Function, function).apply  # type: ignore[misc]

    def __call__(self, *arguments: Any) -> Any:
        tensors = arguments[: self._tensor_count]
        if not can_bypass_dispatcher(tensors):
            for name, tensor in zip(self._tensor_names, tensors, strict=True):
                if tensor is not None and not isinstance(tensor, Tensor):
                    raise Error(
                        f"{self._name}: {name} is a {type(tensor).__name__}; expected a Tensor"
                    )
            return self._forward_op(*arguments)
        if self._gradient_count > 0 and torch.is_grad_enabled():
            for tensor in tensors:
                if tensor is not None and tensor.requires_grad:
                    return self._apply_function(*arguments)
        return _unpack_single(self._execute(tensors, arguments[self._tensor_count :], 0))

    def _run_forward(self, *arguments: Any) -> Any:
        count = self._tensor_count
        return _unpack_single(self._execute(arguments[:count], arguments[count:], 0))

    def _run_backward(self, *arguments: Any) -> Any:
        count = self._backward_tensor_count
        gradients = self._execute(arguments[:count], arguments[count:-1], arguments[-1])
        return _unpack_single([arguments[0].new_empty(0) if g is None else g for g in gradients])

    def _run_fake_forward(self, *arguments: Any) -> Any:
        count = self._tensor_count
        return self._make_fake_outputs(arguments[:count], arguments[count:], 0)

    def _run_fake_backward(self, *arguments: Any) -> Any:
        count = self._backward_tensor_count
        return self._make_fake_outputs(arguments[:count], arguments[count:-1], arguments[-1])

    def _make_fake_outputs(
        self, tensors: Tensors, options: tuple[Any, ...], gradient_mask: int
    ) -> Any:
        x = tensors[0]
        return _unpack_single(
            [
                x.new_empty(0)
                if spec is None
                else x.new_empty_strided(spec.shape, spec.compute_strides(), dtype=spec.dtype)
                for spec in self._describe_pass(tensors, options, gradient_mask)[1]
            ]
        )

    def _save_context(self, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        tensors = inputs[: self._tensor_count]
        for index in range(self._gradient_count, self._tensor_count):
            if tensors[index] is not None and tensors[index].requires_grad:
                name = self._tensor_names[index]
                raise Error(f"{self._name} has no gradient with respect to {name}; detach it")
        ctx.options = inputs[self._tensor_count :]
        if isinstance(output, Tensor):
            ctx.save_for_backward(*tensors)
        else:
            ctx.save_for_backward(*tensors, output[1])
            ctx.mark_non_differentiable(output[1])
            ctx.set_materialize_grads(False)

    def _compute_gradients(self, context: Any, dy: Tensor | None, *_: object) -> tuple[Any, ...]:
        needs_gradient = context.needs_input_grad
        result: list[Tensor | None] = [None] * (self._tensor_count + len(context.options))
        if dy is None:
            return tuple(result)
        indices = [i for i in range(self._gradient_count) if needs_gradient[i]]
        mask = self._required_gradient_mask
        for index in indices:
            mask |= 1 << index
        tensors = (*context.saved_tensors, dy)
        # Gradients are enabled here only if the caller asks for a graph of the backward pass.
        if not torch.is_grad_enabled() and can_bypass_dispatcher(tensors):
            gradients = self._execute(tensors, context.options, mask)
        else:
            output = self._backward_op(*tensors, *context.options, mask)
            gradients = [output] if self._gradient_count == 1 else output
        for index in indices:
            result[index] = gradients[index]
        return tuple(result)

    def _reject_gradient(self, *_: object) -> None:
        raise Error(f"{self._name} has no second derivative")

    def _describe_pass(
        self, tensors: Tensors, options: tuple[Any, ...], gradient_mask: int
    ) -> tuple[Signature, Sequence[TensorSpec | None]]:
        """Checks the arguments of either pass, and returns the signature and the pass's outputs."""
        inputs = tensors[: self._tensor_count]
        try:
            signature = self._describe(*inputs, *options)
        except Error as error:
            raise Error(f"{self._name}: {error}") from None
        for name, tensor in zip((*self._tensor_names, "dy", "dy"), tensors, strict=False):
            if tensor is not None and tensor.device != tensors[0].device:
                raise Error(
                    f"{self._name}: {name} is on device {tensor.device}; expected "
                    f"{tensors[0].device}, the device of {self._tensor_names[0]}"
                )
        if gradient_mask == 0:
            return signature, signature.outputs
        return signature, [
            TensorSpec(
                tuple(tensor.shape), tensor.dtype, index == 0 and signature.is_input_transposed
            )
            if gradient_mask & (1 << index)
            else None
            for index, tensor in enumerate(inputs[: self._gradient_count])
        ]

    def _make_plan(
        self, tensors: Tensors, options: tuple[Any, ...], gradient_mask: int, stream: Stream
    ) -> _Plan:
        signature, specs = self._describe_pass(tensors, options, gradient_mask)
        transposed_inputs = [signature.is_input_transposed] + [False] * (len(tensors) - 1)
        if gradient_mask != 0:
            transposed_inputs[-1] = signature.outputs[0].is_transposed
        outputs = [None if s is None else (s.shape, s.compute_strides(), s.dtype) for s in specs]
        if tensors[0].numel() == 0:
            return _Plan(None, transposed_inputs, outputs)
        byte_counts = [
            0 if item is None else math.prod(item.shape) * item.dtype.itemsize
            for item in (*tensors, *specs)
        ]
        call = PlannedCall(
            self._name, gradient_mask != 0, stream, signature.parameters, byte_counts
        )
        return _Plan(call, transposed_inputs, outputs)

    def _execute(self, tensors: Tensors, options: tuple[Any, ...], gradient_mask: int) -> list[Any]:
        """Runs the backward pass, or the forward pass if `gradient_mask` is 0."""
        stream = get_current_stream(tensors[0])
        key: list[object] = [gradient_mask, stream, options]
        for tensor in tensors:
            key += (None,) if tensor is None else (tensor.shape, tensor.dtype, tensor.device)
        plan = self._plans.get(tuple(key))
        if plan is None:
            plan = self._make_plan(tensors, options, gradient_mask, stream)
            if len(self._plans) >= _MAX_CACHED_PLANS:
                self._plans.clear()
            self._plans[tuple(key)] = plan

        call, transposed_inputs, output_specs = plan
        device = tensors[0].device
        addresses = []
        # The allocator may reuse a copy's memory as soon as the copy is released.
        copies = []
        for tensor, is_transposed in zip(tensors, transposed_inputs, strict=False):
            if tensor is None:
                addresses.append(0)
                continue
            if is_transposed:
                tensor = tensor.mT
            if not tensor.is_contiguous() or tensor.is_conj() or tensor.is_neg():
                tensor = tensor.contiguous().resolve_conj().resolve_neg()
                copies.append(tensor)
            addresses.append(tensor.data_ptr())
        outputs: list[Any] = []
        for spec in output_specs:
            if spec is None:
                outputs.append(None)
                addresses.append(0)
                continue
            output = torch.empty_strided(spec[0], spec[1], dtype=spec[2], device=device)
            outputs.append(output if call else output.zero_())
            addresses.append(output.data_ptr())

        if call is None:
            return outputs
        if call.gpu_workspace_size == 0:
            call.run(addresses, 0)
        else:
            size = call.gpu_workspace_size
            workspace = torch.empty_strided((size,), (1,), dtype=torch.uint8, device=device)
            call.run(addresses, workspace.data_ptr())
        return outputs
