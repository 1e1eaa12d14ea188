"""From `prepare` to an exported file."""

import copy
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import torchvision
from torch import nn

import qfuse
from qat_network import agreement, evaluate
from qfuse.torch import adaround, calibrate, export, load_amax, prepare, quantized_layers
from torch_harness import Tangle, assert_layers_agree, calibrated, images, train

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
from make_models import Yolo, condition

X = images(0)
NETWORKS = {
    "tangle": (Tangle, 8),
    "resnet50": (torchvision.models.resnet50, 64),
    "mobilenet_v2": (torchvision.models.mobilenet_v2, 64),
    "yolov8n": (lambda: Yolo(64), 64),
}


def weight_grids(model):
    return {name.partition("/")[0]: index for name, index in model.plan.weights.items()}


def weight_codes(path):
    tensors = map(onnx.numpy_helper.to_array, onnx.load(path).graph.initializer)
    return [array for array in tensors if array.dtype == np.int8 and array.ndim > 1]


@pytest.mark.parametrize("name", NETWORKS)
def test_the_trained_model_is_the_deployed_one(name, tmp_path):
    build, side = NETWORKS[name]
    torch.manual_seed(0)
    network, x, path = build(), images(1, 8, side), tmp_path / "m.onnx"
    with torch.no_grad():
        condition(network, x)
    model = calibrated(network, x, learn_ranges=name != "resnet50")
    train(model, x)

    assert all(edit.kind != "requantizing" for edit in export(model, path, x[:1]).edits)
    assert qfuse.explain(path, target="cuda").findings == []
    assert assert_layers_agree(model, path, x[:1]) >= 6
    report = qfuse.compile(path, tmp_path / "m.qfx")
    assert (report.edits, report.after.float_anchors, report.missing_ranges) == ([], 0, 0)


@pytest.mark.parametrize("target", ["tensorrt", "onnxruntime", "generic"])
def test_other_targets(target, tmp_path):
    torch.manual_seed(0)
    model = calibrated(torchvision.models.resnet18(), images(1, 4, 64), target=target)
    report = export(model, tmp_path / "m.onnx", images(2, 1, 64))
    assert [edit.id for edit in report.edits if edit.kind == "requantizing"] == []
    assert qfuse.explain(tmp_path / "m.onnx", target=target).findings == []


def test_a_config_decides(tmp_path):
    config = tmp_path / "config.json"
    config.write_text(
        """{"defaults": {"ops": {"is_output_quantized": true}, "params": {"is_quantized": true}},
            "params": {"bias": {"is_quantized": false}}, "op_type": {}, "supergroups": [],
            "model_input": {"is_input_quantized": true}, "model_output": {}}"""
    )
    model = calibrated(Tangle(), X, config=config, target="generic")
    assert {grid.size for grid in model.plan.grids} == {1}
    assert len(model.plan.grids) > len(calibrated(Tangle(), X).plan.grids)


def test_training(tmp_path):
    network = Tangle()
    model = prepare(network, learn_ranges=True)
    with pytest.raises(qfuse.Error, match=r"call qfuse\.torch\.calibrate.*measured"):
        model(X)
    calibrate(model, [(X, torch.zeros(4))])
    assert agreement(network.eval()(X).detach().numpy(), model.eval()(X).detach().numpy()) > 30
    before, losses = model.scales.clone(), train(model, X, 30, 0.05)
    assert losses[-1] < losses[0] / 2
    assert not torch.equal(model.scales, before)
    assert torch.equal(network.stem.weight, Tangle().stem.weight)


def test_autocast_channels_last_and_compile():
    model = calibrated(Tangle(), X).eval()
    wanted = model(X).detach().numpy()
    last = copy.deepcopy(model).to(memory_format=torch.channels_last)
    with torch.autocast("cpu"):
        y = last(X.contiguous(memory_format=torch.channels_last))
    y.sum().backward()
    assert agreement(wanted, y.detach().float().numpy()) > 25
    np.testing.assert_allclose(
        torch.compile(model, backend="aot_eager")(X).detach(), wanted, atol=1e-5
    )


def test_choices_per_layer(tmp_path):
    model = calibrated(Tangle(), X, per_tensor="in*", exclude="head", weight_bits=4)
    sizes = {path: model.plan.grids[index].size for path, index in weight_grids(model).items()}
    assert (sizes["inner"], sizes["up"], len(sizes)) == (1, 16, 5)
    export(model, tmp_path / "m.onnx", X)
    assert {np.abs(codes).max() for codes in weight_codes(tmp_path / "m.onnx")} == {7}
    with pytest.raises(qfuse.Error, match="'tail' matches no module"):
        calibrated(Tangle(), X, exclude="tail")


