"""AdaRound: each weight rounds up or down, whichever keeps its layer's result closer to float."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from qfuse._core import Error
from qfuse.torch._calibrate import take_inputs
from qfuse.torch._graph import evaluating
from qfuse.torch._model import Grid, QATModel, Quantizing
from qfuse.torch._sites import Call, Sites, split_batch

WARM_UP = 0.2
"""The share of the steps before the roundings are pushed to one side."""
PENALTY = 4.0
"""Against an error of 1 for rounding to nearest. From 3 on, it outweighs a weight's own error."""


class _ReachedError(Exception):
    def __init__(self, call: Call) -> None:
        self.call = call


def _run_until(sites: Sites, site: str, model: QATModel, batch: Any) -> Call:
    """The call at `site`, with the operands that `sites` gives it."""
    visit = sites.visit

    def stop(call: Call) -> Any:
        if call.site != site:
            return visit(call)
        own = replace(call)

        def record(*args: Any, **kwargs: Any) -> None:
            raise _ReachedError(Call(site, own.function, (args[0], *own.args[1:]), kwargs))

        record.__name__, call.function = own.name, record
        return visit(call)

    sites.visit = stop  # type: ignore[method-assign]
    try:
        sites.run(model.model, *split_batch(batch))
    except _ReachedError as reached:
        return reached.call
    raise Error(f"the layer {site} does not run on every batch")


def _learn(
    call: Call, x: Tensor, wanted: Tensor, grid: Grid, scale: Tensor, steps: int, size: int
) -> Tensor:
    """The rounded weight with which `call` comes closest to `wanted` on `x`."""
    weight = call.args[1].detach()
    scale = scale.view([-1 if axis == grid.axis else 1 for axis in range(weight.ndim)])
    below = (weight / scale).floor()
    choice = torch.logit((weight / scale - below + 0.1) / 1.2).requires_grad_()

    def apply(up: Tensor, rows: Any) -> Tensor:
        rounded = (below + up).clamp(grid.low, grid.high) * scale
        return call.function(x[rows], rounded, *call.args[2:], **call.kwargs) - wanted[rows]

    # Channels are rounded independently, so each one's error may count alike.
    errors = apply((choice >= 0).float(), slice(4 * size))
    channels = errors.ndim - 1 if call.name == "linear" else 1
    others = [axis for axis in range(errors.ndim) if axis != channels]
    noise = errors.square().mean(others, keepdim=True).clamp_min(1e-20)

    optimizer = torch.optim.Adam([choice], min(20 / steps, 0.2))
    generator = torch.Generator().manual_seed(0)
    for step in range(steps):
        progress = (step / steps - WARM_UP) / (1 - WARM_UP)
        with torch.enable_grad():
            up = (choice.sigmoid() * 1.2 - 0.1).clamp(0, 1)
            rows = torch.randint(len(x), [size], generator=generator)
            loss = (apply(up, rows).square() / noise).mean()
            if progress >= 0:
                sharpness = 2 + 9 * (1 + math.cos(math.pi * progress))
                loss = loss + PENALTY * (1 - (2 * up - 1).abs() ** sharpness).mean()
            # A mean over many weights would leave gradients below Adam's epsilon.
            (choice.grad,) = torch.autograd.grad(loss * choice.numel(), choice)
        optimizer.step()
    return (below + (choice >= 0)).clamp(grid.low, grid.high) * scale


def adaround(
    model: QATModel, batches: Iterable[Any], *, steps: int = 1000, batch_size: int = 32
) -> None:
    """Choose the rounding of each weight of a calibrated `model`, layer by layer.

    Each layer takes `steps` steps on samples of `batches`, whose inputs and results at that
    layer are held in memory. The weights are then set to their rounded values, so training and
    export start from those. Calibrating again would undo it.
    """
    kept = list(take_inputs(model.model, batches))
    if not kept:
        raise Error("there are no batches to round on")
    with evaluating(model):
        plan, scales = Quantizing(model).plan, model.get_scales()
        floats = {name: p.detach().clone() for name, p in model.model.named_parameters()}
        parameters, done = dict(model.model.named_parameters()), set()

        def swap() -> None:
            for name, parameter in parameters.items():
                parameter.data, floats[name] = floats[name], parameter.data

        for site, index in plan.weights.items():
            calls = [_run_until(Quantizing(model), site, model, batch) for batch in kept]
            weight = calls[0].args[1]
            if index in done or not isinstance(weight, nn.Parameter):
                continue
            done.add(index)
            swap()
            try:
                wanted = torch.cat(
                    [_run_until(Sites(model.scope), site, model, b).run() for b in kept]
                )
            finally:
                swap()
            x = torch.cat([call.args[0] for call in calls])
            weight.copy_(
                _learn(calls[0], x, wanted, plan.grids[index], scales[index], steps, batch_size)
            )
