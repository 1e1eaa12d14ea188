"""`--target tensorrt` and `diff`, judged by engines that NVIDIA has published."""

import json

import numpy as np
import onnx
import pytest

import qfuse
from onnx_harness import SHARED, parse
from optimize_harness import optimize
from qat_network import Tensor, agreement, evaluate, export
from quantize_harness import IMAGES, normal, save, small_cnn

TARGET = "tensorrt"
ENGINES = SHARED / "data/tensorrt-engines"
# What each placement quantizes beside the inputs of layers, and its engine's Q/DQ reformats.
PLACEMENTS = {
    "qat": ([], 10),
    "qat-residual": (["skip"], 3),
    "qat-residual-qgap": (["skip", "pool"], 1),
}
SAMPLES = normal(3, 4, 1, 3, 64, 64)


def resnet18(also):
    def define(net, x):
        x = net.max_pool("pool", net.relu(net.conv_bn("stem", x, 64, 7, 2)))
        for index, channels in enumerate(np.repeat([64, 128, 256, 512], 2).tolist()):
            name, stride = f"/block{index}", 1 if channels == x.channels else 2
            y = net.relu(net.conv_bn(f"{name}/conv1/Conv", x, channels, 3, stride))
            y = net.conv_bn(f"{name}/conv2/Conv", y, channels, 3)
            if stride != 1:
                x = net.conv_bn(f"{name}/downsample/Conv", x, channels, 1, stride)
            skip = net.input(f"{name}/skip", x) if "skip" in also else x.name
            x = net.relu(Tensor(net.node("Add", f"{name}/Add", [y.name, skip]), channels))
        pooled = net.input("mean", x) if "pool" in also else x.name
        flat = net.node("Flatten", "flat", [net.node("GlobalAveragePool", "mean", [pooled])])
        operands = [net.input("fc", Tensor(flat, 512)), net.weight("fc", 10, 512)]
        return Tensor(net.node("Gemm", "logits", operands, transB=1), 10)

    return export(define, SAMPLES[1:])


@pytest.fixture(scope="module")
def placed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("placements")
    return {
        name: save(resnet18(also)[1], folder, f"{name}.onnx")
        for name, (also, _) in PLACEMENTS.items()
    }


def engine(name):
    if not ENGINES.exists():
        pytest.skip("needs ../shared/data/tensorrt-engines")
    return ENGINES / f"resnet18-{name}.graph.json"


@pytest.mark.parametrize("name", PLACEMENTS)
def test_predicted_reformats(name, placed):
    explanation = qfuse.explain(placed[name], target=TARGET)
    assert (explanation.conversions, explanation.float_anchors) == (PLACEMENTS[name][1], 0)
    assert "TensorRT was not run" in explanation.basis


def test_instances_of_a_cause_are_one_finding(placed):
    finding = qfuse.explain(placed["qat"], target=TARGET).findings[0]
    assert (finding.cause, finding.fix_kind) == ("float-skip", "requantizing")
    assert finding.instances >= 8
    assert "/block0/Add" in finding.nodes
    assert "block0" in finding.modules
    assert qfuse.explain(placed["qat-residual-qgap"], target=TARGET).findings == []


def test_the_worst_placement_becomes_the_best(placed, tmp_path):
    result = optimize(placed["qat"], tmp_path, target=TARGET, data=SAMPLES[1:, 0])
    difference = qfuse.diff(result.path, placed["qat-residual-qgap"], target=TARGET)
    assert (difference.a.conversions, difference.a.findings) == (1, [])
    assert difference.a.kernels == difference.b.kernels
    assert difference.only_a == difference.only_b == []
    truth, given, repaired = (
        evaluate(model, SAMPLES[0])[0] for model in (*resnet18([]), onnx.load(result.path))
    )
    assert agreement(truth, repaired) > agreement(truth, given) - 3


@pytest.mark.parametrize("target", [TARGET, "tensorrt-fp16"])
def test_a_file_for_onnx_runtime_is_retargeted(target, tmp_path):
    given = tmp_path / "other.onnx"
    qfuse.quantize(save(small_cnn(), tmp_path), given, IMAGES, target="onnxruntime")
    warnings = {f.cause for f in qfuse.explain(given, target=target).findings if f.warning}
    assert warnings >= {"not-symmetric-int8", "quantized-bias"}
    path = optimize(given, tmp_path, target=target).path
    explanation = qfuse.explain(path, target=target)
    assert (explanation.findings, explanation.conversions) == ([], 1)
    truth, got = (evaluate(model, IMAGES)[0] for model in (small_cnn(), onnx.load(path)))
    assert agreement(truth, got) > 25


