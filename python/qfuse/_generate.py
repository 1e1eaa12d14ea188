"""Inputs for a model whose user gave no data."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qfuse._core import ModelError
from qfuse._data import Batch, Input

Range = tuple[float, float, Sequence[int]]
"""The least and the largest value, and the shape if the user has fixed it."""

BATCHES = 4
FREE_EXTENT = 64
"""Of an axis that the model leaves open, other than the first."""
MAX_ELEMENTS = 1 << 26
SMALLEST_PHOTOGRAPH = 32
FEATURES = (1, False, 0.2), (3, False, 0.35), (7, False, 0.5), (17, False, 0.7), (29, True, 0.4)
"""Sides in pixels, whether the channels differ, and strengths. Fine detail is faint and grey."""


def _noise(random: np.random.Generator, shape: Sequence[int]) -> NDArray[np.float64]:
    """Of variance 1. For an image it has features of several sizes, as a photograph does."""
    if len(shape) != 4 or sorted(shape)[-2] < SMALLEST_PHOTOGRAPH:
        return random.standard_normal(shape)
    total = np.zeros(shape)
    for size, colour, strength in FEATURES:
        cells = [
            np.arange(extent)
            // (size if extent >= SMALLEST_PHOTOGRAPH else 1 if colour else extent)
            for extent in shape
        ]
        total += strength * random.standard_normal([axis[-1] + 1 for axis in cells])[np.ix_(*cells)]
    return total / math.hypot(*(strength for _, _, strength in FEATURES))


def _make_array(random: np.random.Generator, wanted: Input, given: Range) -> NDArray[Any]:
    low, high, fixed = given
    shape = fixed or [e or (FREE_EXTENT if axis else 1) for axis, e in enumerate(wanted.shape)]
    if math.prod(shape) > MAX_ELEMENTS or wanted.dtype.kind not in "biuf":
        raise ModelError(f"no values can be generated for the input '{wanted.name}'")
    if wanted.dtype.kind != "f" and wanted.dtype.itemsize > 1:
        return np.asarray(random.integers(int(low), int(high), shape, endpoint=True), wanted.dtype)
    values = (low + high) / 2 + (high - low) / 6 * _noise(random, shape)
    return np.asarray(np.clip(values, low, high), wanted.dtype)


def generate(inputs: Sequence[Input], ranges: Mapping[bytes, Range]) -> list[Batch]:
    """Seeded batches for the inputs, which are the same in every run."""
    random = np.random.default_rng(0)
    return [
        Batch(
            "generated inputs",
            {i.name: _make_array(random, i, ranges[i.name.encode()]) for i in inputs},
            1,
        )
        for _ in range(BATCHES)
    ]
