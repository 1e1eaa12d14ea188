"""Small models of the kinds that other people's exporters write, and that are easy to get wrong.

Each case is a model, a command with its options, and the largest relative error of its result.
"""

import re
from dataclasses import dataclass, field

import numpy as np
import onnx

from onnx_harness import parse
from quantize_harness import normal


@dataclass
class Case:
    model: onnx.ModelProto
    command: str
    limit: float
    options: dict = field(default_factory=dict)
    needs_verification: bool = False
    """Whether only running the model can reveal the fault."""

    def make_samples(self, seed, count):
        """Whole inputs."""
        (given,) = self.model.graph.input
        tensor = given.type.tensor_type
        samples = normal(seed, count, *(extent.dim_value for extent in tensor.shape.dim))
        return samples.astype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))


def codes(seed, *shape):
    return np.clip(np.rint(normal(seed, *shape) * 35), -127, 127).astype(np.int8)


def qdq(graph, opset=17, **constants):
    """`y = Pair(x, s, z)` stands for a quantizer and a dequantizer, and DQ for the second."""
    graph = re.sub(
        r"(\w+) = Pair\((\w+), (\w+, \w+)\)",
        r"\1_codes = QuantizeLinear(\2, \3) \1 = DQ(\1_codes, \3)",
        graph,
    )
    grids = {"s": np.float32(0.03), "ws": np.float32(0.003), "i": np.int8(0), "u": np.uint8(128)}
    return parse(re.sub(r"\bDQ\b", "DequantizeLinear", graph), opset, **grids | constants)


IMAGE = "(float[1, 8, 6, 6] x) => (float[1, 8, 6, 6] y)"
PADS = "<pads = [1, 1, 1, 1]>"
FOR_RUNTIME = {"target": "onnxruntime"}

WIDE_BIAS = qdq(
    """(float[1, 4, 16] x) => (float[1, 4, 8] y) {
        a = Pair(x, s, i)  w = DQ(k, ws, i)  b = DQ(bias, bs)
        rows = Reshape(a, flat)  product = MatMul(rows, w)  tokens = Reshape(product, shape)
        sum = Add(tokens, b)  y = Pair(sum, s, i)
    }""",
    k=codes(0, 16, 8),
    bias=np.int32(normal(1, 8) * 5000),
    bs=np.float32(0.03 * 0.003),
    flat=np.int64([4, 16]),
    shape=np.int64([1, 4, 8]),
)
RARE_SCORES = qdq(
    IMAGE
    + """{
        a = Pair(x, s, i)  w = DQ(k, ws, i)
        logits = Conv(a, w, b)  scores = Sigmoid(logits)  y = Conv(scores, w)
    }""",
    k=codes(0, 8, 8, 1, 1),
    b=np.full(8, -7, np.float32),
)
MASSIVE_CHANNEL = qdq(
    IMAGE
    + """{
        a = Pair(x, s, i)  w = DQ(k, ws, i)  stream = Conv(a, w, b)
        clipped = Pair(stream, s, i)  branch = Conv(clipped, w)  y = Add(branch, stream)
    }""",
    k=codes(0, 8, 8, 1, 1),
    b=np.float32([60] + [0] * 7),
)
HEAVY_CODES = qdq(
    IMAGE
    + f"""{{
        a = Pair(x, s, i)  w = DQ(k, fine, i)  c = Conv{PADS}(a, w)
        d = Pair(c, s, i)  sum = Add(a, d)  y = Pair(sum, t, i)
    }}""",
    k=np.random.default_rng(0).integers(-127, 128, (8, 8, 3, 3), np.int8),
    fine=np.float32(0.001),
    t=np.float32(0.04),
)
HEAVY_WEIGHTS = parse(
    IMAGE + f"{{ c = Conv{PADS}(x, w)  r = Relu(c)  y = Conv(r, v) }}",
    w=np.random.default_rng(0).uniform(-0.1, 0.1, (8, 8, 3, 3)).astype(np.float32),
    v=normal(1, 8, 8, 1, 1),
)
SIDES = np.float32(3) ** np.linspace(-2, 1, 8, dtype=np.float32)
RELU6 = parse(
    IMAGE
    + """{
        a = Conv(x, w)  b = Clip(a, zero, six)
        c = Conv<group = 8, pads = [1, 1, 1, 1]>(b, d)  e = Clip(c, zero, six)  y = Conv(e, v)
    }""",
    w=normal(0, 8, 8, 1, 1) * SIDES[:, None, None, None] / 3,
    d=normal(1, 8, 1, 3, 3) / SIDES[:, None, None, None] / 3,
    v=normal(2, 8, 8, 1, 1),
    zero=np.float32(0),
    six=np.float32(6),
)
LARGE_MEAN = parse(
    "(float[1, 64] x) => (float[1, 32] y) { t = Add(x, mean)  y = Gemm<transB = 1>(t, w, b) }",
    mean=np.float32(20),
    w=normal(0, 32, 64),
    b=-20 * normal(0, 32, 64).sum(1),
)
PRUNED = parse(
    """(float[1, 10, 32] x) => (float[1, 10, 8] y) {
        p = MatMul(x, w)  a = Add(p, b)  r = Relu(a)  y = MatMul(r, v)
    }""",
    w=normal(0, 32, 32) / 6 * np.float32(np.arange(32) % 4 > 0),
    b=normal(1, 32),
    v=normal(2, 32, 8),
)
SMALL_HALVES = parse(
    f"""(float16[1, 8, 6, 6] x) => (float16[1, 8, 6, 6] y) {{
        a = Conv{PADS}(x, w, b)  r = Relu(a)  c = Conv(r, v, b)  t = Relu(c)  y = Conv(t, v)
    }}""",
    19,
    w=np.float16(normal(0, 8, 8, 3, 3) / 500),
    v=np.float16(normal(1, 8, 8, 1, 1) / 5),
    b=np.float16(normal(2, 8) / 200),
)