def test_squeeze_and_excitation_stays_on_codes(tmp_path):
    model = parse(
        """(float[1, 3, 8, 8] x) => (float[1, 8, 8, 8] y) {
            a = Conv(x, first)  features = Relu(a)
            mean = GlobalAveragePool(features)  b = Conv(mean, square)  gate = Sigmoid(b)
            gated = Mul(features, gate)  y = Conv(gated, square)
        }""",
        first=normal(0, 8, 3, 1, 1),
        square=normal(1, 8, 8, 1, 1) / 3,
    )
    samples, path = normal(2, 16, 3, 8, 8), tmp_path / "int8.onnx"
    qfuse.quantize(save(model, tmp_path), path, samples, target=TARGET)
    explanation = qfuse.explain(path, target=TARGET)
    assert (explanation.findings, explanation.conversions) == ([], 1)
    assert agreement(*(evaluate(m, samples[:1])[0] for m in (model, onnx.load(path)))) > 25


def test_diff_of_models(placed):
    difference = qfuse.diff(placed["qat"], placed["qat-residual-qgap"], target=TARGET)
    assert sum(step.kind == "conversion" for step in difference.only_a) == 9
    assert any("result" in layer.differences for layer in difference.layers)
    same = qfuse.diff(placed["qat"], placed["qat"], target=TARGET)
    assert same.layers == same.only_a == same.only_b == []


@pytest.mark.parametrize("name", PLACEMENTS)
def test_diff_of_real_engines(name):
    difference = qfuse.diff(engine(name), engine("fp16"))
    assert (difference.a.conversions, difference.b.conversions) == (PLACEMENTS[name][1], 0)
    assert (difference.a.anchors, difference.b.float_anchors) == (21, 21)
    assert sum("precision" in layer.differences for layer in difference.layers) >= 20
    rows = json.loads((ENGINES / f"resnet18-{name}.profile.json").read_text())
    total = sum(row["medianMs"] for row in rows[1:])
    assert sum(step.cost for step in difference.a.steps) == pytest.approx(total)


def write_engine(folder, name, layers):
    """Each layer is its name, type, the type of its input, and its milliseconds."""
    described = [
        {
            "Name": layer,
            "LayerType": kind,
            "Origin": "QDQ",
            "Inputs": [{"Name": f"t{index}", "Format/Datatype": f"Row major {given} format"}],
            "Outputs": [{"Name": f"t{index + 1}"}],
        }
        for index, (layer, kind, given, _) in enumerate(layers)
    ]
    times = [{"count": 9}] + [{"name": row[0], "averageMs": row[-1]} for row in layers]
    (folder / f"{name}.profile.json").write_text(json.dumps(times))
    (folder / f"{name}.graph.json").write_text(json.dumps({"Layers": described}))
    return folder / f"{name}.graph.json"


def test_diff_of_small_engines(tmp_path):
    first, second = ((f"{name}.weight + Conv_0", "CaskConvolution") for name in "ab")
    slow = write_engine(
        tmp_path,
        "slow",
        [(*first, "FP32", 3), ("Q_1", "Reformat", "FP32", 2), (*second, "Int8", 1)],
    )
    fast = write_engine(tmp_path, "fast", [(*first, "Int8", 1), (*second, "Int8", 1)])
    difference = qfuse.diff(slow, fast)
    assert [layer.differences for layer in difference.layers] == [["precision", "result"]]
    assert "1 x Q, 2.000 ms: Q_1" in str(difference)

    with pytest.raises(qfuse.Error, match="no time for the layer 'Q_1'"):
        qfuse.diff(slow, fast, profiles=(tmp_path / "fast.profile.json",) * 2)
    fast.write_text('{"Layers": ["conv"]}')
    with pytest.raises(qfuse.Error, match="profilingVerbosity=detailed"):
        qfuse.diff(slow, fast)
