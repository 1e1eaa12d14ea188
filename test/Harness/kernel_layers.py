"""Random grids, windows and layers, from which the kernel cases are built."""

import numpy as np

from kernel_model import Grid, f32, window

SIGNED = Grid(0.05)


def pick(m, *options):
    return options[m.random.integers(len(options))]


def between(m, low, high, count=None):
    return m.random.integers(low, high, count, endpoint=True).tolist()


def random_grid(m):
    scale = m.random.uniform(0.03, 0.07)
    unsigned = Grid(scale, pick(m, 0, 128, between(m, 1, 255)), np.uint8)
    return pick(m, Grid(scale), Grid(scale, between(m, -128, 127)), unsigned)


def random_window(m, extents, largest, ceil=False):
    rank = len(extents)
    while True:
        kernel = between(m, 1, largest, rank)
        pads = [between(m, 0, extent - 1) for extent in kernel * 2]
        dilations = [pick(m, 1, 1, 2, 3) for _ in kernel]
        result = window(kernel, between(m, 1, 3, rank), dilations, pads, ceil)
        spans = zip(kernel, dilations, extents, strict=True)
        if all((taps - 1) * dilation < extent for taps, dilation, extent in spans):
            return result


def weights(m, shape, axis=0, per_channel=True):
    """Weights whose sums are about as large as the inputs."""
    scale = 1 / (74 * np.sqrt(np.prod(shape) / shape[axis]) * 2)
    grid = Grid(scale * m.random.uniform(0.5, 1.5, shape[axis]), axis=axis)
    if pick(m, False, False, True):
        grid = Grid(grid.scale, np.array(between(m, 100, 150, shape[axis])), np.uint8, axis)
    if not per_channel:
        grid = pick(m, Grid(scale), Grid(scale, 128, np.uint8), Grid(scale, -9))
    return m.constant(m.sample(shape, grid), grid)


def conv(m, x, channels, shape, groups=1, per_channel=True):
    w = weights(m, (channels, x.shape[1] // groups, *shape.kernel), per_channel=per_channel)
    return m.conv(x, w, m.constant(m.sample(channels)), shape, groups)


def layer(m, x, channels, shape=None, grid=SIGNED, groups=1):
    shape = shape or window((1, 1))
    return m.group(lambda: m.quantize(m.clamp(conv(m, x, channels, shape, groups), 0), grid))


def symmetric_layer(m, x, channels, shape, per_channel=True):
    grid = Grid(m.random.uniform(1e-4, 2e-4, channels), axis=0) if per_channel else Grid(1e-4)
    w = m.constant(m.sample((channels, x.shape[1], *shape.kernel), grid), grid)
    bias = m.constant(m.sample(channels) if per_channel else np.ones(channels, f32))
    return m.group(lambda: m.quantize(m.clamp(m.conv(x, w, bias, shape), 0), SIGNED))


def packed(m, x):
    """`x` by way of the layout that kernels pass to each other."""
    return m.max_pool(x, window((1,) * (len(x.shape) - 2)))


def signed_conv(m, x, channels, shape, groups=1):
    """A convolution whose weights have no zero point, and whose sums fill the grid."""
    fan_in = x.shape[1] // groups * np.prod(shape.kernel)
    grid = Grid(m.random.uniform(0.5, 1.5, channels) / (148 * np.sqrt(fan_in)), axis=0)
    w = m.constant(m.sample((channels, x.shape[1] // groups, *shape.kernel), grid), grid)
    return m.conv(x, w, m.constant(m.sample(channels)), shape, groups)


def signed_layer(m, x, channels, shape=None, groups=1):
    shape, grid = shape or window((1, 1)), random_grid(m)
    return m.group(
        lambda: m.quantize(m.clamp(signed_conv(m, x, channels, shape, groups), -1, 6), grid)
    )
