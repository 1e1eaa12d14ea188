"""AdaRound: each weight rounds up or down, whichever keeps its layer's result closer to float."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from qfuse._core import Error
from qfuse.torch._batches import Example, evaluating, take_inputs
from qfuse.torch._calls import LAYERS, Call
from qfuse.torch._model import QATModel
from qfuse.torch._passes import Pass
from qfuse.torch._places import get_function
from qfuse.torch._plan import Grid

WARM_UP = 0.2
"""The share of the steps before the roundings are pushed to one side."""
PENALTY = 4.0
"""Against an error of 1 for rounding to nearest. From 3 on, it outweighs a weight's own error."""


class _ReachedError(Exception):
    pass


def _run_until(own: Pass, site: str, example: Example) -> Call:
    """The call at `site`, with its weight as it is and the input that the pass gives it."""
    visit, found = own.visit, []

    def stop(call: Call, reached: str) -> Any:
        if reached != site:
            return visit(call, reached)
        call.replace_operands(lambda n, x: own.visit_operand(f"{site}:0", x) if n == 0 else x)
        found.append(Call(call.function, call.args, call.kwargs))
        raise _ReachedError

    own.visit = stop  # type: ignore[method-assign,assignment]
    with suppress(_ReachedError):
        own.run(*example.copy())
    if not found:
        raise Error(f"the layer {site} does not run on every batch")
    return found[0]


def _learn(
    call: Call, x: Tensor, wanted: Tensor, grid: Grid, scale: Tensor, steps: int, size: int
) -> Tensor:
    """The rounded weight with which `call` comes closest to `wanted` on `x`."""
    weight = call.operands[1].detach()
    scale = scale.view([-1 if axis == grid.axis else 1 for axis in range(weight.ndim)])
    below = (weight / scale).floor()
    choice = torch.logit((weight / scale - below + 0.1) / 1.2).requires_grad_()

    def apply(up: Tensor, rows: Any) -> Tensor:
        operands = x[rows], (below + up).clamp(grid.low, grid.high) * scale, *call.operands[2:]
        call.replace_operands(lambda number, _: operands[number])
        return call.run() - wanted[rows]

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
    export start from those, and their scales stay fixed. Calibrating again would undo it.
    """
    with evaluating(model):
        kept = list(take_inputs(model.model, batches))
        if not kept:
            raise Error("there are no batches to round on")
        plan, scales = model.get_plan(kept[0]), list(model.get_scales())
        floats = {name: p.detach().clone() for name, p in model.model.named_parameters()}
        parameters, done = dict(model.model.named_parameters()), set()

        def swap() -> None:
            for name, parameter in parameters.items():
                parameter.data, floats[name] = floats[name], parameter.data

        for name, index in plan.weights.items():
            site, _, number = name.rpartition(":")
            if index in done or get_function(site) not in LAYERS or number != "1":
                continue
            calls = [_run_until(model.start_pass(), site, example) for example in kept]
            weight, grid = calls[0].operands[1], plan.grids[index]
            if not isinstance(weight, nn.Parameter):
                continue
            done.add(index)
            swap()
            try:
                exact = (_run_until(Pass(model.model, plan.places), site, each) for each in kept)
                wanted = torch.cat([call.run() for call in exact])
            finally:
                swap()
            x = torch.cat([call.operands[0] for call in calls])
            scales[index] = grid.get_scale(scales[index], weight)
            weight.copy_(_learn(calls[0], x, wanted, grid, scales[index], steps, batch_size))
            plan.grids[index] = replace(grid, follows=False)
            model.set_plan(plan, torch.cat(scales))
