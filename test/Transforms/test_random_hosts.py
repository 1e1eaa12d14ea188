"""Seeded programs that mix qfuse with linalg, tensor, tosa and scf, after each pass.

Every number is a small multiple of a power of two, so an exact edit and a fold change no bit, and
NumPy gives the wanted values.
"""

import numpy as np
import pytest

from kernel_runs import BIN, call
from linalg_harness import run, write_dense

TARGETS = ["generic", "cuda", "onnxruntime", "onnxruntime-no-vnni", "tensorrt", "tensorrt-fp16"]
PASSES = [
    *["raise-idioms", "convert-grids", "drop-pairs", "fold-batch-norm", "place-qdq"],
    *["unify-concat-scales", "propagate-qdq", "legalize", "use-float16", "fuse-supergroups"],
]
SHAPE, T = (1, 2, 4, 4), "tensor<1x2x4x4xf32>"
SAME = "affine_map<(a, b, c, d) -> (a, b, c, d)>"


class Program:
    """Each step reads earlier tensors, which all have one shape, and returns one more."""

    def __init__(self, seed, saturates):
        self.saturates = saturates
        self.rng, self.lines, self.count = np.random.default_rng(seed), [], 0
        self.x = np.float32(self.rng.integers(-12, 12, SHAPE) / 4)
        self.values = [("%x", self.x)]

    def add(self, text):
        self.count += 1
        self.lines.append(f"%v{self.count} = {text}")
        return f"%v{self.count}"

    def pick(self):
        return self.values[max(len(self.values) - int(self.rng.geometric(0.6)), 0)]

    def constant(self, values):
        kind = f"tensor<{'x'.join(map(str, values.shape))}xf32>"
        dialect = self.rng.choice(["arith", "qfuse"])
        return self.add(f"{dialect}.constant {write_dense(np.float32(values))} : {kind}"), kind

    def pair(self, name, x, kind=T):
        scale, low = self.rng.choice([0.25, 0.5]), self.rng.choice([-128, -127])
        while not self.saturates and np.abs(x).max() > 127 * scale:
            scale *= 2
        codes = kind.replace("f32", f"!quant.uniform<i8<{low}:127>:f32, {scale}>")
        name = self.add(f"qfuse.quantize {name} : {kind} to {codes}")
        name = self.add(f"qfuse.dequantize {name} : {codes} to {kind}")
        return name, np.clip(np.round(x / scale), low, 127) * scale

    def layer(self, name, x):
        name, x = self.pair(name, x)
        weight = self.rng.integers(-2, 3, (2, 2, 1, 1)) / 2
        stored, kind = self.constant(weight)
        stored, _ = self.pair(stored, weight, kind)
        name = self.add(f"qfuse.conv {name}, {stored} window <[1, 1]> : ({T}, {kind}) -> {T}")
        gain = self.rng.choice([0.5, 1, 2], (2, 1, 1))
        factor, kind = self.constant(gain)
        name = self.add(f"qfuse.mul {name}, {factor} : ({T}, {kind}) -> {T}")
        return name, np.einsum("nchw,kc->nkhw", x, weight[..., 0, 0]) * gain

    def skip(self, name, x):
        other, y = self.pick()
        dialect = self.rng.choice(["qfuse", "tosa"])
        return self.add(f"{dialect}.add {name}, {other} : ({T}, {T}) -> {T}"), x + y

    def relu(self, name, x):
        if self.rng.random() < 0.5:
            return self.add(f"qfuse.clamp {name} min 0.0 : {T}"), np.maximum(x, 0)
        zero, empty = self.add("arith.constant 0.0 : f32"), self.add(f"tensor.empty() : {T}")
        kinds = ", ".join(['"parallel"'] * 4)
        text = f"""linalg.generic {{indexing_maps = [{SAME}, {SAME}], iterator_types = [{kinds}]}}
            ins({name} : {T}) outs({empty} : {T}) {{
            ^bb0(%in: f32, %out: f32):
              %max = arith.maximumf %in, {zero} : f32
              linalg.yield %max : f32
            }} -> {T}"""
        return self.add(text), np.maximum(x, 0)

    def transpose(self, name, x):
        empty = self.add(f"tensor.empty() : {T}")
        spellings = [
            f"qfuse.transpose {name} permutation [0, 1, 3, 2] : {T} to {T}",
            f"tosa.transpose {name} {{perms = array<i32: 0, 1, 3, 2>}} : ({T}) -> {T}",
            f"linalg.transpose ins({name} : {T}) outs({empty} : {T}) permutation = [0, 1, 3, 2]",
        ]
        return self.add(self.rng.choice(spellings)), x.swapaxes(2, 3)

    def concat(self, name, x):
        (a, x), (b, y) = self.pair(name, x), self.pair(*self.pick())
        wide = "tensor<1x4x4x4xf32>"
        spelling = self.rng.choice(
            [f"tensor.concat dim(1) {a}, {b}", f"qfuse.concat {a}, {b} axis 1"]
        )
        name = self.add(f"{spelling} : ({T}, {T}) -> {wide}")
        name, x = self.pair(name, np.concatenate([x, y], 1), wide)
        part = f"tensor.extract_slice {name}[0, 1, 0, 0] [1, 2, 4, 4] [1, 1, 1, 1] : {wide} to {T}"
        return self.add(part), x[:, 1:3]

    def nest(self, name, x):
        """Steps inside a region, which may read any tensor outside it."""
        outer, values, loops = self.lines, self.values, self.rng.random() < 0.5
        self.lines, self.values = [], [*values]
        self.count += 1
        carried = f"%carried{self.count}"
        if loops:
            self.values.append((carried, x))
        self.grow(3, nests=False)
        (last, y), body = self.values[-1], "\n".join(self.lines)
        self.lines, self.values = outer, values
        body += f"\nscf.yield {last} : {T}"
        if loops:
            zero, one = (self.add(f"arith.constant {n} : index") for n in (0, 1))
            head = f"scf.for %i = {zero} to {one} step {one} iter_args({carried} = {name})"
            return self.add(f"{head} -> {T} {{\n{body}\n}}"), y
        true = self.add("arith.constant true")
        return self.add(f"scf.if {true} -> {T} {{\n{body}\n}} else {{ scf.yield {name} : {T} }}"), y

    def grow(self, count, nests=True):
        steps = [self.pair, self.layer, self.skip, self.relu, self.transpose, self.concat]
        steps += [self.nest] * nests
        for _ in range(count):
            self.values.append(steps[self.rng.integers(len(steps))](*self.pick()))

    def finish(self):
        results = self.values[6::6]
        names, types = ", ".join(name for name, _ in results), ", ".join([T] * len(results))
        body = "\n".join(self.lines)
        text = f"func.func @main(%x: {T}) -> ({types}) {{\n{body}\nreturn {names} : {types}\n}}"
        return text, [np.float32(value) for _, value in results]


