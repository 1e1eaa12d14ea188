"""Turns whatever holds a user's samples into checked batches for a model."""

import itertools
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qfuse import _folders, _images
from qfuse._core import DataError
from qfuse._files import StrPath
from qfuse._images import Images
from qfuse._npy import StoredArray, open_arrays

Data = StrPath | Images | NDArray[Any] | Mapping[str, Any] | Iterable[Any]
Feed = dict[str, NDArray[Any]]

IMAGE_RANK = 4

log = logging.getLogger("qfuse")


@dataclass(frozen=True)
class Input:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]
    """Empty for a scalar, and if the model does not say."""
    first_axis: str = ""
    """Its name, if it has one."""

    @property
    def has_named_batch(self) -> bool:
        return "batch" in self.first_axis.lower() or self.first_axis.lower() in ("b", "bs", "n")


@dataclass(frozen=True)
class Batch:
    label: str
    """Which of the user's samples these are."""
    feed: Feed
    size: int
    is_whole: bool = True
    """False for one sample that has yet to be stacked."""


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__") and hasattr(value, "shape")


def _fits(shape: Sequence[int], wanted: Sequence[int | None]) -> bool:
    return len(shape) == len(wanted) and all(
        extent in (None, given) for given, extent in zip(shape, wanted, strict=True)
    )


def list_files(data: Data | None) -> list[Path]:
    """The files that `data` may be read from."""
    root = data.folder if isinstance(data, Images) else data
    return _folders.walk(Path(root)) if isinstance(root, str | os.PathLike) else []


def _measure(outputs: Sequence[Any]) -> NDArray[np.float64]:
    """The sum of the squares of each array's finite floats."""
    floats = (np.ravel(y) for y in outputs if isinstance(y, np.ndarray) and y.dtype.kind == "f")
    return np.array([np.square(y[np.isfinite(y)], dtype=np.float64).sum() for y in floats])


