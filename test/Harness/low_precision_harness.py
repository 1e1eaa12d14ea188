"""Small float models of matrix products, and their quantized forms as ONNX Runtime runs them."""

import numpy as np
import onnx

import qfuse
from onnx_harness import load, parse
from quantize_harness import normal
from runtime_harness import Optimized, relative_error

DEPTH, HIDDEN, WIDTH = 80, 96, 48
"""The first is no multiple of a block, so a last block is short."""


def tokens(seed, count=24):
    """Channels that are correlated and differ in size, as those of a transformer do."""
    mixing = normal(100, DEPTH, DEPTH) * np.float32(0.9) ** np.arange(DEPTH)[:, None]
    sizes = np.where(np.arange(DEPTH) % 13 == 0, 12, 1)
    return np.float32(normal(seed, count, 32, DEPTH) @ mixing * sizes / 4)


SEEN, UNSEEN = tokens(0), tokens(1, 4)


def gated(opset=17):
    """A norm's gain, two products that share their input, and a third with a bias."""
    return parse(
        f"""(float[N, 32, {DEPTH}] x) => (float[N, 32, {WIDTH}] y) {{
            h = Mul(x, gain)
            gate = MatMul(h, w1)
            up = MatMul(h, w2)
            active = Relu(gate)
            inner = Add(active, up)
            down = MatMul(inner, w3)
            y = Add(down, bias)
        }}""",
        opset,
        gain=1 + normal(1, DEPTH) / 8,
        w1=normal(2, DEPTH, HIDDEN) / 9,
        w2=normal(3, DEPTH, HIDDEN) / 9,
        w3=normal(4, HIDDEN, WIDTH) / 9,
        bias=normal(5, WIDTH),
    )


def evaluate(model, x=UNSEEN):
    return load(model).run(None, {"x": x})[0]


class Written:
    """A model after `command`, which is `qfuse.quantize` or `qfuse.optimize`."""

    def __init__(self, command, model, folder, **options):
        self.source, self.folder = model, folder
        self.path = folder / f"model{len(list(folder.glob('model*')))}.onnx"
        self.report = command(model, self.path, **options)
        self.model = onnx.load(self.path)
        onnx.checker.check_model(self.model)
        self.constants = {
            tensor.name: onnx.numpy_helper.to_array(tensor)
            for tensor in self.model.graph.initializer
        }

    def nodes(self, op_type):
        return [node for node in self.model.graph.node if node.op_type == op_type]

    def subjects(self, rule):
        return {edit.id.partition(":")[2] for edit in self.report.edits if edit.rule == rule}

    def error(self, x=UNSEEN):
        """By the file's own arithmetic."""
        return relative_error(evaluate(self.source, x), evaluate(self.path, x))

    @property
    def runtime(self):
        return Optimized(self.path, self.folder)

    def runtime_error(self, x=UNSEEN):
        return relative_error(evaluate(self.source, x), self.runtime.run(x)[0])


def quantize(model, folder, data=SEEN, **options):
    return Written(qfuse.quantize, model, folder, data=data, **options)


def optimize(model, folder, **options):
    return Written(qfuse.optimize, model, folder, **options)


def causes(model, target):
    return {finding.cause for finding in qfuse.explain(model, target=target).findings}
