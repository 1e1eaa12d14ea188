"""Writes a trained model as Q/DQ ONNX."""

import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from qfuse._api import optimize
from qfuse._core import Error
from qfuse._files import StrPath
from qfuse._report import Report
from qfuse.torch._graph import Graph, Quantizer, evaluating, mark
from qfuse.torch._layers import HIGH, TensorQuantizer, collecting
from qfuse.torch._model import Grid, QATModel, Quantizing
from qfuse.torch._ops import fake_quantize
from qfuse.torch._sites import Call, Scope, split_batch


def _describe(grid: Grid, scale: Tensor, weight: Tensor | None = None) -> Quantizer:
    zero_point = np.full(grid.size, grid.zero_point, np.uint8 if grid.low >= 0 else np.int8)
    codes = None
    if weight is not None:
        rounded = fake_quantize(weight.float(), scale, axis=grid.axis, low=grid.low, high=grid.high)
        steps = (rounded.movedim(grid.axis, -1) / scale).movedim(-1, grid.axis)
        codes = steps.round().to("cpu", torch.int8).numpy()
    return Quantizer(scale.detach().cpu().numpy(), zero_point, grid.axis, codes)


class _Rounding(Quantizing):
    def __init__(self, model: QATModel) -> None:
        super().__init__(model)
        self.weights: dict[str, Quantizer] = {}

    def describe(self, index: int, weight: Tensor | None = None) -> Quantizer:
        return _describe(self.plan.grids[index], self.scales[index], weight)

    def visit(self, call: Call) -> Any:
        if call.site in self.plan.weights:
            self.weights[f"{call.site}:1"] = self.describe(
                self.plan.weights[call.site], call.args[1]
            )
        return super().visit(call)


def _export_planned(model: QATModel, example: Any, **options: Any) -> onnx.ModelProto:
    with evaluating(model):
        rounding = _Rounding(model)
        rounding.run(model.model, *split_batch(example))
    results, operands = (
        {name: rounding.describe(index) for name, index in table.items()}
        for table in (rounding.plan.results, rounding.plan.operands)
    )
    graph = Graph(model.model, model.scope, example, strict=True, **options)
    return graph.finish(results, operands | rounding.weights)


def _export_layers(model: nn.Module, example: Any, **options: Any) -> onnx.ModelProto:
    paths = {m: path for path, m in model.named_modules() if isinstance(m, TensorQuantizer)}
    if not paths:
        raise Error("the model has no quantizers: call qfuse.torch.prepare(model) first")
    described: list[Quantizer] = []
    operands: dict[str, Quantizer] = {}

    def describe(own: TensorQuantizer, x: Tensor) -> None:
        scale = own.get_scale()
        grid = Grid(len(scale), -HIGH, HIGH, axis=own.axis or 0)
        described.append(_describe(grid, scale, x if own.is_for_weights else None))

    def put_mark(own: TensorQuantizer, x: Tensor) -> Tensor:
        name = f"{paths[own]}#{len(operands)}"
        operands[name] = described[len(operands)]
        return mark(x, "Operand", name)

    args, kwargs = split_batch(example)
    with evaluating(model), collecting(paths, describe):
        model(*args, **kwargs)
    with collecting(paths, put_mark):
        return Graph(model, Scope(), example, strict=True, **options).finish({}, operands)


def export(
    model: nn.Module,
    output: StrPath,
    example: Any,
    *,
    target: StrPath | None = None,
    **options: Any,
) -> Report:
    """Write `model` with its trained codes and scales as an ONNX file, and repair that.

    `example` is a batch as for `calibrate`, without labels. `target` is by default the one that
    the model was prepared for. `input_names`, `output_names` and `dynamic_axes` go to
    `torch.onnx.export`. The report lists the edits, such as batch norms folded into scales.
    """
    if isinstance(model, QATModel):
        exported, target = (
            _export_planned(model, example, **options),
            target or model.options.target,
        )
    else:
        exported = _export_layers(model, example, **options)
    with TemporaryDirectory() as folder:
        onnx.save(exported, Path(folder, "trained.onnx"))
        # Trained codes that could saturate become uint8 rather than change.
        report = optimize(
            Path(folder, "trained.onnx"), output, target=target or "cuda", keep="limit-pairs"
        )
    if untrained := [edit.id for edit in report.edits if edit.kind == "requantizing"]:
        warnings.warn(
            f"the target needs {len(untrained)} roundings that were not trained, such as "
            f"{untrained[0]}; the report lists them",
            stacklevel=2,
        )
    return report
