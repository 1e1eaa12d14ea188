"""Histograms and range searches for single tensors, on the CPU or where they lie on a GPU."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qfuse import _core


def _on_gpu(array: Any, *types: str) -> tuple[int, tuple[int, ...]] | None:
    """The address and shape of a tensor of PyTorch, CuPy or the like that is on a GPU."""
    interface = getattr(array, "__cuda_array_interface__", None)
    if interface is None:
        return None
    if np.dtype(interface["typestr"]) not in map(np.dtype, types) or interface.get("strides"):
        raise _core.DataError(f"a tensor on a GPU must be contiguous and of {' or '.join(types)}")
    return interface["data"][0], tuple(interface["shape"])


def search_range(counts: ArrayLike, limit: float, method: str = "mse") -> float:
    """Where a symmetric int8 grid should end, given counts of |x| in equal bins up to `limit`.

    `method` is max, percentile, percentile:P, entropy, mse or tf_enhanced.
    """
    if not (math.isfinite(limit) and limit >= 0):
        raise _core.Error(f"the limit must be finite and not negative, but is {limit}")
    problem = "the counts must be a list of at least one number, and none negative"
    if placed := _on_gpu(counts, "int64", "uint64"):
        address, shape = placed
        if len(shape) != 1 or not shape[0]:
            raise _core.Error(problem)
        return _core.search_on_device(address, shape[0], method) * limit / shape[0]
    array = np.asarray(counts)
    if (
        array.dtype.kind not in "iuf"
        or array.ndim != 1
        or not array.size
        or not 0 <= array.min() <= array.max() < 2**63
    ):
        raise _core.Error(problem)
    if array.dtype.kind == "f" and np.any(array % 1):
        raise _core.Error("the counts must be whole numbers, and not frequencies")
    return _core.search_range(np.ascontiguousarray(array, np.uint64), limit, method)


class Histogram:
    """The distribution of any number of values in 64 kB. Their order does not matter."""

    def __init__(self) -> None:
        self._core = _core.Histogram()

    def add(self, values: ArrayLike) -> None:
        if placed := _on_gpu(values, "float32"):
            self._core.add_on_device(placed[0], math.prod(placed[1]))
        else:
            self._core.add(np.ascontiguousarray(values, np.float32).reshape(-1))

    def merge(self, other: "Histogram") -> None:
        self._core.merge(other._core)

    def magnitudes(self) -> tuple[NDArray[np.uint64], float]:
        """The counts of finite |x| and their limit, as `search_range` takes them."""
        counts = np.array(self._core.magnitudes(), np.uint64)
        return counts, len(counts) * self._core.width()

    def range(self, calibrator: str = "mse", *, symmetric: bool = False) -> tuple[float, float]:
        """The ends of an 8-bit grid for the values."""
        if self._core.non_finite:
            raise _core.DataError(f"{self._core.non_finite} of the values are NaN or infinite")
        return self._core.choose_range(calibrator, symmetric)