def test_checkpoints(tmp_path):
    model, fresh = calibrated(Tangle(), X, learn_ranges=True), prepare(Tangle())
    train(model, X)
    torch.save(model.state_dict(), tmp_path / "checkpoint.pt")
    fresh.load_state_dict(torch.load(tmp_path / "checkpoint.pt", weights_only=True))
    assert torch.equal(fresh.eval()(X), model.eval()(X))


@pytest.mark.parametrize("version", [1, 2])
def test_frozen_checkpoints(version, tmp_path):
    stored = torch.load(
        Path(__file__).parent / f"Inputs/checkpoint-{version}.pt", weights_only=True
    )
    first, model = prepare(Tangle()), prepare(Tangle())
    first.load_state_dict(stored["state"])
    # It can be saved again before it has run, and after.
    for _ in range(2):
        model.load_state_dict(first.state_dict())
        assert agreement(stored["y"].numpy(), model.eval()(stored["x"]).detach().numpy()) > 50
        copy.deepcopy(first)(stored["x"])
        first.eval()(stored["x"])
    export(model, tmp_path / "m.onnx", stored["x"])
    assert assert_layers_agree(model, tmp_path / "m.onnx", stored["x"]) >= 6


class Branching(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


class Repeating(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 3, 1)
        self.register_buffer("times", torch.tensor(2))

    def forward(self, x):
        for _ in range(int(self.times)):
            x = self.conv(x)
        return x


def test_a_layer_that_runs_twice_has_one_grid():
    weights = calibrated(Repeating(), X).plan.weights
    assert (len(weights), len(set(weights.values()))) == (2, 1)


def test_a_failed_capture_names_the_module_and_line():
    line = Branching.forward.__code__.co_firstlineno + 1
    with pytest.raises(qfuse.Error, match=rf"in module '1', at .*test_qat.py:{line}: .*data"):
        calibrated(nn.Sequential(nn.Conv2d(3, 3, 1), Branching()), X)
    with pytest.raises(qfuse.Error, match="no batches"):
        calibrate(prepare(Tangle()), [])


def test_adaround_survives_into_the_file(tmp_path):
    network, x = Tangle().eval(), images(1, 64).cumsum(3) / 2
    model = calibrated(network, x, weight_bits=4).eval()
    unseen = images(2, 16).cumsum(3) / 2
    truth, nearest = (each(unseen).detach().numpy() for each in (network, model))
    adaround(model, x.split(16), steps=150, batch_size=16)
    assert agreement(truth, model(unseen).detach().numpy()) > agreement(truth, nearest) + 3

    export(model, tmp_path / "m.onnx", unseen)
    scale = model.get_scales()[weight_grids(model)["inner"]]
    codes = (model.model.inner.weight / scale.view(-1, 1, 1, 1)).detach().numpy()
    assert any(
        c.shape == codes.shape and np.allclose(c, codes) for c in weight_codes(tmp_path / "m.onnx")
    )


def test_layers_that_come_out_quantized(tmp_path):
    plain = nn.Conv2d
    with quantized_layers(["Linear"]):
        model, single = Tangle().eval(), nn.Conv2d(3, 4, 1, per_channel=False)
    assert (nn.Conv2d, type(model.head)) == (plain, nn.Linear)
    model.load_state_dict(Tangle().state_dict())
    with pytest.raises(qfuse.Error, match="no ranges yet"):
        model(X)
    calibrate(model, [X])
    calibrate(single, [X])
    state = model.state_dict()
    shapes = [state[f"up._{kind}_quantizer._amax"].shape for kind in ("input", "weight")]
    assert (*shapes, single._weight_quantizer._amax.shape) == ((), (1, 16, 1, 1), ())

    with quantized_layers(["Linear"]):
        fresh = Tangle().eval()
    fresh.load_state_dict(state)
    assert torch.equal(fresh(X), model(X))
    fresh(X).sum().backward()
    assert fresh.stem.weight.grad.abs().sum() > 0
    with pytest.warns(UserWarning, match="not trained"):
        export(fresh, tmp_path / "m.onnx", X)
    assert (
        agreement(model(X).detach().numpy(), evaluate(onnx.load(tmp_path / "m.onnx"), X.numpy())[0])
        > 30
    )


def test_ranges_of_a_checkpoint_go_into_a_plan():
    model = calibrated(Tangle(), X, target="tensorrt")
    ranges = {
        "stem._input_quantizer._amax": torch.tensor(12.7),
        "stem._weight_quantizer._amax": torch.full((16, 1, 1, 1), 1.27),
    }
    load_amax(model, ranges)
    scales, stem = model.get_scales(), weight_grids(model)["stem"]
    assert scales[model.plan.operands["stem/conv2d#1:0"][0]].item() == pytest.approx(0.1)
    assert not model.plan.grids[stem].follows
    assert scales[stem].tolist() == pytest.approx([0.01] * 16)
    with pytest.raises(qfuse.Error, match="no _amax"):
        load_amax(model, Tangle().state_dict())
