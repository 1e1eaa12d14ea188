"""Kernels for weights in blocks and for FP8, against ONNX Runtime and ONNX's reference."""

import functools
import json
import re

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import kernel_sass
import qfuse
from kernel_runs import BIN, call
from onnx_harness import load, parse
from quantize_harness import normal
from runtime_harness import relative_error

get_dtype = onnx.helper.tensor_dtype_to_np_dtype
E4M3, E5M2 = get_dtype(onnx.TensorProto.FLOAT8E4M3FN), get_dtype(onnx.TensorProto.FLOAT8E5M2)
INT4, UINT4 = get_dtype(onnx.TensorProto.INT4), get_dtype(onnx.TensorProto.UINT4)


class Compiled:
    """A model after the pipeline for `cuda`, on the simulator."""

    def __init__(self, model, folder, *options):
        self.folder, self.options = folder, options
        onnx.save(model, folder / "m.onnx")
        call(BIN / "qfuse-translate", "--import-onnx", folder / "m.onnx", "-o", folder / "a.mlir")
        optimize = "--qfuse-optimize=target=cuda"
        call(BIN / "qfuse-opt", optimize, folder / "a.mlir", "-o", folder / "m.mlir")
        self.translate("--export-engine", "-o", folder / "m.qfx")

    def translate(self, *flags):
        return call(BIN / "qfuse-translate", *flags, *self.options, self.folder / "m.mlir")

    @functools.cached_property
    def ptx(self):
        return self.translate("--export-ptx")

    def run(self, inputs):
        profile = self.folder / "p.json"
        result = qfuse.run(self.folder / "m.qfx", inputs, device="sim", profile=profile)
        self.launches = json.loads(profile.read_text())["kernels"]
        assert not any(launch["bank_conflicts"] for launch in self.launches)
        return list(result.outputs.values())

    def assert_no_spills(self, arch):
        kernels = kernel_sass.assemble(self.ptx, arch, self.folder).values()
        assert [kernel.name for kernel in kernels if kernel.local_bytes] == []


