"""Collects statistics in PyTorch, and has the C++ passes place the quantizers."""

import inspect
import json
import traceback
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.utils.weak import WeakTensorKeyDictionary

from qfuse import _core
from qfuse._api import Pipeline
from qfuse._histogram import Histogram
from qfuse.torch._graph import Graph, evaluating
from qfuse.torch._layers import TensorQuantizer, collecting
from qfuse.torch._model import Grid, Plan, QATModel
from qfuse.torch._ops import fake_quantize
from qfuse.torch._sites import LAYERS, Call, Sites, find_tensors, map_floats, split_batch

READS_VALUES = {"__bool__", "__float__", "__index__", "__int__", "item", "numpy", "tolist"}


def count(histogram: Histogram, x: Tensor) -> None:
    x = x.detach().float().contiguous()
    # The kernels that count on a GPU need the first one, and sm_80.
    stays = x.device == torch.device("cuda", 0) and torch.cuda.get_device_capability(0) >= (8, 0)
    histogram.add(x if stays else x.cpu().numpy())


class _Collecting(Sites):
    def __init__(
        self, model: QATModel, histograms: dict[str, Histogram], layers: dict[str, Call]
    ) -> None:
        super().__init__(model.scope)
        self.histograms, self.layers = histograms, layers
        self.from_inputs = WeakTensorKeyDictionary()

    def note(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors:
            self.from_inputs[tensor] = True

    def run(self, model: nn.Module, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        self.note(find_tensors((args, kwargs)))
        return super().run(model, args, kwargs)

    def visit_results(self, site: str, results: Any) -> Any:
        def visit(index: int, x: Tensor) -> Tensor:
            count(self.histograms[f"{site}:{index}"], x)
            return x

        map_floats(visit, results)
        return results

    def visit(self, call: Call) -> Any:
        if call.is_layer:
            self.layers[call.site] = Call(call.site, call.function, (None, call.args[1]), {})
        return super().visit(call)

    def __torch_function__(
        self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        varies = any(x in self.from_inputs for x in find_tensors((args, kwargs)))
        if varies and getattr(function, "__name__", "") in READS_VALUES:
            raise ValueError("Python reads a tensor's value, so the graph may depend on the data")
        results = super().__torch_function__(function, types, args, kwargs)
        self.note(find_tensors(results) if varies else [])
        return results


def take_inputs(model: nn.Module, batches: Iterable[Any]) -> Iterator[Any]:
    """The batches on the model's device, without the labels that `forward` has no place for."""
    parameters = inspect.signature(model.forward).parameters.values()
    takes_any = any(p.kind == p.VAR_POSITIONAL for p in parameters)
    device = next(model.parameters(), torch.empty(0)).device

    def move(value: Any) -> Any:
        return value.to(device) if isinstance(value, Tensor) else value

    for batch in [batches] if isinstance(batches, Tensor) else batches:
        args, kwargs = split_batch(batch)
        kept = args if takes_any else args[: len(parameters)]
        yield {k: move(v) for k, v in kwargs.items()} if kwargs else tuple(map(move, kept))


def _gather(own: Any) -> list[Any]:
    """What each process has, if there are several."""
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return [own]
    everyone = [None] * torch.distributed.get_world_size()
    torch.distributed.all_gather_object(everyone, own)
    return everyone


def choose_scales(weight: Tensor, grid: Grid) -> Tensor:
    """Those with the least squared error. With 8 bits, clipping gains nothing."""
    rows = weight.detach().float().movedim(grid.axis, 0).reshape(grid.size, -1)
    largest = rows.abs().amax(1)
    whole = torch.where(largest > 0, largest / grid.high, 1)
    shares = torch.linspace(1, 0.3, 1 if grid.high >= 64 else 36, device=rows.device)
    errors = [
        (fake_quantize(rows, whole * share, low=grid.low, high=grid.high) - rows).square().sum(1)
        for share in shares
    ]
    return whole * shares[torch.stack(errors).argmin(0)]


def _matches(site: str, patterns: Iterable[str]) -> bool:
    path = site.rpartition("/")[0]
    return any(fnmatchcase(path, each) or fnmatchcase(path, f"{each}.*") for each in patterns)


def _place(
    model: QATModel, graph: Graph, shards: list[str], calibrator: str, excluded: list[str]
) -> dict[str, Any]:
    """Statistics go by result, and the file's tensors take those names."""
    names, exported = graph.find_results(), graph.finish({}, {})
    for node in exported.graph.node:
        for tensors in node.input, node.output:
            tensors[:] = [names.get(tensor, tensor) for tensor in tensors]
    for value in *exported.graph.input, *exported.graph.output:
        value.name = names.get(value.name, value.name)
    with TemporaryDirectory() as folder:
        paths = [Path(folder, f"{rank}.json") for rank in range(len(shards))]
        for path, shard in zip(paths, shards, strict=True):
            path.write_text(shard)
        onnx.save(exported, Path(folder, "float.onnx"))
        options = model.options
        pipeline = Pipeline(
            options.target, False, [], list(paths), calibrator, True, options.config, excluded
        )
        placement: dict[str, Any] = json.loads(_core.place(Path(folder, "float.onnx"), pipeline))
    return placement


def _make_plan(
    model: QATModel, example: Any, layers: dict[str, Call], shards: list[str], calibrator: str
) -> tuple[Plan, Tensor]:
    options, graph = model.options, Graph(model.model, model.scope, example, strict=False)
    results = graph.find_results()
    # A result's mark catches all its readers, unless they read a tensor that it changed in place.
    is_caught = {name: len(graph.readers[tensor]) == 1 for tensor, name in results.items()}
    operands = [(results.get(tensor), name, node) for tensor, name, node in graph.find_operands()]
    excluded = sorted({node for _, name, node in operands if _matches(name, options.exclude)})
    placement = _place(model, graph, shards, calibrator, excluded)

    plan = Plan([Grid(1, g["min"], g["max"], g["zero_point"]) for g in placement["grids"]])
    scales = [torch.tensor([grid["scale"] for grid in placement["grids"]])]
    uses, sites = defaultdict(list), {}
    for result, name, node in operands:
        uses[result, node].append(name)
        if name.rpartition(":")[0] in layers and name.endswith(":1"):
            sites[node] = name.rpartition(":")[0]
    for quantizer in placement["quantizers"]:
        result, grid = quantizer["tensor"], quantizer["grid"]
        if quantizer["sole"] and is_caught.get(result):
            plan.results[result] = grid
        else:
            plan.operands |= {n: grid for node in quantizer["readers"] for n in uses[result, node]}

    # A weight that several calls use has one grid.
    known: dict[tuple[int, Grid], int] = {}
    for layer in placement["layers"]:
        for site in {sites[node] for node in layer["nodes"] if node in sites}:
            weight, axis = layers[site].args[1], LAYERS[layers[site].name]
            is_per_channel = layer["per_channel"] and not _matches(site, options.per_tensor)
            # Without the lowest code, a batch norm with a negative gain can flip every sign.
            high = min(layer["max"], 2 ** (options.weight_bits - 1) - 1)
            own = Grid(weight.shape[axis] if is_per_channel else 1, -high, high, axis=axis)
            plan.weights[site] = known.setdefault((id(weight), own), len(plan.grids))
            if plan.weights[site] == len(plan.grids):
                plan.grids.append(own)
                scales.append(choose_scales(weight, own).cpu())
            if layer["input"] is not None:
                plan.inputs[site] = layer["input"]

    if placement["missing_ranges"]:
        warnings.warn(
            f"{placement['missing_ranges']} tensors stay float, since they are made inside one "
            "PyTorch function or by an in-place call whose result is not used",
            stacklevel=3,
        )
    return plan, torch.cat(scales)


def _check_patterns(model: QATModel) -> None:
    paths = [f"{path}/" for path, _ in model.model.named_modules()]
    for pattern in *model.options.per_tensor, *model.options.exclude:
        if not any(_matches(path, [pattern]) for path in paths):
            raise _core.Error(f"'{pattern}' matches no module of the model")


def _calibrate_layers(model: nn.Module, batches: Iterable[Any], calibrator: str) -> None:
    quantizers = {n: m for n, m in model.named_modules() if isinstance(m, TensorQuantizer)}
    if not quantizers:
        raise _core.Error("the model has no quantizers: call qfuse.torch.prepare(model) first")
    histograms: dict[TensorQuantizer, Histogram] = defaultdict(Histogram)

    def observe(quantizer: TensorQuantizer, x: Tensor) -> None:
        if quantizer.is_for_weights:
            size = 1 if quantizer.axis is None else x.shape[quantizer.axis]
            grid = Grid(size, -127, 127, axis=quantizer.axis or 0)
            quantizer.set_amax(choose_scales(x, grid) * grid.high, x.ndim)
        else:
            count(histograms[quantizer], x)

    with evaluating(model), collecting(quantizers.values(), observe):
        for batch in take_inputs(model, batches):
            args, kwargs = split_batch(batch)
            model(*args, **kwargs)
    merged: dict[str, Histogram] = defaultdict(Histogram)
    for shard in _gather({n: histograms[m] for n, m in quantizers.items() if m in histograms}):
        for name, histogram in shard.items():
            merged[name].merge(histogram)
    if not merged:
        raise _core.Error("there are no batches to calibrate on")
    for name, histogram in merged.items():
        quantizers[name].set_amax(torch.tensor(histogram.range(calibrator, symmetric=True)[1]))


def calibrate(model: nn.Module, batches: Iterable[Any], calibrator: str = "mse") -> None:
    """Place the quantizers of a prepared `model`, and set their ranges from `batches`.

    A batch is a tensor, a mapping of keyword arguments, or a tuple of arguments with any labels
    last. Under `torch.distributed` each process passes its own batches, and all get the same
    ranges. A model of `quantized_layers` keeps its placement, and gets ranges alone.
    """
    if not isinstance(model, QATModel):
        return _calibrate_layers(model, batches, calibrator)
    _check_patterns(model)
    histograms: dict[str, Histogram] = defaultdict(Histogram)
    layers: dict[str, Call] = {}
    example = None
    with evaluating(model):
        for example in take_inputs(model.model, batches):
            try:
                _Collecting(model, histograms, layers).run(model.model, *split_batch(example))
            except (ValueError, RuntimeError, TypeError) as error:
                place = model.scope.locate(traceback.extract_tb(error.__traceback__))
                raise _core.Error(f"cannot capture the graph {place}: {error}") from error

    own = _core.to_statistics({name: histogram._core for name, histogram in histograms.items()})
    shards = _gather(None if example is None else own)
    if None in shards:
        raise _core.Error("there are no batches to calibrate on" + " in one process" * any(shards))
    return model.set_plan(*_make_plan(model, example, layers, shards, calibrator))
