"""A network as an ONNX graph, in which *marks* show where its operands and results are."""

import inspect
import logging
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx_ir as ir
import onnxscript
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.utils import _pytree as pytree

from qfuse._core import Error
from qfuse.torch._batches import Example
from qfuse.torch._locate import find_caller, locate, locate_node
from qfuse.torch._passes import Pass
from qfuse.torch._places import Places
from qfuse.torch._recording import READS_VALUES, Answers

OPSET = 18
DOMAIN = "qfuse"


@torch.library.custom_op("qfuse::mark", mutates_args=())
def mark(x: Tensor, name: str) -> Tensor:
    """A copy of `x`, which the exporter makes with a node that carries `name`."""
    return x.clone()


mark.register_fake(lambda x, _: torch.empty_like(x))


def _translate_mark(x: Any, name: str) -> Any:
    result = onnxscript.opset18.Identity(x)
    node = result.producer()
    node.domain, node.op_type, node.version = DOMAIN, "Mark", 1
    node.attributes["name"] = ir.AttrString("name", name)
    return result


class Tracing(Pass):
    """A pass on tensors that have no values. Python is told those of a rehearsal."""

    def __init__(self, network: nn.Module, places: Places, answers: Answers) -> None:
        super().__init__(network, places)
        self.answers = {key: iter(values) for key, values in answers.items()}
        self.has_read = False
        self.counts: Counter[str] = Counter()

    def mark(self, x: Tensor, name: str) -> Tensor:
        """The mark is NAME@N for the Nth call that has the place."""
        self.counts[name] += 1
        return mark(x, f"{name}@{self.counts[name] - 1}")

    def __torch_function__(
        self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if (name := getattr(function, "__name__", "")) in READS_VALUES:
            for answer in self.answers.get((name, find_caller()), ()):
                self.has_read = True
                return answer
        # Outside training a dropout returns its operand itself, but the exporter would copy it.
        if "dropout" in name and (kwargs or {}).get("training", args[-1]) is False:
            return args[0]
        return super().__torch_function__(function, types, args, kwargs)


def list_tensors(tree: Any) -> list[Tensor]:
    """The inputs or outputs that a file has for `tree`."""
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Tensor)]