class Samples:
    """The batches of `data`. It is read once, and never held in memory as a whole."""

    def __init__(
        self, data: Data, inputs: Sequence[Input], run: Callable[[Feed, str], Any]
    ) -> None:
        """`run` gives the model's outputs and activations."""
        self.data, self.inputs, self.run = data, inputs, run
        self.has_batch: bool | None = None
        """Whether a first axis that the model leaves open counts samples; None until it matters."""
        self.total: int | None = None
        """The number of samples, as far as it can be told so far."""

    def __iter__(self) -> Iterator[Batch]:
        samples = self._read()
        size = max((i.shape[0] or 1 for i in self.inputs if i.shape), default=1)
        is_empty = True
        for first in samples:
            is_empty = False
            yield (
                first
                if first.is_whole
                else self._stack([first, *itertools.islice(samples, size - 1)], size)
            )
        if is_empty:
            raise DataError("the data holds no sample")

    def _read(self) -> Iterator[Batch]:
        data = Images(self.data) if isinstance(self.data, str | os.PathLike) else self.data
        if isinstance(data, Images):
            yield from self._read_files(data)
        elif _is_array(data) or isinstance(data, Mapping):
            yield from self._split(data, "the data", 1)
        elif isinstance(data, Iterable):
            count = len(data) if isinstance(data, Sized) else 0
            for index, item in enumerate(data):
                yield from self._split(item, f"item {index} of the data", count)
        else:
            raise DataError(f"the data cannot be a {type(data).__name__}")

    def _read_files(self, options: Images) -> Iterator[Batch]:
        has_options = options != Images(options.folder)
        paths, are_images = _folders.find_samples(Path(options.folder), wants_images=has_options)
        if not are_images:
            if has_options:
                raise DataError(f"the options for images were given, but '{paths[0]}' is none")
            for path in paths:
                with open_arrays(path) as arrays:
                    yield from self._split(arrays, f"'{path}'", len(paths))
            return
        if len(self.inputs) != 1:
            raise DataError(f"images can feed only one input, but the model has {self._names()}")
        (wanted,) = self.inputs
        decode = _images.Decoder(options, wanted.name, wanted.shape, wanted.dtype)
        for path in paths:
            yield from self._split(decode(path), f"'{path}'", len(paths))

    def _names(self) -> str:
        return ", ".join(f"'{wanted.name}'" for wanted in self.inputs)

    def _match(self, item: Any, label: str) -> list[Any]:
        """One array per input. Whatever else an item holds is taken for labels."""
        if isinstance(item, Mapping):
            if len(item) == len(self.inputs) == 1:
                return list(item.values())
            if missing := [wanted.name for wanted in self.inputs if wanted.name not in item]:
                held = ", ".join(f"'{key}'" for key in item) or "nothing"
                raise DataError(f"{label} has no array for the input '{missing[0]}'; it has {held}")
            return [item[wanted.name] for wanted in self.inputs]
        arrays = (
            list(item) if isinstance(item, tuple | list) and any(map(_is_array, item)) else [item]
        )
        if len(arrays) < len(self.inputs):
            raise DataError(f"{label} needs an array for each of the inputs {self._names()}")
        return arrays[: len(self.inputs)]

    def _treats_rows_apart(self, rows: list[list[NDArray[Any]]], label: str) -> bool:
        """Whether a run on two rows computes what a run on each does."""

        def measure(some: list[list[NDArray[Any]]]) -> NDArray[np.float64]:
            feed = {
                wanted.name: _convert(np.stack(parts) if wanted.shape else parts[0], wanted, label)
                for wanted, *parts in zip(self.inputs, *some, strict=True)
            }
            return _measure(self.run(feed, label))

        try:
            first, second, both = map(measure, (rows[:1], rows[1:], rows))
        except DataError:
            return False
        # A tensor such as a table of positions is the same for any batch.
        return bool(np.all(np.isclose(both, first + second, 1e-3) | np.isclose(both, first, 1e-6)))

    def _is_one_run(self, arrays: list[Any], label: str) -> bool:
        """Whether arrays with the inputs' ranks are one feed, and no stack of samples."""
        pairs = list(zip(arrays, self.inputs, strict=True))
        if not all(_fits(array.shape, wanted.shape) for array, wanted in pairs):
            return False
        counts = {array.shape[0] for array in arrays if array.shape}
        if len(counts) != 1:
            return True
        (count,) = counts
        if count < 2 or any(wanted.has_named_batch for wanted in self.inputs):
            return False
        ranks = [len(wanted.shape) for wanted in self.inputs]
        if any(wanted.shape and wanted.shape[0] for wanted in self.inputs):
            # Either reading gives the same run. Only images are counted one by one.
            return max(ranks) < IMAGE_RANK
        if self.has_batch is None:
            self.has_batch = max(ranks) > 1 and self._treats_rows_apart(
                [[_peek(array, index) for array in arrays] for index in (0, 1)], label
            )
            log.info(
                f"Read {label} as {count} samples: the model treats its first axis as a batch."
                if self.has_batch
                else f"Read {label} as one run: the model does not treat its first axis as a batch."
            )
        return not self.has_batch

    def _split(self, item: Any, label: str, items: int) -> Iterator[Batch]:
        """The samples of one of so many `items`."""
        arrays = [_to_array(given, label) for given in self._match(item, label)]
        pairs = list(zip(arrays, self.inputs, strict=True))
        # An array is some samples, some whole inputs, or one sample without that axis.
        spare = {len(array.shape) - len(wanted.shape) for array, wanted in pairs if wanted.shape}
        if spare == {0} and self._is_one_run(arrays, label):
            arrays, spare = [np.asarray(array)[None] for array in arrays], {1}
        elif spare == {-1}:
            arrays, spare = [np.asarray(array)[None] for array in arrays], {0}
        is_whole = spare == {1}
        for array, wanted in zip(arrays, self.inputs, strict=True):
            shape = wanted.shape if is_whole else wanted.shape[1:]
            if wanted.shape and not _fits(array.shape[1:], shape):
                expected = ", ".join("any" if e is None else str(e) for e in wanted.shape[1:])
                raise DataError(
                    f"{label} has the shape {list(array.shape)} for the input '{wanted.name}', "
                    f"which takes [samples, {expected}]"
                )
        counts = {array.shape[0] for array in arrays if array.shape}
        if len(counts) != 1:
            raise DataError(f"{label} must have the same number of samples for each input")
        (count,) = counts
        self.total = self.total or count * items

        rows = [iter(a) if a.shape else itertools.repeat(np.asarray(a), count) for a in arrays]
        for index, row in enumerate(zip(*rows, strict=True)):
            where = label if count == 1 else f"sample {index} of {label}"
            feed = {
                wanted.name: _convert(array, wanted, where)
                for array, wanted in zip(row, self.inputs, strict=True)
            }
            yield Batch(where, feed, 1, is_whole)

    def _stack(self, samples: list[Batch], size: int) -> Batch:
        """A model with a fixed batch gets the last few samples more than once."""
        filled = list(itertools.islice(itertools.cycle(samples), size))
        feed = {}
        for wanted in self.inputs:
            parts = [sample.feed[wanted.name] for sample in filled]
            if len({part.shape for part in parts}) > 1:
                raise DataError(f"the samples from {samples[0].label} on differ in shape")
            is_scalar = not wanted.shape and not parts[0].shape
            feed[wanted.name] = parts[0] if is_scalar else np.stack(parts)
        return Batch(samples[0].label, feed, len(samples))


def _peek(array: NDArray[Any] | StoredArray, index: int) -> NDArray[Any]:
    """One row. A scalar is the same in all."""
    return next(itertools.islice(array, index, None)) if array.shape else np.asarray(array)


def _to_array(given: Any, label: str) -> NDArray[Any] | StoredArray:
    if isinstance(given, StoredArray):
        return given
    try:
        return np.asarray(given.detach().cpu() if hasattr(given, "detach") else given)
    except (TypeError, ValueError) as error:
        raise DataError(f"{label} is not an array of numbers: {error}") from error


def _convert(array: NDArray[Any], wanted: Input, label: str) -> NDArray[Any]:
    # Integers for floats are most likely pixels that nobody has normalized.
    kinds = "f" if wanted.dtype.kind == "f" else "biu"
    if array.dtype.kind not in kinds:
        raise DataError(
            f"{label} is {array.dtype}, but the input '{wanted.name}' is {wanted.dtype}"
        )
    with np.errstate(over="ignore"):
        converted = np.array(array, wanted.dtype, order="C")
    if kinds == "f" and np.isnan(converted).any():
        raise DataError(f"{label} holds NaN for the input '{wanted.name}'")
    if kinds == "f" and (np.isinf(converted) != np.isinf(array)).any():
        raise DataError(
            f"{label} holds values too large for the {wanted.dtype} input '{wanted.name}'"
        )
    if kinds != "f" and not np.array_equal(converted, array):
        raise DataError(
            f"{label} holds values that the {wanted.dtype} input '{wanted.name}' cannot"
        )
    return converted
