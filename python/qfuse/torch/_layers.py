"""Layers that come out quantized, with the buffers of NVIDIA's pytorch-quantization."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from qfuse._core import Error
from qfuse.torch._model import UNCALIBRATED, QATModel
from qfuse.torch._ops import fake_quantize
from qfuse.torch._places import get_module

Observer = Callable[["TensorQuantizer", Tensor], Tensor | None]
HIGH = 127


class TensorQuantizer(nn.Module):
    """Symmetric int8 up to `_amax`. With an `axis`, each of its indices has its own."""

    def __init__(self, is_for_weights: bool, axis: int | None = None) -> None:
        super().__init__()
        self.is_for_weights, self.axis = is_for_weights, axis
        self.observer: Observer | None = None
        self.register_buffer("_amax", torch.empty(0))

    def set_amax(self, amax: Tensor, rank: int = 0) -> None:
        shape = [] if self.axis is None else [-1 if a == self.axis else 1 for a in range(rank)]
        self._amax = amax.reshape(shape).to(self.get_buffer("_amax"))

    def get_scale(self) -> Tensor:
        if not self._amax.numel():
            raise Error(UNCALIBRATED)
        return torch.where(self._amax > 0, self._amax.float() / HIGH, 1).flatten()

    def forward(self, x: Tensor) -> Tensor:
        if self.observer:
            replacement = self.observer(self, x)
            return x if replacement is None else replacement
        return self.round(x)

    def round(self, x: Tensor) -> Tensor:
        low = -HIGH if self.is_for_weights else -HIGH - 1
        return fake_quantize(x, self.get_scale(), axis=self.axis or 0, low=low, high=HIGH)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        """A checkpoint decides the axis. That of a float model leaves the range unset."""
        amax = state.setdefault(prefix + "_amax", self._amax)
        self._amax = self._amax.new_empty(amax.shape)
        if amax.numel():
            self.axis = next((axis for axis, size in enumerate(amax.shape) if size > 1), None)
        super()._load_from_state_dict(state, prefix, *rest)


@contextmanager
def collecting(quantizers: Iterable[TensorQuantizer], observer: Observer) -> Iterator[None]:
    """Has `observer` take the place of each quantizer."""
    changed = list(quantizers)
    for quantizer in changed:
        quantizer.observer = observer
    try:
        yield
    finally:
        for quantizer in changed:
            quantizer.observer = None


class _Quantized(nn.Module):
    """Comes before one of PyTorch's layers among a class's bases."""

    per_channel = True

    def __init__(self, *args: Any, per_channel: bool | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._input_quantizer = TensorQuantizer(is_for_weights=False)
        if hasattr(self, "weight"):
            axis = int(getattr(self, "transposed", False))
            per_channel = _Quantized.per_channel if per_channel is None else per_channel
            self._weight_quantizer = TensorQuantizer(True, axis if per_channel else None)

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        # PyTorch's layer runs on a shallow copy that has the rounded weight.
        layer = copy.copy(self)
        if hasattr(self, "weight"):
            layer._parameters = self._parameters | {"weight": self._weight_quantizer(self.weight)}
        return super(_Quantized, layer).forward(self._input_quantizer(x), *args, **kwargs)


_ORIGINALS = {
    name: getattr(nn, name)
    for kind in ("Conv", "ConvTranspose", "AvgPool", "AdaptiveAvgPool")
    for name in ("Linear", f"{kind}1d", f"{kind}2d", f"{kind}3d")
}
_QUANTIZED = {
    name: type(f"Quant{name}", (_Quantized, layer), {}) for name, layer in _ORIGINALS.items()
}
# Pickling finds a class by its name.
globals().update({layer.__name__: layer for layer in _QUANTIZED.values()})


def initialize(float_module_list: Sequence[str] = (), *, per_channel: bool = True) -> None:
    """Have the convolutions, Linear and average pools of `torch.nn` come out quantized.

    `float_module_list` names the classes to leave alone. Each constructor then also takes
    `per_channel`, with this default.
    """
    deactivate()
    _Quantized.per_channel = per_channel
    for name in _QUANTIZED.keys() - set(float_module_list):
        setattr(nn, name, _QUANTIZED[name])


def deactivate() -> None:
    """Undo `initialize`. Layers that were built meanwhile stay quantized."""
    for name, layer in _ORIGINALS.items():
        setattr(nn, name, layer)


@contextmanager
def quantized_layers(
    float_module_list: Sequence[str] = (), *, per_channel: bool = True
) -> Iterator[None]:
    """`initialize`, for the length of a `with` block."""
    initialize(float_module_list, per_channel=per_channel)
    try:
        yield
    finally:
        deactivate()


def load_amax(model: QATModel, checkpoint: Mapping[str, Tensor]) -> None:
    """Give a calibrated `model` the ranges in a checkpoint of pytorch-quantization.

    Inputs that share a scale take the largest of their ranges. Other tensors keep theirs.
    The scale of a weight that gets a range no longer follows the weight.
    """
    scales, plan = list(model.get_scales()), model.get_plan()
    found: dict[int, Tensor] = {}
    inputs = {
        name: grids[-1]
        for name, grids in plan.operands.items()
        if f"{name.rpartition(':')[0]}:1" in plan.weights
    }
    for kind, indices in ("input", inputs), ("weight", plan.weights):
        for site, index in indices.items():
            key = f"{get_module(site)}._{kind}_quantizer._amax".lstrip(".")
            if key not in checkpoint:
                continue
            grid, amax = plan.grids[index], checkpoint[key].flatten().to(scales[index])
            if len(amax) not in (1, grid.size):
                raise Error(f"'{key}' has {len(amax)} ranges, but the model has {grid.size} there")
            steps = grid.high - grid.zero_point
            # The grid must reach as far below zero, unless it ends there.
            steps = min(steps, grid.zero_point - grid.low) or max(steps, 1)
            found[index] = torch.maximum(found.get(index, amax * 0), amax / steps)
    if not found:
        raise Error("the checkpoint has no _amax for any layer of the model")
    for index, scale in found.items():
        scales[index] = torch.where(scale > 0, scale, scales[index])
        plan.grids[index] = replace(plan.grids[index], follows=False)
    model.set_plan(plan, torch.cat(scales))
