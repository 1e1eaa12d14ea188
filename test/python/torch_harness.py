"""Small networks to train, and the comparison of an exported file with its model."""

from contextlib import contextmanager

import numpy as np
import onnx
import onnxruntime
import torch
from torch import nn
from torch.nn import functional

import qfuse.torch
from qfuse.torch._model import Quantizing


class Tangle(nn.Module):
    """A residual sum, a concat, a transposed convolution and functional activations."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.stem, self.norm = nn.Conv2d(3, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16)
        self.inner, self.down = nn.Conv2d(16, 16, 3, padding=1), nn.Conv2d(16, 8, 3, 2, 1)
        self.up, self.mix = nn.ConvTranspose2d(8, 16, 2, 2), nn.Conv2d(32, 8, 1)
        self.head = nn.Linear(8, 5)
        nn.init.uniform_(self.norm.weight, -1, 1)

    def forward(self, x):
        x = functional.relu(self.norm(self.stem(x)), inplace=True)
        y = self.inner(x)
        y += x
        y = y.relu()
        grown = self.up(functional.silu(self.down(y))) * 4
        x = torch.relu(self.mix(torch.cat([y, grown], 1)))
        return self.head(functional.adaptive_avg_pool2d(x, 1).view(len(x), -1))


def images(seed, count=4, side=8):
    return torch.randn(count, 3, side, side, generator=torch.Generator().manual_seed(seed))


def calibrated(model, x, **options):
    prepared = qfuse.torch.prepare(model, **options)
    qfuse.torch.calibrate(prepared, [x])
    return prepared


def train(model, x, steps=2, rate=1e-3):
    """Returns the losses."""
    optimizer, losses = torch.optim.SGD(model.train().parameters(), rate), []
    for _ in range(steps):
        optimizer.zero_grad()
        y = model(x)
        loss = ((y - 1) / (y.detach().abs().mean() + 1)).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


@contextmanager
def replacing(quantize):
    original = Quantizing.quantize
    Quantizing.quantize = lambda self, *args, **kwargs: quantize(self, original, *args, **kwargs)
    try:
        yield
    finally:
        Quantizing.quantize = original


def assert_layers_agree(model, path, x):
    """Each quantizer of `model` is within a step of the file's, whose values then go on.

    Returns how many there are.
    """
    exported = onnx.load(path)
    names = [n.output[0] for n in exported.graph.node if n.op_type == "QuantizeLinear"]
    exported.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(exported.SerializeToString(), options)
    y, *codes = session.run(None, {session.get_inputs()[0].name: x.numpy()})
    by_name, seen = dict(zip(names, codes, strict=True)), set()

    def compare(self, original, name, index, *args, **kwargs):
        own = original(self, name, index, *args, **kwargs)
        if index is None or name in self.plan.weights:
            return own
        (key,) = {f"{name}/result/codes", f"{name}/operand/codes"} & by_name.keys() or [None]
        if key is None:
            # Equal quantizers of one tensor have been merged.
            return own
        seen.add(key)
        steps = torch.from_numpy(np.float32(by_name[key])) - self.plan.grids[index].zero_point
        assert (own / self.scales[index] - steps).abs().max() < 1.01, name
        return steps * self.scales[index]

    with replacing(compare), torch.no_grad():
        result = model.eval()(x)
    assert seen == set(names)
    np.testing.assert_allclose(result, y, atol=1e-4 * np.abs(y).max())
    return len(seen)
