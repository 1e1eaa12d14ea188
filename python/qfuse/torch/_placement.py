"""Has the C++ passes quantize the network's graph, and finds their quantizers among its places."""

import json
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

import onnx_ir as ir
import torch
from torch import Tensor, nn

from qfuse import _core
from qfuse._api import Pipeline
from qfuse._files import temporary_folder
from qfuse._histogram import Histogram
from qfuse.torch._batches import Example
from qfuse.torch._calls import LAYERS, Call, map_floats
from qfuse.torch._graph import DOMAIN, Graph, Tracing, name_inputs
from qfuse.torch._locate import describe
from qfuse.torch._model import Options
from qfuse.torch._ops import fake_quantize
from qfuse.torch._places import Places, get_function, get_module
from qfuse.torch._plan import Grid, Plan
from qfuse.torch._recording import Answers, Recording, Rehearsal

_KEEP_ALL = {
    "Cast",
    "Expand",
    "Flatten",
    "Identity",
    "Reshape",
    "Squeeze",
    "Transpose",
    "Unsqueeze",
}
_MOVES = _KEEP_ALL | {"Gather", "SequenceAt", "Slice", "Split", "SplitToSequence"}
"""What the exporter makes of a view. Rounding after such a node is the same as before it."""


def matches(site: str, patterns: Iterable[str]) -> bool:
    path = get_module(site)
    return any(fnmatchcase(path, each) or fnmatchcase(path, f"{each}.*") for each in patterns)


def choose_shares(weight: Tensor, grid: Grid) -> Tensor:
    """The shares with the least squared error. With 8 bits, clipping gains nothing."""
    rows = weight.detach().float().movedim(grid.axis, 0).reshape(grid.size, -1)
    shares = torch.linspace(1, 0.3, 1 if grid.high >= 64 else 36, device=rows.device)
    scales = (grid.get_scale(share, weight) for share in shares)
    errors = [
        (fake_quantize(rows, scale, low=grid.low, high=grid.high) - rows).square().sum(1)
        for scale in scales
    ]
    return shares[torch.stack(errors).argmin(0)]


class _MarkingAll(Tracing):
    """Marks operands as SITE:N and results as SITE>N. A mark would cut a view from its base."""

    def __init__(
        self, network: nn.Module, places: Places, answers: Answers, views: set[str]
    ) -> None:
        super().__init__(network, places, answers)
        self.views = views

    def visit_operand(self, name: str, x: Tensor) -> Tensor:
        return self.mark(x, name)

    def visit(self, call: Call, site: str) -> Any:
        if site in self.views:
            return call.run()

        def visit(number: int, y: Tensor) -> Tensor:
            marked = self.mark(y, f"{site}>{number}")
            return y.copy_(marked) if call.is_in_place else marked

        return map_floats(visit, super().visit(call, site))


def _get_mark(node: ir.Node | None) -> str:
    """The operand or result that `node` marks; empty for any other node."""
    if node is None or node.domain != DOMAIN:
        return ""
    return node.attributes["name"].as_string().rpartition("@")[0]


def _is_operand(name: str) -> bool:
    return name.rstrip("0123456789").endswith(":")


def _get_source(value: ir.Value) -> ir.Value:
    while _get_mark(value.producer()):
        value = value.producer().inputs[0]
    return value


def _find_operand(value: ir.Value) -> str:
    """The operand that a node gets as `value`, perhaps moved about inside its call."""
    while (node := value.producer()) and node.op_type in _KEEP_ALL:
        value = node.inputs[0]
    return name if _is_operand(name := _get_mark(node)) else ""


def _find_readers(node: ir.Node) -> Iterator[str]:
    """The operands that are views of what `node` gets."""
    if _is_operand(name := _get_mark(node)):
        yield name
    elif name or node.op_type in _MOVES:
        for output in node.outputs:
            for reader in output.consumers():
                yield from _find_readers(reader)


class _Wiring:
    """What the marks say, by the names that nodes and tensors have without them."""

    def __init__(self, graph: Graph, histograms: Mapping[str, Histogram]) -> None:
        self.edges: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        """By tensor and reading node, the operands to round if that edge has a quantizer.
        The model's user is a reader without a name."""
        self.operands: dict[str, list[str]] = {}
        """By node, the operand behind each input."""
        self.results: dict[str, str] = {}
        self.histograms: dict[str, Histogram] = {}
        for node in graph.model.graph:
            inputs = [value for value in node.inputs if value is not None]
            name, source = _get_mark(node), _get_source(inputs[0]).name if inputs else ""
            if name in histograms:
                self.histograms.setdefault(source, histograms[name])
            if name and not _is_operand(name):
                self.results[source] = name
            if name and node.outputs[0].is_graph_output():
                self.edges[source][""].append(name)
            if name:
                continue
            if node.op_type in _KEEP_ALL and source in self.histograms:
                self.histograms[node.outputs[0].name] = self.histograms[source]
            self.operands[node.name] = [_find_operand(value) for value in inputs]
            for value, own in zip(inputs, self.operands[node.name], strict=True):
                readers = [own] if own else _find_readers(node)
                self.edges[_get_source(value).name][node.name] += readers


