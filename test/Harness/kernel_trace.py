"""Checks each kernel of a whole model's engine on the inputs that it really got.

The reference interprets the model's `qkernel` ops in NumPy. The engine is compiled with
`--trace`, which keeps its kernels as they are and copies their results out at the end.
"""

import math
import re
from dataclasses import dataclass, field

import numpy as np

import kernel_reference as reference
import qfuse
from kernel_reference import Grid, Window, f32
from kernel_runs import BIN, call

DTYPES = {"f32": f32, "i8": np.int8, "u8": np.uint8, "ui8": np.uint8, "i32": np.int32}
EXACT = {
    "arith.addf": np.add,
    "arith.addi": np.add,
    "arith.subf": np.subtract,
    "arith.subi": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.negf": np.negative,
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "arith.maximumf": np.maximum,
    "arith.minimumf": np.minimum,
    "arith.maxsi": np.maximum,
    "arith.minsi": np.minimum,
    "arith.select": np.where,
    "arith.sitofp": f32,
    "math.absf": np.abs,
    "math.sqrt": np.sqrt,
    "math.fma": reference.fma,
}
TRANSCENDENTAL = {
    "math.exp": np.exp,
    "math.tanh": np.tanh,
    "math.erf": np.vectorize(math.erf, otypes=[f32]),
}
COMPARISONS = {2: np.greater, 3: np.greater_equal, 4: np.less, 5: np.less_equal}


@dataclass
class Op:
    name: str
    results: list
    operands: list
    # Its attributes and types.
    text: str
    arguments: list = field(default_factory=list)
    body: list = field(default_factory=list)

    def number(self, name):
        return int(re.search(rf"\b{name} = (-?\d+)", self.text)[1])

    def numbers(self, pattern):
        found = re.search(pattern + r"([-\d, ]*)", self.text)
        return found and tuple(map(int, re.findall(r"-?\d+", found[1])))

    @property
    def types(self):
        return parse_types(self.text.rpartition("->")[2])

    @property
    def window(self):
        kernel = self.numbers(r"window<\[")
        strides, dilations, pads = (
            self.numbers(rf" {name} \[") or (default,) * count * len(kernel)
            for name, default, count in [("strides", 1, 1), ("dilations", 1, 1), ("pads", 0, 2)]
        )
        return Window(kernel, strides, dilations, pads, ", ceil>" in self.text)


def parse_types(text):
    """The shape, the element's dtype and the grid, if any, of each tensor type."""
    types = []
    pattern = r"tensor<((?:\d+x)*)(?:!quant.uniform<(\w+):f32(?::(\d+))?, ([^>]*)>|(\w+))>"
    for shape, storage, axis, channels, plain in re.findall(pattern, text):
        dtype, grid = DTYPES[storage or plain], None
        if storage:
            pairs = [each.partition(":") for each in channels.strip("{}").split(",")]
            scales, zeros = [float(p[0]) for p in pairs], [int(p[2] or 0) for p in pairs]
            grid = Grid(scales, zeros, dtype, int(axis) if axis else None)
        types.append((tuple(map(int, shape.split("x")[:-1])), dtype, grid))
    return types


def parse(text):
    """The function of a module in MLIR's generic form."""
    stack = [Op("", [], [], "")]
    for line in map(str.strip, text.partition("\n{-#")[0].splitlines()):
        if line.startswith("^bb"):
            stack[-1].arguments = re.findall(r"%\w+", line)
        elif line.startswith("})"):
            stack.pop().text += line
        elif found := re.match(r'(?:(%\w+)(?::(\d+))? = )?"([\w.]+)"\((.*?)\)(.*)', line):
            result, count, name, operands, rest = found.groups()
            results = [f"{result}#{i}" for i in range(int(count))] if count else [result]
            stack[-1].body.append(Op(name, results, re.findall(r"%[\w#]+", operands), rest))
            if line.endswith("({"):
                stack.append(stack[-1].body[-1])
    return stack[0].body[0].body[0]


def parse_float(word):
    return np.uint32(int(word, 16)).view(f32) if word.startswith("0x") else f32(word)


def read_constant(op, blobs):
    ((shape, dtype, _),) = op.types
    literal = re.search(r"dense(?:_resource)?<(.*?)> :", op.text)[1]
    if literal in blobs or literal.startswith('"'):
        # A blob starts with its alignment.
        data = blobs[literal][8:] if literal in blobs else literal[3:-1]
        values = np.frombuffer(bytes.fromhex(data), dtype)
    else:
        words = re.findall(r"[^\[\], ]+", literal)
        values = np.array([parse_float(w) if dtype == f32 else int(w) for w in words], dtype)
    return np.resize(values, shape)


def reduce(op, values, grids):
    """The reduction of a kernel, and whether its bits are specified."""
    x, name = values[0], op.name.removeprefix("qkernel.")
    if name == "max_pool":
        return reference.max_pool(x, op.window), True
    if name == "sum_pool":
        return sum(part for _, part in op.window.taps(np.float64(x), 0)), x.dtype != f32
    if name == "normalize":
        axis, x = op.numbers(" from ")[0], np.float64(grids[0].dequantize(x) if grids[0] else x)
        if epsilon := re.search(r"epsilon (\S+)", op.text):
            return reference.standardize(x, axis, float(epsilon[1])), False
        return reference.softmax(x, axis), False

    a, b = (np.float64(g.centered(v) if g else v) for v, g in zip(values[:2], grids, strict=False))
    if name == "conv":
        sums = reference.convolve(a, b, op.window, op.number("groups"))
    elif name == "conv_transpose":
        extents = op.types[0][0][2:]
        sums = reference.convolve_transposed(a, b, op.window, op.number("groups"), extents)
    else:
        sums = a @ (b.swapaxes(-1, -2) if "transpose_weight" in op.text else b)
    return sums, x.dtype != f32


