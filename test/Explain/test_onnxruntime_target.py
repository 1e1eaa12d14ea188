"""`--target onnxruntime`, judged by the graph that ONNX Runtime really builds."""

import numpy as np
import onnx
import pytest

import demo
import qfuse
from onnx_harness import SHARED, load, parse
from optimize_harness import optimize
from qat_network import agreement, evaluate, export
from quantize_harness import IMAGES, normal, save, small_cnn
from runtime_harness import Optimized

TARGET = "onnxruntime"
GRIDS = {
    "s": np.float32(0.04),
    "t": np.float32(0.1),
    "u": np.uint8(128),
    "i": np.int8(0),
    "ws": np.float32(0.004),
}


def codes(seed, *shape):
    return np.random.default_rng(seed).integers(-127, 128, shape, np.int8)


def between_pairs(x, y, body, opset=17, **constants):
    """`body` makes `c` of the dequantized input `a` and weight `b`."""
    x, y = (str(shape).replace("'", "") for shape in (x, y))
    return parse(
        f"""(float{x} x) => (float{y} y) {{
            xq = QuantizeLinear(x, s, u)
            a = DequantizeLinear(xq, s, u)
            b = DequantizeLinear(w, ws, i)
            {body}
            yq = QuantizeLinear(c, t, u)
            y = DequantizeLinear(yq, t, u)
        }}""",
        opset,
        **GRIDS | constants,
    )


def causes(path, target=TARGET):
    return {finding.cause for finding in qfuse.explain(path, target=target).findings}


def test_a_qat_network_runs_on_integers(tmp_path):
    samples = normal(2, 5, 1, 3, 16, 16)
    floats, qat = export(demo.define, samples[1:])
    result = optimize(qat, tmp_path, target=TARGET, data=samples[1:, 0])
    before = qfuse.explain(result.source, target=TARGET)
    assert before.float_anchors == Optimized(result.source, tmp_path).float_layers > 0
    assert "batch-norm" in causes(result.source)

    runtime = Optimized(result.path, tmp_path)
    assert (runtime.float_layers, runtime.ops["QuantizeLinear"]) == (0, 1)
    assert causes(result.path) == set()
    (truth,), (given,) = evaluate(floats, samples[0]), evaluate(qat, samples[0])
    assert agreement(truth, runtime.run(samples[0])[0]) > agreement(truth, given) - 3


@pytest.mark.parametrize("first", ["tensorrt", "generic"])
def test_a_file_for_another_runtime_is_retargeted(first, tmp_path):
    source, given = save(small_cnn(), tmp_path), tmp_path / "other.onnx"
    qfuse.quantize(source, given, IMAGES, target=first)
    runtime = Optimized(optimize(given, tmp_path, target=TARGET, data=IMAGES).path, tmp_path)
    assert runtime.float_layers == 0
    assert agreement(evaluate(small_cnn(), IMAGES)[0], runtime.run(IMAGES)[0]) > 25


def test_a_concat_becomes_a_copy(tmp_path):
    branches = "".join(
        f"""w{n} = DequantizeLinear(k{n}, ws, i)
            c{n} = Conv(a, w{n})
            q{n} = QuantizeLinear(c{n}, s{n}, u)
            d{n} = DequantizeLinear(q{n}, s{n}, u)
        """
        for n in range(4)
    )
    model = between_pairs(
        [1, 8, 6, 6],
        [1, 8, 6, 6],
        branches + "all = Concat<axis = 1>(d0, d1, d2, d3) q = QuantizeLinear(all, s, u)"
        " d = DequantizeLinear(q, s, u) c = Conv(d, b)",
        w=codes(9, 8, 32, 1, 1),
        **{f"k{n}": codes(n, 8, 8, 1, 1) for n in range(4)},
        **{f"s{n}": np.float32(0.02 + 0.005 * n) for n in range(4)},
    )
    result = optimize(model, tmp_path, target=TARGET)
    assert causes(result.source) == {"concat-scales", "saturating-sums"}
    assert Optimized(result.source, tmp_path).ops["QLinearConcat"] == 1
    ops = Optimized(result.path, tmp_path).ops
    assert (ops["QLinearConcat"], ops["Concat"], ops["QuantizeLinear"]) == (0, 1, 1)
    result.assert_close(0.05)


FORMS = {
    "pad-channels": between_pairs(
        ["N", 3, 6, 6], ["N", 4, 4, 4], "c = Conv(a, b)", w=codes(0, 4, 3, 3, 3)
    ),
    "transpose-to-conv": between_pairs(
        ["N", 4, 3, 5],
        ["N", 8, 6, 15],
        "c = ConvTranspose<strides = [2, 3]>(a, b, bias)",
        w=codes(0, 4, 8, 2, 3),
        bias=normal(1, 8),
    ),
    "matmul-to-gemm": between_pairs(
        ["N", 5, 8],
        ["N", 5, 4],
        "m = MatMul(a, b) c = Add(m, bias)",
        w=codes(0, 8, 4),
        bias=normal(1, 4),
    ),
}


