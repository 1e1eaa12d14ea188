"""Histograms and range searches, against pytorch-quantization's answers and the definitions."""

import ctypes
import functools
import json
from pathlib import Path

import numpy as np
import pytest

import qfuse

CASES = json.loads((Path(__file__).parent / "Inputs" / "histograms.json").read_text())["cases"]
METHODS = ["max", "percentile", "entropy", "mse", "tf_enhanced"]
RANDOM = np.random.default_rng(0)
TENSORS = {
    "normal": RANDOM.normal(size=200_000),
    "relu": np.maximum(RANDOM.normal(size=200_000), 0),
    "lopsided": RANDOM.laplace(size=200_000).clip(-0.4),
    "negative": -RANDOM.exponential(size=200_000),
    "heavy": RANDOM.standard_t(3, 200_000),
    "tiny": 1e-30 * RANDOM.normal(size=5_000),
    "huge": 1e30 * RANDOM.normal(size=5_000),
}


def histogram(*parts):
    result = qfuse.Histogram()
    for part in parts:
        result.add(part)
    return result


def count(values, bins=2048):
    limit = np.abs(values).max()
    return np.histogram(np.abs(values), bins, (0, limit))[0], float(limit)


@pytest.mark.parametrize("method", ["entropy", "percentile", "mse"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_answers_of_pytorch_quantization(case, method):
    found = qfuse.search_range(case["hist"], case["max"], method)
    assert found == pytest.approx(case["amax"][method], rel=1e-6)


@pytest.mark.parametrize("bins", [129, 300, 777])
@pytest.mark.parametrize("name", ["normal", "relu", "heavy"])
def test_entropy_is_the_least_divergence(name, bins):
    counts, limit = count(TENSORS[name], bins)
    h = np.r_[counts[1], counts[1:]].astype(float)

    def divergence(used):
        p = np.r_[h[: used - 1], h[used - 1 :].sum()]
        level, filled = np.arange(used) * 128 // used, h[:used] > 0
        spread = np.bincount(level, h[:used]) / np.maximum(np.bincount(level, filled), 1)
        q = np.where(filled, spread[level], 0)
        with np.errstate(divide="ignore"):
            return np.sum(p[p > 0] * np.log((p[p > 0] / p.sum()) / (q[p > 0] / q.sum())))

    best = min(range(bins, 127, -1), key=divergence)
    assert qfuse.search_range(counts, limit, "entropy") == pytest.approx(best * limit / bins)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "values",
    [
        RANDOM.normal(10, 0.5, 100_000),
        np.r_[RANDOM.normal(1, 0.1, 50_000), RANDOM.normal(5, 0.5, 50_000)],
        np.r_[np.zeros(3_000_000), RANDOM.uniform(1, 2, 100)],
        np.full(1000, 3.0),
    ],
    ids=["far from zero", "two modes", "nearly all zeros", "constant"],
)
def test_no_method_clips_the_bulk(values, method):
    bulk = 0.99 * np.quantile(values[values > 0], 0.85)
    assert qfuse.search_range(*count(values), method) >= bulk
    assert histogram(values).range(method)[1] >= bulk


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("name", ["normal", "relu", "lopsided", "negative", "heavy"])
def test_each_method_is_best_at_its_own_measure(name, symmetric):
    values = TENSORS[name]
    ranges = {m: histogram(values).range(m, symmetric=symmetric) for m in METHODS}

    def error(method, clipping):
        low, high = ranges[method]
        step = (high - low) / (254 if symmetric else 255)
        low -= step * symmetric
        errors = (values - np.clip(np.round(values / step) * step, low, high)) ** 2
        is_clipped = (values < low - step / 2) | (values > high + step / 2)
        return np.sum(errors * np.where(is_clipped, clipping, 1))

    assert error("mse", 1) <= 1.03 * min(error(method, 1) for method in METHODS)
    assert error("tf_enhanced", 3) <= 1.3 * min(error(method, 3) for method in METHODS)
    low, high = ranges["max"]
    slack = (high - low) / 500
    assert low - slack <= values.min() and values.max() <= high + slack


def test_a_percentile_of_ones_own():
    values = TENSORS["normal"]
    limit = histogram(values).range("Percentile:90", symmetric=True)[1]
    assert limit == pytest.approx(np.quantile(np.abs(values), 0.9), abs=0.005)
    assert histogram(values).range("percentile:90") == pytest.approx(
        np.quantile(values, [0.05, 0.95]), abs=0.02
    )


@pytest.mark.parametrize("name", TENSORS)
def test_counts_are_numpys_in_any_order(name):
    values = TENSORS[name].astype(np.float32)
    counts, limit = histogram(values).magnitudes()
    assert 2048 < len(counts) <= 4096
    np.testing.assert_array_equal(
        counts, np.histogram(np.abs(values).astype(float), len(counts), (0, limit))[0]
    )
    # The first batches are all zeros, or far too small.
    rising = np.array_split(values[np.argsort(np.abs(values))], 37)
    merged = histogram(*rising[20:][::-1])
    merged.merge(histogram(*rising[:20]))
    for other in histogram(*rising), merged:
        np.testing.assert_array_equal(other.magnitudes()[0], counts)
        assert other.range() == histogram(values).range()


def test_counts_go_past_32_bits():
    total = histogram(np.ones(1001))
    for _ in range(30):
        total.merge(total)
    assert total.magnitudes()[0][-1] == 1001 << 30


def test_nan_is_counted_apart():
    found = histogram([1, np.nan, -np.inf, 2])
    assert found.magnitudes()[0].sum() == 2
    with pytest.raises(qfuse.Error, match="2 of the values are NaN or infinite"):
        found.range()


@pytest.mark.parametrize("method", METHODS)
def test_few_bins_and_no_counts(method):
    assert 0 < qfuse.search_range([3, 1, 2], 1.5, method) <= 1.52
    assert 0 <= qfuse.search_range(np.zeros(2048, int), 1, method) <= 1
    assert histogram(np.zeros(5)).range(method) == (0, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([], 1, "mse"), "at least one"),
        (([1, -1], 1, "mse"), "none negative"),
        (([0.5, 0.5], 1, "mse"), "whole numbers"),
        (([1], np.nan, "mse"), "must be finite"),
        (([1], 1, "kl"), "there are max, percentile"),
        (([1], 1, "percentile:101"), "there is no calibrator"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(qfuse.Error, match=message):
        qfuse.search_range(*arguments)


@functools.cache
def driver():
    """The GPU's driver or else the simulator, as qfuse chooses, with its context current."""
    try:
        library = ctypes.CDLL("libcuda.so.1")
        if library.cuInit(0):
            raise OSError
    except OSError:
        library = ctypes.CDLL(str(Path(qfuse.__file__).with_name("libptxsim.so")))
        assert library.cuInit(0) == 0
    context = ctypes.c_void_p()
    assert library.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert library.cuCtxPushCurrent_v2(context) == 0
    return library


class OnDevice:
    """What a tensor of PyTorch or CuPy shows of itself."""

    def __init__(self, array):
        address, size, stream = ctypes.c_uint64(), ctypes.c_size_t(array.nbytes), ctypes.c_void_p()
        assert driver().cuMemAlloc_v2(ctypes.byref(address), size) == 0
        assert driver().cuStreamCreate(ctypes.byref(stream), 1) == 0
        source = ctypes.c_void_p(array.ctypes.data)
        assert driver().cuMemcpyHtoDAsync_v2(address, source, size, stream) == 0
        self.__cuda_array_interface__ = {
            "shape": array.shape,
            "typestr": array.dtype.str,
            "data": (address.value, False),
        }


@pytest.mark.parametrize("name", [*TENSORS, "denormal", "zeros"])
def test_the_histogram_kernels(name):
    extra = {"denormal": np.array([1e-44, -3e-39, 2e-37]), "zeros": np.array([0.0, -0.0])}
    values = (TENSORS | extra)[name].astype(np.float32)
    expected, found = histogram(values), histogram(OnDevice(values))
    np.testing.assert_array_equal(found.magnitudes()[0], expected.magnitudes()[0])
    assert found.magnitudes()[1] == expected.magnitudes()[1]
    assert found.range() == expected.range()


def test_the_histogram_kernels_count_nan_apart():
    found = histogram(OnDevice(np.float32([1, np.nan, -np.inf, np.inf, -2])))
    counts, limit = found.magnitudes()
    assert (counts.sum(), limit) == (2, pytest.approx(2, abs=1e-3))
    with pytest.raises(qfuse.Error, match="3 of the values"):
        found.range()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_entropy_kernels(case):
    found = qfuse.search_range(OnDevice(np.int64(case["hist"])), 2048, "entropy")
    assert found == case["bin"]["entropy"]


@pytest.mark.parametrize(
    "counts",
    [
        count(TENSORS["heavy"], 300)[0] << 30,
        count(RANDOM.normal(10, 0.5, 10_000), 300)[0],
        np.ones(300, np.int64),
        np.zeros(300, np.int64),
    ],
    ids=["huge counts", "far from zero", "flat", "empty"],
)
def test_the_entropy_kernels_match_the_host(counts):
    expected = qfuse.search_range(counts, 300, "entropy")
    assert qfuse.search_range(OnDevice(counts), 300, "entropy") == expected
