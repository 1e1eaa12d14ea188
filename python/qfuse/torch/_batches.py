"""Telling a batch's inputs from its labels, and running a model on them as it will be deployed."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from qfuse._core import Error

LABEL_KEYS = {"label", "labels", "target", "targets"}


class Example(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @staticmethod
    def of(batch: Any, network: nn.Module) -> "Example":
        """All of `batch`, on the network's device."""
        device = next(network.parameters(), torch.empty(0)).device
        if isinstance(batch, Mapping):
            example = Example((), dict(batch))
        else:
            example = Example(tuple(batch) if isinstance(batch, tuple | list) else (batch,), {})
        return pytree.tree_map_only(Tensor, lambda x: x.detach().to(device), example)

    def copy(self) -> "Example":
        """A copy for one forward pass, which may change its inputs."""
        return pytree.tree_map_only(Tensor, Tensor.clone, self)


def is_mask(value: Any) -> bool:
    """Whether it holds only 0 and 1, or only 0 and a huge negative number."""
    if not isinstance(value, Tensor) or value.ndim == 0 or value.is_complex():
        return False
    x = value.float()
    return bool(((x == 0) | (x == 1)).all() or ((x == 0) | (x <= -9000)).all())


def _is_label(item: Any, name: str, first: Any) -> bool:
    """Whether `item` is a label, and not meant for the optional parameter `name`."""
    if isinstance(item, Tensor) and isinstance(first, Tensor):
        if item.ndim == 1 and not item.is_floating_point() and "len" not in name:
            return True
        if "mask" in name and item.ndim == 2 and item.shape == first.shape[:2] and is_mask(item):
            return False
    raise Error(
        f"a batch has an item that may be labels, or meant for the optional parameter '{name}' of "
        "forward: leave the labels out, or pass a mapping of keyword arguments"
    )


def _drop_labels(example: Example, signature: inspect.Signature) -> Example:
    parameters = list(signature.parameters.values())
    takes_any_key = any(p.kind == p.VAR_KEYWORD for p in parameters)
    required = {p.name for p in parameters if p.default is p.empty}
    kwargs = {
        key: value
        for key, value in example.kwargs.items()
        if key in required
        or (key not in LABEL_KEYS and (takes_any_key or key in signature.parameters))
    }
    args = example.args
    for index, (item, parameter) in enumerate(zip(args, parameters, strict=False)):
        if parameter.kind == parameter.VAR_POSITIONAL:
            last = args[-1]
            has_classes = (
                isinstance(last, Tensor) and last.ndim == 1 and not last.is_floating_point()
            )
            return Example(args[: max(len(args) - has_classes, 1)], kwargs)
        if parameter.kind > parameter.VAR_POSITIONAL or (
            index > 0
            and parameter.name not in required
            and _is_label(item, parameter.name, args[0])
        ):
            return Example(args[:index], kwargs)
    return Example(args[: len(parameters)], kwargs)


def take_inputs(network: nn.Module, batches: Iterable[Any]) -> Iterator[Example]:
    """The batches on the network's device, without their labels."""
    signature = inspect.signature(network.forward)
    for batch in [batches] if isinstance(batches, Tensor | Mapping) else batches:
        yield _drop_labels(Example.of(batch, network), signature)


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Outside training, autocast and inference mode. Each module gets its own mode back."""
    modes = {module: module.training for module in model.modules()}
    device = next(model.parameters(), torch.empty(0)).device
    model.eval()
    try:
        with (
            torch.inference_mode(False),
            torch.no_grad(),
            torch.autocast(device.type, enabled=False),
        ):
            yield
    finally:
        for module, mode in modes.items():
            module.training = mode
