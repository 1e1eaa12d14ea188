"""Batch-norm folding into every kind of layer and weight, against ONNX Runtime."""

import numpy as np
import pytest

from onnx_harness import parse
from optimize_harness import optimize

# The node, the shapes of its input and weight, the weight's channel axis, and the result's shape.
LAYERS = {
    "conv1d": ("Conv<group=2>(X, w, b)", [2, 4, 5], [4, 2, 3], 0, [2, 4, 3]),
    "conv2d": ("Conv<strides=[2,2]>(X, w)", [1, 4, 5, 5], [4, 4, 3, 3], 0, [1, 4, 2, 2]),
    "conv3d": ("Conv<group=4>(X, w, b)", [1, 4, 3, 3, 3], [4, 1, 2, 2, 2], 0, [1, 4, 2, 2, 2]),
    "transposed": ("ConvTranspose(X, w, b)", [1, 4, 2, 2], [4, 4, 2, 2], 1, [1, 4, 3, 3]),
    "gemm": ("Gemm<alpha=0.5, beta=2.0, transB=1>(X, w, b)", [3, 4], [4, 4], 0, [3, 4]),
    "gemm_plain": ("Gemm(X, w, b)", [4, 4], [4, 4], 1, [4, 4]),
    "matmul": ("MatMul(X, w)", [3, 4], [4, 4], 1, [3, 4]),
}
WEIGHTS = {
    "float": "w = Identity(floats)",
    "pair": "q = QuantizeLinear<axis=A>(floats, s, z) w = DequantizeLinear<axis=A>(q, s, z)",
    "codes": "w = DequantizeLinear<axis=A>(codes, s, z)",
    "per-tensor": "w = DequantizeLinear(codes, one_s, one_z)",
    "asymmetric": "w = DequantizeLinear<axis=A>(codes, s, zs)",
}


def build(layer, weight, before=False, lowest=-127, opset=17):
    node, x, w, axis, y = LAYERS[layer]
    random = np.random.default_rng(0)
    codes = random.integers(-127, 128, w, np.int8)
    np.moveaxis(codes, axis, 0)[1].flat[0] = lowest
    norm = "BatchNormalization(X, gamma, b, mean, variance)"
    first, second = (norm, node) if before else (node, norm)
    return parse(
        f"""(float{x} x) => (float{y} y) {{ {WEIGHTS[weight].replace("A", str(axis))}
            t = {first.replace("X", "x")} y = {second.replace("X", "t")} }}""",
        opset,
        floats=codes * np.float32(0.01),
        codes=codes,
        s=np.float32([0.01, 0.02, 0.015, 0.03]),
        z=np.zeros(4, np.int8),
        zs=np.int8([5, -40, 0, 17]),
        one_s=np.float32(0.01),
        one_z=np.int8(0),
        b=np.float32([0.3, -0.2, 0.5, 0.1]),
        gamma=np.float32([1.5, -0.7, 0, 1e-12]),
        mean=np.float32([0.1, 0.4, -0.3, 0.2]),
        variance=np.float32([0.5, 2, 1, 3]),
    )


def kinds(result):
    return [edit.kind for edit in result.report.edits if edit.rule == "fold-batch-norm"]


@pytest.mark.parametrize("weight", WEIGHTS)
@pytest.mark.parametrize("layer", LAYERS)
def test_after_a_layer(layer, weight, tmp_path):
    result = optimize(build(layer, weight), tmp_path)
    assert kinds(result) == ["rounding"]
    result.assert_close(1e-5)


@pytest.mark.parametrize("layer", LAYERS)
def test_before_a_layer(layer, tmp_path):
    result = optimize(build(layer, "float", before=True), tmp_path)
    assert kinds(result) == ([] if layer == "transposed" else ["rounding"])
    result.assert_close(1e-5)


def test_the_lowest_code_has_no_negative(tmp_path):
    model = build("conv2d", "codes", lowest=-128)
    result = optimize(model, tmp_path)
    assert kinds(result) == ["requantizing"]
    result.assert_close(0.005)
    assert kinds(optimize(model, tmp_path, exact=True)) == []

    result = optimize(build("conv2d", "asymmetric", lowest=-128), tmp_path)
    assert kinds(result) == ["rounding"]
    result.assert_close(1e-5)


def test_an_old_opset_cannot_hold_the_scales(tmp_path):
    result = optimize(build("conv2d", "per-tensor", opset=11), tmp_path)
    assert kinds(result) == []
    assert "opset" in result.report.refusals[0].reason
