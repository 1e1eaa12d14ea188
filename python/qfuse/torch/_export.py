"""Writes a trained model as Q/DQ ONNX."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from qfuse._api import optimize
from qfuse._core import Error
from qfuse._files import StrPath, temporary_folder, writing
from qfuse._report import Report
from qfuse.torch._agreement import (
    DisagreementError,
    Follower,
    check_draft,
    measure_error,
    run_file,
    vary_masks,
)
from qfuse.torch._batches import Example, evaluating
from qfuse.torch._calls import Call
from qfuse.torch._graph import Graph, Quantizer, Tracing, list_tensors, mark, name_inputs
from qfuse.torch._layers import HIGH, TensorQuantizer, collecting
from qfuse.torch._locate import describe, find_caller
from qfuse.torch._model import QATModel
from qfuse.torch._ops import fake_quantize
from qfuse.torch._passes import Pass
from qfuse.torch._places import Place
from qfuse.torch._plan import Grid, Plan
from qfuse.torch._quantizing import Quantizing, is_layer
from qfuse.torch._recording import Answers, Rehearsal

MAX_ERROR = 0.1
"""Of the repaired file, beyond what rounding the same values twice may give."""


def _describe(grid: Grid, scale: Tensor, weight: Tensor | None = None) -> Quantizer:
    zero_point = np.full(grid.size, grid.zero_point, np.uint8 if grid.low >= 0 else np.int8)
    codes = None
    if weight is not None:
        scale = grid.get_scale(scale, weight)
        rounded = fake_quantize(weight.float(), scale, axis=grid.axis, low=grid.low, high=grid.high)
        steps = (rounded.movedim(grid.axis, -1) / scale).movedim(-1, grid.axis)
        codes = steps.round().to("cpu", torch.int8).contiguous().numpy()
    return Quantizer(scale.detach().cpu().numpy(), zero_point, grid.axis, codes)


class _Trained(Protocol):
    """A model of either kind, on the example that it was made with."""

    network: nn.Module
    floats: Any
    """The outputs without any quantizer."""
    has_read: bool
    """Whether Python has read a tensor's value while tracing."""

    def trace(self, args: Any, kwargs: Any) -> Any:
        """A pass that marks each tensor which has quantizers."""

    def get_quantizers(self, name: str, number: int) -> list[Quantizer]: ...

    def follow(self, follower: Follower, example: Example) -> Any: ...


class _Marking(Tracing):
    def __init__(self, network: nn.Module, plan: Plan, answers: Answers) -> None:
        super().__init__(network, plan.places, answers)
        self.plan = plan

    def visit_operand(self, name: str, x: Tensor) -> Tensor:
        return self.mark(x, name) if name in self.plan.operands or name in self.plan.weights else x

    def visit_unplaced(self, call: Call, place: Place) -> Any:
        if is_layer(place):
            raise Error(
                f"the {call.name} {describe(place.module, find_caller())} has no quantizers, since "
                "the first batch of calibration did not reach it: calibrate on one like the example"
            )
        return call.run()


class _Following(Quantizing):
    def __init__(self, model: QATModel, follower: Follower) -> None:
        super().__init__(model.model, model.get_plan(), model.scales, model.zero_points)
        self.follower = follower

    def visit(self, call: Call, site: str) -> Any:
        return Pass.visit(self, call, site)

    def visit_operand(self, name: str, x: Tensor) -> Tensor:
        own = super().visit_operand(name, x)
        if grids := self.plan.operands.get(name):
            return self.follower.follow(name, own, sum(float(self.scales[g]) for g in grids))
        return own


class _Planned:
    def __init__(self, model: QATModel, example: Example) -> None:
        self.model, self.network, self.has_read = model, model.model, False
        self.plan, self.scales = model.get_plan(example), model.get_scales()
        self.rehearsal = Rehearsal(self.network, self.plan.places, self.plan.weights)
        self.floats = self.rehearsal.run(*example.copy())

    def trace(self, args: Any, kwargs: Any) -> Any:
        marking = _Marking(self.network, self.plan, self.rehearsal.answers)
        results = marking.run(args, kwargs)
        self.has_read = marking.has_read
        return results

    def get_quantizers(self, name: str, number: int) -> list[Quantizer]:
        if name not in self.plan.weights:
            return [_describe(self.plan.grids[g], self.scales[g]) for g in self.plan.operands[name]]
        index, weights = self.plan.weights[name], self.rehearsal.constants[name]
        if number >= len(weights):
            raise Error(f"the layer {name} runs more often while it is exported than otherwise")
        return [_describe(self.plan.grids[index], self.scales[index], weights[number])]

    def follow(self, follower: Follower, example: Example) -> Any:
        return _Following(self.model, follower).run(*example)


