"""Fake quantization as two custom ops. The C++ kernels get addresses, and never see PyTorch."""

from typing import Any

import torch
from torch import Tensor

from qfuse import _core

OLDEST_CARD = 7, 5


def _dense(x: Tensor) -> Tensor:
    """`x` in the layout that `empty_like` gives, which is its own unless that has gaps."""
    order = sorted(range(x.ndim), key=x.stride, reverse=True)
    return x if x.permute(order).is_contiguous() else torch.empty_like(x).copy_(x)


def _launch(
    x: Tensor,
    gradient: Tensor | None,
    grid: tuple[Tensor, Tensor, Tensor | None],
    mask: Tensor | None,
    axis: int,
    *settings: Any,
    in_place: bool = False,
) -> Tensor:
    """`x` is dense, and `mask` has its layout."""
    channels, result = grid[0].numel(), x if in_place else torch.empty_like(x, dtype=torch.float32)
    if gradient is not None and gradient.stride() != x.stride():
        gradient = torch.empty_like(result).copy_(gradient)
    floats = None if x is mask else x
    tensors = [floats, gradient, result, grid[0].contiguous(), grid[1].contiguous(), grid[2]]
    if any(t is not None and (t.dtype, t.device) != (torch.float32, x.device) for t in tensors):
        raise _core.Error("fake quantization needs float32 tensors on one device")
    if grid[1].numel() != channels or (channels != 1 and channels != x.shape[axis]):
        raise _core.Error(f"{channels} scales do not fit axis {axis} of {list(x.shape)}")
    low, high, rectify = settings
    _core.fake_quantize(
        [0 if tensor is None else tensor.data_ptr() for tensor in (*tensors, mask)],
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


def _new_mask(x: Tensor, is_wanted: bool) -> Tensor:
    return torch.empty_like(x, dtype=torch.bool) if is_wanted else x.new_empty(0, dtype=torch.bool)


def _new_sums(saved: Tensor, scale: Tensor) -> Tensor:
    return scale.new_zeros(2, scale.numel() if saved.is_floating_point() else 0)


@torch.library.custom_op("qfuse::fake_quantize", mutates_args=(), device_types=("cpu", "cuda"))
def _forward(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor,
    axis: int,
    low: int,
    high: int,
    relu: bool,
    masks: bool,
) -> tuple[Tensor, Tensor]:
    """With `masks`, the second result says where the gradient passes, and `x` is not saved."""
    mask, grid = _new_mask(x, masks), (scale, zero_point, None)
    return _launch(_dense(x), None, grid, mask if masks else None, axis, low, high, relu), mask


@torch.library.custom_op(
    "qfuse::fake_quantize_backward", mutates_args=(), device_types=("cpu", "cuda")
)
def _backward(
    gradient: Tensor,
    saved: Tensor,
    scale: Tensor,
    zero_point: Tensor,
    axis: int,
    low: int,
    high: int,
    relu: bool,
) -> tuple[Tensor, Tensor]:
    """`saved` is the mask, or else `x`, which gives the grid's gradients too."""
    saved, sums = _dense(saved), _new_sums(saved, scale)
    own, mask = (sums, None) if saved.is_floating_point() else (None, saved)
    return _launch(saved, gradient, (scale, zero_point, own), mask, axis, low, high, relu), sums


@_forward.register_fake
def _forward_shape(x: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    return torch.empty_like(x), _new_mask(x, rest[-1])


@_backward.register_fake
def _backward_shape(
    gradient: Tensor, saved: Tensor, scale: Tensor, *_: Any
) -> tuple[Tensor, Tensor]:
    return torch.empty_like(saved, dtype=torch.float32), _new_sums(saved, scale)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    x, scale, zero_point, *ctx.settings, masks = inputs
    ctx.save_for_backward(output[1] if masks else x, scale, zero_point)
    ctx.set_materialize_grads(False)


def _differentiate(ctx: Any, gradient: Tensor | None, _: Any) -> tuple[Tensor | None, ...]:
    if gradient is None:
        return (None,) * 8
    saved, scale, zero_point = ctx.saved_tensors
    result, sums = _backward(gradient, saved, scale, zero_point, *ctx.settings)
    if not saved.is_floating_point():
        return result, *(None,) * 7
    return result, sums[0].view_as(scale), sums[1].view_as(zero_point), *(None,) * 5


_forward.register_autograd(_differentiate, setup_context=_save)


def _in_plain_ops(
    x: Tensor, scale: Tensor, zero_point: Tensor, axis: int, low: int, high: int, relu: bool
) -> Tensor:
    """The kernels' values and gradients, for a device that they do not run on."""
    shape = [-1 if index == axis % x.ndim else 1 for index in range(x.ndim)]
    scale, zero_point = (t.reshape(shape if t.numel() > 1 else ()) for t in (scale, zero_point))
    steps = (x.relu() if relu else x) / scale
    rounded = steps.detach().round()
    kept = torch.minimum(torch.maximum(rounded, low - zero_point), high - zero_point)
    # Rounding passes the gradient on as it is.
    through = rounded + (steps - steps.detach())
    return torch.where(kept == rounded, through, kept) * scale


def _has_kernels(device: torch.device) -> bool:
    if device.type != "cuda":
        return device.type in ("cpu", "meta")
    # PyTorch also calls AMD's cards "cuda".
    return torch.version.hip is None and torch.cuda.get_device_capability(device) >= OLDEST_CARD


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
    if not _has_kernels(x.device):
        return _in_plain_ops(x.float(), scale, zero_point, axis, low, high, relu).to(x.dtype)
    learns = scale.requires_grad or zero_point.requires_grad
    masks = torch.is_grad_enabled() and x.requires_grad and not learns
    return _forward(x.float(), scale, zero_point, axis, low, high, relu, masks)[0].to(x.dtype)


class _RectifyInPlace(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, scale: Tensor, zero_point: Tensor, *ends: int) -> Tensor:
        learns, ctx.settings = ctx.needs_input_grad[1], (0, *ends, True)
        saved = x.clone() if learns else _new_mask(x, True)
        grid, mask = (scale, zero_point, None), None if learns else saved
        _launch(x, None, grid, mask, *ctx.settings, in_place=True)
        ctx.mark_dirty(x)
        ctx.save_for_backward(saved, scale, zero_point)
        return x

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return *_differentiate(ctx, gradient, None)[:2], None, None, None


def fake_quantize_relu_(
    x: Tensor, scale: Tensor, zero_point: Tensor, low: int, high: int
) -> Tensor:
    """`fake_quantize` after a Relu, with one scale and in place."""
    if _has_kernels(x.device) and x.dtype == torch.float32 and _dense(x) is x:
        return _RectifyInPlace.apply(x, scale, zero_point.float(), low, high)
    return x.copy_(fake_quantize(x.clone(), scale, zero_point, low=low, high=high, relu=True))
