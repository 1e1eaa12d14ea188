"""Integer weights in blocks, their rounding, and dynamic activations."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import qfuse
from low_precision_harness import (
    DEPTH,
    SEEN,
    UNSEEN,
    WIDTH,
    causes,
    evaluate,
    gated,
    optimize,
    quantize,
)
from onnx_harness import parse
from qfuse._cli import main
from quantize_harness import IMAGES, normal, save, small_cnn
from runtime_harness import relative_error


@pytest.mark.parametrize(
    ("options", "limit"),
    [
        ({"weights": "int4"}, 0.05),
        ({"weights": "int4", "block_size": 16, "activations": "dynamic"}, 0.05),
        ({"weights": "int8", "block_size": 64}, 0.02),
        ({"weights": "int8", "activations": "float"}, 0.02),
    ],
    ids=str,
)
def test_onnx_runtime_fuses_every_layer(options, limit, tmp_path):
    result = quantize(gated(), tmp_path, **options)
    assert (result.runtime.ops["MatMulNBits"], result.runtime.float_layers) == (3, 0)
    assert result.report.after.float_anchors == 0
    assert result.runtime_error() < limit
    (reference,) = ReferenceEvaluator(result.model).run(None, {"x": UNSEEN})
    assert relative_error(reference, evaluate(result.path)) < 1e-5


@pytest.mark.parametrize("keep", [[], ["shield"]])
@pytest.mark.parametrize("bias", ["Identity(p)", "Add(p, b)"])
@pytest.mark.parametrize("shape", [(32, DEPTH), (1, 32, DEPTH)], ids=str)
def test_explain_knows_when_a_relu_keeps_a_weight_from_fusing(shape, bias, keep, tmp_path):
    model = parse(
        f"""(float{list(shape)} x) => (float{list(shape)} y) {{
            p = MatMul(x, w)  q = {bias}  r = Relu(q)  y = Tanh(r) }}""",
        w=normal(1, DEPTH, DEPTH),
        b=normal(2, DEPTH),
    )
    result = quantize(model, tmp_path, None, weights="int4", keep=keep, verify=False)
    is_fused = result.runtime.ops["MatMulNBits"] == 1
    assert is_fused == ("unfused-blocks" not in causes(result.path, "onnxruntime"))
    assert is_fused or keep


def test_each_method_beats_rounding_to_nearest(tmp_path):
    errors = {
        rounding: quantize(gated(), tmp_path, weights="int4", rounding=rounding).error()
        for rounding in ["nearest", "awq", "gptq", "awq+gptq"]
    }
    assert errors["awq"] < 0.9 * errors["nearest"]
    assert errors["gptq"] < 0.6 * errors["nearest"]
    assert errors["awq+gptq"] < min(errors["awq"], errors["gptq"])


def test_awq_changes_no_value_by_itself(tmp_path):
    result = quantize(gated(), tmp_path, weights="int4", keep="quantize-layer")
    assert "h" in result.subjects("smooth-input")
    assert result.error() < 1e-5


def test_codes_that_were_fitted_with_awq_are_not_used_without_it(tmp_path):
    result = quantize(gated(), tmp_path, weights="int4", keep="smooth-input:h", verify=False)
    assert "h" not in result.subjects("smooth-input")
    assert result.error() < 0.12


def test_weights_alone_need_no_data(tmp_path):
    assert quantize(gated(), tmp_path, None, weights="int4").error() < 0.12


@pytest.mark.parametrize("target", ["tensorrt", "tensorrt-fp16"])
def test_tensorrt_gets_positive_scales_and_no_zero_point(target, tmp_path):
    result = quantize(gated(), tmp_path, weights="int4", target=target)
    weights = result.nodes("DequantizeLinear")
    assert {node.output[0] for node in weights} == {n.input[1] for n in result.nodes("MatMul")}
    for node in weights:
        codes, scales = (result.constants[name] for name in node.input)
        assert (codes.dtype.name, scales.min() > 0) == ("int4", True)
        assert {a.name: a.i for a in node.attribute} == {"axis": 0, "block_size": 64}
    assert result.error() < 0.06
    assert causes(result.path, target) == {"other-format"}


def test_dynamic_activations_are_fused_and_cannot_saturate(tmp_path):
    result = quantize(gated(), tmp_path, activations="dynamic")
    ops = result.runtime.ops
    assert ops["DynamicQuantizeMatMul"] + ops["MatMulIntegerToFloat"] == 3
    assert len(result.nodes("DynamicQuantizeLinear")) == 2
    for node in result.nodes("MatMulInteger"):
        assert np.abs(result.constants[node.input[1]]).max() == 64
    assert result.runtime_error() < 0.05


@pytest.mark.parametrize("keep", [[], ["narrow-weight"]], ids=["int4", "widened"])
@pytest.mark.parametrize("target", ["onnxruntime", "generic"])
def test_int4_goes_with_calibrated_inputs(keep, target, tmp_path):
    result = quantize(
        gated(), tmp_path, weights="int4", activations="int8", target=target, keep=keep
    )
    assert len(result.nodes("QuantizeLinear")) == 2
    assert len(result.subjects("quantize-layer")) == 3
    assert result.runtime_error() < 0.07


@pytest.mark.parametrize("options", [{"weights": "int4"}, {"activations": "dynamic"}], ids=str)
@pytest.mark.parametrize("attributes", ["transB = 1", "transB = 1, alpha = 0.5", "beta = 2.0"])
def test_gemm_keeps_its_meaning(attributes, options, tmp_path):
    weight = normal(1, DEPTH, WIDTH)
    model = parse(
        f"(float[N, {DEPTH}] x) => (float[N, {WIDTH}] y) {{ y = Gemm<{attributes}>(x, w, b) }}",
        w=weight.T.copy() if "transB" in attributes else weight,
        b=normal(2, WIDTH) * 20,
    )
    result = quantize(model, tmp_path, list(SEEN), **options)
    assert result.runtime_error(UNSEEN[0]) < 0.05
    if attributes == "transB = 1":
        assert result.runtime.float_layers == 0


def test_a_float16_model_gets_float16_scales(tmp_path):
    model = parse(
        f"(float16[N, 32, {DEPTH}] x) => (float16[N, 32, {WIDTH}] y) {{ y = MatMul(x, w) }}",
        w=np.float16(normal(1, DEPTH, WIDTH) / 9),
    )
    result = quantize(model, tmp_path, np.float16(SEEN), weights="int4")
    assert result.constants[result.nodes("DequantizeLinear")[0].input[1]].dtype == np.float16
    assert result.error(np.float16(UNSEEN)) < 0.05


def test_stages_hand_on_their_tensors(tmp_path):
    """Each layer's moments fill a stage. A residual and a shape cross the later stages."""
    wide = 4200
    model = parse(
        f"""(float[N, 32, {DEPTH}] x) => (float[N, 32, {DEPTH}] y) {{
            shape = Shape(x)
            skip = Tanh(x)
            a = MatMul(x, w1)
            b = MatMul(a, w2)
            c = Add(b, skip)
            d = Reshape(c, shape)
            y = MatMul(d, w3)
        }}""",
        w1=normal(1, DEPTH, wide) / 9,
        w2=normal(2, wide, DEPTH) / 64,
        w3=normal(3, DEPTH, DEPTH) / 9,
    )
    options = {"weights": "int4", "exclude": ["make_a"]}
    fitted = quantize(model, tmp_path, iter(SEEN[:16, None]), rounding="gptq", **options)
    nearest = quantize(model, tmp_path, None, **options)
    assert fitted.report.samples == 12
    assert fitted.error() < 0.5 * nearest.error()


