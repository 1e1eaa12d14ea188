"""What a result is judged on, and what follows from the judgement."""

import numpy as np
import pytest

import qfuse
from fault_cases import IMAGE, RARE_SCORES, codes, qdq
from onnx_harness import parse
from qfuse._cli import main
from qfuse._host import Host
from quantize_harness import HELD_BACK, IMAGES, normal, save, small_cnn
from runtime_harness import load_as_user, relative_error


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.onnx"


def test_the_error_is_that_of_the_runtime_on_samples_that_did_not_calibrate(out, tmp_path):
    report = qfuse.quantize(small_cnn(), out, IMAGES)
    assert (report.judged_on, report.judged_samples, report.samples) == ("unseen", 6, 18)
    want, got = (
        load_as_user(path).run(None, {"x": HELD_BACK})[0]
        for path in (save(small_cnn(), tmp_path), out)
    )
    assert report.outputs[0].error == pytest.approx(relative_error(want, got), rel=0.02)
    first, second = str(report).splitlines()[:2]
    assert "as ONNX Runtime runs it, on 6 samples that did not calibrate" in first
    assert second.startswith("  y: ")


def test_few_samples_all_calibrate(out):
    report = qfuse.quantize(small_cnn(), out, IMAGES[:5])
    assert (report.judged_on, report.judged_samples, report.samples) == ("calibration", 5, 5)
    assert "Calibrated on 5 samples." in str(report)
    unverified = qfuse.quantize(small_cnn(), out, IMAGES, verify=False)
    assert (unverified.outputs, unverified.samples) == ([], len(IMAGES))
    assert str(unverified).startswith("Nothing was measured: verification is off.")


def test_generated_inputs_fit_the_ranges_that_are_known(out, tmp_path):
    """Noise of any usual size would round to zero on these grids."""
    qfuse.calibrate(save(small_cnn(), tmp_path), tmp_path / "s.json", 1000 * IMAGES)
    report = qfuse.quantize(tmp_path / "float.onnx", out, ranges=tmp_path / "s.json")
    assert (report.judged_on, report.denied) == ("generated", [])
    assert "generated inputs, since there is no --data" in str(report)
    assert (
        0 < qfuse.optimize(out, tmp_path / "again.onnx", target="tensorrt").outputs[0].error < 0.1
    )


def test_a_denial_is_named_with_its_reason(out):
    report = qfuse.optimize(RARE_SCORES, out)
    assert report.denied == ["quantize-input:scores"]
    assert "quantize-input:scores\n      verification denied it" in str(report)


def test_a_model_that_cannot_run_gets_no_edit_that_could_clip(out):
    model = qdq(
        IMAGE
        + """{
            a = Pair(x, s, i)  w = DQ(k, ws, i)  c = Conv(a, w)  t = Tanh(c)  d = Conv(t, w)
            y = custom.Mystery(d)
        }""",
        k=codes(0, 8, 8, 1, 1),
    )
    model.opset_import.add(domain="custom", version=1)
    assert "quantize-input:t" in {e.id for e in qfuse.optimize(model, out, verify=False).edits}
    report = qfuse.optimize(model, out)
    assert (report.outputs, report.edits, report.denied) == ([], [], ["quantize-input"])
    assert str(report).startswith("Nothing was measured: ONNX Runtime cannot load the model")
    with pytest.raises(qfuse.Error, match="--max-error needs an error to measure"):
        qfuse.optimize(model, out, max_error=0.1)


@pytest.mark.parametrize(
    ("result", "ending", "op"),
    [
        ("int64[N, 1] y", "y = ArgMax<axis = 1>(logits)", "ArgMax"),
        ("float[N, 2] y", "y, indices = TopK(logits, two)", "TopK"),
        ("float[N, 8] y", "p = Sigmoid(logits)  y = Bernoulli(p)", "Bernoulli"),
    ],
)
def test_judged_before_ops_that_jump(out, result, ending, op):
    model = parse(
        f"(float[N, 8] x) => ({result}) {{ logits = MatMul(x, w)  {ending} }}",
        w=normal(0, 8, 8),
        two=np.int64([2]),
    )
    (output,) = qfuse.quantize(model, out, normal(1, 64, 8)).outputs
    assert output.before == op
    assert 0 < output.error < 0.05


def deep_chain(depth):
    """One layer's rounding is small where it is made, and then amplified."""
    lines = [f"t{i + 1} = MatMul(t{i}, w{i % 3})" for i in range(depth)]
    lines[5] = (
        "far = Add(t5, offset)  same = Neg(far)  large = MatMul(same, w0)  t6 = Add(large, undo)"
    )
    weights = {f"w{i}": np.linalg.qr(normal(i, 16, 16))[0] for i in range(3)}
    offset = 80 * normal(9, 16)
    return parse(
        f"(float[N, 16] t0) => (float[N, 16] t{depth}) {{ {' '.join(lines)} }}",
        offset=offset,
        undo=offset @ weights["w0"],
        **weights,
    )


