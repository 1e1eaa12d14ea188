"""ResNet-18 at full size, from a QAT-style file to a repaired file and an engine."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

import kernel_trace
import qfuse
from qat_network import agreement, evaluate, export


def resnet18(net, x):
    x = net.max_pool("pool", net.relu(net.conv_bn("stem", x, 64, 7, 2)))
    for stage, channels in enumerate([64, 128, 256, 512]):
        x = net.residual_block(f"{stage}.0", x, channels, 2 if stage else 1)
        x = net.residual_block(f"{stage}.1", x, channels)
    return net.classifier(x, 1000)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """The QAT file, an input that it was not calibrated on, and a check of logits."""
    x, *samples = np.random.default_rng(3).standard_normal((4, 1, 3, 224, 224), np.float32)
    float_model, qat_model = export(resnet18, np.array(samples))
    path = tmp_path_factory.mktemp("resnet") / "qat.onnx"
    onnx.save(qat_model, path)
    (truth,), (given,) = evaluate(float_model, x), evaluate(qat_model, x)
    assert agreement(truth, given) > 25
    return path, x, lambda y: agreement(truth, y) > agreement(truth, given) - 3


def test_optimize(network, tmp_path):
    path, x, is_close = network
    first, second = tmp_path / "first.onnx", tmp_path / "second.onnx"
    report = qfuse.optimize(path, first)
    assert (report.after.kernels, report.after.conversions) == (24, 1)
    onnx.checker.check_model(first, full_check=True)
    assert is_close(evaluate(onnx.load(first), x)[0])
    assert onnxruntime.InferenceSession(first).run(None, {"input": x})[0].shape == (1, 1000)
    assert qfuse.optimize(first, second).edits == []
    assert second.read_bytes() == first.read_bytes()


def test_engine(network, tmp_path):
    path, x, is_close = network
    engine, profile = tmp_path / "net.qfx", tmp_path / "profile.json"
    report = qfuse.compile(path, engine)
    assert len(report.launches) <= 23
    assert report.arena_bytes <= 1.2 * report.live_bytes
    assert is_close(qfuse.run(engine, x, device="sim", profile=profile).outputs["logits"])
    kernels = json.loads(profile.read_text())["kernels"]
    assert sum(kernel["mma"] > 0 for kernel in kernels) == 21
    assert sum(kernel["bank_conflicts"] for kernel in kernels) == 0
    assert sum(k["used_bytes"] for k in kernels) > 0.9 * 32 * sum(
        k["global_sectors"] for k in kernels
    )


def test_each_kernel_has_the_bits_of_the_reference(network, tmp_path):
    path, x, _ = network
    exact, close = kernel_trace.check(kernel_trace.lower(path, tmp_path), [x], "--arch=sm_75")
    assert (exact >= 22, close) == (True, 0)
