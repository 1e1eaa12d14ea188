"""A forward pass with the quantizers in place."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from qfuse.torch._calls import LAYERS, PRODUCTS, Call
from qfuse.torch._locate import describe, find_caller
from qfuse.torch._ops import fake_quantize, fake_quantize_relu_
from qfuse.torch._passes import Origins, Pass
from qfuse.torch._places import Place
from qfuse.torch._plan import Plan


def is_layer(place: Place) -> bool:
    return place.function in LAYERS or (place.function in PRODUCTS and bool(place.weights))


class Quantizing(Pass):
    def __init__(
        self,
        network: nn.Module,
        plan: Plan,
        stored: Tensor,
        zero_points: Tensor,
        origins: Origins | None = None,
    ) -> None:
        """`stored` and `zero_points` have an element for each channel of each grid."""
        super().__init__(network, plan.places, origins)
        self.plan, self.stored, self.zero_points = plan, stored, zero_points
        self._start()

    def _start(self) -> None:
        sizes = [grid.size for grid in self.plan.grids]
        # A learned scale may have crossed zero.
        positive = self.stored.abs().clamp_min(torch.finfo(torch.float32).tiny)
        self.scales: Sequence[Tensor] = positive.split(sizes)
        self.zeros: Sequence[Tensor] = self.zero_points.split(sizes)
        self.rounded = WeakIdKeyDictionary()
        """By tensor, its last rounding, which further readers share. None stands for itself."""

    @contextmanager
    def apart(self, path: str) -> Iterator[None]:
        """For code that will run again, and so may share no graph with what ran before."""
        kept = self.scales, self.rounded
        with self.paused():
            self._start()
        try:
            with self.inside(path):
                yield
        finally:
            self.scales, self.rounded = kept

    def _get_scale(self, index: int, x: Tensor) -> Tensor:
        grid, scale = self.plan.grids[index], self.scales[index]
        if scale.requires_grad:
            # LSQ's factor keeps a scale's steps in proportion to those of the weights.
            damped = scale / math.sqrt(max(x.numel(), 1) / grid.size * grid.high)
            scale = scale.detach() + (damped - damped.detach())
        return grid.get_scale(scale, x)

    def quantize(self, index: int, x: Tensor, relu: bool = False) -> Tensor:
        grid, scale, zero_point = (
            self.plan.grids[index],
            self._get_scale(index, x),
            self.zeros[index],
        )
        return fake_quantize(
            x, scale, zero_point, axis=grid.axis, low=grid.low, high=grid.high, relu=relu
        )

    @staticmethod
    def _get_state(index: int, x: Tensor) -> object:
        """Equal as long as rounding `x` gives the same. Inference tensors count no changes."""
        return object() if x.is_inference() else (index, x._version, torch.is_grad_enabled())

    def _share(self, index: int, x: Tensor) -> Tensor:
        state, (known, rounded) = self._get_state(index, x), self.rounded.get(x, (None, None))
        if state != known:
            rounded = self.quantize(index, x)
            self.rounded[x] = state, rounded
        return x if rounded is None else rounded

    def visit_operand(self, name: str, x: Tensor) -> Tensor:
        if name in self.plan.weights:
            return self._share(self.plan.weights[name], x)
        for index in self.plan.operands.get(name, ()):
            x = self._share(index, x)
        return x

    def _rectify(self, call: Call, index: int) -> Tensor:
        """A Relu and its readers' quantizer in one pass, which pays for most of the quantizer."""
        x, grid = call.operands[0], self.plan.grids[index]
        if call.is_in_place:
            scale = self._get_scale(index, x)
            x = fake_quantize_relu_(x, scale, self.zeros[index], grid.low, grid.high)
        else:
            x = self.quantize(index, x, relu=True)
        self.rounded[x] = self._get_state(index, x), None
        return x

    def visit(self, call: Call, site: str) -> Any:
        if site in self.plan.relus:
            return self._rectify(call, self.plan.relus[site])
        if call.is_in_place and self.stored.requires_grad and f"{site}:0" in self.plan.operands:
            # A learned scale saves the operand, which is about to change.
            call.replace_operands(
                lambda n, x: self.visit_operand(f"{site}:{n}", x.clone() if n == 0 else x)
            )
            return call.run()
        return super().visit(call, site)

    def visit_unplaced(self, call: Call, place: Place) -> Any:
        if is_layer(place):
            warnings.warn(
                f"the {call.name} {describe(place.module, find_caller())} runs in float, since "
                "the first batch of calibration did not reach it outside training",
                stacklevel=1,
            )
        return call.run()