def test_the_search_does_not_run_more_often_for_a_deeper_model(out, monkeypatch):
    runs, run_with = [], Host.run_with
    monkeypatch.setattr(Host, "run_with", lambda *args: runs.append(1) or run_with(*args))
    counts = []
    for depth in 60, 240:
        options = {"target": "generic", "equalize": False, "calibrator": "max", "max_error": 0.3}
        report = qfuse.quantize(deep_chain(depth), out, normal(0, 8, 16), **options)
        assert report.denied[0] == "quantize-layer:t6"
        assert report.after.float_anchors < depth / 4
        counts.append(len(runs) - sum(counts))
    assert counts[1] < 1.5 * counts[0]


def test_one_coarse_grid_before_a_silu_costs_one_layer(out):
    """An unused channel of layer 1 is huge, so no 8-bit grid suits that layer's result."""
    layers = "".join(
        f"""p{n} = Pair(t{n}, s, i)  w{n} = DQ(k{n}, ws, i)  c{n} = Conv(p{n}, w{n}, b{n})
            g{n} = Sigmoid(c{n})  t{n + 1} = Mul(c{n}, g{n})  """
        for n in range(4)
    )
    weights, biases = 3 * (codes(0, 4, 8, 8, 1, 1) // 4), np.zeros((4, 8), np.float32)
    biases[1, 0], weights[2, :, 0] = 1000, 0
    model = qdq(
        IMAGE + "{ t0 = Identity(x)  " + layers + "y = Pair(t4, s, i) }",
        **{f"k{n}": weights[n] for n in range(4)},
        **{f"b{n}": biases[n] for n in range(4)},
        ws=np.float32(0.02),
    )
    report = qfuse.optimize(model, out, target="onnxruntime", data=normal(0, 8, 1, 8, 6, 6))
    assert (report.before.float_anchors, report.after.float_anchors) == (4, 1)
    assert "quantize-input:c1" in report.denied


def test_a_repair_may_differ_by_the_inputs_own_rounding_noise(out):
    """Each layer reads four bits, so that the least change rounds everything anew."""
    blocks = "".join(
        f"""a{n} = Pair(t{n}, coarse, i)  c{n} = Conv(a{n}, w)  t{n + 1} = Add(c{n}, t{n})  """
        for n in range(8)
    )
    model = qdq(
        f"(float[1, 8, 6, 6] t0) => (float[1, 8, 6, 6] t8) {{ w = DQ(k, ws, i)  {blocks} }}",
        k=codes(0, 8, 8, 1, 1),
        coarse=np.float32(0.7),
    )
    report = qfuse.optimize(model, out, data=normal(0, 8, 1, 8, 6, 6))
    assert 0.1 < report.outputs[0].error <= report.max_error < 2 * report.rounding_noise + 0.1
    assert "The input's own rounding noise is" in str(report)
    strict = qfuse.optimize(model, out, data=normal(0, 8, 1, 8, 6, 6), max_error=0.1)
    assert strict.outputs[0].error <= 0.1


@pytest.mark.parametrize("ratios", [[1.3, 0.9], [1.05]])
def test_a_repair_that_is_slower_in_the_runtime_is_taken_back(out, monkeypatch, ratios):
    model = qdq(
        """(float[1, 8, 6, 6] x) => (float[1, 16, 6, 6] y) {
            a = Pair(x, s, u)  w = DQ(k, ws, i)  c = Conv(a, w, b)  d = Pair(c, t, u)
            both = Concat<axis = 1>(a, d)  y = Pair(both, s, u)
        }""",
        k=codes(0, 8, 8, 1, 1) // 2,
        b=normal(1, 8) / 9,
        t=np.float32(0.02),
    )
    left = list(ratios)
    monkeypatch.setattr(Host, "compare_times", lambda *_: left.pop(0) if left else 1.0)
    report = qfuse.optimize(model, out, target="onnxruntime")
    assert report.time_ratio <= 1.1
    assert ("unify-scales" in {edit.rule for edit in report.edits}) == (len(ratios) == 1)


def test_the_commands_point_to_each_other(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save(small_cnn(1), tmp_path)
    monkeypatch.setattr(Host, "compare_times", lambda *_: 1.5)
    np.save("x.npy", IMAGES)
    for command, words in [
        ("compile float.onnx -o m.qfx", "qfuse quantize --data SAMPLES -o NAME.qfx"),
        ("quantize float.onnx --data x.npy -o q.onnx", "1.50 of the input's, so it is SLOWER"),
        ("explain q.onnx", "With --target onnxruntime: "),
        ("explain q.onnx", "With --target tensorrt: "),
    ]:
        assert main(command.split()) == 0
        assert words in capsys.readouterr().out