class _Layers:
    def __init__(self, network: nn.Module, example: Example) -> None:
        self.network, self.has_read = network, False
        self.names = {
            module: "/".join(path.rpartition(".")[::2])
            for path, module in network.named_modules()
            if isinstance(module, TensorQuantizer)
        }
        if not self.names:
            raise Error("the model has no quantizers: call qfuse.torch.prepare(model) first")
        self.quantizers: dict[str, list[Quantizer]] = defaultdict(list)
        self.floats = self._run(self._note, *example.copy())

    def _run(self, observer: Any, args: Any, kwargs: Any) -> Any:
        with collecting(self.names, observer):
            return self.network(*args, **kwargs)

    def _note(self, own: TensorQuantizer, x: Tensor) -> None:
        scale = own.get_scale()
        grid = Grid(len(scale), -HIGH, HIGH, axis=own.axis or 0)
        self.quantizers[self.names[own]].append(
            _describe(grid, scale, x if own.is_for_weights else None)
        )

    def trace(self, args: Any, kwargs: Any) -> Any:
        counts: Counter[TensorQuantizer] = Counter()

        def put_mark(own: TensorQuantizer, x: Tensor) -> Tensor:
            counts[own] += 1
            return mark(x, f"{self.names[own]}@{counts[own] - 1}")

        return self._run(put_mark, args, kwargs)

    def get_quantizers(self, name: str, number: int) -> list[Quantizer]:
        return [self.quantizers[name][number]]

    def follow(self, follower: Follower, example: Example) -> Any:
        def observe(own: TensorQuantizer, x: Tensor) -> Tensor:
            return follower.follow(self.names[own], own.round(x), float(own.get_scale().max()))

        return self._run(observe, *example)


def _find_free_axes(
    names: Sequence[str], given: Mapping[str, Any], outputs: Sequence[str]
) -> list[dict[int, str] | None]:
    if unknown := given.keys() - {*names, *outputs}:
        raise Error(f"dynamic_axes names '{min(unknown)}', but the inputs are {', '.join(names)}")
    return [
        dict(axes) if isinstance(axes, Mapping) else axes and {a: f"{name}_{a}" for a in axes}
        for name in names
        for axes in [given.get(name)]
    ]


def _add_quantizers(graph: Graph, trained: _Trained) -> dict[str, Any]:
    """Returns the rounded activations by their marks."""
    activations, weights = {}, {}
    for own in graph.marks:
        name, _, number = own.rpartition("@")
        grids = trained.get_quantizers(name, int(number))
        if (codes := grids[0].codes) is None:
            activations[own] = graph.quantize(own, grids)
            continue
        # A layer that runs several times has its weight stored once.
        key = codes.shape, codes.tobytes(), grids[0].scale.tobytes(), grids[0].axis
        if key not in weights:
            weights[key] = graph.quantize(own, grids)
        graph.replace(own, weights[key])
    graph.remove_marks()
    return activations


def _warn(model: nn.Module, report: Report) -> None:
    if isinstance(model, QATModel) and report.after.float_anchors and not model.options.exclude:
        warnings.warn(
            f"{report.after.float_anchors} of the file's {report.after.anchors} layers run in "
            "float; qfuse.explain says why",
            stacklevel=3,
        )
    if untrained := [edit.id for edit in report.edits if edit.kind == "requantizing"]:
        warnings.warn(
            f"the target needs {len(untrained)} roundings that were not trained, such as "
            f"{untrained[0]}; the report lists them",
            stacklevel=3,
        )


def export(
    model: nn.Module,
    output: StrPath,
    example: Any,
    *,
    target: StrPath | None = None,
    input_names: Sequence[str] = (),
    output_names: Sequence[str] = (),
    dynamic_axes: Mapping[str, Mapping[int, str] | Sequence[int]] | None = None,
) -> Report:
    """Write `model` with its trained codes and scales as an ONNX file, and repair that.

    `example` is a batch as for `calibrate`, without labels. Nothing is written unless the file
    agrees with the model on it. `target` is by default the one that the model was prepared for.
    `input_names`, `output_names` and `dynamic_axes` are those of `torch.onnx.export`. The report
    lists the edits, such as batch norms folded into scales.
    """
    with writing([output]) as (result,), temporary_folder() as folder, evaluating(model):
        inputs = Example.of(example, model)
        trained: _Trained
        if isinstance(model, QATModel):
            trained, target = _Planned(model, inputs), target or model.options.target
        else:
            trained = _Layers(model, inputs)
        names = [*input_names, *name_inputs(trained.network, inputs)[len(input_names) :]]
        axes = _find_free_axes(names, dynamic_axes, output_names) if dynamic_axes else None
        graph = Graph(trained.network, trained.trace, inputs, names, output_names or None, axes)
        activations = _add_quantizers(graph, trained)
        draft, probed = folder / "trained.onnx", folder / "probed.onnx"
        graph.save(draft)
        graph.model.graph.outputs.extend(activations.values())
        graph.save(probed)
        try:
            check_draft(probed, names, list(activations), inputs, trained.follow)
        except DisagreementError as error:
            raise Error(f"nothing is written, as the file is not the model: {error}") from None
        try:
            for other in vary_masks(inputs) if trained.has_read else ():
                check_draft(probed, names, list(activations), other, trained.follow)
        except DisagreementError as error:
            raise Error(
                "nothing is written, as the code reads a mask and the file would hold only the "
                f"example's branch: with another mask, {error}. Pass an example with padding"
            ) from None

        # Trained codes that could saturate become uint8 rather than change.
        report = optimize(draft, result, target=target or "cuda", keep="limit-pairs")
        wanted = list_tensors(trained.follow(Follower({}), inputs.copy()))
        noise = measure_error(wanted, list_tensors(trained.floats))
        if (off := measure_error(wanted, run_file(result, names, inputs))) > MAX_ERROR + 2 * noise:
            raise Error(f"nothing is written, as the repaired file is {off:.1%} off the model")
    _warn(model, report)
    return report