def pooled(pool):
    return parse(
        f"""(float[1, 8, 7, 7] x) => (float[1, 8, H, W] y) {{
            c = Conv(x, w)  r = Relu(c)  p = AveragePool<kernel_shape = [2, 2], {pool}>(r)
            y = Conv(p, w)
        }}""",
        19,
        w=normal(0, 8, 8, 1, 1),
    )


DROPPED_WINDOW = parse(
    """(float[1, 4, 9] x) => (float[1, 4, A] y, float[1, 4, B] z) {
        p = MaxPool<ceil_mode = 1, kernel_shape = [2], strides = [3]>(x)
        y, z = Split<axis = 2, num_outputs = 2>(p)
    }""",
    19,
)
FLOAT_CAST = qdq(
    IMAGE
    + """{
        r = Relu(x)  same = Cast<to = 1>(r)  a = Pair(same, s, i)  w = DQ(k, ws, i)
        c = Conv(a, w)  y = Add(c, same)
    }""",
    k=codes(0, 8, 8, 1, 1),
)
CAST_IN_PAIR = qdq(
    IMAGE
    + """{
        q = QuantizeLinear(x, s, z)  same = Cast<to = 2>(q)  a = DQ(same, s, z)
        w = DQ(k, ws, i)  y = Conv(a, w)
    }""",
    k=codes(0, 8, 8, 1, 1),
    z=np.uint8(120),
)
CLIPPED_CODES = qdq(
    IMAGE
    + """{
        a = Pair(x, s, i)  narrow = Clip(k, low, high)  w = DQ(narrow, ws, i)  c = Conv(a, w)
        y = BatchNormalization(c, g, b, b, g)
    }""",
    k=codes(0, 8, 8, 1, 1),
    low=np.int8(-40),
    high=np.int8(40),
    g=np.abs(normal(1, 8)) + 0.5,
    b=normal(2, 8),
)
CHANNELS_LAST = qdq(
    """(float[1, 6, 6, 8] x) => (float[1, 4, 4, 8] y) {
        q = QuantizeLinear(x, s, i)  first = Transpose<perm = [0, 3, 1, 2]>(q)  a = DQ(first, s, i)
        stored = DQ<axis = 3>(k, scales, zeros)  w = Transpose<perm = [3, 0, 1, 2]>(stored)
        c = Conv<group = 8>(a, w)  y = Transpose<perm = [0, 2, 3, 1]>(c)
    }""",
    k=codes(0, 1, 3, 3, 8),
    scales=np.linspace(0.002, 0.008, 8, dtype=np.float32),
    zeros=np.zeros(8, np.int8),
)


