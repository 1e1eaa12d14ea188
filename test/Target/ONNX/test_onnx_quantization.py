"""Grids of every kind, ops on codes at every opset, and QOperator models."""

import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from onnx_harness import assert_same_bits, check, load, make_inputs, parse, round_trip

F32 = np.float32
CODES = {
    name: helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name.upper()))
    for name in ("int8", "uint8", "int16", "uint16", "int4", "uint4")
}


def ints(*values):
    return np.array(values, np.int64)


# Each op that commutes, from tensor `a` to tensor `b`, and the first opset with that spelling.
# `k` is a scalar of the data's type.
COMMUTING = {
    "Clip": (11, "b = Clip(a, k)"),
    "Concat": (10, "b = Concat<axis = -1>(a, a)"),
    "DepthToSpace": (10, "b = DepthToSpace<blocksize = 2>(a)"),
    "Expand": (10, "b = Expand(a, wider)"),
    "Flatten": (10, "b = Flatten(a)"),
    "Gather": (10, "b = Gather<axis = 2>(a, pair)"),
    "GatherElements": (11, "b = GatherElements(a, cells)"),
    "GatherND": (11, "b = GatherND(a, pair)"),
    "GlobalMaxPool": (10, "b = GlobalMaxPool(a)"),
    "Max": (10, "b = Max(a, a)"),
    "MaxPool": (10, "b = MaxPool<kernel_shape = [2, 2], pads = [1, 0, 0, 1]>(a)"),
    "Pad": (11, "b = Pad(a, pads, k)"),
    "ReduceMax": (10, "b = ReduceMax(a)"),
    "ReduceMin": (10, "b = ReduceMin<keepdims = 0>(a)"),
    "Reshape": (10, "b = Reshape(a, rows)"),
    "Resize": (11, "b = Resize(a, none, twice)"),
    "Slice": (10, "b = Slice(a, pair, far)"),
    "SpaceToDepth": (10, "b = SpaceToDepth<blocksize = 2>(a)"),
    "Split": (13, "unread, b = Split<axis = 1>(a, halves)"),
    "Squeeze": (10, "b = Squeeze(a)"),
    "Tile": (10, "b = Tile(a, wider)"),
    "Transpose": (10, "b = Transpose(a)"),
    "Unsqueeze": (13, "b = Unsqueeze(a, pair)"),
    "Where": (10, "b = Where(mask, a, a)"),
}
OPERANDS = {
    "cells": np.zeros((1, 2, 2, 2), np.int64),
    "far": ints(9, 9),
    "halves": ints(1, 3),
    "mask": np.array([True, False, False, True]),
    "none": np.zeros(0, F32),
    "pads": ints(0, 0, 1, 0, 0, 0, 0, 2),
    "pair": ints(0, 1),
    "rows": ints(-1, 8),
    "twice": F32([1, 1, 2, 2]),
    "wider": ints(2, 1, 1, 1),
}


def around(node, opset, code, on_codes):
    """Q, then `node` on the codes or between a DQ and a Q for each use of `a`, then DQ."""
    if not on_codes:
        first, *rest = re.split(r"\ba\b", node)
        node = first + "".join(f"f{use}{text}" for use, text in enumerate(rest))
        reads = "".join(f"f{use} = DequantizeLinear(a, s, z)\n" for use in range(len(rest)))
        node = reads + node.replace("b =", "g =") + "\nb = QuantizeLinear(g, s, z)"
    return parse(
        f"""(float[1, 4, 4, 4] x) => (float[] y) {{
            a = QuantizeLinear(x, s, z)
            {node}
            y = DequantizeLinear(b, s, z) }}""",
        opset,
        s=F32(0.25),
        z=np.array(3, CODES[code]),
        k=np.array(5, CODES[code]) if on_codes else F32(0.5),
        **OPERANDS,
    )


@pytest.mark.parametrize("op", COMMUTING)
def test_an_op_on_codes_is_written_only_where_it_runs(op, tmp_path):
    """Either the spelling on floats is raised to codes, or the one on integers is, and runs."""
    since, node = COMMUTING[op]
    for opset in (10, 11, 12, 13, 21, 23):
        for code in CODES if opset >= 21 else ("int8", "uint8"):
            if opset < since:
                continue
            print(opset, code)
            model = around(node, opset, code, on_codes=False)
            result = round_trip(model, tmp_path)
            if len(result.ops) == 3:
                assert [n.name for n in result.model.graph.node] == [
                    n.name for n in model.graph.node
                ]
            else:
                result = round_trip(around(node, opset, code, on_codes=True), tmp_path)
                assert len(result.op_types) == 3
            assert result.ops[::2] == ["quantize", "dequantize"]
            assert not result.ops[1].startswith("opaque")
            onnx.shape_inference.infer_shapes(result.model, check_type=True, strict_mode=True)
            assert_same_bits(model, result.path)


