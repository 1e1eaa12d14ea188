"""A model as an ONNX graph in which the tensors and nodes of each site are known.

Each result and operand passes through a mark while PyTorch's exporter traces the model.
"""

import io
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from qfuse._core import Error
from qfuse.torch._sites import Call, Scope, Sites, map_floats, split_batch

OPSET = 17
DOMAIN = "qfuse"


class _Mark(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, kind: str, name: str) -> Tensor:
        return x.clone()

    @staticmethod
    def symbolic(graph: Any, x: Any, kind: str, name: str) -> Any:
        return graph.op(f"{DOMAIN}::{kind}", x, name_s=name).setType(x.type())


def mark(x: Tensor, kind: str, name: str) -> Tensor:
    """`kind` is "Result" or "Operand"."""
    return _Mark.apply(x, kind, name)


class _Marking(Sites):
    def visit_results(self, site: str, results: Any) -> Any:
        return map_floats(lambda i, x: mark(x, "Result", f"{site}:{i}"), results)

    def visit(self, call: Call) -> Any:
        def visit(index: int, x: Tensor) -> Tensor:
            is_weight = call.is_layer and index == 1
            # A copy would take the change that is meant for the tensor itself.
            if (call.is_in_place and index == 0) or (isinstance(x, nn.Parameter) and not is_weight):
                return x
            return mark(x, "Operand", f"{call.site}:{index}")

        # Other operands of these must be constants to the exporter.
        if call.name not in ("batch_norm", "instance_norm"):
            call.map_operands(visit)
        return super().visit(call)


class _Marked(nn.Module):
    def __init__(self, model: nn.Module, scope: Scope, count: int, keywords: list[str]) -> None:
        super().__init__()
        self.model, self.scope, self.count, self.keywords = model, scope, count, keywords
        self.training = False

    def forward(self, *values: Any) -> Any:
        kwargs = dict(zip(self.keywords, values[self.count :], strict=True))
        return _Marking(self.scope).run(self.model, values[: self.count], kwargs)


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Gives each module its own mode back afterwards."""
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, mode in modes.items():
            module.training = mode


@dataclass(frozen=True)
class Quantizer:
    scale: NDArray[np.float32]
    zero_point: NDArray[np.integer[Any]]
    axis: int = 0
    codes: NDArray[np.int8] | None = None
    """Those of a weight, which is then stored in place of the floats."""


class Graph:
    def __init__(
        self, model: nn.Module, scope: Scope, example: Any, *, strict: bool, **options: Any
    ) -> None:
        """Unless `strict`, an op that ONNX lacks becomes a node of PyTorch's own domain."""
        args, kwargs = split_batch(example)
        types, file = torch.onnx.OperatorExportTypes, io.BytesIO()
        with evaluating(model), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                torch.onnx.export(
                    _Marked(model, scope, len(args), list(kwargs)),
                    (*args, *kwargs.values()),
                    file,
                    dynamo=False,
                    opset_version=OPSET,
                    # Folding would change the weights before they are rounded.
                    do_constant_folding=False,
                    operator_export_type=types.ONNX if strict else types.ONNX_FALLTHROUGH,
                    **options,
                )
            except RuntimeError as error:
                cause = str(error).partition("\n")[0]
                raise Error(f"PyTorch cannot export the model to ONNX: {cause}") from error
        self.model = onnx.load_from_string(file.getvalue())
        self.marks = {
            node.output[0]: node for node in self.model.graph.node if node.domain == DOMAIN
        }
        self.readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in self.model.graph.node:
            for name in node.input:
                self.readers[name].append(node)

    @staticmethod
    def get_name(mark: onnx.NodeProto) -> str:
        return mark.attribute[0].s.decode()

    def get_source(self, tensor: str) -> str:
        while tensor in self.marks:
            tensor = self.marks[tensor].input[0]
        return tensor

    def find_results(self) -> dict[str, str]:
        """By tensor, the result that it is."""
        marks = [m for m in self.marks.values() if m.op_type == "Result"]
        return {m.input[0]: self.get_name(m) for m in marks if m.input[0] not in self.marks}

    def find_operands(self) -> Iterator[tuple[str, str, str]]:
        """Each tensor, an operand that it is, and a node which reads that."""
        for tensor, mark in self.marks.items():
            for reader in self.readers[tensor] if mark.op_type == "Operand" else []:
                # The exporter transposes the weight of a Linear.
                after = self.readers[reader.output[0]] if reader.op_type == "Transpose" else []
                for node in reader, *after:
                    yield self.get_source(tensor), self.get_name(mark), node.name

    def finish(
        self, results: dict[str, Quantizer], operands: dict[str, Quantizer]
    ) -> onnx.ModelProto:
        """Replaces the marks that have a quantizer by Q and DQ, and drops the others."""
        graph, nodes = self.model.graph, []
        aliases: dict[str, str] = {}
        outputs = {output.name for output in graph.output}
        for node in graph.node:
            node.input[:] = [aliases.get(name, name) for name in node.input]
            if node.domain != DOMAIN:
                nodes.append(node)
                continue
            name = self.get_name(node)
            if quantizer := (results if node.op_type == "Result" else operands).get(name):
                nodes += _write_pair(graph, f"{name}/{node.op_type.lower()}", node, quantizer)
            elif node.output[0] in outputs:
                nodes.append(onnx.helper.make_node("Identity", node.input, node.output, node.name))
            else:
                aliases[node.output[0]] = node.input[0]
        kept = [onnx.NodeProto.FromString(node.SerializeToString()) for node in nodes]
        del graph.node[:], graph.value_info[:]
        graph.node.extend(kept)
        imports = [each for each in self.model.opset_import if each.domain != DOMAIN]
        del self.model.opset_import[:]
        self.model.opset_import.extend(imports)
        return self.model


def _write_pair(
    graph: onnx.GraphProto, name: str, mark: onnx.NodeProto, grid: Quantizer
) -> list[onnx.NodeProto]:
    def add_constant(suffix: str, value: NDArray[Any]) -> str:
        graph.initializer.append(onnx.numpy_helper.from_array(value, f"{name}/{suffix}"))
        return f"{name}/{suffix}"

    shape = (-1,) if grid.scale.size > 1 else ()
    parameters = [
        add_constant("scale", grid.scale.reshape(shape)),
        add_constant("zero_point", grid.zero_point.reshape(shape)),
    ]

    def make(op_type: str, source: str, result: str) -> onnx.NodeProto:
        axis: dict[str, Any] = {"axis": grid.axis} if shape else {}
        return onnx.helper.make_node(
            op_type, [source, *parameters], [result], f"{name}/{op_type}", **axis
        )

    last = make("DequantizeLinear", f"{name}/codes", mark.output[0])
    if grid.codes is None:
        return [make("QuantizeLinear", mark.input[0], f"{name}/codes"), last]
    add_constant("codes", grid.codes)
    return [last]
