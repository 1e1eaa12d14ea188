"""Random nodes: inferred shapes, folded values and pick facts, against ONNX Runtime."""

import re
from collections import Counter

import numpy as np
import pytest
from onnx import numpy_helper

from onnx_harness import load, parse, round_trip


def some(rng, low, high, count):
    return rng.integers(low, high + 1, count)


def subset(rng, rank):
    """Distinct axes, some counted from the back."""
    axes = rng.permutation(rank)[: rng.integers(1, rank + 1)]
    return axes - rank * some(rng, 0, 1, len(axes))


def make_slice(rng, shape):
    axes = subset(rng, len(shape))
    bounds = [*range(-7, 8), 2**31 - 1, 2**63 - 1, -(2**63)]

    def draw(extent):
        """Most random bounds select nothing, so few of those are kept."""
        while True:
            bounds_and_step = *rng.choice(bounds, 2), rng.choice([-3, -1, 1, 1, 2])
            if range(extent)[slice(*bounds_and_step)] or rng.random() < 0.05:
                return bounds_and_step

    starts, ends, steps = np.transpose([draw(shape[axis]) for axis in axes])
    return "Slice(x, a, b, c, d)", [starts, ends, axes, steps]


def make_reshape(rng, shape):
    target = list(rng.permutation(shape))
    for axis, extent in enumerate(shape):
        if target[axis] == extent and rng.random() < 0.7:
            target[axis] = 0
    target[rng.integers(len(target))] = -1
    return "Reshape(x, a)", [target]


def make_resize(rng, shape):
    coordinates = rng.choice(["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"])
    rounding = rng.choice(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
    node = f'Resize<coordinate_transformation_mode = "{coordinates}", nearest_mode = "{rounding}">'
    if rng.random() < 0.5:
        return f"{node}(x, , , a)", [some(rng, 1, 8, len(shape))]
    return f"{node}(x, , a)", [np.float32(rng.choice([0.6, 1, 1, 1.4, 2, 3], len(shape)))]


def make_window(op):
    def make(rng, shape):
        kernel = some(rng, 1, 3, 2)
        lists = {"kernel_shape": kernel, "strides": some(rng, 1, 3, 2)}
        if rng.random() < 0.3:
            other = f'auto_pad = "{rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}"'
        else:
            lists |= {"pads": rng.integers(0, np.tile(kernel, 2)), "dilations": some(rng, 1, 2, 2)}
            other = f"ceil_mode = {rng.integers(2)}" if "Pool" in op else "group = 1"
        attributes = ", ".join(f"{name} = {value.tolist()}" for name, value in lists.items())
        if "Pool" in op:
            return f"{op}<{attributes}, {other}>(x)", []
        weight = np.ones((shape[1], shape[1], *kernel), np.float32)
        return f"{op}<{attributes}, {other}>(x, a)", [weight]

    return make


MAKERS = {
    "Slice": make_slice,
    "Reshape": make_reshape,
    "Resize": make_resize,
    **{op: make_window(op) for op in ("MaxPool", "AveragePool", "Conv", "ConvTranspose")},
    "Expand": lambda rng, shape: ("Expand(x, a)", [[2, *(3 if d == 1 else 1 for d in shape)]]),
    "Flatten": lambda rng, shape: (f"Flatten<axis = {rng.integers(-4, 5)}>(x)", []),
    "Gather": lambda rng, shape: (
        f"Gather<axis = {rng.integers(-4, 4)}>(x, a)",
        [some(rng, -1, 0, some(rng, 1, 2, rng.integers(3)))],
    ),
    "Pad": lambda rng, shape: ("Pad(x, a, , b)", [some(rng, -1, 2, 4), rng.permutation(4)[:2]]),
    "ReduceMax": lambda rng, shape: (
        f"ReduceMax<keepdims = {rng.integers(2)}>(x, a)",
        [subset(rng, 4)],
    ),
    "Tile": lambda rng, shape: ("Tile(x, a)", [some(rng, 1, 2, 4)]),
    "Transpose": lambda rng, shape: (f"Transpose<perm = {rng.permutation(4).tolist()}>(x)", []),
    "Unsqueeze": lambda rng, shape: ("Unsqueeze(x, a)", [subset(rng, 4)]),
}

# The nodes that always import as picks, with the facts that some of those picks must state.
PICKS = {
    "Expand": {"axes", "all"},
    "Gather": {"axes", "indices"},
    "ReduceMax": {"axes"},
    "Resize": {"axes", "indices", "all"},
    "Slice": {"axes", "indices", "all"},
    "Tile": {"axes", "indices", "all"},
}
# The nodes that import computes if their inputs are constants.
FOLDED = {"Expand", "Flatten", "Gather", "Reshape", "Slice", "Tile", "Transpose", "Unsqueeze"}


def check_pick(listing, x, y):
    """The elements of `x` are distinct, so `y` shows where each came from.

    Returns the kinds of facts that the pick states.
    """
    pick = re.search(
        r"pick .* data \[0\](?: axes \[(.*?)\])?(?: indices \[(.*?)\])?( all)?", listing
    )
    assert pick, listing
    sources = np.unravel_index(y.astype(int), x.shape)
    lists = re.findall(r"array<i64:?(.*?)>", pick[2]) if pick[2] else [""] * x.ndim
    for axis, target in enumerate(map(int, pick[1].split(",")) if pick[1] else ()):
        if target >= 0:
            indices = np.int64(lists[axis].split(",") if lists[axis] else range(x.shape[axis]))
            assert (sources[axis] == indices[np.indices(y.shape)[target]]).all()
    if pick[3]:
        assert len(np.unique(y)) == x.size
    return [
        fact for fact, text in zip(("axes", "indices", "all"), pick.groups(), strict=True) if text
    ]


@pytest.mark.parametrize("op", MAKERS)
def test_random_nodes(op, tmp_path):
    rng, checked = np.random.default_rng(0), Counter()
    for _ in range(40):
        shape = some(rng, 1, 6, 4).tolist()
        node, operands = MAKERS[op](rng, shape)
        constants = dict(zip("abcd", operands, strict=False))
        x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        body = f"(float[] y) {{ y = {node} }}"
        loose = ", ".join(str(d) if rng.random() < 0.6 else "?" for d in shape)
        print(shape, loose, node, operands)
        try:
            (y,) = load(parse(f"(float{shape} x) => {body}", 19, **constants)).run(None, {"x": x})
        except Exception:
            continue  # The random node is not valid.
        checked["nodes"] += 1

        for declared in (shape, f"[{loose}]"):
            result = round_trip(parse(f"(float{declared} x) => {body}", 19, **constants), tmp_path)
            claimed = re.search(r"return .* : tensor<(.*)f32>", result.listing)[1].split("x")[:-1]
            assert all(c in ("?", str(d)) for c, d in zip(claimed, y.shape, strict=True))
            if y.size and (op in PICKS or "qfuse.pick" in result.listing):
                checked.update(check_pick(result.listing, x, y))
            np.testing.assert_array_equal(load(result.path).run(None, {"x": x})[0], y, strict=True)

        graph = round_trip(parse(f"() => {body}", 19, x=x, **constants), tmp_path).model.graph
        if not graph.node:
            np.testing.assert_array_equal(numpy_helper.to_array(*graph.initializer), y, strict=True)
            checked["folds"] += 1

    assert checked["nodes"] >= 15
    assert (checked["folds"] >= 15) == (op in FOLDED)
    assert PICKS.get(op, set()) <= set(checked)
