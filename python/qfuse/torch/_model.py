"""A model that is trained with the quantizers of a plan."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any

import torch
from torch import Tensor, nn

from qfuse._core import Error
from qfuse._files import StrPath
from qfuse.torch._migrate import migrate
from qfuse.torch._network import adopt, get_link
from qfuse.torch._passes import Origins
from qfuse.torch._plan import CountedPlan, Plan, decode
from qfuse.torch._quantizing import Quantizing

UNCALIBRATED = (
    "the model has no ranges yet: call qfuse.torch.calibrate(model, batches) first. Training "
    "only adjusts weights to given ranges, and without measured ones it would clip or round "
    "away most of each tensor"
)


@dataclass(frozen=True)
class Options:
    config: StrPath
    target: StrPath
    weight_bits: int
    per_tensor: tuple[str, ...]
    exclude: tuple[str, ...]


@torch.compiler.disable
def _run(model: "QATModel", args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return model.start_pass((args, kwargs)).run(args, kwargs)


class _Forward:
    """A `forward` with the network's signature, by which trainers choose what to pass."""

    def __get__(self, model: "QATModel | None", _: type) -> Callable[..., Any]:
        if model is None:
            return lambda model, *args, **kwargs: _run(model, args, kwargs)
        return wraps(model.model.forward)(lambda *args, **kwargs: _run(model, args, kwargs))


class QATModel(nn.Module):
    """A copy of a network, as `model`, and the `scales` of all its quantizers.

    Any other attribute is the network's.
    """

    _OWN = "model", "scales", "zero_points", "plan", "options", "training", "forward"
    forward = _Forward()

    def __init__(self, network: nn.Module, options: Options, learn_ranges: bool) -> None:
        super().__init__()
        self.model, self.options, self._origins = adopt(network, self), options, Origins()
        self.training = network.training
        self.plan: Plan | CountedPlan | None = None
        device = next(network.parameters(), torch.empty(0)).device
        self.scales = nn.Parameter(torch.empty(0, device=device), learn_ranges)
        self.register_buffer("zero_points", torch.empty(0, device=device), persistent=False)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in self._OWN or "_modules" not in vars(self):
            return super().__getattr__(name)
        return getattr(self.model, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_") or name in self._OWN:
            super().__setattr__(name, value)
        else:
            setattr(self.model, name, value)

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        """The scales stay float32, which the exported file has."""
        scales = self.scales.data
        super()._apply(*args, **kwargs)
        if self.scales.dtype != torch.float32:
            self.scales.data, self.scales.grad = scales.to(self.scales.device), None
        return self

    def set_plan(self, plan: Plan | CountedPlan, scales: Tensor) -> None:
        """Keeps the parameter, which an optimizer may already hold."""
        self.plan, self._origins = plan, Origins()
        zero_points = [grid.zero_point for grid in plan.grids for _ in range(grid.size)]
        with torch.inference_mode(False):
            self.scales.data = scales.detach().to(self.scales.device, torch.float32, copy=True)
            self.scales.grad, self.zero_points = None, self.scales.new_tensor(zero_points)

    def is_ready(self) -> bool:
        return isinstance(self.plan, Plan)

    def get_plan(self, example: Any = None) -> Plan:
        """`example` has the arguments and the keyword arguments of a call."""
        if isinstance(self.plan, CountedPlan):
            if example is None:
                raise Error(
                    "the checkpoint has version 1, whose quantizers are found again in the first "
                    "call of the whole model: call model(x) once before this"
                )
            # A replica's plan would be lost with it.
            original: Any = get_link(self.model).model
            original.plan = self.plan = migrate(self.model, self.plan, *example)
        if self.plan is None:
            raise Error(UNCALIBRATED)
        return self.plan

    def get_scales(self) -> Sequence[Tensor]:
        """For each grid its scales, or the shares that a grid stores if it follows its weight."""
        if self.plan is None:
            raise Error(UNCALIBRATED)
        positive = self.scales.detach().abs().clamp_min(torch.finfo(torch.float32).tiny)
        return positive.split([grid.size for grid in self.plan.grids])

    def start_pass(self, example: Any = None) -> Quantizing:
        plan = self.get_plan(example)
        return Quantizing(self.model, plan, self.scales, self.zero_points, self._origins)

    def get_extra_state(self) -> Tensor:
        return torch.empty(0, dtype=torch.uint8) if self.plan is None else self.plan.encode()

    def set_extra_state(self, state: Tensor) -> None:
        """The plan is read before the scales, whose number it gives."""

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        stored = state.get(prefix + "_extra_state")
        if stored is not None and len(stored):
            plan = decode(stored)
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
    with torch.inference_mode(False):
        return QATModel(model, options, learn_ranges)