class Placement:
    """Tracing comes first, so that a network which cannot be exported fails at once."""

    def __init__(self, recording: Recording, example: Example, options: Options) -> None:
        self.recording, self.example, self.options = recording, example, options
        network, places = recording.network, recording.places
        rehearsal = Rehearsal(network, places)
        rehearsal.run(*example.copy())

        def trace(args: Any, kwargs: Any) -> Any:
            return _MarkingAll(network, places, rehearsal.answers, recording.views).run(
                args, kwargs
            )

        self.graph = Graph(network, trace, example, name_inputs(network, example))
        # A weight that is computed, as by weight_norm, is a constant to the passes too.
        for name, values in rehearsal.constants.items():
            for number, value in enumerate(values):
                node = self.graph.marks.get(own := f"{name}@{number}")
                if node and not node.inputs[0].is_initializer():
                    array = value.detach().float().cpu().numpy()
                    self.graph.replace(own, self.graph.add_constant(own, array))

    def _ask_passes(self, wiring: _Wiring, calibrator: str) -> dict[str, Any]:
        options = self.options
        excluded = [
            node
            for node, names in wiring.operands.items()
            if any(name and matches(name, options.exclude) for name in names)
        ]
        outputs = self.graph.model.graph.outputs
        outputs[:] = dict.fromkeys(map(_get_source, outputs))
        self.graph.remove_marks()
        kept = {node.name for node in self.graph.model.graph}
        with temporary_folder() as folder:
            model, ranges = folder / "float.onnx", folder / "statistics.json"
            ranges.write_text(
                _core.to_statistics({n: h._core for n, h in wiring.histograms.items()})
            )
            self.graph.save(model)
            excluded = [node for node in excluded if node in kept]
            pipeline = Pipeline(
                options.target, False, [], [ranges], calibrator, True, options.config, excluded
            )
            return json.loads(_core.place(model, pipeline))

    def _add_layers(self, plan: Plan, layers: list[Any], wiring: _Wiring) -> list[Tensor]:
        """Returns the shares of the weights' grids."""
        wanted = {}
        for layer in layers:
            own = (wiring.operands.get(node, []) for node in layer["nodes"])
            names = next((names[:2] for names in own if len(names) > 1), ["", ""])
            for name, operand in zip(names, layer["operands"], strict=True):
                if name and "max" in operand:
                    wanted[name] = operand
                elif name and "grid" in operand:
                    # What was rounded before a pool or a concat does not change again.
                    plan.operands.setdefault(name, [operand["grid"]])
        rehearsal = Rehearsal(self.recording.network, plan.places, wanted)
        rehearsal.run(*self.example.copy())

        # A weight that several calls use has one grid.
        known: dict[tuple[Any, ...], int] = {}
        shares = []
        for name, layer in wanted.items():
            weight = rehearsal.constants[name][0]
            axis = LAYERS.get(get_function(name), weight.ndim - 1)
            is_per_channel = layer["per_channel"] and not matches(name, self.options.per_tensor)
            # Without the lowest code, a batch norm with a negative gain can flip every sign.
            high = min(layer["max"], 2 ** (self.options.weight_bits - 1) - 1)
            grid = Grid(weight.shape[axis] if is_per_channel else 1, -high, high, 0, axis, True)
            key = weight.data_ptr(), weight.shape, weight.stride(), grid
            plan.weights[name] = known.setdefault(key, len(plan.grids))
            if plan.weights[name] == len(plan.grids):
                plan.grids.append(grid)
                shares.append(choose_shares(weight, grid).cpu())
        return shares

    def _announce(self, floats: list[Any], wiring: _Wiring) -> None:
        for layer in floats:
            names = [
                name for node in layer["nodes"] for name in wiring.operands.get(node, ()) if name
            ]
            site = names[0].rpartition(":")[0] if names else ""
            if not (site and matches(site, self.options.exclude)):
                where = describe(get_module(site), self.recording.lines.get(site, ""))
                what = get_function(site) or "layer"
                warnings.warn(f"the {what} {where} stays float: {layer['reason']}", stacklevel=4)

    def make_plan(
        self, histograms: Mapping[str, Histogram], calibrator: str
    ) -> tuple[Plan, Tensor]:
        """`histograms` go by operand and result. Returns what the model stores of the grids too."""
        wiring = _Wiring(self.graph, histograms)
        placed = self._ask_passes(wiring, calibrator)
        grids = [Grid(1, grid["min"], grid["max"], grid["zero_point"]) for grid in placed["grids"]]
        plan = Plan(grids, self.recording.places)
        for quantizer in placed["quantizers"]:
            tensor, grid = quantizer["tensor"], quantizer["grid"]
            edges = wiring.edges[tensor]
            for node in edges if quantizer["sole"] else quantizer["readers"]:
                for name in edges[node]:
                    if grid not in plan.operands.setdefault(name, []):
                        plan.operands[name].append(grid)
            site = wiring.results.get(tensor, "").rpartition(">")[0]
            if quantizer["sole"] and get_function(site) == "relu":
                plan.relus[site] = grid
        plan.relus = {site: g for site, g in plan.relus.items() if f"{site}:0" not in plan.operands}
        scales = torch.tensor([grid["scale"] for grid in placed["grids"]])
        shares = self._add_layers(plan, placed["layers"], wiring)
        self._announce(placed["floats"], wiring)
        return plan, torch.cat([scales, *shares])
