"""Seeded models that exercise every kernel family, on the simulator or on a GPU."""

import functools
import os

import numpy as np

from kernel_layers import (
    SIGNED,
    between,
    conv,
    layer,
    packed,
    pick,
    random_grid,
    random_window,
    signed_conv,
    signed_layer,
    symmetric_layer,
    weights,
)
from kernel_model import Grid, Model, f32, window

TILES = [
    *["128x128x64", "64x128x64", "128x64x64", "128x32x64", "128x16x64", "64x64x128"],
    *["64x64x64", "64x32x128", "32x64x64", "32x32x128", "32x16x256", "16x32x128"],
    *["256x128x64w8", "128x256x64w8", "256x64x64", "128x128x128", "128x128x64w8"],
    *["128x128x128w8", "64x128x128", "128x64x128w8", "64x64x128w8"],
    *["64x256x64w8", "32x128x128", "16x64x256", "16x32x256"],
    *["64x64x64/2", "32x32x128/3"],
]
HALO_TILES = [
    *["256x128x32w8h", "256x64x32h", "256x64x32w8h", "256x32x32h", "256x16x32h", "128x128x32h"],
    *["128x64x32h", "128x64x64w8h", "128x32x32h", "128x16x32h", "64x64x64h", "64x32x32h"],
    *["64x32x64h", "32x32x64h", "32x16x64h", "32x16x128h"],
]

# By name, a function that builds a model and the options to compile it with.
CASES = {}


def case(seeds=1, tiles=(), options=()):
    """Registers a model for each seed, or for each of the tiles that it is to use."""

    def register(fill):
        def build(seed):
            model = Model([seed, *fill.__name__.encode()])
            fill(model)
            return model

        variants = {tile: [f"--tile={tile}", "--pack=false"] for tile in tiles} or {
            i: [] for i in range(seeds)
        }
        for seed, (variant, own) in enumerate(variants.items()):
            build_once = functools.cache(functools.partial(build, seed))
            CASES[f"{fill.__name__}-{variant}"] = (build_once, [*own, *options])
        return fill

    return register


def benchmark_layer(batch):
    m = Model(0)
    x = m.input((batch, 128, 28, 28), SIGNED)
    m.output(packed(m, symmetric_layer(m, x, 128, window((3, 3), pads=1))))
    return m


def add_random_conv(m, channels, outputs, extents, groups=1):
    x = m.input((between(m, 1, 3), channels, *extents), random_grid(m))
    shape, per_channel = random_window(m, extents, 5), pick(m, True, True, False)
    y = m.group(lambda: m.quantize(conv(m, x, outputs, shape, groups, per_channel), random_grid(m)))
    m.output(packed(m, y) if pick(m, True, True, False) else y)


@case(tiles=TILES)
def convolutions(m):
    for channels in [between(m, 1, 8), between(m, 9, 100), between(m, 101, 300), pick(m, 64, 128)]:
        add_random_conv(m, channels, between(m, 1, 150), between(m, 3, 20, pick(m, 1, 2, 2, 2)))
    # Sums long enough for a main loop, with and without whole taps in each step.
    for channels, stride, grid in [(256, 1, SIGNED), (between(m, 300, 400), 2, random_grid(m))]:
        x = m.input((2, channels, 9, 8), grid)
        for build in layer, symmetric_layer:
            m.output(packed(m, build(m, x, 40, window((3, 3), stride, pads=1))))


