"""Seeded random Q/DQ graphs, each with a bound on what qfuse's edits may do to its outputs.

All tensors are [1, C, 4, 4]. The bound follows the graph in the maximum norm: each op
multiplies the error of its inputs by its Lipschitz constant, and each edit adds what the
documentation allows it.
"""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from qat_network import evaluate

SIDE = 4
MAX_SCALE_GROWTH = 4  # max_lost_bits of the built-in targets


@dataclass
class Tensor:
    name: str
    channels: int
    sources: tuple = ()
    gain: float = 1
    sums: bool = False  # whether the errors of the sources add up
    rounds: bool = False  # whether folding may round it differently
    step: float = 0  # of its quantizer
    limits: tuple = ()  # the ends of that quantizer's range, unless they stand for a Relu


class RandomGraph:
    def __init__(self, seed, without=(), awkward=False):
        """`without` names ops and styles of quantizer to leave out.

        An `awkward` graph also has outlier channels, dead channels, int32 biases that an Add
        applies, and pools that round up. `error_bounds` does not hold for it.
        """
        self.seed, self.without, self.awkward = seed, without, awkward
        self.x = np.random.default_rng(seed).standard_normal((1, 3, SIDE, SIDE), np.float32)
        # Built twice: without quantizers to measure ranges, then with them.
        self.values = None
        self.build()
        self.values = self.measure()
        self.build()
        self.values = self.measure()

    def measure(self):
        probe = onnx.ModelProto()
        probe.CopyFrom(self.model)
        names = [t.name for t in self.tensors[1:]]
        del probe.graph.output[:]
        probe.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
        return {"x": self.x} | dict(zip(names, evaluate(probe, self.x), strict=True))

    def build(self):
        self.random = np.random.default_rng([self.seed, 1])
        self.opset = self.choose(11, 13, 13, 17, 21)
        self.nodes, self.constants, self.tensors = [], [], [Tensor("x", 3)]
        steps = [self.layer] * 3 + [self.concat, self.add, self.pair] * 2
        steps += [self.norm, self.activation, self.pool, self.split, self.move, self.maximum]
        steps += [self.product, self.ceil_pool] * self.awkward
        for _ in range(self.random.integers(2, 9)):
            y = self.choose(*steps)(self.pick())
            if self.chance(0.3):
                self.pair(y)

        read = {source.name for t in self.tensors for source in t.sources}
        self.outputs = [t for t in self.tensors[1:] if t.name not in read or self.chance(0.04)]
        ends = [
            [helper.make_tensor_value_info(t.name, 1, [1, t.channels, SIDE, SIDE]) for t in tensors]
            for tensors in (self.tensors[:1], self.outputs)
        ]
        graph = helper.make_graph(self.nodes, "random", *ends, self.constants)
        opsets = [helper.make_opsetid("", self.opset)]
        self.model = helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def chance(self, probability):
        return self.random.random() < probability

    def choose(self, *options):
        options = [o for o in options if getattr(o, "__name__", o) not in self.without]
        return options[self.random.integers(len(options))]

    def pick(self, channels=None):
        fitting = [t for t in self.tensors if channels in (None, t.channels)]
        return fitting[-1] if self.chance(0.5) else self.choose(*fitting)

    def constant(self, value, dtype=np.float32):
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def integers(self, *values):
        return self.constant(values, np.int64)

    def node(self, kind, *inputs, name=None, **attributes):
        name = name or f"n{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def emit(self, kind, inputs, sources, attributes=None, channels=None, **properties):
        name = self.node(kind, *inputs, name=f"t{len(self.tensors)}", **(attributes or {}))
        self.tensors.append(Tensor(name, channels or sources[0].channels, sources, **properties))
        return self.tensors[-1]

    def pair(self, x):
        style = self.choose(*["signed"] * 5, "unsigned", "relu", "narrow", "per-axis")
        margin = self.choose(1.0, 1.0, 1.3, 2.0, 0.9)
        if self.values is None:
            return self.emit("Relu" if style == "relu" else "Identity", [x.name], (x,))

        values = self.values[x.name]
        low, high = min(values.min(), 0) * margin, max(values.max(), 0.1) * margin
        scale, zero, dtype, axis = max(-low, high) / 127, 0, np.int8, {}
        if style == "unsigned":
            low -= 0.05 * high
            scale, dtype = (high - low) / 255, np.uint8
            zero = min(round(-low / scale), 254)
        elif style == "relu":
            scale, zero = high / 255, -128
        elif style == "per-axis" and self.opset >= 13:
            scale, zero, axis = scale * np.linspace(1, 2, x.channels), [0] * x.channels, {"axis": 1}
        grid = self.constant(scale), self.constant(zero, dtype)
        codes = self.node("QuantizeLinear", x.name, *grid, **axis)
        if style == "narrow" and self.opset >= 13:
            codes = self.node("Clip", codes, self.constant(-127, dtype), self.constant(127, dtype))
        ends = (np.array([np.iinfo(dtype).min, np.iinfo(dtype).max]) - np.max(zero)) * np.min(scale)
        limits = (-np.inf if style == "relu" else ends[0], ends[1])
        return self.emit(
            "DequantizeLinear", [codes, *grid], (x,), axis, step=np.max(scale), limits=limits
        )

    def layer(self, x):
        x = self.pair(x) if self.chance(0.8) or "float" in self.without else x
        channels, kernel = self.choose(2, 3, 3, 4), self.choose(1, 1, 3)
        weight = self.random.normal(size=(channels, x.channels, kernel, kernel)) ** 3
        weight *= 1.5 / np.abs(weight).sum((1, 2, 3), keepdims=True)
        if self.awkward:
            weight[0] *= self.choose(1, 1, 30, 1e-7, 0)
        per_axis = self.opset >= 13 and self.chance(0.7)
        scale = np.maximum(np.abs(weight).max((1, 2, 3) if per_axis else None), 1e-9) / 127
        codes = np.round(weight / np.reshape(scale, (-1, 1, 1, 1)))
        axis = {"axis": 0} if per_axis else {}
        grid = self.constant(scale), self.constant(np.zeros_like(scale), np.int8)
        form = self.choose("float", "pair", "pair", "codes")
        name = self.constant(codes, np.int8) if form == "codes" else self.constant(weight)
        if form == "pair":
            name = self.node("QuantizeLinear", name, *grid, **axis)
        if form != "float":
            name = self.node("DequantizeLinear", name, *grid, **axis)

        inputs, bias, storage = (
            [x.name, name],
            self.random.normal(0, 0.3, channels),
            self.chance(0.3),
        )
        sums = np.float32(x.step) * np.float32(scale)
        if storage and x.step and np.all(np.abs(bias) < 2**30 * sums):
            parts = self.constant(np.round(bias / sums), np.int32), self.constant(sums)
            inputs.append(self.node("DequantizeLinear", *parts, **axis))
        else:
            inputs.append(self.constant(bias))
        y = self.emit("Conv", inputs, (x,), {"pads": [kernel // 2] * 4}, channels, gain=1.7)
        y.rounds = True
        y = self.norm(y) if self.chance(0.6) else y
        return self.activation(y) if self.chance(0.6) else y

    def product(self, x):
        x, weight = self.pair(x), self.random.integers(-127, 128, (SIDE, SIDE))
        scale, bias = np.float32(0.003), self.random.normal(0, 0.3, SIDE)
        grid = self.constant(scale), self.constant(0, np.int8)
        name = self.node("DequantizeLinear", self.constant(weight, np.int8), *grid)
        y = self.emit("MatMul", [x.name, name], (x,))
        sums = np.float32(x.step or 0.01) * scale
        parts = self.constant(np.round(bias / sums), np.int32), self.constant(sums)
        return self.emit("Add", [y.name, self.node("DequantizeLinear", *parts)], (y,))

    def ceil_pool(self, x):
        """From 4 x 4 to 2 x 2 with a last window that hangs over, and back."""
        kind = self.choose("MaxPool", "AveragePool")
        window = {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1}
        window |= {"count_include_pad": self.choose(0, 1)} if kind == "AveragePool" else {}
        small = self.node(kind, x.name, **window)
        return self.emit("Resize", [small, self.constant([]), self.constant([1, 1, 2, 2])], (x,))

    def norm(self, x):
        gamma = self.random.uniform(0.5, 1, x.channels) * self.random.choice(
            [1, 1, -1, 0], x.channels
        )
        beta, mean = self.random.normal(0, 0.3, (2, x.channels))
        if self.chance(0.25):
            y = self.emit("Mul", [x.name, self.constant(gamma[:, None, None])], (x,), rounds=True)
            shift = self.constant(beta[:, None, None])
            return self.emit(self.choose("Add", "Sub"), [shift, y.name], (y,), rounds=True)
        parameters = map(self.constant, (gamma, beta, mean, self.random.uniform(1, 2, x.channels)))
        return self.emit("BatchNormalization", [x.name, *parameters], (x,), rounds=True)

    def activation(self, x):
        kind = self.choose("Relu", "Relu", "Clip", "SiLU", "Tanh", "LeakyRelu")
        if kind == "SiLU":
            return self.emit("Mul", [x.name, self.node("Sigmoid", x.name)], (x,), gain=1.1)
        bounds = [self.constant(self.choose(0, -0.4)), self.constant(1.5)] if kind == "Clip" else []
        return self.emit(kind, [x.name, *bounds], (x,))

    def pool(self, x):
        window = {"kernel_shape": [2, 2], "pads": [0, 0, 1, 1]}
        return self.emit(self.choose("MaxPool", "MaxPool", "AveragePool"), [x.name], (x,), window)

    def concat(self, x):
        parts = (x, *(self.pick() for _ in range(self.choose(1, 1, 2))))
        channels = sum(part.channels for part in parts)
        y = self.emit("Concat", [part.name for part in parts], parts, {"axis": 1}, channels)
        return self.pair(y) if self.chance(0.6) else y

    def split(self, x):
        if x.channels < 2:
            return self.move(x)
        sizes = [x.channels // 2, x.channels - x.channels // 2]
        parts = [Tensor(f"t{len(self.tensors) + i}", size, (x,)) for i, size in enumerate(sizes)]
        inputs, split = (
            ([self.integers(*sizes)], {}) if self.opset >= 13 else ([], {"split": sizes})
        )
        names = [part.name for part in parts]
        self.nodes.append(helper.make_node("Split", [x.name, *inputs], names, axis=1, **split))
        self.tensors += parts
        return self.pair(parts[0]) if self.chance(0.6) else parts[0]

    def add(self, x):
        other = self.pick(x.channels)
        return self.emit("Add", [x.name, other.name], (x, other), sums=True)

    def maximum(self, x):
        other = self.pick(x.channels)
        return self.emit(self.choose("Max", "Min"), [x.name, other.name], (x, other))

    def move(self, x):
        kind = self.choose("Transpose", "Reshape", "Pad", "Resize", "Gather")
        if kind == "Transpose":
            return self.emit(kind, [x.name], (x,), {"perm": [0, 1, 3, 2]})
        if kind == "Gather":
            return self.emit(kind, [x.name, self.integers(3, 0, 0, 1)], (x,), {"axis": 3})
        if kind == "Reshape":
            turned = self.node("Transpose", x.name, perm=[0, 2, 1, 3])
            return self.emit(kind, [turned, self.integers(1, -1, SIDE, SIDE)], (x,))
        if kind == "Pad":
            pads, fill = self.integers(0, 0, 1, 0, 0, 0, 0, 1), self.constant(self.choose(0, 0.3))
            larger = self.node(kind, x.name, pads, fill, mode=self.choose("constant", "edge"))
        else:
            larger = self.node(kind, x.name, self.constant([]), self.constant([1, 1, 2, 2]))
        crop = self.integers(0, 1), self.integers(4, 5), self.integers(2, 3)
        return self.emit("Slice", [larger, *crop], (x,))

    def overshoot(self, pair):
        """How far the quantizer's input lies outside its range."""
        values = self.values[pair.sources[0].name]
        return max(pair.limits[0] - values.min(), values.max() - pair.limits[1], 0)

    def error_bounds(self, edits, rounding=False):
        """The most that `edits`, and other `rounding` in the layers, may change each output by."""
        rounding |= any(edit.kind == "rounding" for edit in edits)
        growth = MAX_SCALE_GROWTH if any(edit.rule == "unify-scales" for edit in edits) else 1
        placed = {n for e in edits if e.rule.startswith("quantize-") for n in e.nodes}
        pairs = [t for t in self.tensors if t.step]
        # A placed quantizer takes a trained grid, or one from the bounds of Clip or Tanh.
        placement = max((growth * t.step / 2 + self.overshoot(t) for t in pairs), default=0)
        placement = max(placement, growth * 1.5 / 127 / 2)
        # Or one as wide as those of a sum and its other addend together.
        placement *= 1 + any("other addend" in edit.reason for edit in edits)

        errors = {"x": 0.0}
        for t in self.tensors[1:]:
            inputs = [errors[source.name] + placement * (t.name in placed) for source in t.sources]
            error = t.gain * (sum(inputs) if t.sums else max(inputs))
            if t.rounds and (rounding or error):
                # Float rounding, and half a step of an int32 bias.
                error += 2e-5 * (1 + np.abs(self.values[t.name]).max())
                error += any(e.rule == "rescale-bias" for e in edits) * placement * 1.5 / 127
            if t.step and growth > 1:
                error += (1 + growth) * t.step / 2 + self.overshoot(t)
            elif t.step and error:
                error += t.step
            errors[t.name] = error * 1.001 + (error > 0) * 1e-6
        return [errors[t.name] for t in self.outputs]