def run_epilogue(kernel, arguments):
    values = dict(zip(kernel.arguments, arguments, strict=True))
    for op in kernel.body[:-1]:
        operands = [values[name] for name in op.operands]
        if op.name == "arith.constant":
            word, kind = re.search(r"value = (\S+) : (\w+)", op.text).groups()
            value = parse_float(word) if kind == "f32" else np.int64(word)
        elif op.name == "qkernel.round":
            steps = np.float64(np.rint(operands[0])) + operands[1]
            value = np.int64(np.clip(steps, op.number("min"), op.number("max")))
        elif op.name == "arith.cmpf":
            value = COMPARISONS[op.number("predicate")](*operands)
        else:
            value = (EXACT | TRANSCENDENTAL)[op.name](*operands)
        values[op.results[0]] = value
    return [values[name] for name in kernel.body[-1].operands]


def run_kernel(op, values, grids):
    reduced = len(values) - len(op.arguments) + 1
    sides, is_exact = values, True
    if op.name != "qkernel.map":
        reduction, is_exact = reduce(op, values, grids)
        is_float = values[0].dtype == f32 or op.name == "qkernel.normalize"
        sides = [f32(reduction) if is_float else np.int64(reduction), *values[reduced:]]
    with np.errstate(over="ignore"):
        results = run_epilogue(op, [x if x.dtype == f32 else np.int64(x) for x in sides])
    pairs = zip(results, op.types, strict=True)
    is_exact &= not any(scalar.name in TRANSCENDENTAL for scalar in op.body)
    return [np.broadcast_to(y, shape).astype(dtype) for y, (shape, dtype, _) in pairs], is_exact


def move(op, values):
    x, (shape, _, grid) = values[0], op.types[0]
    match op.name.partition(".")[2]:
        case "concat":
            return [np.concatenate(values, op.number("axis"))]
        case "split":
            return np.split(x, np.cumsum(op.numbers("sizes = array<i64:"))[:-1], op.number("axis"))
        case "transpose":
            return [x.transpose(op.numbers("permutation = array<i64:"))]
        case "gather":
            for axis, indices in enumerate(re.findall(r"array<i64:?([\d, ]*)>", op.text)):
                x = x.take(list(map(int, indices.split(","))), axis) if indices else x
            return [x]
        case "pad":
            mode = ["constant", "edge", "reflect", "wrap"][op.number("mode")]
            value = re.search(r"value = (\S+)", op.text)
            fill = parse_float(value[1] if value else "0")
            extra = {"constant_values": grid.quantize(fill) if grid else fill}
            widths = np.reshape(op.numbers("pads = array<i64:"), (2, -1)).T
            return [np.pad(x, widths, mode, **(extra if mode == "constant" else {}))]
    return [x.reshape(shape)]


def lower(model, folder, statistics=None, *options):
    """Writes the ONNX file `model` as `qkernel` ops, and returns that file."""
    imported, lowered = folder / "imported.mlir", folder / "kernels.mlir"
    call(BIN / "qfuse-translate", "--import-onnx", *options, model, "-o", imported)
    pipeline = "--qfuse-optimize=target=cuda" + f" stats={statistics}" * bool(statistics)
    passes = pipeline, "--convert-qfuse-to-kernels", "--mlir-print-op-generic"
    call(BIN / "qfuse-opt", imported, *passes, "-o", lowered)
    return lowered


def check(lowered, inputs, *options, device="sim"):
    """Returns how many results had the reference's bits, and how many only had to be close."""
    folder, text = lowered.parent, lowered.read_text()
    engine = folder / "traced.qfx"
    call(BIN / "qfuse-translate", "--export-engine", "--trace", *options, lowered, "-o", engine)
    function = parse(text)
    names = re.findall(r'qfuse.id = "(.*?)"', function.text.partition("function_type")[0])
    actual = qfuse.run(engine, dict(zip(names, inputs, strict=False)), device=device).outputs

    blobs = dict(re.findall(r'(\w+): "0x(\w+)"', text.partition("{-#")[2]))
    values, grids = dict(zip(function.arguments, inputs, strict=True)), {}
    counts, kernels = {True: 0, False: 0}, 0
    # The results that the engine does not store, and of which the reference is only close.
    unseen = set()
    for op in function.body[:-1]:
        operands = [values[name] for name in op.operands]
        if op.name == "qfuse.constant":
            results = [read_constant(op, blobs)]
        elif not op.body:
            results = move(op, operands)
        else:
            results, is_exact = run_kernel(op, operands, [grids.get(x) for x in op.operands])
            follows_unseen = not unseen.isdisjoint(op.operands)
            is_exact &= not follows_unseen
            for index, expected in enumerate(results):
                if (name := f"qkernel.{kernels}.{index}") not in actual:
                    unseen |= set() if is_exact else {op.results[index]}
                    continue
                results[index] = actual[name]
                peak = np.abs(expected).max()
                # One unseen code that rounds the other way moves a sum by a part of its range.
                share = 1e-2 if follows_unseen else 2e-5
                bound = 0 if is_exact else share * peak if expected.dtype == f32 else 1
                error = np.abs(np.float64(results[index]) - expected).max()
                assert error <= bound, f"{name}, a {op.name}, is off by {error}"
                counts[is_exact] += 1
            kernels += 1
        values |= zip(op.results, results, strict=True)
        grids |= zip(op.results, (grid for _, _, grid in op.types), strict=True)

    for name, result in zip(actual, function.body[-1].operands, strict=False):
        np.testing.assert_array_equal(actual[name], values[result], err_msg=name)
    return counts[True], counts[False]
