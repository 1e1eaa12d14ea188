"""Writes a small detector as yolo.onnx, and inputs for it as samples.npy and x.npy.

The detector has YOLOv8's blocks and random weights. Its quantizers stand where NVIDIA's ModelOpt
puts them: on the input and the weight of each convolution.
"""

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from qat_network import Network, Tensor, evaluate

SIZE = 64
CLASSES = 12


def conv(net: Network, name: str, x: Tensor, channels: int, kernel: int, stride: int = 1) -> Tensor:
    """A convolution, a batch norm and a SiLU."""
    y = net.conv_bn(name, x, channels, kernel, stride).name
    gate = net.node("Sigmoid", f"{name}.sigmoid", [y])
    return Tensor(net.node("Mul", f"{name}.silu", [y, gate]), channels)


def c2f(net: Network, name: str, x: Tensor, channels: int) -> Tensor:
    """Splits the channels, runs a residual block on one half, and joins all three parts."""
    both = conv(net, f"{name}.cv1", x, channels, 1)
    kept, skip = (Tensor(f"{name}.half{index}", channels // 2) for index in range(2))
    halves = [kept.name, skip.name]
    net.nodes.append(helper.make_node("Split", [both.name], halves, f"{name}.split", axis=1))
    y = conv(net, f"{name}.m.cv1", skip, skip.channels, 3)
    y = conv(net, f"{name}.m.cv2", y, skip.channels, 3)
    y = Tensor(net.node("Add", f"{name}.m.add", [skip.name, y.name]), skip.channels)
    return conv(net, f"{name}.cv2", net.concat(f"{name}.concat", kept, skip, y), channels, 1)


def head(net: Network, x: Tensor) -> str:
    """Boxes in pixels and scores below 1, joined in one output."""

    def predict(name: str, channels: int) -> str:
        y = conv(net, f"{name}.cv", x, x.channels, 3)
        operands = [net.input(name, y), net.weight(name, channels, y.channels, 1, 1)]
        return net.node("Conv", name, operands)

    boxes = net.node("Mul", "boxes", [predict("box", 4), net.constant("pixels", SIZE)])
    scores = net.node("Sigmoid", "scores", [predict("class", CLASSES)])
    return net.node("Concat", "detections", [boxes, scores], axis=1)


def build(net: Network) -> onnx.ModelProto:
    x = conv(net, "stem", Tensor("images", 3), 16, 3, stride=2)
    fine = c2f(net, "stage1", conv(net, "down1", x, 32, 3, stride=2), 32)
    coarse = c2f(net, "stage2", conv(net, "down2", fine, 64, 3, stride=2), 64)
    doubled = net.node("Resize", "up", [coarse.name, "", net.constant("twice", [1, 1, 2, 2])])
    x = conv(net, "neck", net.concat("neck.concat", Tensor(doubled, 64), fine), 32, 1)
    shapes = {"images": [1, 3, SIZE, SIZE], head(net, x): [1, 4 + CLASSES, SIZE // 4, SIZE // 4]}
    source, sink = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
        for name, shape in shapes.items()
    )
    graph = helper.make_graph(net.nodes, "detector", [source], [sink], net.constants)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def make_model(samples: NDArray[np.float32]) -> onnx.ModelProto:
    """Each quantizer covers the largest magnitude that `samples` give its tensor."""
    plain = Network(None)
    probe = build(plain)
    observed = list(dict.fromkeys(plain.observed))
    probe.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in observed)
    peaks = np.max([[np.abs(y).max() for y in evaluate(probe, x[None])[1:]] for x in samples], 0)
    return build(Network(dict(zip(observed, peaks, strict=True))))


if __name__ == "__main__":
    images = np.random.default_rng(1).random((16, 3, SIZE, SIZE), np.float32)
    onnx.save(make_model(images), "yolo.onnx")
    np.save("samples.npy", images)
    np.save("x.npy", images[:1])