@pytest.mark.parametrize("code", CODES)
@pytest.mark.parametrize("microsoft", [False, True])
def test_weights_of_each_width(code, microsoft, tmp_path):
    domain = "com.microsoft." * microsoft
    low = 0 if code.startswith("u") else -8
    model = parse(
        f"""(float[2, 3] x) => (float[2, 5] y) {{
            v = {domain}DequantizeLinear<axis = -1>(w, s, z)
            y = MatMul(x, v) }}""",
        opset=12 if microsoft else 21,
        microsoft=microsoft,
        w=np.arange(low, low + 15).reshape(3, 5).astype(CODES[code]),
        s=F32([0.1, 0.2, 0.3, 0.4, 0.5]),
        z=np.arange(low, low + 5).astype(CODES[code]),
    )
    assert check(model, tmp_path).ops == ["dequantize", "matmul"]


def test_a_missing_zero_point_is_written_as_uint8(tmp_path):
    model = parse(
        "(float[8] x) => (float[8] y) { q = QuantizeLinear(x, s) y = DequantizeLinear(q, s) }",
        s=F32(0.1),
    )
    graph = check(model, tmp_path).model.graph
    assert graph.node[0].input[1:] == graph.node[1].input[1:]
    assert [t.data_type for t in graph.initializer] == [TensorProto.FLOAT, TensorProto.UINT8]


def test_scales_from_constant_subgraphs(tmp_path):
    model = parse(
        """(float[8] x) => (float[8] y) {
            amax = Constant<value = double {3.3}>()
            narrow = Cast<to = 1>(amax)
            levels = Constant<value_float = 127.0>()
            s = Div(narrow, levels)
            same = Identity(s)
            zero = Constant<value_int = 0>()
            z = Cast<to = 3>(zero)
            q = QuantizeLinear(x, s, z)
            y = DequantizeLinear(q, same, z) }"""
    )
    assert check(model, tmp_path).op_types == ["QuantizeLinear", "DequantizeLinear"]


def test_nothing_folds_through_a_dequantize(tmp_path):
    model = parse(
        """(float[2, 3] x) => (float[2, 4] y) {
            q = QuantizeLinear(w, s, z)
            d = DequantizeLinear(q, s, z)
            t = Transpose(d)
            y = MatMul(x, t) }""",
        w=np.linspace(-1, 1, 12, dtype=F32).reshape(4, 3),
        s=F32(0.1),
        z=np.int8(0),
    )
    assert check(model, tmp_path).ops == ["quantize", "dequantize", "transpose", "matmul"]


def test_a_pad_value_may_be_quantized(tmp_path):
    model = parse(
        """(float[2] x) => (float[4] y) {
            q = QuantizeLinear(value, s, z)
            d = DequantizeLinear(q, s, z)
            y = Pad(x, pads, d) }""",
        value=F32(1.26),
        s=F32(0.1),
        z=np.int8(3),
        pads=ints(1, 1),
    )
    assert check(model, tmp_path).ops == ["pad"]


def test_codes_read_with_other_parameters(tmp_path):
    model = parse(
        """(float[8] x) => (float[16] y, int8[8] a) {
            a = QuantizeLinear(x, s, z)
            b = QuantizeLinear(x, t, z)
            c = Concat<axis = 0>(a, b)
            y = DequantizeLinear(c, t, z) }""",
        s=F32(0.1),
        t=F32(0.3),
        z=np.int8(-5),
    )
    assert check(model, tmp_path).ops.count("reinterpret") == 2


@pytest.mark.parametrize(
    ("node", "op"),
    [
        ("Transpose(a)", "transpose"),
        ("Concat<axis = 1>(a, a)", "concat"),
        ("Gather<axis = 0>(a, first)", 'pick "Gather"'),
        ("Gather<axis = 1>(a, first)", 'opaque "Gather"'),
        ("Gather<axis = 1>(a, swapped)", 'pick "Gather"'),
        ("Clip(a, low)", 'opaque "Clip"'),
        ("Clip(a, middle)", "clamp"),
        ("Pad(a, rows, middle)", "pad"),
        ("Pad(a, rows, low)", 'opaque "Pad"'),
    ],
)
def test_per_axis_codes_cross_an_op_only_with_their_axis(node, op, tmp_path):
    model = parse(
        f"(float[2, 3] x) => (int8[?, ?] y) {{ a = QuantizeLinear(x, s, z) y = {node} }}",
        s=F32([0.01, 0.02, 0.03]),
        z=np.int8([1, 1, 1]),
        swapped=ints(-1, 0),
        rows=ints(1, 0, 0, 0),
        middle=np.int8(1),
        first=ints(0),
        low=np.int8(9),
    )
    assert check(model, tmp_path).ops == ["quantize", op]


