"""The arithmetic of docs/kernels.md in NumPy."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

f32 = np.float32


@dataclass(frozen=True)
class Grid:
    scale: object
    zero: object = 0
    dtype: type = np.int8
    axis: int | None = None

    def along(self, values, rank):
        """A parameter, shaped to broadcast against a tensor."""
        return np.reshape(values, () if self.axis is None else [-1] + [1] * (rank - self.axis - 1))

    def saturate(self, steps):
        limits = np.iinfo(self.dtype)
        codes = np.rint(steps).astype(np.float64) + self.along(self.zero, np.ndim(steps))
        return np.clip(codes, limits.min, limits.max).astype(self.dtype)

    def quantize(self, reals):
        with np.errstate(over="ignore"):
            return self.saturate(reals / self.along(f32(self.scale), np.ndim(reals)))

    def centered(self, codes):
        return codes.astype(np.int64) - self.along(self.zero, codes.ndim)

    def dequantize(self, codes):
        return f32(self.centered(codes)) * self.along(f32(self.scale), codes.ndim)


@dataclass(frozen=True)
class Window:
    kernel: tuple
    strides: tuple
    dilations: tuple
    pads: tuple
    ceil: bool = False

    def count(self, axis, extent):
        before, after = self.pads[axis], self.pads[axis + len(self.kernel)]
        slack = before + extent + after - (self.kernel[axis] - 1) * self.dilations[axis] - 1
        last = (math.ceil if self.ceil else math.floor)(slack / self.strides[axis])
        return last if self.ceil and last * self.strides[axis] >= before + extent else last + 1

    def taps(self, x, fill, overhang=None):
        """For each tap, its index and the element that every window has there."""
        rank = len(self.kernel)
        counts = [self.count(axis, extent) for axis, extent in enumerate(x.shape[2:])]
        pads = [(0, 0)] * 2 + list(zip(self.pads[:rank], self.pads[rank:], strict=True))
        x = np.pad(x, pads, constant_values=fill)
        pads = [(0, 0)] * 2 + [(0, stride) for stride in self.strides]
        x = np.pad(x, pads, constant_values=fill if overhang is None else overhang)
        for tap in itertools.product(*map(range, self.kernel)):
            axes = zip(tap, self.dilations, self.strides, counts, strict=True)
            yield tap, x[(..., *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, s, n in axes))]


def fma(a, b, c):
    return f32(np.longdouble(a) * np.longdouble(b) + np.longdouble(c))


def convolve(x, w, window, groups):
    """Exact sums of integers, which float64 holds without rounding."""
    sums = 0
    for tap, part in window.taps(x.astype(np.float64), 0):
        weights = w[(..., *tap)].astype(np.float64).reshape(groups, -1, w.shape[1])
        product = weights @ part.reshape(len(x), groups, w.shape[1], -1)
        sums = sums + product.reshape(len(x), len(w), *part.shape[2:])
    return sums


def convolve_transposed(x, w, window, groups, extents):
    """Each input adds its taps to an uncropped result, which is then cut to `extents`."""
    axes = list(zip(x.shape[2:], window.strides, window.dilations, window.pads, strict=False))
    sizes = [
        n * s + k * d + e for (n, s, d, _), k, e in zip(axes, w.shape[2:], extents, strict=True)
    ]
    sums = np.zeros((len(x), groups * w.shape[1], *sizes))
    for tap in itertools.product(*map(range, window.kernel)):
        weights = np.float64(w[(..., *tap)]).reshape(groups, -1, w.shape[1]).swapaxes(1, 2)
        product = weights @ np.float64(x).reshape(len(x), groups, len(w) // groups, -1)
        places = [slice(t * d, t * d + n * s, s) for t, (n, s, d, _) in zip(tap, axes, strict=True)]
        sums[(..., *places)] += product.reshape(len(x), -1, *x.shape[2:])
    return sums[(..., *(slice(p, p + e) for (*_, p), e in zip(axes, extents, strict=True)))]


def softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def standardize(x, axis, epsilon):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + epsilon)


def max_pool(x, window):
    lowest = -np.inf if x.dtype == f32 else np.iinfo(x.dtype).min
    return np.max([part for _, part in window.taps(x, lowest)], axis=0)


def average_pool(x, scale, window, count_pads):
    total = sum(part for _, part in window.taps(x, 0))
    count = sum(part for _, part in window.taps(np.ones_like(x), count_pads, overhang=0))
    return f32(total) * f32(scale) / f32(count)


@dataclass(frozen=True)
class ScaledSum:
    """An anchor's result, and the bounds of the clamps that follow it."""

    sums: np.ndarray
    scales: np.ndarray
    bias: np.ndarray
    low: float = -np.inf
    high: float = np.inf

    def divided(self, divisor):
        return fma(f32(self.sums), f32(self.scales / divisor), f32(self.bias / divisor))

    def requantize(self, grid):
        codes = grid.saturate(self.divided(np.float64(f32(grid.scale))))
        return np.clip(codes, grid.quantize(f32(self.low)), grid.quantize(f32(self.high)))
