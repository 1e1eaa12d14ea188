"""Small networks to train, and the comparison of an exported file with its model."""

import numpy as np
import onnx
import onnxruntime
import torch
from torch import nn
from torch.nn import functional

import qfuse.torch
from qfuse.torch._passes import Pass
from qfuse.torch._quantizing import Quantizing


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


class Spy(Quantizing):
    """Shows `visit(name, x)` each operand, rounded or not, and goes on with its result."""

    def __init__(self, model, visit):
        super().__init__(model.model, model.plan, model.scales, model.zero_points)
        self.show = visit

    def visit(self, call, site):
        return Pass.visit(self, call, site)

    def visit_operand(self, name, x):
        return self.show(name, super().visit_operand(name, x))


def open_plainly(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def run_file(path, *inputs):
    session = open_plainly(onnx.load(path))
    names = [given.name for given in session.get_inputs()]
    feed = {name: x.numpy() for name, x in zip(names, inputs, strict=True)}
    return torch.from_numpy(session.run(None, feed)[0])


def error(wanted, got):
    return float(((wanted - got).norm() / wanted.norm()).detach())


def assert_layers_agree(model, path, *inputs):
    """What each node of the file reads as codes is within a step of the model's, which then goes
    on with the file's values. Returns how many tensors that are."""
    exported = onnx.load(path)
    stored = {tensor.name: tensor for tensor in exported.graph.initializer}
    # For TensorRT, each move has a pair of its own.
    computed = {
        name
        for node in exported.graph.node
        if node.op_type not in ("Reshape", "Slice", "Split", "Transpose")
        for name in node.input
    }
    steps = {
        node.output[0]: float(onnx.numpy_helper.to_array(stored[node.input[1]]))
        for node in exported.graph.node
        if node.op_type == "DequantizeLinear"
        and node.input[0] not in stored
        and node.output[0] in computed
    }
    names = list(steps)
    count = len(exported.graph.output)
    exported.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = open_plainly(exported)
    feed = {given.name: x.numpy() for given, x in zip(session.get_inputs(), inputs, strict=True)}
    outputs = list(map(torch.from_numpy, session.run(None, feed)))
    theirs, seen = dict(zip(names, outputs[count:], strict=True)), set()

    def compare(name, own):
        # Repair renames and merges quantizers, so a tensor is found by its values.
        result = own
        for key, y in theirs.items():
            if y.numel() == own.numel():
                apart = (y.view(own.shape) - own).abs() / steps[key]
                if apart.max() < 1.01 and (apart < 1e-3).float().mean() > 0.9:
                    seen.add(key)
                    result = y.view(own.shape).clone() if apart.max() > 1e-3 else result
        return result

    with torch.no_grad():
        model.eval()
        result = Spy(model, compare).run(inputs, {})
    assert set(names) - seen == set()
    result = result if isinstance(result, torch.Tensor) else result[0]
    np.testing.assert_allclose(result, outputs[0], atol=1e-4 * outputs[0].abs().max().item())
    return len(seen)
