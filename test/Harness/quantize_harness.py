"""Small float models, and `qfuse.quantize` judged by ONNX Runtime."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

import qfuse
from onnx_harness import load, parse
from qat_network import agreement


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


IMAGES = normal(0, 24, 3, 8, 8)
HELD_BACK = IMAGES[3::4]
"""Those that judge a result, and do not calibrate."""


def small_cnn(batch="N", opset=17):
    return parse(
        f"""(float[{batch}, 3, 8, 8] x) => (float[{batch}, 5] y) {{
            c1 = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
            r1 = Relu(c1)
            c2 = Conv<pads = [1, 1, 1, 1]>(r1, w2)
            sum = Add(c2, r1)
            r2 = Relu(sum)
            pool = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r2)
            flat = Flatten(pool)
            y = Gemm<transB = 1>(flat, w3, b3)
        }}""",
        opset,
        w1=normal(1, 8, 3, 3, 3) / 5,
        b1=normal(2, 8) / 5,
        w2=normal(3, 8, 8, 3, 3) / 8,
        w3=normal(4, 5, 128) / 11,
        b3=normal(5, 5),
    )


def detector():
    """Boxes in pixels beside scores below 1, in one output."""
    return parse(
        """(float[N, 3, 8, 8] x) => (float[N, 64, 10] y) {
            raw = Conv(x, w1)
            boxes = Mul(raw, pixels)
            logits = Conv(x, w2)
            scores = Sigmoid(logits)
            both = Concat<axis = 1>(boxes, scores)
            flat = Reshape(both, shape)
            y = Transpose<perm = [0, 2, 1]>(flat)
        }""",
        w1=normal(1, 4, 3, 1, 1),
        w2=normal(2, 6, 3, 1, 1),
        pixels=np.float32(100),
        shape=np.int64([-1, 10, 64]),
    )


UNEVEN = np.float32(4.0) ** np.linspace(-2, 1, 8, dtype=np.float32)


def uneven(activation, groups=1):
    """The channels between two convolutions differ in size by a factor of 64."""
    second = normal(3, 8, 8, 3, 3) / UNEVEN[:, None, None]
    return parse(
        f"""(float[N, 3, 8, 8] x) => (float[N, 8, H, W] y) {{
            a = Conv(x, w1, b1)
            b = {activation}
            y = Conv<pads = [1, 1, 1, 1], group = {groups}>(b, w2)
        }}""",
        w1=normal(1, 8, 3, 1, 1) * UNEVEN[:, None, None, None] / 8,
        b1=normal(2, 8) * UNEVEN / 8,
        w2=second if groups == 1 else np.concatenate([second[:4, :4], second[4:, 4:]]),
        zero=np.float32(0),
        six=np.float32(6),
    )


def save(model, folder, name="float.onnx"):
    onnx.save(model, folder / name)
    return folder / name


@dataclass
class Quantized:
    source: Path
    path: Path
    report: qfuse.Report

    def subjects(self, rule):
        return {e.id.partition(":")[2] for e in self.report.edits if e.rule == rule}

    def refusal(self, id):
        return " ".join(entry.reason for entry in self.report.refusals if entry.id == id)

    def outputs(self, x):
        """The first output of the given model, and that of the written one."""
        return [load(path).run(None, {"x": x})[0] for path in (self.source, self.path)]

    def decibels(self, x):
        return agreement(*(y.astype(np.float32) for y in self.outputs(x)))

    @property
    def grids(self):
        """Scale and zero point by the name of each quantized tensor and stored constant."""
        graph = onnx.load(self.path).graph
        constants = {
            tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer
        }
        return {
            node.input[0]: (constants[node.input[1]], constants[node.input[2]])
            for node in graph.node
            if node.op_type == "QuantizeLinear"
            or (node.op_type == "DequantizeLinear" and node.input[0] in constants)
        }


def quantize(model, folder, data=IMAGES, **options):
    """For the target that adds nothing to the recipe, unless another is given."""
    source = save(model, folder) if isinstance(model, onnx.ModelProto) else model
    options = {"target": "generic"} | options
    report = qfuse.quantize(source, folder / "int8.onnx", data, **options)
    onnx.checker.check_model(folder / "int8.onnx", full_check=True)
    return Quantized(source, folder / "int8.onnx", report)