@case(tiles=HALO_TILES)
def halos(m):
    def add(batch, channels, extents, shape, groups=1, grid=None):
        x = packed(m, m.input((batch, channels, *extents), grid or random_grid(m)))
        outputs = channels if groups > 1 else between(m, 17, 150)
        scales = Grid(m.random.uniform(1e-4, 2e-4, outputs), axis=0)
        w = m.constant(m.sample((outputs, channels // groups, *shape.kernel), scales), scales)
        bias = m.constant(m.sample(outputs))
        y = m.group(lambda: m.quantize(m.conv(x, w, bias, shape, groups), Grid(0.02)))
        m.output(packed(m, y))

    def same(taps, strides=1, dilation=1):
        pads = [(extent - 1) * dilation // 2 for extent in taps]
        rest = [(extent - 1) * dilation - pad for extent, pad in zip(taps, pads, strict=True)]
        return window(taps, strides, dilation, pads + rest)

    add(3, 384, (7, 7), same((3, 3)), grid=SIGNED)
    add(1, between(m, 130, 300), between(m, 1, 30, 2), same((3, 3)))
    add(between(m, 2, 5), between(m, 9, 140), between(m, 3, 20, 2), same((3, 3), 2))
    add(2, between(m, 9, 140), between(m, 1, 20, 2), same(between(m, 2, 3, 2), (1, 2), 3))
    add(3, 128, [between(m, 1, 200)], same([between(m, 2, 7)]))
    for channels, stride in (96, 1), (48, 2):
        add(2, channels, between(m, 5, 20, 2), same((pick(m, 3, 5),) * 2, stride), channels)


@case(
    tiles=["16x32x128", "32x64x64", "64x64x64", "128x32x64", "64x64x128w8"],
    options=["--fuse-always"],
)
def inverted_residuals(m):
    def add(channels, hidden, shape, extents=None):
        extents = extents or between(m, 5, 22, 2)
        x = packed(m, m.input((between(m, 1, 2), channels, *extents), random_grid(m)))
        y = signed_layer(m, x, hidden) if hidden != channels else x
        y = signed_layer(m, y, hidden, shape, hidden)

        def project():
            z = signed_conv(m, y, channels, window((1, 1)))
            z = m.binary("add", z, m.dequantize(x)) if z.shape == x.shape else z
            return m.quantize(z, random_grid(m))

        m.output(packed(m, m.group(project)))

    add(24, 144, window((3, 3), pads=1), (16, 16))
    add(16, 96, window((3, 3), 2, pads=1))
    add(32, 32, window((3, 3), pads=1))
    add(between(m, 16, 70), between(m, 71, 200), window((5, 5), (1, 2), pads=[2, 1, 0, 2]))
    add(*[between(m, 16, 100)] * 2, window((2, 3), (2, 1), pads=[0, 1, 1, 1]))


@case(seeds=2, options=["--fuse-always"])
def expansions(m):
    """A 1x1 convolution, and a depthwise one whose result is stored."""
    for channels, hidden, size, stride in [(112, 672, 5, 1), (24, 136, 3, 2), (192, 70, 3, 1)]:
        x = packed(m, m.input((between(m, 1, 2), channels, *between(m, 5, 14, 2)), random_grid(m)))
        y = signed_layer(m, x, hidden)
        shape = window((size, size), stride, pads=size // 2)

        def both(y=y, hidden=hidden, shape=shape):
            z = m.clamp(signed_conv(m, y, hidden, shape, hidden), 0)
            return z, m.quantize(z, random_grid(m), shared=True)

        m.output(*m.group(both))


@case(
    tiles=["32x64x64", "32x64x64s", "64x64x64s", "128x128x128s", "64x256x64w8s", "32x32x128"],
    options=["--fuse-always"],
)
def bottlenecks(m):
    """A layer with few channels, and the 1x1 layer that alone reads it."""
    for channels, hidden, outputs, shape in [
        (64, 64, 300, window((3, 3), pads=1)),
        (between(m, 16, 70), between(m, 16, 64), between(m, 260, 400), window((3, 2), 2, pads=1)),
        (96, pick(m, 4, 6, 10), 96, window((1, 1))),
    ]:
        x = packed(m, m.input((between(m, 1, 2), channels, *between(m, 5, 14, 2)), random_grid(m)))
        y = layer(m, x, hidden, shape, random_grid(m))
        skip = packed(m, m.input((y.shape[0], outputs, *y.shape[2:]), SIGNED))

        def expand(y=y, skip=skip):
            z = conv(m, y, skip.shape[1], window((1, 1)))
            return m.quantize(m.binary("add", z, m.dequantize(skip)), random_grid(m))

        m.output(packed(m, m.group(expand)))


@case(seeds=2, options=["--fuse-always"])
def global_pools(m):
    """A convolution with a skip, and the average of each of its channels."""
    for size, channels in (1, between(m, 200, 400)), (3, between(m, 5, 40)), (1, 64):
        extents = between(m, 1, 9, 2) if size == 1 else (7, 8)
        x = packed(m, m.input((between(m, 2, 3), between(m, 16, 90), *extents), random_grid(m)))
        skip = packed(m, m.input((x.shape[0], channels, *extents), SIGNED))
        shape = window((size, size), pads=size // 2)

        def add(x=x, skip=skip, shape=shape):
            y = m.binary("add", conv(m, x, skip.shape[1], shape), m.dequantize(skip))
            return m.quantize(y, random_grid(m))

        y = m.group(add)
        m.output(m.group(lambda y=y: m.quantize(m.average_pool(y), random_grid(m))))


@case(seeds=2, options=["--fuse-always"])
def pooled_stems(m):
    for batch, size, kernel, stride, pool in [
        (1, (48, 64), 7, 2, window((3, 3), 2, pads=1)),
        (1, between(m, 20, 60, 2), 3, 2, window((3, 3), 2, ceil=True)),
        (2, between(m, 9, 40, 2), 3, 1, window((2, 2), 2)),
        (1, between(m, 9, 40, 2), 5, 1, window((3, 2), 2, pads=[1, 0, 0, 1])),
        # So many blocks take the tile of five rows.
        (24, (96, 96), 7, 2, window((3, 3), 2, pads=1)),
    ]:
        x = m.quantize(m.input((batch, 3, *size)), random_grid(m))
        shape = window((kernel, kernel), stride, pads=kernel // 2)
        m.output(packed(m, m.max_pool(signed_layer(m, x, pick(m, 24, 64), shape), pool)))


@case(
    tiles=["16x32x128", "32x64x64", "64x64x64", "64x64x128w8", "32x64x64s"],
    options=["--fuse-always"],
)
def prologues(m):
    """A map or a norm, and the layer that alone reads it."""
    for channels in 128, between(m, 16, 300):
        x = packed(m, m.input((2, channels, *between(m, 2, 9, 2)), random_grid(m)))
        gate = packed(m, m.input((2, channels, 1, 1), SIGNED))
        for factor in m.constant(m.sample((channels, 1, 1))), gate:

            def scale(x=x, factor=factor):
                real = m.dequantize(factor) if factor.grid else factor
                y = m.clamp(m.binary("mul", m.dequantize(x), real), 0)
                return m.quantize(y, random_grid(m))

            m.output(packed(m, layer(m, m.group(scale), between(m, 9, 150))))
    m.output(packed(m, layer(m, layer(m, m.group(scale), 24), 100)))
    for channels in 192, between(m, 16, 400):
        shape = 2, between(m, 1, 40), channels
        x = m.binary("add", m.input(shape), m.input(shape))
        codes, w = m.quantize(m.layer_norm(x, 2), random_grid(m)), weights(m, (channels, 70), 1)
        m.output(x, m.group(lambda codes=codes, w=w: m.quantize(m.matmul(codes, w), SIGNED)))


@case(seeds=2)
def grouped_convolutions(m):
    for inputs, outputs in [(1, 1), (1, 2), (4, 4), (16, 32), (between(m, 2, 9), between(m, 2, 9))]:
        groups = between(m, 2, 40 // max(inputs // 4, 1))
        add_random_conv(m, groups * inputs, groups * outputs, between(m, 5, 14, 2), groups)


@case(tiles=["128x64x64", "32x64x64"])
def first_layers(m):
    for channels, size, kernel, stride, pad in [
        (3, 48, 7, 2, 3),
        (3, 47, 7, 2, 3),
        (3, 32, 3, 2, 0),
        (3, 44, 11, 4, 2),
        (3, 48, 16, 16, 0),
        (1, 28, 5, 1, 2),
        (6, 20, 3, 2, 1),
        (4, 36, 3, 1, 1),
    ]:
        x = m.quantize(m.input((2, channels, size, size)), random_grid(m))
        m.output(packed(m, layer(m, x, 64, window((kernel, kernel), stride, pads=pad))))


@case(tiles=["128x128x64", "32x32x128"])
def epilogues(m):
    shape = (2, between(m, 17, 90), 9, 8)
    x, skip, real = m.input(shape, SIGNED), packed(m, m.input(shape, SIGNED)), m.input(shape)
    channels = shape[1]

    def anchor():
        return conv(m, x, channels, window((3, 3), pads=1))

    def residual(side):
        return m.quantize(m.clamp(m.binary("add", anchor(), side), 0), random_grid(m))

    def several_grids():
        y = m.clamp(anchor(), 0)
        return y, m.quantize(y, SIGNED, shared=True), m.quantize(y, random_grid(m), shared=True)

    def requantized():
        y = m.clamp(m.quantize(anchor(), SIGNED), -1, 3)
        return y, m.quantize(m.dequantize(y), random_grid(m))

    def chain():
        y = m.binary("mul", anchor(), m.constant(m.sample((channels, 1, 1))))
        y = m.binary("sub", m.leaky_relu(y, 0.1), m.constant(m.sample(shape[-1])))
        return m.quantize(y, Grid(m.random.uniform(0.03, 0.07, channels), axis=1))

    shortcut = m.group(anchor)
    for build in [
        lambda: m.quantize(m.clamp(anchor(), 0, 6), Grid(0.06, -20)),
        lambda: residual(m.dequantize(skip)),
        lambda: residual(shortcut),
        lambda: residual(real),
        lambda: m.quantize(m.approximate("silu", anchor()), SIGNED),
        several_grids,
        requantized,
        chain,
    ]:
        results = m.group(build)
        m.output(*(packed(m, y) for y in (results if isinstance(results, tuple) else [results])))
    m.output(m.group(anchor))


@case(seeds=2)
def matrix_products(m):
    def add(x_shape, depth, columns, transpose=(False, False), bias=None, grid=None, **factors):
        x = m.input(x_shape, random_grid(m))
        w = weights(m, (depth, columns)[:: -1 if transpose[1] else 1], int(not transpose[1]))
        b = m.constant(m.sample(bias)) if bias else None

        def build():
            y = m.matmul(x, w, b, transpose, **factors)
            return m.quantize(m.clamp(y, 0), grid) if grid else y

        m.output(m.group(build))

    rows, depth, columns = between(m, 2, 70), between(m, 1, 300), between(m, 1, 130)
    add((1, 512), 512, 1000, (False, True), (1000,))
    add((rows, depth), depth, columns, bias=(rows, columns), grid=random_grid(m))
    add((depth, rows), depth, columns, (True, True), (rows, 1), alpha=0.5, beta=2.0)
    add((2, 3, rows, 1000), 1000, 10, grid=SIGNED)
    add((36,), 36, columns)


@case(seeds=2)
def transposed_convolutions(m):
    def add(x, channels, shape, groups=1):
        w = weights(m, (x.shape[1], channels, *shape.kernel), 1, pick(m, True, False))
        extra = [between(m, 0, stride - 1) for stride in shape.strides]
        y = m.group(lambda: m.quantize(m.conv_transpose(x, w, shape, groups, extra), SIGNED))
        m.output(packed(m, y))

    add(m.input((1, 32, 5, 6), random_grid(m)), 16, window((2, 2), 2))
    add(m.input((2, 20, 5, 6), random_grid(m)), 9, window((4, 4), 2, pads=1))
    add(m.input((1, 64, 4, 3), random_grid(m)), 1, window((1, 3), (3, 2)), groups=64)
    for rank in 1, 2:
        x = m.input((2, 6, *between(m, 9, 12, rank)), random_grid(m))
        add(x, 5, random_window(m, x.shape[2:], 4), pick(m, 1, 2))


@case(tiles=["128x32x64", "64x64x64", "32x32x128", "32x16x256"])
def products_of_activations(m):
    def add(a, b):
        m.output(m.group(lambda: m.quantize(m.matmul(a, b), Grid(4.0))))

    def heads(tokens, order):
        return m.transpose(m.input((2, tokens, 3, 32), random_grid(m)), order)

    tokens = between(m, 17, 70)
    add(heads(tokens, [0, 2, 1, 3]), heads(tokens, [0, 2, 3, 1]))
    add(m.input((2, 3, 9, tokens), random_grid(m)), heads(tokens, [0, 2, 1, 3]))
    depth = pick(m, 1024, between(m, 700, 900))
    add(m.input((2, 1, 5, depth), random_grid(m)), m.input((3, depth, 7), random_grid(m)))
    rows = m.transpose(m.input((20, 1024), random_grid(m)), [1, 0])
    add(m.input((1024,), SIGNED), rows)
    add(m.input((5, 40), random_grid(m)), weights(m, (2, 40, 6), 2, per_channel=False))


def add_float_layers(m):
    def halves(tensor):
        """Values that half precision holds, so that one bound serves both arithmetics."""
        tensor.value[...] = np.float16(tensor.value / 2)
        return tensor

    def add(name, x, w, *shape):
        weight = m.constant(f32(np.float16(m.sample(w) / 16)))
        m.output(m.float_layer(name, halves(m.input(x)), weight, *shape))

    add("conv", (2, 3, 11, 9), (10, 3, 3, 3), window((3, 3), 2, pads=1))
    add("conv", (1, 70, 6, 7), (between(m, 1, 70), 70, 3, 2), window((3, 2), pads=1))
    add("conv", (1, 48, 9), (48, 1, 5), window((5,), dilations=2, pads=3), 48)
    add("conv_transpose", (1, 6, 4, 4), (6, 5, 3, 3), window((3, 3), 2))
    add("matmul", (3, 5, 385), (385, 33))
    a, b = (halves(m.input(shape)) for shape in [(2, 19, 37), (2, 37, 21)])
    m.output(m.float_layer("matmul", a, b), m.float_layer("matmul", a, m.transpose(a, [0, 2, 1])))


@case(seeds=2)
def float_layers(m):
    add_float_layers(m)


@case(tiles=["128x64x64", "32x32x128"], options=["--float16"])
def half_layers(m):
    add_float_layers(m)


def add_attention(m, make_heads, multiply, finish_softmax):
    """Queries, keys and values are views of three products' results, as they are in models."""
    for queries, keys, channels, mask in [
        (197, 197, 64, None),
        (between(m, 1, 70), between(m, 1, 64), 16 * between(m, 1, 8), "keys"),
        (between(m, 1, 70), between(m, 130, 300), 16 * between(m, 1, 8), "causal"),
        (128, 128, 32, None),
    ]:
        batch, heads = (2, 2) if channels != 32 else (12, 24)
        q = m.transpose(make_heads((batch, queries, heads, channels)), [0, 2, 1, 3])
        k = m.transpose(make_heads((batch, keys, heads, channels)), [0, 2, 3, 1])
        v = m.transpose(make_heads((batch, keys, pick(m, 1, heads), channels)), [0, 2, 1, 3])
        if mask == "keys":
            mask = m.input((batch, 1, 1, keys))
            mask.value[..., 1:][mask.value[..., 1:] > 1] = np.finfo(f32).min
        elif mask:
            # The first step of the later rows then sees no key at all.
            hidden = np.arange(keys) < 2 * np.arange(queries)[:, None] - 10
            mask = m.constant(f32(np.where(hidden, -np.inf, 0)))

        def score(q=q, k=k, mask=mask):
            y = m.binary("mul", multiply(q, k), m.constant(f32([q.shape[-1] ** -0.5 / 4])))
            return m.binary("add", y, mask) if mask else y

        finish_softmax(score, v)


@case(seeds=2)
def attention(m):
    def finish(score, v):
        if pick(m, True, False):
            scores = m.dequantize(
                m.group(lambda: m.quantize(score(), Grid(0.1, between(m, -9, 9))))
            )
        else:
            scores = m.group(score)
        grid = pick(m, Grid(1 / 255, -128), Grid(1 / 127), Grid(1 / 300, 7, np.uint8))
        p = m.quantize(m.softmax(scores, 3), grid)
        m.output(m.group(lambda: m.quantize(m.matmul(p, v), Grid(0.1))))

    add_attention(m, lambda shape: m.input(shape, random_grid(m)), m.matmul, finish)


@case(seeds=2, options=["--float16"])
def half_attention(m):
    def make_heads(shape):
        x = m.input(shape)
        x.value[...] = np.float16(x.value)
        return x

    def finish(score, v):
        p = m.softmax(m.group(score), 3)
        m.output(m.group(lambda: m.quantize(m.float_layer("matmul", p, v), Grid(0.05))))

    add_attention(m, make_heads, lambda a, b: m.float_layer("matmul", a, b), finish)


@case()
def norms(m):
    for shape, axis in [
        ((3, 5, 197), 2),
        ((2, 16, 45), 1),
        ((2, 1500), 1),
        ((70, 1), 1),
        ((50, 3), 0),
    ]:
        codes = m.input(shape, random_grid(m))
        m.output(m.softmax(m.input(shape), axis), m.layer_norm(m.input(shape), axis))
        m.output(m.quantize(m.softmax(m.dequantize(codes), axis), Grid(1 / 255, -128)))


@case(seeds=2)
def gathers(m):
    x = layer(m, m.input((2, 16, 4, 5), SIGNED), pick(m, 16, 20))
    doubled = {2: np.arange(8) // 2, 3: np.arange(10) // 2}
    skip = layer(m, m.input((2, 8, 8, 10), SIGNED), 16)
    m.output(
        layer(m, m.concat([m.gather(x, doubled), skip], 1), 8),
        layer(m, m.gather(layer(m, x, 7), doubled), 8, window((3, 3))),
        layer(m, m.gather(x, {2: np.arange(12) // 3, 3: [4, 2, 0]}), 8),
        layer(m, m.gather(x, {1: range(4, 13), 3: [1, 3]}), 8),
        m.gather(x, {1: between(m, 0, 15, 9)}),
        m.gather(m.input((1, 3, 4, 5)), doubled),
    )


@case(seeds=2)
def pools(m):
    def add(kind, grid):
        extents = between(m, 4, 18, pick(m, 1, 2, 2))
        x = m.input((between(m, 1, 3), between(m, 1, 70), *extents), grid)
        x = packed(m, x) if pick(m, True, False) else x
        shape = random_window(m, extents, pick(m, 3, 3, 8), ceil=pick(m, False, True))
        if kind == "max":
            m.output(m.max_pool(x, shape))
        else:
            shape = shape if kind == "average" else None
            m.output(m.group(lambda: m.average_pool(x, shape, pick(m, False, True))))

    for kind in ["max", "average", "global"]:
        for grid in [SIGNED, random_grid(m), random_grid(m), None]:
            add(kind, grid)
    x = packed(m, m.input((2, 40, 23, 19), random_grid(m)))
    m.output(m.group(lambda: m.quantize(m.average_pool(x), Grid(0.01))))
    m.output(m.group(lambda: m.max_pool(m.dequantize(x), window((13, 13), pads=6))))


@case(seeds=2)
def elementwise(m):
    shape = (between(m, 1, 3), between(m, 1, 40), between(m, 2, 9), between(m, 2, 9))
    a, b = packed(m, m.input(shape, random_grid(m))), m.input(shape, random_grid(m))
    gate, x = m.input((*shape[:2], 1, 1)), m.input(shape)

    def add_relu():
        total = m.binary("add", m.dequantize(a), m.dequantize(b))
        return m.quantize(m.clamp(total, 0), random_grid(m))

    per_row = Grid(m.random.uniform(0.03, 0.07, shape[2]), between(m, -9, 9, shape[2]), axis=2)
    m.output(
        packed(m, m.group(add_relu)),
        m.group(lambda: m.binary("div", m.dequantize(a), gate)),
        m.group(lambda: m.quantize(m.dequantize(a), random_grid(m))),
        m.clamp(a, -1, 2),
        m.dequantize(m.quantize(x, per_row)),
        m.quantize(m.input(()), SIGNED),
        *(m.approximate(name, x) for name in ["sigmoid", "tanh", "gelu", "hard_swish"]),
    )


@case()
def lone_quantize(m):
    """Ties, their neighbours and extremes, where a reciprocal would give other codes."""
    for grid in [Grid(0.1), Grid(0.3, 3), Grid(0.7, 255, np.uint8), Grid(0.013, -128)]:
        ties = f32(np.arange(-300, 300) + 0.5) * f32(grid.scale)
        extremes = f32([0, -0.0, 1e-40, 3e9, -3e9, 3e38, np.inf, -np.inf])
        x = m.input(3 * len(ties) + len(extremes))
        x.value[:] = np.concatenate([ties, *np.nextafter(ties, f32([[-1e9], [1e9]])), extremes])
        m.output(m.group(lambda x=x, grid=grid: m.quantize(x, grid)))


@case(seeds=2)
def concats(m):
    x = packed(m, m.input((2, 16, 6, 5), SIGNED))
    odd = [layer(m, x, between(m, 1, 40)) for _ in range(2)]
    a, b, c = (layer(m, x, channels) for channels in (32, 16, between(m, 1, 40)))
    nested = m.concat([m.concat([a, x], 1), b, b, c], 1)
    floats = [m.group(lambda: conv(m, x, between(m, 1, 9), window((1, 1)))) for _ in range(3)]
    constant = m.constant(m.sample((2, 3, 6, 5), SIGNED), SIGNED)
    m.output(
        layer(m, nested, 20, window((3, 3), pads=1)),
        layer(m, m.concat([a, *odd, constant], 1), 20),
        layer(m, m.concat([layer(m, x, 7), layer(m, x, 7)], pick(m, 0, 2, 3)), 5),
        m.concat([layer(m, x, 3), c], 1),
        packed(m, m.concat(floats, 1)),
        m.concat([m.reshape(y, (2, -1, 15)) for y in floats], 1),
    )


@case(seeds=2)
def movement(m):
    raw = m.input((2, 12, 10, 6), Grid(1, 0, np.uint8))
    raw.grid = None
    image = m.transpose(m.reinterpret(raw, Grid(0.02, 114, np.uint8)), [0, 3, 1, 2])
    x = layer(m, image, 60, window((3, 3), 2, pads=1))
    first = pick(m, 16, 20, 7)
    for part in m.split(x, 1, [first, 24, 36 - first]) + m.split(x, 2, [2, 4]):
        m.output(layer(m, part, 9, window((2, 2), pads=1)))
    shuffled = m.reshape(m.transpose(m.reshape(x, (2, 3, 20, 6, 5)), [0, 2, 1, 3, 4]), x.shape)
    flat = m.reshape(x, (2, 1800))
    tokens = m.transpose(m.reshape(x, (2, 60, 30)), [0, 2, 1])
    m.output(
        layer(m, shuffled, 8),
        m.group(lambda: m.matmul(tokens, weights(m, (60, 11), 1))),
        m.group(lambda: m.matmul(flat, weights(m, (1800, 10), 1))),
        m.transpose(x, m.random.permutation(4).tolist()),
        packed(m, m.pad(x, "constant", [0, 0, 1, 2, 1, 0, 3, 0], 1.5)),
        m.pad(m.input((3, 4)), "constant", between(m, 0, 5, 4), -2.0),
        *(packed(m, m.pad(x, mode, between(m, 0, 7, 8))) for mode in ["edge", "reflect", "wrap"]),
        m.reinterpret(x, None),
        m.constant(m.sample((2, 3))),
        raw,
    )


@case(seeds=int(os.environ.get("QFUSE_TANGLES", 6)))
def tangles(m):
    """Random graphs, whose readers disagree about layouts."""

    def step(x, tensors):
        axis, channels = pick(m, 0, 1, 1, 1, 2, 3), pick(m, 1, 3, 4, 8, 16, 20, 32)

        def joins(y):
            return np.array_equal(np.delete(x.shape, axis), np.delete(y.shape, axis))

        def add(y):
            return m.quantize(m.binary("add", m.dequantize(x), m.dequantize(y)), SIGNED)

        n, c, h, w = x.shape
        cut = pick(m, 4, 16, x.shape[axis] // 2)
        match pick(
            m, "conv", "conv", "concat", "concat", "split", "add", "move", "pool", "pad", "gather"
        ):
            case "conv":
                return [layer(m, x, channels, random_window(m, (h, w), 3))]
            case "concat":
                others = [pick(m, *filter(joins, tensors)) for _ in range(between(m, 0, 2))]
                return [m.concat([*others, x], axis)]
            case "split" if 0 < cut < x.shape[axis]:
                return m.split(x, axis, [cut, x.shape[axis] - cut])
            case "add":
                return [m.group(lambda: add(pick(m, *(y for y in tensors if y.shape == x.shape))))]
            case "move":
                shape = pick(m, (n, c, h * w, 1), (1, n * c, h, w), (n, c * h, 1, w), (n, c, w, h))
                return [m.reshape(x, shape), m.transpose(x, m.random.permutation(4).tolist())]
            case "gather":
                size = x.shape[axis]
                return [m.gather(x, {axis: pick(m, np.arange(2 * size) // 2, range(0, size, 2))})]
            case "pad":
                return [m.pad(x, "edge", between(m, 0, 1, 8))]
        return [packed(m, x), layer(m, x, channels)]

    tensors = [m.input((between(m, 1, 2), pick(m, 1, 3, 16), 4, 4), SIGNED)]
    for _ in range(25):
        tensors += step(
            pick(m, *(x for x in tensors[-5:] if x.value.size < 20000), tensors[0]), tensors
        )
    m.output(*tensors[-3:], *(x for x in tensors[:-3] if pick(m, True, False, False)))
