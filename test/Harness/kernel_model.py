"""Builds a model as MLIR text, and computes what each tensor must hold as it goes."""

from dataclasses import dataclass, replace

import numpy as np
import onnx
import onnxruntime

import kernel_reference as reference
from kernel_reference import Grid, ScaledSum, Window, f32

ELEMENTS = {"float32": "f32", "int8": "i8", "uint8": "ui8", "int32": "i32"}


@dataclass
class Tensor:
    name: str
    value: np.ndarray
    grid: Grid | None
    # What ONNX Runtime computes from the same inputs of the kernel.
    peer: np.ndarray
    exact: bool = True
    scaled_sum: ScaledSum | None = None

    @property
    def shape(self):
        return self.value.shape

    @property
    def type(self):
        return tensor_type(self.value, self.grid)


def number(value):
    return f"{float(f32(value)):.17e}"


def tensor_type(value, grid=None):
    element = ELEMENTS[value.dtype.name]
    if grid:
        pairs = np.broadcast(grid.scale, grid.zero)
        scales = ", ".join(f"{number(scale)}:{zero}" for scale, zero in pairs)
        scales = f", {scales}" if grid.axis is None else f":{grid.axis}, {{{scales}}}"
        element = f"!quant.uniform<{element.replace('ui', 'u')}:f32{scales}>"
    return f"tensor<{'x'.join([*map(str, value.shape), element])}>"


def run_node(op_type, *inputs, **attributes):
    """The result of one node in ONNX Runtime."""
    names = [f"x{i}" for i in range(len(inputs))]
    constants = map(onnx.numpy_helper.from_array, map(np.asarray, inputs), names)
    node = onnx.helper.make_node(op_type, names, ["y"], **attributes)
    graph = onnx.helper.make_graph([node], "g", [], [onnx.ValueInfoProto(name="y")], constants)
    opsets = [onnx.helper.make_opsetid("", 22)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {})[0]


def run_cast(op_type, value, grid):
    zero = np.broadcast_to(grid.zero, np.shape(grid.scale)).astype(grid.dtype)
    return run_node(op_type, value, f32(grid.scale), zero, axis=grid.axis)


def window(kernel, strides=1, dilations=1, pads=0, ceil=False):
    def spread(values, count):
        return tuple(int(value) for value in np.broadcast_to(values, count))

    rank = len(kernel)
    sizes = [spread(values, rank) for values in (kernel, strides, dilations)]
    return Window(*sizes, spread(pads, 2 * rank), ceil)


def window_syntax(w):
    return (
        f"window <{list(w.kernel)} strides {list(w.strides)} dilations {list(w.dilations)}"
        f" pads {list(w.pads)}{', ceil' * w.ceil}>"
    )


def window_attributes(w):
    return {"kernel_shape": w.kernel, "strides": w.strides, "dilations": w.dilations} | {
        "pads": w.pads
    }


