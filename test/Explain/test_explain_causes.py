"""Each cause of `explain`: a model that has it, and the same model after the fix that it names."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest

import qfuse
from fault_cases import codes, qdq
from quantize_harness import normal

ROOT = Path(__file__).parents[2]
ORT, TRT = "onnxruntime", "tensorrt"
IMAGE, MATRIX = "1, 4, 8, 8", "4, 4"
INT4, FP8 = onnx.TensorProto.INT4, onnx.TensorProto.FLOAT8E4M3FN

CONSTANTS = {
    "coarse": np.float32(0.06),
    "huge": np.float32(4),
    "negative": np.float32(-0.03),
    "scales": np.float32([0.01, 0.02, 0.03, 0.04]),
    "row": np.float32([[0.01, 0.02, 0.03, 0.04]]),
    "e4m3": np.zeros((), onnx.helper.tensor_dtype_to_np_dtype(FP8)),
    "zeros": np.zeros(4, np.int8),
    "uneven": np.int8([0, 1, 2, 3]),
    "low": np.uint8(0),
    "wide": np.uint16(32768),
    "k": codes(0, 4, 4, 1, 1) // 2,
    "large": np.full((4, 4, 1, 1), 127, np.int8),
    "m": codes(1, 4, 4) // 2,
    "unsigned": codes(1, 4, 4).view(np.uint8),
    "floats": normal(2, 4, 4, 1, 1),
    "v": np.float32([1, 2, 3, 4]),
    "sums": np.int32([1, 2, 3, 4]),
    "sum_scale": np.float32(0.03) * np.float32(0.003),
}

# Fragments of graphs. Those with `u` are for ONNX Runtime, and those with `i` for TensorRT.
IN_U, IN_I = "a = Pair(x, s, u)", "a = Pair(x, s, i)"
OUT_U, OUT_I = "y = Pair(c, s, u)", "y = Pair(c, s, i)"
CONV = "w = DQ(k, ws, i)  c = Conv(a, w)"
LAYER_U, LAYER_I = f"{IN_U}  {CONV}  {OUT_U}", f"{IN_I}  {CONV}  {OUT_I}"
GEMM = f"{IN_U}  w = DQ(m, ws, i)  b = DQ(sums, sum_scale)  c = Gemm(a, w, b)  {OUT_U}"
BIASED = f"{IN_U}  w = DQ(k, ws, i)  b = DQ(sums, sum_scale)  c = Conv(a, w, b)  {OUT_U}"
BLOCKS = "w = DQ<axis = 0, block_size = 16>(m, row)  y = MatMul(x, w)"
BRANCHES = f"{IN_I}  {CONV}  p = Pair(c, s, i)  d = Conv(p, w)"
SHARED = f"{BRANCHES}  e = Conv(p, w)  y = Sum(d, e, x)"


@dataclass
class Case:
    target: str
    fixed: str
    """A graph from `x` to `y` without the cause."""
    old: str
    new: str
    """Putting this in the place of `old` brings the cause."""
    node: str
    """The result of a node that the finding must name."""
    shape: str = IMAGE
    opset: int = 17


CASES = {
    "float-weight": Case(TRT, LAYER_I, "Conv(a, w)", "Conv(a, floats)", "c"),
    "float-input": Case(TRT, LAYER_I, "Conv(a, w)", "Conv(x, w)", "c"),
    "float-product": Case(TRT, f"{IN_I}  y = MatMul(a, a)", "(a, a)", "(x, x)", "y", MATRIX),
    "float-output": Case(ORT, LAYER_U, OUT_U, "y = Exp(c)", "c"),
    "float-skip": Case(
        TRT, f"{BRANCHES}  e = Add(d, p)  y = Pair(e, s, i)", "Add(d, p)", "Add(d, c)", "e"
    ),
    "float-reader": Case(TRT, f"{BRANCHES}  e = Exp(p)  y = Sub(d, e)", "Exp(p)", "Exp(c)", "e"),
    "sibling-scales": Case(
        TRT, SHARED, "e = Conv(p, w)", "q = Pair(c, coarse, i)  e = Conv(q, w)", "q_codes"
    ),
    "late-quantizer": Case(
        ORT,
        f"{IN_U}  {CONV}  p = Pair(c, s, u)  j = Concat<axis = 1>(p, a)  y = Pair(j, s, u)",
        "p = Pair(c, s, u)  j = Concat<axis = 1>(p, a)",
        "j = Concat<axis = 1>(c, a)",
        "j",
    ),
    "concat-scales": Case(
        ORT,
        f"{IN_U}  e = Exp(x)  b = Pair(e, s, u)  c = Concat<axis = 1>(a, b)  {OUT_U}",
        "(e, s, u)",
        "(e, coarse, u)",
        "c",
    ),
    "requantize": Case(TRT, f"{IN_I}  y = Pair(a, s, i)", "(a, s, i)", "(a, coarse, i)", "y_codes"),
    "inner-pair": Case(
        TRT,
        f"{IN_I}  {CONV}  r = Tanh(c)  y = Pair(r, s, i)",
        "r = Tanh(c)",
        "p = Pair(c, s, i)  r = Tanh(p)",
        "p_codes",
    ),
    "batch-norm": Case(
        ORT, LAYER_U, OUT_U, "n = BatchNormalization(c, v, v, v, v)  y = Pair(n, s, u)", "n"
    ),
    "clamp": Case(ORT, f"{IN_U}  {CONV}  r = Relu(c)  y = Pair(r, s, low)", "low", "u", "r"),
    "signed-codes": Case(
        ORT, f"{IN_U}  {CONV}  p = Pair(c, s, u)  y = Sub(p, a)", IN_U, IN_I, "a_codes"
    ),
    "wide-codes": Case(ORT, LAYER_U, "s, u", "s, wide", "c", opset=21),
    "bias-type": Case(ORT, BIASED, "DQ(sums, sum_scale)", "DQ(uneven, s)", "c"),
    "gemm-beta": Case(ORT, GEMM, "Gemm", "Gemm<beta = 2.0>", "c", MATRIX),
    "transposed-conv": Case(ORT, LAYER_U, "Conv", "ConvTranspose", "c"),
    "bias-scale": Case(ORT, BIASED, "sum_scale", "s", "b"),
    "gemm-alpha": Case(ORT, GEMM, "Gemm", "Gemm<alpha = 2.0>", "c", MATRIX),
    "weight-axis": Case(
        TRT,
        LAYER_I.replace("DQ(k, ws, i)", "DQ<axis = 0>(k, scales, zeros)"),
        "axis = 0",
        "axis = 1",
        "w",
    ),
    "weight-zero-points": Case(
        ORT,
        LAYER_U.replace("DQ(k, ws, i)", "DQ<axis = 0>(k, scales, zeros)"),
        "zeros",
        "uneven",
        "c",
    ),
    "weight-quantized-at-load": Case(ORT, LAYER_U, "Conv(a, w)", "Conv(a, floats)", "c"),
    "saturating-sums": Case(ORT, LAYER_U, "DQ(k,", "DQ(large,", "c"),
    "swamped-input": Case(
        TRT, f"g = Sigmoid(x)  c = Concat<axis = 1>(x, g)  {OUT_I}", "c, s,", "c, huge,", "c"
    ),
    "merged-pairs": Case(
        ORT, f"{IN_U}  b = Pair(a, s, u)  y = Exp(b)", "(a, s, u)", "(a, coarse, u)", "b_codes"
    ),
    "propagated-int8": Case(
        ORT,
        f"{IN_U}  p = MaxPool<kernel_shape = [2, 2]>(a)  y = Exp(p)",
        IN_U,
        IN_I,
        "a",
        opset=21,
    ),
    "per-channel-activation": Case(TRT, LAYER_I, "(x, s, i)", "(x, scales, zeros)", "a_codes"),
    "not-symmetric-int8": Case(TRT, LAYER_I, IN_I, IN_U, "a_codes"),
    "scale-not-positive": Case(TRT, LAYER_I, "(k, ws, i)", "(k, negative, i)", "w"),
    "narrow-codes": Case(TRT, LAYER_I, "(k, ws, i)", "(int4, ws)", "w", opset=21),
    "quantized-bias": Case(
        TRT,
        LAYER_I.replace("c = Conv(a, w)", "c = Conv(a, w, v)"),
        "c = Conv(a, w, v)",
        "b = DQ(sums, sum_scale)  c = Conv(a, w, b)",
        "b",
    ),
    "product-scales": Case(
        ORT,
        f"{IN_U}  w = DQ(unsigned, ws)  c = MatMul(w, a)  {OUT_U}",
        "DQ(unsigned, ws)",
        "DQ<axis = 0>(unsigned, scales)",
        "c",
        MATRIX,
    ),
    "integer-op": Case(
        TRT,
        LAYER_I,
        CONV,
        "q = QLinearConv(a_codes, s, i, k, ws, i, s, i)  c = DQ(q, s, i)",
        "q",
    ),
    "other-layers": Case(
        ORT, LAYER_U, CONV, "n = ConvInteger(a_codes, k, u)  c = Cast<to = 1>(n)", "n"
    ),
    "asymmetric-blocks": Case(TRT, BLOCKS, "(m, row)", "(unsigned, row)", "w", MATRIX, 21),
    "unfused-blocks": Case(
        ORT, BLOCKS, "y = MatMul(x", "a = Pair(x, s, u)  y = MatMul(a", "y", MATRIX, 21
    ),
    "relu-before-fp8": Case(
        ORT, "a = Tanh(x)  y = Pair(a, s, e4m3)", "Tanh", "Relu", "a", opset=21
    ),
    "other-format": Case(ORT, LAYER_U, "(k, ws, i)", "(fp8, ws)", "c", opset=21),
}


def find(body, case):
    """The findings for a graph, by their cause."""
    model = qdq(f"(float[{case.shape}] x) => (float[] y) {{ {body} }}", case.opset, **CONSTANTS)
    for name, kind, data in ("int4", INT4, b"\x21" * 8), ("fp8", FP8, b"\x30" * 16):
        if name in body:
            tensor = onnx.helper.make_tensor(name, kind, (4, 4, 1, 1), data, raw=True)
            model.graph.initializer.append(tensor)
    return {each.cause: each for each in qfuse.explain(model, target=case.target).findings}


@pytest.mark.parametrize("cause", CASES)
def test_cause_comes_and_goes(cause):
    case = CASES[cause]
    assert cause not in find(case.fixed, case)
    findings = find(case.fixed.replace(case.old, case.new), case)
    assert cause in findings
    assert f"make_{case.node}" in findings[cause].nodes


def test_each_cause_has_a_case_and_is_in_the_manual():
    source = (ROOT / "lib/Explain/Causes.h").read_text()
    causes = set(re.findall(r'\w\{\s*"([\w-]+)",', source))
    assert causes == set(CASES)
    manual = (ROOT / "docs/explain.md").read_text()
    assert {cause for cause in causes if f"`{cause}`" not in manual} == set()
