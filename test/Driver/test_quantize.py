"""`qfuse quantize` with the default recipe, and `--data` on the other commands."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

import demo
import qfuse
from onnx_harness import SHARED, load, parse
from qat_network import agreement, evaluate, export
from qfuse._cli import main
from quantize_harness import HELD_BACK, IMAGES, detector, normal, quantize, save, small_cnn, uneven

UNSEEN = normal(9, 16, 3, 8, 8)


def test_every_layer_is_quantized_and_a_second_run_changes_nothing(tmp_path):
    result = quantize(small_cnn(), tmp_path)
    assert (result.report.after.float_anchors, result.report.after.kernels) == (0, 5)
    assert result.decibels(UNSEEN) > 30
    assert result.grids["w1"][0].shape == (8,)
    assert (result.grids["x"][1].dtype, result.grids["w1"][1].dtype) == (np.uint8, np.int8)
    for again in qfuse.optimize, qfuse.quantize:
        assert (
            again(result.path, tmp_path / "again.onnx", data=IMAGES, target="generic").edits == []
        )
        assert (tmp_path / "again.onnx").read_bytes() == result.path.read_bytes()


def test_reported_errors_are_those_of_onnx_runtime(tmp_path):
    result = quantize(small_cnn(), tmp_path, equalize=False, report=tmp_path / "r.json")
    want, got = result.outputs(HELD_BACK)
    error = np.linalg.norm(want - got) / np.linalg.norm(want)
    assert result.report.outputs == [qfuse.Output("y", pytest.approx(error, rel=1e-3))]
    assert [(layer.id, layer.nodes) for layer in result.report.layers] == [
        ("c1", ["make_c1"]),
        ("c2", ["make_c2"]),
        ("y", ["make_y"]),
    ]
    assert 0 < result.report.layers[0].error < result.report.layers[1].error < 0.05
    assert json.loads((tmp_path / "r.json").read_text())["judged_samples"] == 6


def test_a_detectors_scores_survive_and_are_judged_apart(tmp_path):
    result = quantize(detector(), tmp_path)
    want, got = result.outputs(HELD_BACK)
    errors = {output.label: output.error for output in result.report.outputs}
    assert list(errors) == ["y", "y[:, :, 0:4]", "y[:, :, 4:10]"]
    scores = np.linalg.norm((want - got)[..., 4:]) / np.linalg.norm(want[..., 4:])
    assert errors["y[:, :, 4:10]"] == pytest.approx(scores, rel=1e-3)
    assert scores < 0.01


@pytest.mark.parametrize("pattern", ["make_c2", "*_c2", "make_c[2-9]"])
def test_exclude(tmp_path, pattern):
    result = quantize(small_cnn(), tmp_path, exclude=pattern)
    assert result.subjects("quantize-layer") == {"c1", "y"}
    assert "excluded" in result.refusal("quantize-layer:c2")


def test_exclude_and_keep_must_match(tmp_path):
    with pytest.raises(qfuse.Error, match="no node to exclude matches 'Conv_7'"):
        quantize(small_cnn(), tmp_path, exclude="Conv_7")
    with pytest.raises(qfuse.Error, match="no edit 'quantize-layer:c7'"):
        quantize(small_cnn(), tmp_path, keep="quantize-layer:c7")
    assert quantize(small_cnn(), tmp_path, keep="quantize-layer:y").report.after.float_anchors == 1


def chain_with_a_weak_link(link):
    """Layer `link` takes a small difference of large values, which 8 bits lose."""
    lines, constants = [], {}
    for i in range(9):
        constants[f"w{i}"] = np.linalg.qr(normal(i, 16, 16))[0]
        source = f"t{i}" if i else "x"
        if i == link:
            constants["offset"] = 60 * normal(20, 16)
            constants["undo"] = -constants["offset"] @ constants[f"w{i}"]
            lines += [f"far = Add({source}, offset)", "same = Neg(far)", "back = Neg(same)"]
            lines += [f"t{i + 1} = Gemm(back, w{i}, undo)"]
        else:
            lines += [f"t{i + 1} = MatMul({source}, w{i})"]
    return parse(f"(float[N, 16] x) => (float[N, 16] t9) {{ {' '.join(lines)} }}", **constants)


@pytest.mark.parametrize("link", [1, 4, 8])
def test_max_error_denies_the_costly_edit_alone(tmp_path, link):
    model, x = chain_with_a_weak_link(link), np.tile(normal(30, 9, 16), (5, 1))
    options = {"equalize": False, "calibrator": "max"}
    assert quantize(model, tmp_path, x, verify=False, **options).decibels(x) < 20
    assert quantize(model, tmp_path, x, **options).report.denied == [f"quantize-layer:t{link + 1}"]
    result = quantize(model, tmp_path, iter(x), max_error=0.05, **options)
    assert result.report.denied == [f"quantize-layer:t{link + 1}"]
    assert result.decibels(x[:32]) >= -20 * np.log10(0.05)
    expected = result.path.read_bytes()
    again = quantize(model, tmp_path, x, keep=result.report.denied, **options)
    assert again.path.read_bytes() == expected


def test_max_error_at_its_limits(tmp_path):
    assert quantize(small_cnn(), tmp_path, max_error=0.5).report.denied == []
    assert quantize(small_cnn(), tmp_path, max_error=1e-5).report.after.float_anchors == 3
    with pytest.raises(qfuse.Error, match="contradict each other"):
        quantize(small_cnn(), tmp_path, max_error=0.1, verify=False)
    with pytest.raises(qfuse.Error, match="from 0 to 1"):
        quantize(small_cnn(), tmp_path, max_error=5)
    qfuse.quantize(small_cnn(), tmp_path / "unsigned.onnx", IMAGES)
    with pytest.raises(qfuse.Error, match="cannot be brought below"):
        qfuse.optimize(
            tmp_path / "unsigned.onnx", tmp_path / "o", target="tensorrt", max_error=1e-6
        )


@pytest.mark.parametrize(
    ("activation", "groups"),
    [
        ("Relu(a)", 1),
        ("Relu(a)", 2),
        ("LeakyRelu<alpha = 0.2>(a)", 1),
        ("Clip(a, zero, six)", 1),
        ("MaxPool<kernel_shape = [2, 2]>(a)", 1),
    ],
)
def test_equalization_keeps_the_function_and_gains(tmp_path, activation, groups):
    model = uneven(activation, groups)
    alone = quantize(model, tmp_path, keep="quantize-layer")
    assert alone.subjects("equalize-layers") == {"b"}
    assert alone.decibels(IMAGES) > 110
    plain = quantize(model, tmp_path, equalize=False, verify=False).decibels(UNSEEN)
    assert quantize(model, tmp_path).decibels(UNSEEN) > plain + 8


def test_equalization_does_not_cross_what_does_not_scale(tmp_path):
    alone = quantize(uneven("Tanh(a)"), tmp_path, keep="quantize-layer")
    assert (alone.subjects("equalize-layers"), alone.subjects("smooth-input")) == (set(), {"b"})
    assert alone.decibels(IMAGES) > 110


@pytest.mark.parametrize(
    ("source", "products"),
    [
        ("t = LayerNormalization(x, gamma, beta)", 0),
        ("scaled = Mul(gamma, x) t = Add(scaled, beta)", 1),
        ("scaled = Mul(x, gamma) t = Abs(scaled)", 2),
    ],
)
def test_smoothing_moves_outliers_into_the_weights(tmp_path, source, products):
    gamma = np.where(np.arange(32) == 5, 40, 1).astype(np.float32)
    model = parse(
        f"""(float[N, 20, 32] x) => (float[N, 20, 20] y) {{
            {source}
            q = MatMul(t, wq)
            k = MatMul(t, wk)
            kt = Transpose<perm = [0, 2, 1]>(k)
            y = MatMul(q, kt)
        }}""",
        gamma=gamma,
        beta=normal(0, 32) / 4,
        wq=normal(1, 32, 16) / gamma[:, None],
        wk=normal(2, 32, 16) / gamma[:, None],
    )
    x, unseen = normal(3, 40, 20, 32), normal(4, 8, 20, 32)
    alone = quantize(model, tmp_path, x, keep="quantize-layer")
    assert alone.subjects("smooth-input") == {"t"}
    assert [node.op_type for node in onnx.load(alone.path).graph.node].count("Mul") == products
    assert alone.decibels(x) > 110
    plain = quantize(model, tmp_path, x, equalize=False, verify=False).decibels(unseen)
    result = quantize(model, tmp_path, x)
    assert result.report.after.float_anchors == 0
    assert result.decibels(unseen) > plain + 8


@pytest.mark.parametrize(
    ("shape", "layer"),
    [
        ("N, 64", "y = Gemm<alpha = 2.0, beta = 0.5>(x, w, b)"),
        ("N, 64", "y = MatMul(x, w)"),
        ("N, 3, 64", "t = MatMul(x, w) y = Add(b, t)"),
        ("N, 64, 3", "y = Conv(x, kernel)"),
    ],
)
def test_bias_correction_cancels_the_mean_error(tmp_path, shape, layer):
    w = normal(0, 64, 64)
    model = parse(
        f"(float[{shape}] x) => (float[{shape}] y) {{ {layer} }}",
        w=w,
        kernel=w[..., None],
        b=normal(1, 64),
    )
    x = 3 + normal(2, 300, *json.loads(f"[{shape[3:]}]"))

    def drift(correct):
        want, got = quantize(model, tmp_path, x, correct_bias=correct, calibrator="max").outputs(x)
        return np.abs((got - want).mean(0)).mean()

    assert drift(True) < drift(False) / 10


def test_a_transformers_residual_stream_and_mask_stay_float(tmp_path):
    model = parse(
        """(float[N, 6, 8] x) => (float[N, 6, 8] y) {
            xt = Transpose<perm = [0, 2, 1]>(x)
            scores = MatMul(x, xt)
            masked = Add(scores, mask)
            weights = Softmax(masked)
            mixed = MatMul(weights, x)
            projected = MatMul(mixed, w)
            stream = Add(projected, x)
            y = LayerNormalization(stream, gamma)
        }""",
        mask=np.triu(np.full((6, 6), -np.inf, np.float32), 1),
        w=normal(0, 8, 8),
        gamma=np.ones(8, np.float32),
    )
    x = normal(1, 30, 6, 8)
    result = quantize(model, tmp_path, x)
    assert result.report.after.float_anchors == 0
    assert result.subjects("quantize-skip") == set()
    assert result.decibels(x) > 25


@pytest.mark.parametrize(
    ("source", "reason"),
    [("Sub(x, x)", "zero for all samples"), ("Log(x)", "NaNs or infinities")],
)
def test_a_layer_without_a_useful_range_stays_float(tmp_path, source, reason):
    model = parse(
        f"(float[N, 4] x) => (float[N, 4] y) {{ t = {source} y = MatMul(t, w) }}", w=normal(0, 4, 4)
    )
    result = quantize(model, tmp_path, normal(1, 8, 4))
    assert reason in result.refusal("quantize-layer:y")
    assert result.grids == {}


def test_dead_channels_keep_their_bias_in_a_runtimes_int32(tmp_path):
    w = normal(0, 4, 3, 1, 1) * np.float32([1, 1e-9, 0, 1])[:, None, None, None]
    model = parse(
        "(float[N, 3, 8, 8] x) => (float[N, 4, 8, 8] y) { t = Conv(x, w, b) y = Conv(t, same) }",
        w=w,
        b=np.float32([0, 3, -2, 1]),
        same=np.eye(4, dtype=np.float32)[..., None, None],
    )
    result = quantize(model, tmp_path, equalize=False)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    fused = onnxruntime.InferenceSession(result.path, options).run(None, {"x": IMAGES})[0]
    np.testing.assert_allclose(fused[:, 1:3], result.outputs(IMAGES)[0][:, 1:3], atol=0.06)


@pytest.mark.parametrize("opset", [9, 11])
def test_an_old_opset_is_raised(tmp_path, opset):
    result = quantize(small_cnn(opset=opset), tmp_path)
    assert onnx.load(result.path).opset_import[0].version == 13
    assert result.grids["w1"][0].shape == (8,)
    assert result.decibels(UNSEEN) > 30


def test_weights_that_are_listed_as_inputs(tmp_path):
    model = small_cnn()
    model.graph.input.append(onnx.helper.make_tensor_value_info("w1", 1, [8, 3, 3, 3]))
    assert quantize(model, tmp_path).grids["w1"][0].shape == (8,)


@pytest.mark.parametrize("opset", [17, 21])
def test_half_floats(tmp_path, opset):
    model = parse(
        "(float16[N, 8] x) => (float16[N, 8] y) { t = MatMul(x, w) r = Relu(t) y = MatMul(r, v) }",
        opset,
        w=normal(0, 8, 8).astype(np.float16),
        v=(normal(1, 8, 8) / 1000).astype(np.float16),
    )
    x = normal(2, 50, 8).astype(np.float16)
    result = quantize(model, tmp_path, x)
    assert result.report.after.float_anchors == 0
    assert result.decibels(x) > 30


def test_transposed_convolution(tmp_path):
    model = parse(
        "(float[N, 4, 5] x) => (float[N, 6, L] y) { y = ConvTranspose<group = 2>(x, w, b) }",
        w=normal(0, 4, 3, 2),
        b=normal(1, 6),
    )
    x = normal(2, 30, 4, 5)
    result = quantize(model, tmp_path, x)
    assert result.grids["w"][0].shape == (3,)
    assert result.decibels(x) > 35


@pytest.fixture
def qat(tmp_path):
    """A QAT file that has no range for the result of a downsampling convolution."""

    def define(net, x):
        return net.classifier(net.residual_block("block", x, 16, stride=2), 10)

    samples = normal(0, 8, 1, 3, 8, 8)
    return save(export(define, samples)[1], tmp_path, "qat.onnx"), samples[:, 0]


def test_data_fills_in_what_a_qat_file_lacks(qat, tmp_path):
    path, samples = qat
    without = qfuse.optimize(path, tmp_path / "o.onnx")
    assert "Tensors that stay float for want of a range: 1. Give --data." in str(without)
    report = qfuse.optimize(path, tmp_path / "o.onnx", data=samples)
    assert report.missing_ranges == 0
    assert report.outputs[0].error < 0.02
    added = {edit.id for edit in report.edits} - {edit.id for edit in without.edits}
    assert len([id for id in added if id.startswith("quantize-skip")]) == 1

    assert qfuse.compile(path, tmp_path / "m.qfx", data=samples).missing_ranges == 0
    (got,) = qfuse.run(tmp_path / "m.qfx", samples[:1]).outputs.values()
    assert agreement(evaluate(onnx.load(path), samples[:1])[0], got) > 30


def test_from_float_to_an_engine_by_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    samples = normal(0, 9, 1, 3, 16, 16)
    model = export(demo.define, samples)[0]
    save(model, tmp_path)
    np.save("x.npy", samples[1:, 0])
    assert main(["quantize", "float.onnx", "-o", "q.onnx"]) == 1
    assert "needs --data or --ranges" in capsys.readouterr().err
    arguments = "quantize float.onnx -o q.onnx --data x.npy --target cuda --max-error 20dB"
    assert main(arguments.split()) == 0
    assert "Error against the input model, on 8 samples" in capsys.readouterr().out
    qfuse.compile("q.onnx", "m.qfx")
    (got,) = qfuse.run("m.qfx", samples[0]).outputs.values()
    assert agreement(evaluate(model, samples[0])[0], got) > 30


def test_a_real_detector(tmp_path):
    source, folder = SHARED / "data/wild/yolox_nano.onnx", SHARED / "data/imagenet-sample"
    if not source.exists():
        pytest.skip("needs ../shared/data")
    (tmp_path / "images").mkdir()
    for path in sorted(folder.glob("*.jpg"))[::100]:
        (tmp_path / "images" / path.name).symlink_to(path)
    images = qfuse.Images(tmp_path / "images", mean=0, std=1 / 255, bgr=True)
    report = quantize(source, tmp_path, images, max_error=0.5).report
    assert report.after.float_anchors == 0
    errors = {output.label: output.error for output in report.outputs}
    assert errors["output[:, :, 5:85]"] < 0.5
    assert load(tmp_path / "int8.onnx").get_outputs()[0].name == "output"