class Model:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.inputs, self.outputs = [], []
        # The results of all supergroups.
        self.results = []
        self.lines = self.top = []
        self.count = 0
        # While a supergroup is open: its arguments by their outer names, and its own names.
        self.captured, self.local = None, set()
        self.has_anchor = False

    def text(self):
        def declare(tensor, name):
            return f'{tensor.type} {{qfuse.id = "{name}"}}'

        arguments = ", ".join(f"%{x.name}: {declare(x, x.name)}" for x in self.inputs)
        results = ", ".join(declare(y, f"y{i}") for i, y in enumerate(self.outputs))
        names = ", ".join(f"%{y.name}" for y in self.outputs)
        types = ", ".join(y.type for y in self.outputs)
        body = "\n".join([*self.top, f"return {names} : {types}"])
        return f"func.func @main({arguments}) -> ({results}) {{\n{body}\n}}\n"

    def tensor(self, value, grid=None, peer=None, **fields):
        self.count += 1
        value = np.asarray(value)
        return Tensor(f"v{self.count}", value, grid, value if peer is None else peer, **fields)

    def sample(self, shape, grid=None):
        if not grid:
            return np.asarray(self.random.normal(0, 2, shape), f32)
        limits = np.iinfo(grid.dtype)
        return self.random.integers(limits.min, limits.max, shape, grid.dtype, endpoint=True)

    def input(self, shape, grid=None):
        self.inputs.append(self.tensor(self.sample(shape, grid), grid))
        return self.inputs[-1]

    def output(self, *tensors):
        self.outputs += tensors

    def constant(self, value, grid=None):
        result = self.tensor(value, grid)
        data = f'dense<"0x{result.value.tobytes().hex()}"> : {tensor_type(result.value)}'
        self.top.append(
            f"%{result.name} = qfuse.constant {data}" + f" as {result.type}" * bool(grid)
        )
        return result

    def use(self, tensor):
        if self.captured is None or tensor.name in self.local:
            return f"%{tensor.name}"
        self.captured[tensor.name] = tensor
        return f"%in_{tensor.name}"

    def op(self, name, operands, result, syntax=""):
        first = operands[0].type
        if name in ("conv", "conv_transpose", "matmul", "concat", "add", "sub", "mul", "div"):
            types = f"({', '.join(x.type for x in operands)}) -> {result.type}"
        elif name.endswith(("quantize", "pool", "reshape", "transpose", "pad", "reinterpret")):
            types = f"{first} to {result.type}"
        else:
            types = first
        uses = ", ".join(map(self.use, operands))
        self.lines.append(f"%{result.name} = qfuse.{name} {uses} {syntax} : {types}")
        self.local.add(result.name)
        result.exact &= all(x.exact for x in operands)
        return result

    def group(self, build):
        """A supergroup of the ops that `build` adds, which yields the tensors it returns."""
        self.lines, self.captured, self.local = [], {}, set()
        inner = build()
        yielded = inner if isinstance(inner, tuple) else (inner,)
        outer = tuple(self.tensor(y.value, y.grid, exact=y.exact) for y in yielded)
        types = ", ".join(y.type for y in yielded)
        arguments = ", ".join(
            f"%in_{x.name} = %{x.name} : {x.type}" for x in self.captured.values()
        )
        names = ", ".join(f"%{y.name}" for y in outer)
        self.top += [f"{names} = qfuse.supergroup({arguments}) -> ({types}) {{", *self.lines]
        self.top += [f"qfuse.yield {', '.join(map(self.use, yielded))} : {types}", "}"]
        self.results += yielded
        self.lines, self.captured, self.has_anchor = self.top, None, False
        return outer if isinstance(inner, tuple) else outer[0]

    def dequantize(self, x):
        peer = run_cast("DequantizeLinear", x.peer, x.grid)
        return self.op("dequantize", [x], self.tensor(x.grid.dequantize(x.value), None, peer))

    def quantize(self, x, grid, shared=False):
        """`shared` says that something else reads `x`, or a value that it is a clamp of."""
        if x.scaled_sum and not shared and grid.axis is None:
            codes = x.scaled_sum.requantize(grid)
        elif self.has_anchor:
            codes = grid.saturate(x.value * grid.along(f32(1) / f32(grid.scale), x.value.ndim))
        else:
            codes = grid.quantize(x.value)
        peer = run_cast("QuantizeLinear", x.peer, grid)
        return self.op("quantize", [x], self.tensor(codes, grid, peer))

    def anchor(self, scaled_sum, peer):
        self.has_anchor = True
        return self.tensor(scaled_sum.divided(1), None, peer, scaled_sum=scaled_sum)

    def conv(self, x, w, bias, window, groups=1):
        operands = [self.dequantize(x), self.dequantize(w), *([bias] if bias else [])]
        shape = [-1] + [1] * len(window.kernel)
        scaled_sum = ScaledSum(
            reference.convolve(x.grid.centered(x.value), w.grid.centered(w.value), window, groups),
            np.float64(f32(x.grid.scale)) * np.float64(f32(w.grid.scale)).reshape(shape),
            np.float64(bias.value if bias else 0).reshape(shape),
        )
        peers = [operand.peer for operand in operands]
        peer = run_node("Conv", *peers, group=groups, **window_attributes(window))
        syntax = f"{window_syntax(window)} groups {groups}"
        return self.op("conv", operands, self.anchor(scaled_sum, peer), syntax)

    def conv_transpose(self, x, w, window, groups, extra):
        operands = [self.dequantize(x), self.dequantize(w)]
        attributes = window_attributes(window) | {"group": groups, "output_padding": extra}
        peer = run_node("ConvTranspose", *(operand.peer for operand in operands), **attributes)
        a, b = (t.grid.centered(t.value) for t in (x, w))
        scales = np.resize(np.float64(f32(w.grid.scale)), peer.shape[1])
        scaled_sum = ScaledSum(
            reference.convolve_transposed(a, b, window, groups, peer.shape[2:]),
            np.float64(f32(x.grid.scale)) * scales.reshape([-1] + [1] * len(extra)),
            0,
        )
        syntax = f"{window_syntax(window)} groups {groups} output_padding {extra}"
        return self.op("conv_transpose", operands, self.anchor(scaled_sum, peer), syntax)

    def float_layer(self, name, x, w, window=None, groups=1):
        """One whose sums are in no specified order, so that ONNX Runtime is the reference."""
        attributes = window_attributes(window) | {"group": groups} if window else {}
        op_type = {"conv": "Conv", "conv_transpose": "ConvTranspose", "matmul": "MatMul"}[name]
        result = self.tensor(run_node(op_type, x.value, w.value, **attributes), exact=False)
        return self.op(
            name, [x, w], result, f"{window_syntax(window)} groups {groups}" if window else ""
        )

    def foreign(self, operands, result, syntax):
        """An `opaque` or a `pick`, whose `syntax` has {} for its operands."""
        uses, types = ", ".join(map(self.use, operands)), ", ".join(x.type for x in operands)
        self.top.append(
            f"%{result.name} = qfuse.{syntax.replace('{}', uses)} : ({types}) -> {result.type}"
        )
        return result

    def normalize(self, op_type, operands, norm, **attributes):
        value = run_node(op_type, *(x.value for x in operands), **attributes)
        syntax = f'opaque "{op_type}"({{}}) {{qfuse.norm = #qfuse.norm<{norm}>}}'
        return self.foreign(operands, self.tensor(value, exact=False), syntax)

    def softmax(self, x, axis):
        return self.normalize("Softmax", [x], f"softmax from {axis} to {axis}", axis=axis)

    def layer_norm(self, x, axis):
        operands = [x, *(self.constant(self.sample(x.shape[axis:]) / 4) for _ in range(2))]
        norm = f"layer from {axis} to {len(x.shape) - 1} epsilon 0.125 : f32"
        return self.normalize("LayerNormalization", operands, norm, axis=axis, epsilon=0.125)

    def gather(self, x, indices):
        """`indices` has a list for each axis that does not stay whole."""
        value, lists = x.value, ["array<i64>"] * len(x.shape)
        for axis, own in indices.items():
            value, lists[axis] = value.take(own, axis), f"array<i64: {', '.join(map(str, own))}>"
        syntax = f"data [0] axes {list(range(len(x.shape)))} indices [{', '.join(lists)}]"
        return self.foreign([x], self.tensor(value, x.grid), f'pick "Gather"({{}}) {syntax}')

    def matmul(self, x, w, bias=None, transpose=(False, False), alpha=1.0, beta=1.0):
        operands = [self.dequantize(x), self.dequantize(w), *([bias] if bias else [])]
        a, b = (t.grid.centered(t.value) for t in (x, w))
        scaled_sum = ScaledSum(
            (a.T if transpose[0] else a) @ (b.T if transpose[1] else b),
            np.float64(f32(x.grid.scale)) * np.float64(f32(w.grid.scale)) * alpha,
            np.float64(bias.value if bias else 0) * beta,
        )
        peers = [operand.peer for operand in operands]
        syntax = "transpose_input " * transpose[0] + "transpose_weight " * transpose[1]
        if a.ndim == b.ndim == 2:
            flags = {"transA": int(transpose[0]), "transB": int(transpose[1])}
            peer = run_node("Gemm", *peers, alpha=alpha, beta=beta, **flags)
            syntax += f"alpha {number(alpha)} beta {number(beta)}"
        else:
            peer = run_node("MatMul", *peers)
        return self.op("matmul", operands, self.anchor(scaled_sum, peer), syntax)

    def clamp(self, x, low, high=np.inf):
        bounds = [x.grid.quantize(f32(b)) if x.grid else f32(b) for b in (low, high)]
        result = self.tensor(np.clip(x.value, *bounds), x.grid, run_node("Clip", x.peer, *bounds))
        if x.scaled_sum:
            result.scaled_sum = replace(x.scaled_sum, low=low, high=high)
        syntax = f"min {number(low)}" + f" max {number(high)}" * (high != np.inf)
        return self.op("clamp", [x], result, syntax)

    def binary(self, name, a, b):
        function = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}[name]
        peer = run_node(name.title(), a.peer, b.peer)
        return self.op(name, [a, b], self.tensor(function(a.value, b.value), None, peer))

    def leaky_relu(self, x, alpha):
        value = np.where(x.value < 0, x.value * f32(alpha), x.value)
        peer = run_node("LeakyRelu", x.peer, alpha=alpha)
        return self.op("leaky_relu", [x], self.tensor(value, None, peer), f"alpha {number(alpha)}")

    def approximate(self, name, x):
        """An activation for which only ONNX Runtime gives a reference."""

        def compute(value):
            if name == "silu":
                return value * run_node("Sigmoid", value)
            return run_node(name.title().replace("_", ""), value)

        return self.op(name, [x], self.tensor(compute(x.value), None, compute(x.peer), exact=False))

    def max_pool(self, x, window):
        peer = run_node("MaxPool", x.peer, ceil_mode=int(window.ceil), **window_attributes(window))
        result = self.tensor(reference.max_pool(x.value, window), x.grid, peer)
        if self.captured is None:
            self.results.append(result)
        return self.op("max_pool", [x], result, window_syntax(window))

    def average_pool(self, x, shape=None, count_pads=False):
        """Over the window `shape`, or else over everything."""
        real = self.dequantize(x) if x.grid else x
        summed = (x.grid.centered(x.value), x.grid.scale) if x.grid else (np.float64(x.value), 1)
        value = reference.average_pool(*summed, shape or window(x.shape[2:]), count_pads)
        if shape:
            flags = {"ceil_mode": int(shape.ceil), "count_include_pad": int(count_pads)}
            peer = run_node("AveragePool", real.peer, **flags, **window_attributes(shape))
            name, syntax = "avg_pool", window_syntax(shape) + " count_pads" * count_pads
        else:
            name, syntax, peer = "global_avg_pool", "", run_node("GlobalAveragePool", real.peer)
        return self.op(name, [real], self.tensor(value, None, peer, exact=bool(x.grid)), syntax)

    def concat(self, parts, axis):
        value = np.concatenate([x.value for x in parts], axis)
        return self.op("concat", parts, self.tensor(value, parts[0].grid), f"axis {axis}")

    def split(self, x, axis, sizes):
        parts = [self.tensor(v, x.grid) for v in np.split(x.value, np.cumsum(sizes)[:-1], axis)]
        names, types = ", ".join(f"%{y.name}" for y in parts), ", ".join(y.type for y in parts)
        self.top.append(
            f"{names} = qfuse.split %{x.name} axis {axis} sizes {sizes} : ({x.type}) -> ({types})"
        )
        return parts

    def reshape(self, x, shape):
        return self.op("reshape", [x], self.tensor(x.value.reshape(shape), x.grid))

    def transpose(self, x, permutation):
        result = self.tensor(x.value.transpose(permutation), x.grid)
        return self.op("transpose", [x], result, f"permutation {permutation}")

    def reinterpret(self, x, grid):
        return self.op("reinterpret", [x], self.tensor(x.value, grid))

    def pad(self, x, mode, pads, value=0.0):
        fill = x.grid.quantize(f32(value)) if x.grid else value
        widths = np.reshape(pads, (2, -1)).T
        padded = np.pad(x.value, widths, mode, **({"constant_values": fill} if value else {}))
        syntax = f"{mode} pads {pads} value {number(value)}"
        return self.op("pad", [x], self.tensor(padded, x.grid), syntax)
