"""Training, evaluation and the exported file have the same quantizers, in seeded random modules."""

import os
import random

import pytest
import torch
from torch import nn

from qfuse.torch import export
from torch_harness import Spy, assert_layers_agree, calibrated, error

FIRST, LAST = map(int, os.environ.get("QFUSE_RANDOM_MODULES", "0:12").split(":"))

STEPS = {
    "layer": lambda net, layer, a, b: layer(a),
    "residual": lambda net, layer, a, b: net.relu(layer(a) + b),
    "relu": lambda net, layer, a, b: net.relu(a),
    "in place": lambda net, layer, a, b: layer(a).add_(b).relu_(),
    "changes an alias": lambda net, layer, a, b: net.dropout(a).view(-1).mul_(0.5).view_as(a) + b,
    "changes a part": lambda net, layer, a, b: (a[:, :2].tanh_(), layer(a))[1],
    "view": lambda net, layer, a, b: layer(a.transpose(2, 3)),
    "concat": lambda net, layer, a, b: layer(torch.cat([a[:, :2], b[:, 2:]], 1)),
}
TRAINING_STEPS = {
    "side branch": lambda net, layer, a: (net.relu(layer(net.relu(a * 9) + a)), a)[1],
    "own head": lambda net, layer, a: (net.relu(net.aux(a)), a)[1],
    "drop path": lambda net, layer, a: a * torch.ones(len(a), 1, 1, 1),
    "copy": lambda net, layer, a: a.clone(),
}
"""Each leaves the values as they are."""


class RandomModule(nn.Module):
    def __init__(self, seed):
        super().__init__()
        torch.manual_seed(seed)
        draw = random.Random(seed)
        self.first, self.last, self.aux, *layers = (nn.Conv2d(4, 4, 3, padding=1) for _ in range(6))
        self.layers, self.relu, self.dropout = nn.ModuleList(layers), nn.ReLU(), nn.Dropout(0)
        self.steps = [
            (
                draw.choice([*STEPS]),
                draw.choice([*TRAINING_STEPS, None]),
                draw.randrange(3),
                draw.randint(0, i),
            )
            for i in range(draw.randint(4, 9))
        ]

    def forward(self, x):
        tensors = [self.first(x)]
        for step, extra, layer, other in self.steps:
            if extra and self.training:
                tensors[-1] = TRAINING_STEPS[extra](self, self.layers[layer], tensors[-1])
            tensors.append(STEPS[step](self, self.layers[layer], tensors[-1], tensors[other]))
        return self.last(tensors[-1])


def list_roundings(model, x):
    seen = set()

    def note(name, operand):
        if name in model.plan.operands or name in model.plan.weights:
            seen.add((name, operand.detach().numpy().tobytes()))
        return operand

    return Spy(model, note).run((x,), {}), seen


@pytest.mark.filterwarnings("ignore:.*(runs in float|not trained)")
@pytest.mark.parametrize("seed", range(FIRST, LAST))
def test_all_modes_have_the_same_quantizers(seed, tmp_path):
    network, x = RandomModule(seed).eval(), torch.randn(4, 4, 6, 6)
    model = calibrated(network, x, target=["cuda", "tensorrt", "onnxruntime"][seed % 3])
    with torch.no_grad():
        y, evaluated = list_roundings(model.eval(), x)
        trained_y, trained = list_roundings(model.train(), x)
        assert evaluated <= trained
        assert torch.equal(y, trained_y) and torch.equal(y, model(x))
        assert 0 < error(network(x), y) < 0.15
    report = export(model, tmp_path / "m.onnx", x)
    assert report.after.float_anchors == 0
    if all(edit.kind != "requantizing" for edit in report.edits):
        assert assert_layers_agree(model, tmp_path / "m.onnx", x) >= 2
