"""FP8 weights and activations, against ONNX's reference implementation."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import qfuse
from low_precision_harness import causes, evaluate, gated, optimize, quantize
from onnx_harness import parse
from quantize_harness import normal
from runtime_harness import relative_error

E4M3, E5M2 = onnx.TensorProto.FLOAT8E4M3FN, onnx.TensorProto.FLOAT8E5M2


def pair(shape, kind=E4M3, scale=1, before="Identity"):
    return parse(
        f"""(float[{shape}] x) => (float[{shape}] y) {{
            a = {before}(x)
            q = QuantizeLinear(a, s, z)
            y = DequantizeLinear(q, s, z) }}""",
        21,
        s=np.float32(scale),
        z=np.zeros(np.shape(scale), onnx.helper.tensor_dtype_to_np_dtype(kind)),
    )


def every_boundary(kind):
    """Each finite value of the type, the ties between them, and the neighbours of those."""
    values = np.float32(
        np.arange(128, dtype=np.uint8).view(onnx.helper.tensor_dtype_to_np_dtype(kind))
    )
    values = values[np.isfinite(values)]
    ties = (values[1:] + values[:-1]) / 2
    positive = np.concatenate([values, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    return np.concatenate([positive, -positive])


def test_weights_round_as_onnx_specifies(tmp_path):
    weight = np.resize(every_boundary(E4M3), (32, 32))
    model = parse("(float[1, 32] x) => (float[1, 32] y) { y = MatMul(x, w) }", w=weight)
    result = quantize(model, tmp_path, None, weights="fp8", activations="float")
    (wanted,) = ReferenceEvaluator(pair("32, 32")).run(None, {"x": weight})
    np.testing.assert_array_equal(np.float32(result.constants["w_quantized"]), wanted)


@pytest.mark.parametrize("target", [None, "tensorrt-fp16", "onnxruntime", "generic"])
def test_products_get_fp8_on_both_sides(target, tmp_path):
    result = quantize(gated(), tmp_path, weights="fp8", target=target)
    assert result.report.target == (target or "tensorrt")
    dequantized = {node.output[0] for node in result.nodes("DequantizeLinear")}
    assert all(set(node.input) <= dequantized for node in result.nodes("MatMul"))
    assert len(result.nodes("QuantizeLinear")) == 2
    assert 0.01 < result.error() < 0.06


def cnn():
    return parse(
        """(float[N, 3, 8, 8] x) => (float[N, 32, 4, 4] y) {
            stem = Conv(x, w1)
            a = Relu(stem)
            b = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(a)
            c = Conv<pads = [1, 1, 1, 1]>(b, w2, bias)
            d = Relu(c)
            y = Conv(d, w3, bias) }""",
        w1=normal(1, 32, 3, 1, 1),
        w2=normal(2, 32, 32, 3, 3) / 17,
        w3=normal(3, 32, 32, 1, 1) / 6,
        bias=normal(4, 32),
    )


def test_convolutions_survive_onnx_runtimes_rewrites(tmp_path):
    images = normal(0, 8, 3, 8, 8)
    result = quantize(cnn(), tmp_path, images, weights="fp8", target="onnxruntime")
    assert result.subjects("quantize-layer") == {"c", "y"}
    assert relative_error(evaluate(result.path, images), result.runtime.run(images)[0]) < 0.01
    assert result.error(images) < 0.06


def test_a_relu_before_fp8_is_reported_and_shielded(tmp_path):
    model, x = pair("4", before="Relu"), np.float32([-2, -1, 1, 2])
    assert "relu-before-fp8" in causes(model, "onnxruntime")
    assert "relu-before-fp8" not in causes(model, "tensorrt")
    result = optimize(model, tmp_path, target="onnxruntime")
    assert "relu-before-fp8" not in causes(result.path, "onnxruntime")
    np.testing.assert_array_equal(result.runtime.run(x)[0], [0, 0, 1, 2])


@pytest.mark.parametrize(("target", "pairs"), [("tensorrt", 4), ("generic", 0)])
def test_attention_takes_tensorrts_form(target, pairs, tmp_path):
    model = parse(
        """(float[1, 2, 8, 16] x) => (float[1, 2, 8, 16] y) {
            k = Transpose<perm = [0, 1, 3, 2]>(x)
            v = Tanh(x)
            scores = MatMul(x, k)
            scaled = Div(scores, root)
            masked = Add(scaled, mask)
            p = Softmax(masked)
            y = MatMul(p, v) }""",
        root=np.float32(4),
        mask=np.triu(np.full((8, 8), -1e30, np.float32), 1),
    )
    data = normal(0, 8, 2, 8, 16)
    result = quantize(model, tmp_path, data, weights="fp8", target=target)
    scales = {n.input[0]: result.constants[n.input[1]] for n in result.nodes("QuantizeLinear")}
    assert len(scales) == pairs
    if pairs:
        assert (set(scales), scales["p"]) == ({"x", "k", "v", "p"}, np.float32(1) / 448)
    assert result.error(data[:1]) < 0.06


def test_modelopts_nodes_become_standard_ones(tmp_path):
    body = """(float[4, 32] x) => (float[4, 32] y) {{
        q = {0}QuantizeLinear(x, s{1})  a = {0}DequantizeLinear(q, s{1})
        k = {0}QuantizeLinear(w, s{1})  b = {0}DequantizeLinear(k, s{1})
        y = MatMul(a, b) }}"""
    constants = {"s": np.float32(0.01), "w": normal(1, 32, 32)}
    vendor = parse(body.format("trt.TRT_FP8", ""), **constants)
    vendor.opset_import.add(domain="trt", version=1)
    zero = np.zeros((), onnx.helper.tensor_dtype_to_np_dtype(E4M3))
    standard = parse(body.format("", ", z"), 21, z=zero, **constants)
    x = normal(2, 4, 32)

    explanation = qfuse.explain(vendor, target="tensorrt")
    assert (explanation.anchors, explanation.float_anchors) == (1, 0)
    result = optimize(vendor, tmp_path, target="tensorrt")
    np.testing.assert_array_equal(evaluate(result.path, x), evaluate(standard, x))
    qfuse.compile(vendor, tmp_path / "m.qfx")
    (y,) = qfuse.run(tmp_path / "m.qfx", x, device="sim").outputs.values()
    assert relative_error(evaluate(standard, x), y) < 1e-5


@pytest.mark.parametrize("scale", [1, [1, 0.5]], ids=["tensor", "axis"])
@pytest.mark.parametrize("kind", [E4M3, E5M2], ids=["e4m3", "e5m2"])
def test_an_engine_rounds_as_onnx_specifies(kind, scale, tmp_path):
    x = np.concatenate([every_boundary(kind), np.float32([1e9, -1e9])])
    x = np.stack([x, x], 1)
    model = pair(f"{len(x)}, 2", kind, scale)
    qfuse.compile(model, tmp_path / "m.qfx", verify=False)
    (y,) = qfuse.run(tmp_path / "m.qfx", x, device="sim").outputs.values()
    np.testing.assert_array_equal(y, ReferenceEvaluator(model).run(None, {"x": x})[0])


def test_an_engine_refuses_fp8_that_moves(tmp_path):
    model = pair("4, 4")
    model.graph.node.insert(2, onnx.helper.make_node("Transpose", ["q"], ["t"]))
    model.graph.node[3].input[0] = "t"
    with pytest.raises(qfuse.Error, match="cannot compile"):
        qfuse.compile(model, tmp_path / "m.qfx", verify=False)