def blocks(seed, rows, depth, columns, block, dtype=INT4, zero_points=False, axis=0, size=1.0):
    """A product whose weight has blocks along its summed `axis`, and an input that halves hold."""
    random = np.random.default_rng(seed)
    levels = 16 if dtype in (INT4, UINT4) else 256
    low = -levels // 2 if dtype in (INT4, np.int8) else 0

    def draw(extent, values):
        return values((columns, extent) if axis else (extent, columns))

    def codes(shape):
        return random.integers(low, low + levels, shape).astype(dtype)

    count = -(-depth // block)
    constants = {"k": draw(depth, codes), "b": size * normal(seed, columns)}
    constants["s"] = np.float32(size * draw(count, lambda shape: random.uniform(-1, 1, shape)))
    constants |= {"z": draw(count, codes)} if zero_points else {}
    model = parse(
        f"""(float[{rows}, {depth}] x) => (float[{rows}, {columns}] y) {{
            w = DequantizeLinear<axis = {axis}, block_size = {block}>(k, s{", z" * zero_points})
            y = Gemm<transB = {axis}>(x, w, b) }}""",
        21,
        **constants,
    )
    return model, np.float32(np.float16(normal(seed, rows, depth)))


DTYPES = [INT4, UINT4, np.int8, INT4, UINT4, np.uint8, INT4]
TILES = ["16x32x256", "16x64x256", "32x16x256", "64x64x64", "128x128x64w8", "32x32x128/2"]


@pytest.mark.parametrize("float16", [False, True], ids=["f32", "f16"])
@pytest.mark.parametrize("seed", range(18))
def test_products_with_blocks(seed, float16, tmp_path):
    random = np.random.default_rng(seed)
    arch, tile = ["sm_75", "sm_90", "sm_80"][seed // 6], TILES[seed % 6]
    depth = 1280 if "/" in tile else int(random.integers(17, 900))
    rows, columns = (int(random.integers(1, most)) for most in (int(tile.split("x")[0]) * 2, 200))
    block, dtype = int(random.choice([16, 32, 64, 128, 256])), DTYPES[seed % 7]
    # Halves could not hold such scales as they are.
    size = [1, 1e-9, 1e9][seed % 3]
    model, x = blocks(seed, rows, depth, columns, block, dtype, seed % 4 > 1, seed % 5 % 2, size)
    options = f"--arch={arch}", f"--tile={tile}", *["--float16"] * float16
    engine = Compiled(model, tmp_path, *options)
    (wanted,) = ReferenceEvaluator(model).run(None, {"x": x})
    assert relative_error(wanted, engine.run(x)[0]) < (6e-4 if float16 else 1e-6)
    assert any(launch["mma"] for launch in engine.launches) == float16
    engine.assert_no_spills(arch)


@pytest.mark.parametrize(("depth", "columns"), [(576, 1536), (1536, 576), (576, 192)])
def test_one_row_reads_little_more_than_the_packed_weights(depth, columns, tmp_path):
    model, x = blocks(0, 1, depth, columns, 32)
    engine = Compiled(model, tmp_path, "--float16")
    assert relative_error(load(model).run(None, {"x": x})[0], engine.run(x)[0]) < 6e-4
    stored = depth * columns // 2 + depth // 32 * columns * 4
    assert engine.launches[-1]["global_bytes"] <= 1.1 * stored
    assert (tmp_path / "m.qfx").stat().st_size < stored + 200_000


@pytest.mark.parametrize("float16", [False, True], ids=["f32", "f16"])
@pytest.mark.parametrize(("dtype", "axis"), [(np.int8, 1), (np.uint8, 0)])
def test_int8_weights_with_a_float_input_stay_bytes(dtype, axis, float16, tmp_path):
    random = np.random.default_rng(axis)
    model = parse(
        f"""(float[3, 600] x) => (float[3, 600] y) {{
            w = DequantizeLinear<axis = {axis}>(k, s, z)
            y = Gemm<transB = {1 - axis}>(x, w) }}""",
        k=random.integers(0, 256, (600, 600)).astype(dtype),
        s=np.float32(random.uniform(0.1, 1, 600)),
        z=(random.integers(0, 256, 600) * (1 - axis)).astype(dtype),
    )
    x = np.float32(np.float16(normal(0, 3, 600)))
    (y,) = Compiled(model, tmp_path, *["--float16"] * float16).run(x)
    (wanted,) = load(model).run(None, {"x": x})
    assert relative_error(wanted, y) < (6e-4 if float16 else 1e-6)
    assert (tmp_path / "m.qfx").stat().st_size < 1.9 * 600 * 600


def test_blocks_that_no_kernel_unpacks_become_floats(tmp_path):
    model, x = blocks(0, 3, 72, 20, 24)
    (wanted,) = ReferenceEvaluator(model).run(None, {"x": x})
    assert relative_error(wanted, Compiled(model, tmp_path).run(x)[0]) < 1e-6


def with_float8(signature, body, kinds=(E4M3, E4M3), **constants):
    """`fp8(a, s)` in the body is a pair of the first kind, and `fp8b` one of the second."""
    body = re.sub(
        r"(\w+) = fp8(b?)\((\w+), (\w+)\)",
        r"\1_q = QuantizeLinear(\3, \4, zero\2) \1 = DequantizeLinear(\1_q, \4, zero\2)",
        body,
    )
    zeros = {"zero": np.zeros((), kinds[0]), "zerob": np.zeros((), kinds[1])}
    return parse(f"{signature} {{ {body} }}", 21, **constants, **zeros)


def check_float8(model, inputs, arch, folder, bound):
    engine = Compiled(model, folder, f"--arch={arch}")
    for wanted, found in zip(
        ReferenceEvaluator(model).run(None, inputs), engine.run(inputs), strict=True
    ):
        assert relative_error(wanted, found) < bound
    kinds = set(re.findall(r"mma\S*\.f32\.(\w+)\.\w+\.f32", engine.ptx))
    assert kinds <= ({"e4m3", "e5m2"} if arch in ("sm_89", "sm_120") else {"f16"})
    assert kinds
    engine.assert_no_spills(arch)
    return [launch["name"].partition("_")[0] for launch in engine.launches if launch["mma"]]


ARCHITECTURES = ["sm_75", "sm_89", "sm_90", "sm_120"]


@pytest.mark.parametrize("kinds", [(E4M3, E4M3), (E5M2, E4M3)], ids=["e4m3", "mixed"])
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_float8_products_and_convolutions(arch, kinds, tmp_path):
    random = np.random.default_rng(ARCHITECTURES.index(arch))
    rows, depth, channels, side = (int(n) for n in random.integers(5, [90, 300, 40, 12]))
    model = with_float8(
        f"""(float[2, {rows}, {depth}] x, float[2, {channels}, {side}, 9] image,
             float[1, 64, 24, 24] wide) => (float[] y, float[] z, float[] u, float[] t)""",
        """a = fp8(x, s)  b = fp8b(w, r)  y = MatMul(a, b)
           c = fp8(image, s)  d = DequantizeLinear<axis = 0>(k, each)
           z = Conv<pads = [1, 0, 1, 1], strides = [1, 2]>(c, d, bias)
           e = fp8(wide, s)  f = fp8b(v, r)  u = Conv<pads = [1, 1, 1, 1]>(e, f)
           g = Transpose<perm = [0, 2, 1]>(a)  t = MatMul(g, a)""",
        kinds,
        s=np.float32(0.013),
        r=np.float32(0.007),
        w=normal(1, depth, 70),
        v=normal(2, 48, 64, 3, 3),
        k=(normal(3, 20, channels, 3, 2) * 50).astype(kinds[1]),
        each=np.float32(random.uniform(0.01, 0.02, 20)),
        bias=normal(4, 20),
    )
    shapes = {"x": (2, rows, depth), "image": (2, channels, side, 9), "wide": (1, 64, 24, 24)}
    inputs = {name: 2 * normal(5, *shape) for name, shape in shapes.items()}
    check_float8(model, inputs, arch, tmp_path, 2e-6)


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_a_layer_stores_the_float8_codes_of_the_next(arch, tmp_path):
    model = with_float8(
        "(float[40, 64] x) => (float[] y)",
        """a = fp8(x, s)  b = fp8(w, r)  h = MatMul(a, b)  g = Gelu(h)
           c = fp8(g, s)  d = fp8(v, r)  y = MatMul(c, d)""",
        s=np.float32(0.02),
        r=np.float32(0.001),
        w=normal(1, 64, 200) / 8,
        v=normal(2, 200, 30) / 8,
    )
    # A sum in another order moves a few codes by a step.
    assert check_float8(model, {"x": normal(3, 40, 64)}, arch, tmp_path, 2e-3) == ["matmul"] * 2


@pytest.mark.parametrize(("queries", "keys", "channels"), [(197, 197, 64), (5, 40, 48)])
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_float8_attention_is_one_kernel(arch, queries, keys, channels, tmp_path):
    shapes = {"q": (2, 3, queries, channels), "k": (2, 3, keys, channels)}
    shapes["v"] = shapes["k"]
    model = with_float8(
        f"({', '.join(f'float{list(shape)} {name}' for name, shape in shapes.items())})"
        " => (float[] y)",
        """t = Transpose<perm = [0, 1, 3, 2]>(k)  a = fp8(q, s)  b = fp8(t, s)  c = fp8(v, s)
           scores = MatMul(a, b)  scaled = Mul(scores, factor)  p = Softmax(scaled)
           d = fp8(p, r)  y = MatMul(d, c)""",
        s=np.float32(0.01),
        r=np.float32(1 / 448),
        factor=np.float32(0.2),
    )
    inputs = {name: normal(seed, *shape) for seed, (name, shape) in enumerate(shapes.items())}
    assert check_float8(model, inputs, arch, tmp_path, 2e-3) == ["attention"]