def resized(rounding):
    return qdq(
        f"""(float[1, 4, 1, 40] x) => (float[1, 4, 1, 12] y) {{
            a = Pair(x, s, i)  y = Resize<nearest_mode = "{rounding}">(a, , , sizes)
        }}""",
        sizes=np.int64([1, 4, 1, 12]),
    )


def deconvolution(padding):
    return qdq(
        f"""(float[1, 8, 5, 5] x) => (float[1, 4, 10, 10] y) {{
            a = Pair(x, s, i)  w = DQ(k, ws, i)
            y = ConvTranspose<auto_pad = "{padding}", strides = [2, 2]>(a, w)
        }}""",
        k=codes(0, 8, 4, 3, 5),
    )


def with_scales(product, axis, *shape):
    return qdq(
        f"""(float[2, 8, 8] x) => (float[2, 8, 8] y) {{
            a = Pair(x, s, u)  w = DQ<axis = {axis}>(k, scales, zeros)
            y = {product}
        }}""",
        k=codes(0, *shape).view(np.uint8) ^ 128,
        scales=np.linspace(0.002, 0.008, 8, dtype=np.float32),
        zeros=np.full(8, 128, np.uint8),
    )


OLD_RESIZE = parse(
    """(float[1, 8, 6, 6] x) => (float[1, 8, 12, 12] y) {
        c = Conv(x, w)  r = Resize<mode = "linear">(c, scales)  y = Conv(r, w)
    }""",
    10,
    w=normal(0, 8, 8, 1, 1),
    scales=np.float32([1, 1, 2, 2]),
)

CASES = {
    "int32 bias, for the runtime": Case(WIDE_BIAS, "optimize", 0.05, FOR_RUNTIME),
    "int32 bias": Case(WIDE_BIAS, "optimize", 0.05),
    "int32 bias, in an engine": Case(WIDE_BIAS, "compile", 0.05),
    "rare scores": Case(RARE_SCORES, "optimize", 0.05, needs_verification=True),
    "massive channel": Case(MASSIVE_CHANNEL, "optimize", 0.05, needs_verification=True),
    "massive channel, in an engine": Case(
        MASSIVE_CHANNEL, "compile", 0.05, needs_verification=True
    ),
    "heavy codes": Case(HEAVY_CODES, "optimize", 0.03, FOR_RUNTIME),
    "heavy weights": Case(HEAVY_WEIGHTS, "quantize", 0.03),
    "equalization across Relu6": Case(RELU6, "quantize", 0.1),
    "seven bits": Case(LARGE_MEAN, "quantize", 0.05, {"target": "onnxruntime-no-vnni"}),
    "pruned columns": Case(PRUNED, "quantize", 0.03),
    "small float16 scales": Case(SMALL_HALVES, "quantize", 0.03),
    "overhanging pool": Case(
        pooled("strides = [2, 2], ceil_mode = 1, count_include_pad = 1"), "quantize", 0.03
    ),
    "dilated pool": Case(pooled("dilations = [2, 2]"), "quantize", 0.03),
    "dropped window": Case(DROPPED_WINDOW, "optimize", 0),
    "cast of floats": Case(FLOAT_CAST, "compile", 0.03),
    "cast inside a pair": Case(CAST_IN_PAIR, "compile", 0.001),
    "cast inside a pair, for TensorRT": Case(
        CAST_IN_PAIR, "optimize", 0.03, {"target": "tensorrt"}
    ),
    "clipped codes": Case(CLIPPED_CODES, "compile", 0.001),
    "channels last": Case(CHANNELS_LAST, "compile", 0.001),
    "tie upwards": Case(resized("round_prefer_ceil"), "compile", 0),
    "tie downwards": Case(resized("round_prefer_floor"), "compile", 0),
    "same padding, upper": Case(deconvolution("SAME_UPPER"), "compile", 0.001),
    "same padding, lower": Case(deconvolution("SAME_LOWER"), "compile", 0.001),
    "stack of weights": Case(
        with_scales("MatMul(a, w)", 2, 2, 8, 8), "optimize", 0.03, FOR_RUNTIME
    ),
    "weight on the left": Case(with_scales("MatMul(w, a)", 0, 8, 8), "optimize", 0.03, FOR_RUNTIME),
    "old resize": Case(OLD_RESIZE, "quantize", 0.03),
    "old resize, in float16": Case(OLD_RESIZE, "optimize", 0.01, {"target": "tensorrt-fp16"}),
}