class _Flat(nn.Module):
    """Takes and returns nothing but tensors."""

    def __init__(self, network: nn.Module, run: Callable[..., Any], example: Example) -> None:
        super().__init__()
        self.network, self.training = network, False
        leaves, shape = pytree.tree_flatten(tuple(example))

        def call(tensors: Iterator[Tensor]) -> Any:
            own = [next(tensors) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
            return run(*pytree.tree_unflatten(own, shape))

        self.call = call

    @torch.compiler.disable
    def forward(self, tensors: list[Tensor]) -> list[Tensor]:
        return list_tensors(self.call(iter(tensors)))


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter logs and prints what our error says."""
    disabled = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(disabled)


def _explain(network: nn.Module, error: BaseException) -> Error:
    chain = [error]
    while chain[-1].__cause__:
        chain.append(chain[-1].__cause__)
    if own := next((each for each in chain if isinstance(each, Error)), None):
        return own
    cause = str(chain[-1]).strip().partition("\n")[0]
    where = next(filter(None, map(locate_node, chain)), None) or locate(network, chain[-1])
    if isinstance(chain[-1], GuardOnDataDependentSymNode):
        cause = "Python reads a value that depends on the data"
    return Error(f"PyTorch cannot export the code {where}: {cause}")


@dataclass(frozen=True)
class Quantizer:
    scale: NDArray[Any]
    zero_point: NDArray[Any]
    axis: int = 0
    codes: NDArray[Any] | None = None
    """Those of a weight, which is then stored in place of the floats."""


class Graph:
    def __init__(
        self,
        network: nn.Module,
        run: Callable[..., Any],
        example: Example,
        input_names: Sequence[str],
        output_names: Sequence[str] | None = None,
        free_axes: Sequence[Mapping[int, str] | None] | None = None,
    ) -> None:
        """`run` makes a pass of `network`, given the parts of an `Example`."""
        try:
            with _quietly():
                self.model = torch.onnx.export(
                    _Flat(network, run, example),
                    (list_tensors(example.copy()),),
                    input_names=input_names,
                    output_names=output_names,
                    dynamic_shapes=free_axes and (list(free_axes),),
                    opset_version=OPSET,
                    custom_translation_table={torch.ops.qfuse.mark.default: _translate_mark},
                    optimize=False,
                    verbose=False,
                ).model
                self._fold()
        except torch.onnx.OnnxExporterError as error:
            raise _explain(network, error) from error
        self.marks = {
            node.attributes["name"].as_string(): node
            for node in self.model.graph
            if node.domain == DOMAIN
        }

    def _fold(self) -> None:
        """The exporter's other optimizations would merge layers that were trained apart."""
        self.model.opset_imports[DOMAIN] = 1
        onnxscript.optimizer.inline(self.model)
        onnxscript.optimizer.fold_constants(self.model, onnx_shape_inference=True)
        onnxscript.optimizer.remove_unused_nodes(self.model)

    def add_constant(self, name: str, array: NDArray[Any]) -> ir.Value:
        tensor = ir.tensor(array, name=name)
        value = ir.Value(
            name=name, const_value=tensor, shape=tensor.shape, type=ir.TensorType(tensor.dtype)
        )
        self.model.graph.register_initializer(value)
        return value

    def replace(self, name: str, value: ir.Value) -> None:
        """Has the readers of a mark read `value`."""
        self.marks[name].replace_input_with(0, value)

    def quantize(self, name: str, grids: Sequence[Quantizer]) -> ir.Value:
        """Rounds the marked tensor to each of `grids`, and returns the result."""
        node, graph = self.marks[name], self.model.graph
        x = node.inputs[0]
        for number, grid in enumerate(grids):
            own = re.sub("@0$", "", name) + f"/{number}" * bool(number)
            shape = (-1,) if grid.scale.size > 1 else ()
            parameters = [
                self.add_constant(f"{own}/{part}", getattr(grid, part).reshape(shape))
                for part in ("scale", "zero_point")
            ]
            steps = {"QuantizeLinear": "codes", "DequantizeLinear": "rounded"}
            if grid.codes is not None:
                x = self.add_constant(f"{own}/{steps.pop('QuantizeLinear')}", grid.codes)
            for op_type, result in steps.items():
                axis = {"axis": grid.axis} if shape else {}
                step = ir.node(op_type, [x, *parameters], axis, name=f"{own}/{op_type}")
                graph.insert_before(node, step)
                x = step.outputs[0]
                x.name = f"{own}/{result}"
        x.shape, x.type = node.outputs[0].shape, node.outputs[0].type
        self.replace(name, x)
        return x

    def remove_marks(self) -> None:
        for node in self.marks.values():
            if node.outputs[0].is_graph_output():
                node.domain, node.op_type = "", "Identity"
                node.attributes.clear()
            else:
                ir.convenience.replace_all_uses_with(node.outputs[0], node.inputs[0])
                self.model.graph.remove(node, safe=True)
        self.model.opset_imports.pop(DOMAIN, None)
        onnxscript.optimizer.remove_unused_nodes(self.model)
        # The exporter notes the path and line of the code behind each node.
        ir.passes.common.ClearMetadataAndDocStringPass()(self.model)

    def save(self, path: Path) -> None:
        size = sum(value.const_value.nbytes for value in self.model.graph.initializers.values())
        ir.save(self.model, path, external_data=f"{path.name}.data" if size > 2**30 else None)


def name_inputs(network: nn.Module, example: Example) -> list[str]:
    """Names the inputs after the parameters of `forward`."""
    arguments = inspect.signature(network.forward).bind_partial(*example.args).arguments
    names = []
    for name, value in (*arguments.items(), *example.kwargs.items()):
        count = len(list_tensors(value))
        names += [name] if count == 1 else [f"{name}_{number}" for number in range(count)]
    return names