@pytest.mark.parametrize("seed", range(2 * len(TARGETS)))
def test_each_pass_keeps_the_ir_valid_and_the_values(seed, tmp_path):
    target, source = TARGETS[seed % len(TARGETS)], tmp_path / "m.mlir"
    program = Program(seed, saturates=seed >= len(TARGETS))
    program.grow(24)
    text, wanted = program.finish()
    source.write_text(text)
    # With all edits allowed, values move, but a second run finds nothing to do.
    repaired = tmp_path / "repaired.mlir"
    repaired.write_text(call(BIN / "qfuse-opt", source, f"--qfuse-optimize=target={target}"))
    again = call(BIN / "qfuse-opt", repaired, f"--qfuse-optimize=target={target}")
    assert again.partition("func.func")[2] == repaired.read_text().partition("func.func")[2]
    for actual, own in zip(run(repaired, [program.x], wanted), wanted, strict=True):
        assert np.isfinite(actual).all()
        # An edit that requantizes trusts a grid to hold its values.
        assert program.saturates or np.abs(actual - own).max() <= 2 + np.abs(own).max() / 4

    raising = ["--convert-tosa-to-qfuse", "--convert-linalg-to-qfuse"] * (seed >= len(TARGETS))
    before = None
    for flag in [*raising, *(f"--qfuse-{name}=target={target} exact" for name in PASSES)]:
        source.write_text(call(BIN / "qfuse-opt", source, flag))
        ops = [line for line in source.read_text().splitlines() if "%" in line]
        if ops != before:
            np.testing.assert_array_equal(run(source, [program.x], wanted), wanted, err_msg=flag)
        before = ops