@pytest.mark.parametrize("code", ["int8", "uint8"])
@pytest.mark.parametrize("opset", [10, 11, 13, 23])
def test_ops_that_read_only_shape_or_order_run_on_codes(opset, code, tmp_path):
    model = parse(
        """(float[N, 9] x) => (int64[2] a, int64 b, int64[1, 9] c, int64[1, 9] d) {
            q = QuantizeLinear(x, s, z)
            a = Shape(q) b = Size(q) c = ArgMax(q) d = ArgMin(q) }""",
        opset,
        s=F32(0.1),
        z=np.array(3, code),
    )
    reads = re.findall(r"reads (\w+)", check(model, tmp_path).listing)
    assert reads == ["shape", "shape", "order", "order"]


def test_casts_around_a_float_quantizer_join_it(tmp_path):
    model = parse(
        """(float16[64] x) => (float16[64] y) {
            wide = Cast<to = 1>(x)
            q = QuantizeLinear(wide, s, z)
            d = DequantizeLinear(q, s, z)
            y = Cast<to = 10>(d) }""",
        21,
        s=F32(0.5),
        z=np.int8(0),
    )
    result = check(model, tmp_path)
    assert result.ops == ["quantize", "dequantize"]
    assert [(n.name, n.output) for n in result.model.graph.node] == [
        (n.name, n.output) for n in model.graph.node
    ]


@pytest.mark.parametrize(
    ("attributes", "scale", "zero_type"),
    [
        ("", F32(0.1), TensorProto.FLOAT8E4M3FNUZ),
        ("<block_size = 2>", np.full((2, 2), 0.1, F32), TensorProto.INT8),
    ],
    ids=["fp8", "blocked"],
)
def test_what_no_grid_describes_passes_through(attributes, scale, zero_type, tmp_path):
    model = parse(
        f"""(float[2, 4] x) => (float[2, 4] y) {{
            q = QuantizeLinear{attributes}(x, s, z)
            y = DequantizeLinear{attributes}(q, s, z) }}""",
        21,
        s=scale,
        z=np.zeros(scale.shape, helper.tensor_dtype_to_np_dtype(zero_type)),
    )
    assert check(model, tmp_path).model.graph == model.graph


X, Y = "x, s, z", "t, z"
QOPERATORS = {
    "conv": f"QLinearConv<pads = [1, 0, 0, 1]>({X}, kernel, ws, wz, {Y}, bias)",
    "matmul": f"QLinearMatMul({X}, matrix, ws, wz, {Y})",
    "add": f"com.microsoft.QLinearAdd({X}, {X}, {Y})",
    "mul": f"com.microsoft.QLinearMul({X}, {X}, t)",
    "sigmoid": f"com.microsoft.QLinearSigmoid({X}, {Y})",
    "leaky_relu": f"com.microsoft.QLinearLeakyRelu<alpha = 0.3>({X}, {Y})",
    "avg_pool": f"com.microsoft.QLinearAveragePool<kernel_shape = [2, 2]>({X}, {Y})",
    "global_avg_pool": f"com.microsoft.QLinearGlobalAveragePool<channels_last = 0>({X}, {Y})",
    "concat": f"com.microsoft.QLinearConcat<axis = 1>({Y}, {X}, x, t, z)",
    'pick "Where"': f"com.microsoft.QLinearWhere(mask, {X}, x, t, z, {Y})",
    "normalize": f"com.microsoft.QLinearSoftmax<axis = -1, opset = 13>({X}, fine, nought)",
    "gemm": f"com.microsoft.QGemm<transB = 1>({X}, matrix, ws, wz, bias, {Y})",
}


@pytest.mark.parametrize("op", QOPERATORS)
def test_qoperator_nodes_become_qdq(op, tmp_path):
    rng = np.random.default_rng(0)
    shape = "[5, 4]" if op == "gemm" else "[1, 4, 4, 4]"
    model = parse(
        f"(uint8{shape} x) => (uint8[] y) {{ y = {QOPERATORS[op]} }}",
        microsoft=True,
        s=F32(0.02),
        t=F32(0.03),
        z=np.uint8(120),
        fine=F32(1 / 256),
        nought=np.uint8(0),
        # Seven bits, which no CPU's integer kernels overflow on.
        kernel=rng.integers(-63, 64, (4, 4, 2, 2), np.int8),
        matrix=rng.integers(-63, 64, (4, 4), np.int8),
        ws=F32([0.002, 0.004, 0.006, 0.008]),
        wz=np.zeros(4, np.int8),
        bias=np.int32([-9000, 0, 500, 7000]),
        mask=OPERANDS["mask"],
    )
    result = round_trip(model, tmp_path)
    assert result.ops[-2:] == [op.replace("gemm", "matmul"), "quantize"]
    assert result.model.graph.node[-2].name == "make_y"
    before, after = load(model), load(result.path)
    inputs = make_inputs(before)
    (expected,), (actual,) = before.run(None, inputs), after.run(None, inputs)
    assert len(np.unique(expected)) > 2
    assert np.abs(actual.astype(int) - expected).max() <= 1
