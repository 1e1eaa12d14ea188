"""A model that is trained with the quantizers of a plan."""

import copy
import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from qfuse._core import Error
from qfuse._files import StrPath
from qfuse.torch._ops import fake_quantize
from qfuse.torch._sites import Call, Scope, Sites, map_floats

PLAN_VERSION = 1
UNCALIBRATED = (
    "the model has no ranges yet: call qfuse.torch.calibrate(model, batches) first. Training "
    "only adjusts weights to given ranges, and without measured ones it would clip or round "
    "away most of each tensor"
)


@dataclass(frozen=True)
class Grid:
    """One scale, or with an `axis` one per channel, that any number of quantizers share."""

    size: int
    low: int
    high: int
    zero_point: int = 0
    axis: int = 0


@dataclass
class Plan:
    """Which grid, by its index, each quantized tensor has."""

    grids: list[Grid] = field(default_factory=list)
    results: dict[str, int] = field(default_factory=dict)
    """By SITE:N, for a result that all its readers get quantized."""
    operands: dict[str, int] = field(default_factory=dict)
    """The same for one reader's operand."""
    weights: dict[str, int] = field(default_factory=dict)
    """By the site of the layer."""
    inputs: dict[str, int] = field(default_factory=dict)
    """The grid that a layer's input is on."""

    def encode(self) -> Tensor:
        text = json.dumps({"version": PLAN_VERSION} | asdict(self))
        return torch.tensor(list(text.encode()), dtype=torch.uint8)

    @staticmethod
    def decode(stored: Tensor) -> "Plan":
        fields = json.loads(bytes(stored.tolist()))
        if (version := fields.pop("version")) != PLAN_VERSION:
            raise Error(f"the checkpoint has version {version}; this qfuse reads {PLAN_VERSION}")
        return Plan([Grid(**grid) for grid in fields.pop("grids")], **fields)


@dataclass(frozen=True)
class Options:
    config: StrPath
    target: StrPath
    weight_bits: int
    per_tensor: tuple[str, ...]
    exclude: tuple[str, ...]


class Quantizing(Sites):
    """One forward pass with the quantizers in place."""

    def __init__(self, model: "QATModel") -> None:
        super().__init__(model.scope)
        if model.plan is None:
            raise Error(UNCALIBRATED)
        self.plan, self.learns = model.plan, model.scales.requires_grad
        self.scales = model.get_scales()
        self.zero_points = model.zero_points.split([grid.size for grid in self.plan.grids])

    def quantize(self, name: str, index: int | None, x: Tensor, relu: bool = False) -> Tensor:
        if index is None:
            return x
        grid, scale = self.plan.grids[index], self.scales[index]
        if self.learns:
            # LSQ's factor keeps a scale's steps in proportion to those of the weights.
            damped = scale / math.sqrt(max(x.numel(), 1) / grid.size * grid.high)
            scale = scale.detach() + (damped - damped.detach())
        zero_point = self.zero_points[index]
        return fake_quantize(
            x, scale, zero_point, axis=grid.axis, low=grid.low, high=grid.high, relu=relu
        )

    def visit_results(self, site: str, results: Any) -> Any:
        def visit(index: int, x: Tensor) -> Tensor:
            return self.quantize(f"{site}:{index}", self.plan.results.get(f"{site}:{index}"), x)

        return map_floats(visit, results)

    def visit(self, call: Call) -> Any:
        def visit(index: int, x: Tensor) -> Tensor:
            name = f"{call.site}:{index}"
            return self.quantize(name, self.plan.operands.get(name), x)

        if self.plan.operands:
            call.map_operands(visit)
        if call.site in self.plan.weights:
            call.replace_weight(
                self.quantize(call.site, self.plan.weights[call.site], call.args[1])
            )
        # The quantizer takes a Relu's place, which pays for most of it.
        result = f"{call.site}:0"
        if call.name in ("relu", "relu_") and call.args and result in self.plan.results:
            return self.quantize(result, self.plan.results[result], call.args[0], relu=True)
        return super().visit(call)


class QATModel(nn.Module):
    """A copy of a model, as `model`, and the `scales` of all its quantizers."""

    def __init__(self, model: nn.Module, options: Options, learn_ranges: bool) -> None:
        super().__init__()
        self.model, self.options, self.scope = copy.deepcopy(model), options, Scope()
        self.scope.follow(self.model)
        self.training = model.training
        self.plan: Plan | None = None
        device = next(model.parameters(), torch.empty(0)).device
        self.scales = nn.Parameter(torch.empty(0, device=device), learn_ranges)
        self.register_buffer("zero_points", torch.empty(0, device=device), persistent=False)

    def set_plan(self, plan: Plan, scales: Tensor) -> None:
        """Keeps the parameter, which an optimizer may already hold."""
        self.plan = plan
        self.scales.data, self.scales.grad = scales.to(self.scales.device, torch.float32), None
        zero_points = [grid.zero_point for grid in plan.grids for _ in range(grid.size)]
        self.zero_points = self.scales.new_tensor(zero_points)

    def get_scales(self) -> Sequence[Tensor]:
        """Those of each grid. A learned one may have crossed zero."""
        if self.plan is None:
            raise Error(UNCALIBRATED)
        positive = self.scales.abs().clamp_min(torch.finfo(torch.float32).tiny)
        return positive.split([grid.size for grid in self.plan.grids])

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return Quantizing(self).run(self.model, args, kwargs)

    def get_extra_state(self) -> Tensor:
        return torch.empty(0, dtype=torch.uint8) if self.plan is None else self.plan.encode()

    def set_extra_state(self, state: Tensor) -> None:
        """The plan is read before the scales, whose number it gives."""

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        stored = state.get(prefix + "_extra_state")
        if stored is not None and len(stored):
            plan = Plan.decode(stored)
            self.set_plan(plan, torch.ones(sum(grid.size for grid in plan.grids)))
        super()._load_from_state_dict(state, prefix, *rest)


def prepare(
    model: nn.Module,
    config: StrPath | None = None,
    *,
    target: StrPath = "cuda",
    learn_ranges: bool = False,
    weight_bits: int = 8,
    per_tensor: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
) -> QATModel:
    """A copy of `model` that trains with the quantizers which `target` wants.

    `config` is an AIMET config file. `learn_ranges` has the optimizer adjust the scales too.
    `per_tensor` names the modules whose weights get one scale, and `exclude` those that stay
    float; both take patterns such as "layer1.*". The quantizers are placed by `calibrate`.
    """
    if not 2 <= weight_bits <= 8:
        raise Error(f"weights have 2 to 8 bits, not {weight_bits}")
    patterns = [(each,) if isinstance(each, str) else tuple(each) for each in (per_tensor, exclude)]
    options = Options(config or "", target, weight_bits, patterns[0], patterns[1])
    return QATModel(model, options, learn_ranges)