def test_the_budget_widens_weights_before_it_leaves_them_float(tmp_path):
    def get_types(result):
        nodes = result.nodes("DequantizeLinear")
        return sorted(result.constants[node.input[0]].dtype.name for node in nodes)

    first = quantize(gated(), tmp_path, weights="int4", target="generic")
    limit = 0.85 * first.report.outputs[0].error
    mixed = quantize(gated(), tmp_path, weights="int4", target="generic", max_error=limit)
    assert get_types(mixed) in (["int4", "int4", "int8"], ["int4", "int8", "int8"])
    assert mixed.report.outputs[0].error <= limit
    strict = quantize(gated(), tmp_path, weights="int4", target="generic", max_error=0.002)
    assert get_types(strict) in ([], ["int8"], ["int8", "int8"])
    assert strict.report.outputs[0].error <= 0.002


def test_what_has_no_kernel_stays_float_with_a_reason(tmp_path):
    result = quantize(small_cnn(), tmp_path, IMAGES, weights="int4")
    reasons = {entry.id: entry.reason for entry in result.report.refusals}
    assert "only matrix products" in reasons["quantize-layer:c1"]
    assert "under 16 channels" in reasons["quantize-layer:y"]
    assert result.error(IMAGES) == 0


@pytest.mark.parametrize("data", [np.zeros_like(SEEN), SEEN * np.float32(1e25)], ids=["0", "huge"])
def test_useless_moments_give_the_nearest_codes(data, tmp_path):
    fitted = quantize(gated(), tmp_path, data, weights="int4", verify=False)
    assert fitted.model.graph == quantize(gated(), tmp_path, None, weights="int4").model.graph