@pytest.mark.parametrize("rule", FORMS)
def test_other_forms_of_a_layer_are_within_one_step(rule, tmp_path):
    model = onnx.ModelProto.FromString(FORMS[rule].SerializeToString())
    result = optimize(model, tmp_path, target=TARGET)
    assert rule in result.rules
    runtime = Optimized(result.path, tmp_path)
    assert runtime.float_layers == 0
    x = normal(2, 3, *load(result.path).get_inputs()[0].shape[1:])
    np.testing.assert_allclose(runtime.run(x)[0], evaluate(model, x)[0], atol=0.1001)


def test_without_vnni_weights_keep_to_seven_bits(tmp_path):
    target = "onnxruntime-no-vnni"
    result = optimize(FORMS["pad-channels"], tmp_path, target=target)
    assert (causes(result.source, target), causes(result.path, target)) == (
        {"saturating-sums"},
        set(),
    )
    (weight,) = (t for t in onnx.load(result.path).graph.initializer if len(t.dims) == 4)
    assert np.abs(onnx.numpy_helper.to_array(weight)).max() == 64
    result.assert_close(0.03)


SQUARE = [1, 4, 4, 4]
FAULTS = {
    "bias-scale": between_pairs(
        [2, 4],
        [2, 4],
        "bias = DequantizeLinear(sums, t) c = Gemm(a, b, bias)",
        w=codes(0, 4, 4),
        sums=np.int32([40, -30, 20, 50]),
    ),
    "gemm-alpha": between_pairs(
        [2, 4], [2, 4], "c = Gemm<alpha = 2.0>(a, b, bias)", w=codes(0, 4, 4), bias=normal(1, 4) * 2
    ),
    "weight-axis": between_pairs(
        SQUARE,
        SQUARE,
        "c = Conv(a, b)",
        w=codes(0, 4, 4, 1, 1),
        ws=np.float32([0.001, 0.002, 0.01, 0.02]),
        i=np.int8([0] * 4),
    ),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_what_the_runtime_computes_wrongly_is_warned_of_and_repaired(cause, tmp_path):
    result = optimize(FAULTS[cause], tmp_path, target=TARGET)
    x = normal(3, *load(result.source).get_inputs()[0].shape)
    (truth,) = evaluate(FAULTS[cause], x)
    runtime, predicted = (
        Optimized(result.source, tmp_path),
        qfuse.explain(result.source, target=TARGET),
    )
    assert runtime.float_layers or np.abs(runtime.run(x)[0] - truth).max() > 0.5
    assert predicted.float_anchors == runtime.float_layers
    assert cause in [finding.cause for finding in predicted.findings if finding.warning]
    assert causes(result.path) == set()
    np.testing.assert_allclose(Optimized(result.path, tmp_path).run(x)[0], truth, atol=0.1001)


@pytest.mark.parametrize("has_bias", [False, True])
def test_projections_that_share_signed_codes(has_bias, tmp_path):
    def project(name, weight):
        return f"""{name}w = DequantizeLinear({weight}, ws, i)
            {name}p = MatMul(a, {name}w)
            {name}s = {f"Add({name}p, bias)" if has_bias else f"Identity({name}p)"}
            {name}q = QuantizeLinear({name}s, t, i)
            {name} = DequantizeLinear({name}q, t, i)
        """

    model = parse(
        "(float[1, 4, 8] x) => (float[1, 4, 8] y, float[1, 4, 8] z) {"
        "xq = QuantizeLinear(x, s, i)  a = DequantizeLinear(xq, s, i)"
        f"{project('y', 'v')} {project('z', 'w')} }}",
        17,
        **GRIDS | {"v": codes(0, 8, 8), "w": codes(1, 8, 8), "bias": normal(2, 8)},
    )
    path = save(model, tmp_path)
    predicted = qfuse.explain(path, target=TARGET).float_anchors
    assert predicted == Optimized(path, tmp_path).float_layers


def test_float_layers_of_files_from_other_tools(tmp_path):
    paths = sorted((SHARED / "data/wild").glob("*.onnx"))
    if not paths:
        pytest.skip("needs ../shared/data/wild")
    for source in paths:
        for path in source, optimize(source, tmp_path, target=TARGET).path:
            predicted = qfuse.explain(path, target=TARGET).float_anchors
            assert predicted == Optimized(path, tmp_path).float_layers, source.name
