"""Collects statistics in PyTorch, for the C++ passes to place the quantizers by."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from qfuse._core import Error
from qfuse._histogram import Histogram
from qfuse.torch._batches import evaluating, take_inputs
from qfuse.torch._calls import Call, map_floats
from qfuse.torch._layers import TensorQuantizer, collecting
from qfuse.torch._locate import locate
from qfuse.torch._model import QATModel
from qfuse.torch._passes import Pass
from qfuse.torch._placement import Placement, matches
from qfuse.torch._places import Constant
from qfuse.torch._recording import Recording


def _count(x: Tensor) -> Histogram:
    x, histogram = x.detach().float().contiguous(), Histogram()
    # The kernels that count on a GPU need the first one, and sm_80.
    stays = x.device == torch.device("cuda", 0) and torch.cuda.get_device_capability(0) >= (8, 0)
    histogram.add(x if stays else x.cpu().numpy())
    return histogram


class _Counting(Pass):
    """Adds to a histogram for each operand SITE:N, and for each result SITE>N."""

    def __init__(self, recording: Recording, histograms: dict[str, Histogram]) -> None:
        super().__init__(recording.network, recording.places)
        self.views, self.histograms = recording.views, histograms
        self.counted = WeakIdKeyDictionary()

    def visit_operand(self, name: str, x: Tensor) -> Tensor:
        if isinstance(self.origins.get(x), Constant):
            return x
        version = None if x.is_inference() else x._version
        if x not in self.counted or self.counted[x][0] != version:
            self.counted[x] = version, _count(x)
        self.histograms[name].merge(self.counted[x][1])
        return x

    def visit(self, call: Call, site: str) -> Any:
        if site in self.views:
            return call.run()
        results = super().visit(call, site)
        map_floats(lambda number, y: self.visit_operand(f"{site}>{number}", y), results)
        return results


def _gather(own: Any) -> list[Any]:
    """What each process has, if there are several."""
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return [own]
    everyone = [None] * torch.distributed.get_world_size()
    torch.distributed.all_gather_object(everyone, own)
    return everyone


def _merge(own: Mapping[str, Histogram]) -> dict[str, Histogram]:
    """Over all processes."""
    merged: dict[str, Histogram] = defaultdict(Histogram)
    for shard in _gather(dict(own)):
        for name, histogram in shard.items():
            merged[name].merge(histogram)
    return dict(merged)


def _check_patterns(model: QATModel) -> None:
    paths = [f"{path}/" for path, _ in model.model.named_modules()]
    for pattern in *model.options.per_tensor, *model.options.exclude:
        if not any(matches(path, [pattern]) for path in paths):
            raise Error(f"'{pattern}' matches no module of the model")


@contextmanager
def _blaming(network: nn.Module) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except (ValueError, RuntimeError, TypeError) as error:
        raise Error(f"a batch fails {locate(network, error)}: {error}") from error


def _calibrate_layers(model: nn.Module, batches: Iterable[Any], calibrator: str) -> None:
    names = {m: name for name, m in model.named_modules() if isinstance(m, TensorQuantizer)}
    if not names:
        raise Error("the model has no quantizers: call qfuse.torch.prepare(model) first")
    histograms: dict[str, Histogram] = defaultdict(Histogram)

    def observe(quantizer: TensorQuantizer, x: Tensor) -> None:
        if quantizer.is_for_weights:
            rows = x.flatten()[None] if quantizer.axis is None else x.movedim(quantizer.axis, 0)
            quantizer.set_amax(rows.flatten(1).abs().amax(1), x.ndim)
        else:
            histograms[names[quantizer]].merge(_count(x))

    with collecting(names, observe):
        for args, kwargs in take_inputs(model, batches):
            model(*args, **kwargs)
    if not (merged := _merge(histograms)):
        raise Error("there are no batches to calibrate on")
    for name, histogram in merged.items():
        limit = histogram.range(calibrator, symmetric=True)[1]
        model.get_submodule(name).set_amax(torch.tensor(limit))


def _calibrate_planned(model: QATModel, batches: Iterable[Any], calibrator: str) -> None:
    _check_patterns(model)
    network, examples = model.model, take_inputs(model.model, batches)
    first = next(examples, None)
    if not all(present := _gather(first is not None)) or first is None:
        raise Error("there are no batches to calibrate on" + " in one process" * any(present))

    # All processes go by the places of the first, and take its plan.
    recording = Recording(network)
    with _blaming(network):
        recording.run(*first.copy())
    recording.places, recording.views = _gather((recording.places, recording.views))[0]
    placement = Placement(recording, first, model.options)
    histograms: dict[str, Histogram] = defaultdict(Histogram)
    for example in itertools.chain([first], examples):
        with _blaming(network):
            _Counting(recording, histograms).run(*example.copy())
    model.set_plan(*_gather(placement.make_plan(_merge(histograms), calibrator))[0])


def calibrate(model: nn.Module, batches: Iterable[Any], calibrator: str = "mse") -> None:
    """Place the quantizers of a prepared `model`, and set their ranges from `batches`.

    A batch is a tensor, a mapping of keyword arguments, or a tuple of arguments with any labels
    last. Under `torch.distributed` each process passes its own batches, and all get the same
    ranges. A model of `quantized_layers` keeps its placement, and gets ranges alone.
    """
    with evaluating(model):
        if isinstance(model, QATModel):
            _calibrate_planned(model, batches, calibrator)
        else:
            _calibrate_layers(model, batches, calibrator)