def test_a_second_run_finds_nothing_to_do(tmp_path):
    first = quantize(gated(), tmp_path, weights="int4")
    for second in (
        optimize(first.path, tmp_path, target="onnxruntime"),
        quantize(first.path, tmp_path),
        quantize(first.path, tmp_path, weights="int4"),
    ):
        assert (second.report.edits, second.model.graph) == ([], first.model.graph)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "int3"}, "weights are int8, int4 or fp8"),
        ({"activations": "int4"}, "activations are int8, fp8, dynamic or float"),
        ({"weights": "int4", "activations": "fp8"}, "no kernel multiplies"),
        ({"weights": "int4", "block_size": 48}, "blocks of 32, 16, 64, 128, 256, but not of 48"),
        ({"weights": "int4", "block_size": -1}, "a block holds"),
        ({"activations": "int8", "block_size": 32}, "float or dynamic activations"),
        ({"weights": "fp8", "block_size": 32}, "no blocks"),
        ({"block_size": 64, "target": "tensorrt"}, "no int8 weights in blocks"),
        ({"activations": "dynamic", "target": "tensorrt"}, "at run time"),
        ({"weights": "int4", "rounding": "best"}, "--rounding must be nearest, awq"),
        ({"weights": "int4", "rounding": "gptq", "data": None}, "needs --data"),
        ({"weights": "fp8", "data": None}, "needs --data or --ranges"),
        ({"weights": "fp8", "rounding": "awq"}, "awq needs integer weights"),
        ({"rounding": "gptq"}, "must be nearest when"),
        ({"weights": "int4", "exclude": "typo"}, "no node to exclude"),
    ],
    ids=str,
)
def test_bad_options_get_one_error(options, message, tmp_path):
    with pytest.raises(qfuse.Error, match=message):
        quantize(gated(), tmp_path, **options)
    assert list(tmp_path.iterdir()) == []


def test_the_command_takes_the_formats(tmp_path, capsys):
    np.save(tmp_path / "x.npy", SEEN)
    arguments = [save(gated(), tmp_path), "--data", tmp_path / "x.npy", "-o", tmp_path / "q.onnx"]
    formats = "--weights int4 --activations float --block-size 64 --rounding gptq"
    assert main(["quantize", *map(str, arguments), *formats.split()]) == 0
    assert "int4 in blocks of 64" in capsys.readouterr().out
    types = {tensor.data_type for tensor in onnx.load(tmp_path / "q.onnx").graph.initializer}
    assert onnx.TensorProto.INT4 in types


def write_moments(model, samples, path):
    qfuse.calibrate(model, path, samples)
    return path


def test_moments_of_shards_add_up_to_those_of_all_samples(tmp_path):
    shards = [write_moments(gated(), SEEN[i::3], tmp_path / f"{i}.safetensors") for i in range(3)]
    options = {"weights": "int4", "verify": False}
    whole = quantize(gated(), tmp_path, **options)
    merged = quantize(gated(), tmp_path, None, moments=shards, **options)
    mixed = quantize(gated(), tmp_path, SEEN[::3], moments=shards[1:], **options)
    for result in merged, mixed:
        same = result.constants["w3_quantized"] == whole.constants["w3_quantized"]
        assert same.mean() > 0.98
    assert merged.error() < 0.6 * quantize(gated(), tmp_path, None, **options).error()


def test_moments_of_version_1_are_read_and_written(tmp_path):
    model = parse(
        "(float[N, 16] x) => (float[N, 16] y) { y = MatMul(x, w) }", w=np.float32(np.eye(16))
    )
    x = np.float32(np.arange(48).reshape(3, 16) % 7 - 3)
    frozen = Path(__file__).parent / "Inputs" / "moments-v1.safetensors"
    data = write_moments(model, x, tmp_path / "m.safetensors").read_bytes()
    assert data == frozen.read_bytes()
    wanted = np.concatenate([[3], abs(x).sum(0), (x.T @ x)[np.triu_indices(16)]])
    np.testing.assert_array_equal(np.frombuffer(data[-4 * wanted.size :], "<f4"), wanted)
    assert quantize(model, tmp_path, None, weights="int4", moments=frozen).subjects("narrow-weight")


def test_wrong_moments_are_refused(tmp_path):
    path = write_moments(gated(), SEEN, tmp_path / "m.safetensors")
    data = path.read_bytes()
    for model, content, message in [
        (gated(18), data, "another model"),
        (gated(), data[:-9], "cut off"),
        (gated(), b"{}", "holds no moments"),
        (gated(), gated().SerializeToString(), "holds no moments"),
    ]:
        path.write_bytes(content)
        with pytest.raises(qfuse.Error, match=message):
            quantize(model, tmp_path, None, weights="int4", moments=path)


def test_a_layer_that_the_budget_leaves_a_float_input_keeps_an_int8_weight(tmp_path):
    model = parse(
        """(float[N, 8, 256] x, float[N, 8, 256] calm) => (float[N, 8, 256] y, float[N, 8, 256] z) {
            y = MatMul(x, w)
            z = MatMul(calm, v) }""",
        w=normal(1, 256, 256),
        v=normal(2, 256, 256),
    )
    # One large token leaves the others few codes, in any order of the channels.
    x = normal(3, 16, 8, 256) * np.float32([1, 1, 1, 1, 1, 1, 1, 8])[:, None]
    data = {"x": np.sign(x) * np.abs(x) ** 2.5, "calm": np.float32(np.sign(normal(4, 16, 8, 256)))}
    result = quantize(model, tmp_path, data, max_error=0.02)
    assert (result.subjects("quantize-layer"), result.subjects("quantize-weight")) == ({"z"}, {"y"})
    assert result.path.stat().st_size < 2.2 * 256 * 256
    kept = quantize(model, tmp_path, data, keep="quantize-layer:y")
    assert not kept.subjects("quantize-weight")
