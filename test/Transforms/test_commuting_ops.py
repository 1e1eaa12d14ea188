"""Propagation through every op that commutes, in both directions, against ONNX Runtime."""

import numpy as np
import pytest

from onnx_harness import parse
from optimize_harness import optimize

# The input t is [2, 4, 4, 4]. Each op has the rank of its result, and the result's axis that
# takes the scales of input axis 1, if any does.
OPS = {
    "Reshape(t, shape)": (3, 1),
    "Flatten<axis=2>(t)": (2, None),
    "Unsqueeze(t, zero)": (5, 2),
    "Transpose<perm=[0,2,3,1]>(t)": (4, 3),
    "Slice(t, zero, two, two)": (4, 1),
    "Gather<axis=0>(t, first)": (3, 0),
    "GatherElements<axis=1>(t, elements)": (4, None),
    "GatherND(t, rows)": (4, None),
    "Tile(t, repeats)": (4, 1),
    "Expand(t, larger)": (5, 2),
    "DepthToSpace<blocksize=2>(t)": (4, None),
    "SpaceToDepth<blocksize=2>(t)": (4, None),
    "Concat<axis=2>(t, t)": (4, 1),
    "Where(mask, t, t)": (4, None),
    'Pad<mode="reflect">(t, pads)': (4, 1),
    "Pad(t, pads)": (4, 1),
    "Resize(t, , factors)": (4, 1),
    "MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(t)": (4, 1),
    "GlobalMaxPool(t)": (4, 1),
    "ReduceMax<axes=[0], keepdims=0>(t)": (3, 0),
    "ReduceMin<axes=[3]>(t)": (4, 1),
    "Max(t, t)": (4, 1),
    "Min(t, t)": (4, 1),
    "Relu(t)": (4, 1),
    "Clip(t, low, high)": (4, None),
}
CONSTANTS = {
    "shape": [2, 4, 16],
    "zero": [0],
    "one": [1],
    "two": [2],
    "four": [4],
    "first": 1,
    "some": [3, 0, 0],
    "elements": np.ones((2, 1, 4, 4), np.int64),
    "rows": [[1], [0]],
    "repeats": [1, 1, 2, 1],
    "twice": [1, 2, 1, 1],
    "larger": [3, 1, 1, 1, 1],
    "mask": [True, False, True, False],
    "pads": [0, 0, 1, 0, 0, 0, 2, 1],
    "factors": np.float32([1, 1, 2, 2]),
    "low": np.float32(-0.5),
    "high": np.float32(1),
    "s": np.float32(1 / 64),
    "z": np.int8(-20),
    "ss": np.float32([0.01, 0.02, 0.03, 0.04]),
    "zs": np.int8([3] * 4),
}


def pair(source, result, axis):
    attributes, grid = ("", "s, z") if axis is None else (f"<axis={axis}>", "ss, zs")
    return f"""{source}_q = QuantizeLinear{attributes}({source}, {grid})
        {result} = DequantizeLinear{attributes}({source}_q, {grid})"""


def rules(body, rank, folder, result="float"):
    """The rules that fire on a graph, which must keep every bit."""
    shape = ",".join("?" * rank)
    model = parse(f"(float[2,4,4,4] x) => ({result}[{shape}] y) {{ {body} }}", **CONSTANTS)
    optimized = optimize(model, folder)
    assert all(edit.kind == "exact" for edit in optimized.report.edits)
    optimized.assert_close(0)
    return optimized.rules


CASES = [(op, None) for op in OPS] + [(op, a) for op, (_, a) in OPS.items() if a is not None]


@pytest.mark.parametrize(("op", "axis"), CASES)
def test_quantize_moves_up(op, axis, tmp_path):
    body = f"t = Neg(x) u = {op} {pair('u', 'y', axis)}"
    assert rules(body, OPS[op][0], tmp_path) == {"hoist-quantize"}


@pytest.mark.parametrize(("op", "axis"), CASES)
def test_dequantize_moves_down(op, axis, tmp_path):
    body = f"{pair('x', 't', None if axis is None else 1)} y = {op}"
    assert rules(body, OPS[op][0], tmp_path) == {"sink-dequantize"}


@pytest.mark.parametrize(
    "op", ["Slice(t, one, four, one)", "Gather<axis=1>(t, some)", "Tile(t, twice)"]
)
def test_scales_are_picked_like_elements(op, tmp_path):
    assert rules(f"{pair('x', 't', 1)} y = {op}", 4, tmp_path) == {"sink-dequantize"}


@pytest.mark.parametrize(
    "op", ["ReduceMax<axes=[1]>(t)", "DepthToSpace<blocksize=2>(t)", "Clip(t, low, high)"]
)
def test_scales_that_would_mix_stay(op, tmp_path):
    assert rules(f"{pair('x', 't', 1)} y = {op}", 4, tmp_path) == set()


@pytest.mark.parametrize(
    "op",
    [
        "Neg(t)",
        "AveragePool<kernel_shape=[2,2]>(t)",
        'Resize<mode="linear">(t, , factors)',
        "LeakyRelu(t)",
        "Softmax(t)",
    ],
)
def test_other_ops_stop_both(op, tmp_path):
    body = f"{pair('x', 't', None)} u = {op} {pair('u', 'y', None)}"
    assert rules(body, 4, tmp_path) == set()


@pytest.mark.parametrize("op", ["ArgMax<axis=1>(t)", "ArgMin<axis=1, select_last_index=1>(t)"])
def test_order_is_read_from_codes(op, tmp_path):
    assert rules(f"{pair('x', 't', None)} y = {op}", 4, tmp_path, "int64") == {"read-codes"}
    assert rules(f"{pair('x', 't', 1)} y = {op}", 4, tmp_path, "int64") == set()
