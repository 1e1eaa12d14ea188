"""Fake quantization as two custom ops. The C++ kernels get addresses, and never see PyTorch."""

from typing import Any

import torch
from torch import Tensor

from qfuse import _core


def _dense(x: Tensor) -> Tensor:
    """`x` in the layout that `empty_like` gives, which is its own unless that has gaps."""
    order = sorted(range(x.ndim), key=x.stride, reverse=True)
    return x if x.permute(order).is_contiguous() else torch.empty_like(x).copy_(x)


def _launch(
    x: Tensor,
    gradient: Tensor | None,
    grid: tuple[Tensor, Tensor, Tensor | None],
    axis: int,
    *settings: Any,
) -> Tensor:
    x, channels = _dense(x), grid[0].numel()
    if gradient is not None and gradient.stride() != x.stride():
        gradient = torch.empty_like(x).copy_(gradient)
    result = torch.empty_like(x)
    tensors = [x, gradient, result, grid[0].contiguous(), grid[1].contiguous(), grid[2]]
    if any(t is not None and (t.dtype, t.device) != (torch.float32, x.device) for t in tensors):
        raise _core.Error("fake quantization needs float32 tensors on one device")
    if grid[1].numel() != channels or (channels != 1 and channels != x.shape[axis]):
        raise _core.Error(f"{channels} scales do not fit axis {axis} of {list(x.shape)}")
    low, high, rectify = settings
    _core.fake_quantize(
        [0 if tensor is None else tensor.data_ptr() for tensor in tensors],
        x.numel(),
        channels,
        x.stride(axis) if channels > 1 else 1,
        low,
        high,
        rectify,
        x.device.index if x.is_cuda else -1,
        torch.cuda.current_stream(x.device).cuda_stream if x.is_cuda else 0,
        torch.get_num_threads(),
    )
    return result


@torch.library.custom_op("qfuse::fake_quantize", mutates_args=(), device_types=("cpu", "cuda"))
def _forward(
    x: Tensor, scale: Tensor, zero_point: Tensor, axis: int, low: int, high: int, relu: bool
) -> Tensor:
    return _launch(x, None, (scale, zero_point, None), axis, low, high, relu)


@torch.library.custom_op(
    "qfuse::fake_quantize_backward", mutates_args=(), device_types=("cpu", "cuda")
)
def _backward(
    gradient: Tensor,
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor,
    axis: int,
    low: int,
    high: int,
    relu: bool,
    learns: bool,
) -> tuple[Tensor, Tensor]:
    sums = scale.new_zeros(2, scale.numel() if learns else 0)
    grid = scale, zero_point, sums if learns else None
    return _launch(x, gradient, grid, axis, low, high, relu), sums


@_forward.register_fake
def _forward_shape(x: Tensor, *_: Any) -> Tensor:
    return torch.empty_like(x)


@_backward.register_fake
def _backward_shape(
    gradient: Tensor, x: Tensor, scale: Tensor, *rest: Any
) -> tuple[Tensor, Tensor]:
    return torch.empty_like(x), scale.new_empty(2, scale.numel() if rest[-1] else 0)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:3])
    ctx.settings = inputs[3:]


def _differentiate(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    x, scale, zero_point = ctx.saved_tensors
    learns = any(ctx.needs_input_grad[1:3])
    result, sums = _backward(gradient, x, scale, zero_point, *ctx.settings, learns)
    grid = (sums[0].view_as(scale), sums[1].view_as(zero_point)) if learns else (None, None)
    return result, *grid, None, None, None, None


_forward.register_autograd(_differentiate, setup_context=_save)


def fake_quantize(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 0,
    low: int = -128,
    high: int = 127,
    relu: bool = False,
) -> Tensor:
    """Round `x` to the codes `low` to `high` and back, after a Relu if `relu` is set.

    `scale` and `zero_point` have one element, or one for each index of `axis`. Both get the
    gradients of LSQ if they require any. The arithmetic is float32, and the result has the type
    and the memory format of `x`.
    """
    scale = scale.float()
    zero_point = torch.zeros_like(scale) if zero_point is None else zero_point.float()
    return _forward(x.float(), scale, zero_point, axis, low, high, relu).to(x.dtype)
