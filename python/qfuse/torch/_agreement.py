"""Running an exported file beside its model.

Two correct implementations differ in the last bit of a sum, and so now and then in a code. In a
deep network those differences grow to the size of the rounding noise. So the model takes the
file's values at each quantizer, after comparing them with its own.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from qfuse._core import Error
from qfuse._session import Session
from qfuse.torch._batches import Example, is_mask
from qfuse.torch._graph import list_tensors
from qfuse.torch._locate import describe, find_caller
from qfuse.torch._places import get_module

TOLERANCE = 0.01
"""For what follows the last quantizer. PyTorch's convolutions on a GPU have 10 bits."""


class DisagreementError(Error):
    """The file does not compute what the model does."""


def run_file(path: Path, names: Sequence[str], example: Example) -> list[Tensor]:
    """`names` are those of the example's tensors."""
    feed = {name: x.cpu().numpy() for name, x in zip(names, list_tensors(example), strict=True)}
    return [torch.from_numpy(y) for y in Session(path).run(feed, "the example")]


def measure_error(wanted: Sequence[Tensor], got: Sequence[Tensor]) -> float:
    """The largest relative error of a float output."""
    if [y.shape for y in wanted] != [y.shape for y in got]:
        return math.inf
    errors = [0.0]
    for pair in zip(wanted, got, strict=True):
        if pair[0].is_floating_point():
            ours, theirs = (y.cpu().double().nan_to_num(1e30, 1e38, -1e38) for y in pair)
            errors.append(float((ours - theirs).norm() / ours.norm().clamp_min(1e-30)))
    return max(errors)


class Follower:
    """Stands between a model's quantizers and their readers."""

    def __init__(self, values: Mapping[str, Tensor]) -> None:
        """`values` are the file's, by mark."""
        self.values = values
        self.counts: Counter[str] = Counter()

    def follow(self, name: str, own: Tensor, step: float) -> Tensor:
        theirs = self.values.get(f"{name}@{self.counts[name]}")
        self.counts[name] += 1
        if theirs is None:
            return own
        theirs = theirs.to(own)
        if theirs.shape != own.shape or ((own - theirs).abs() > 1.01 * step).any():
            where = describe(get_module(name), find_caller())
            raise DisagreementError(f"a layer's input {where} is more than one step off")
        return theirs


def check_draft(
    path: Path,
    names: Sequence[str],
    marks: Sequence[str],
    example: Example,
    run: Callable[[Follower, Example], Any],
) -> None:
    """The file's last outputs are the tensors at `marks`. `run` makes a pass of the model."""
    got = run_file(path, names, example)
    count = len(got) - len(marks)
    wanted = list_tensors(run(Follower(dict(zip(marks, got[count:], strict=True))), example.copy()))
    if (error := measure_error(wanted, got[:count])) > TOLERANCE:
        raise DisagreementError(f"an output is {error:.1%} off")


def vary_masks(example: Example) -> Iterator[Example]:
    """`example` with masks that hide nothing, and with such that hide the last position."""

    def fill(mask: Tensor) -> Tensor:
        usual = mask.flatten().float().mode().values
        return torch.full_like(mask, usual.item()) if is_mask(mask) and mask.numel() else mask

    def pad(mask: Tensor) -> Tensor:
        if not is_mask(mask) or not mask.numel():
            return mask
        padded = fill(mask)
        padded[..., -1] = mask.min() if mask.float().min() < 0 else padded[..., -1] == 0
        return padded

    for change in fill, pad:
        yield pytree.tree_map_only(Tensor, change, example)
