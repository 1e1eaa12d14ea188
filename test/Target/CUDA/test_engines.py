"""From ONNX nodes to engines, and engines on tensors that stay on the device."""

import itertools
import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

import kernel_trace
import qfuse
from foreign_tensor import Foreign
from kernel_runs import BIN
from onnx_harness import load, parse
from optimize_harness import ENVIRONMENT
from qat_network import agreement, evaluate
from quantize_harness import normal, save

X = normal(0, 2, 6, 5, 8)


def run(model, folder, x=X, profile=None, **options):
    """The engine's one output, and the families of its launches."""
    report = qfuse.compile(save(model, folder), folder / "m.qfx", **options)
    (y,) = qfuse.run(folder / "m.qfx", x, device="sim", profile=profile).outputs.values()
    return y, [launch.family for launch in report.launches]


def check_quantized(model, folder, samples, **options):
    """Compares the quantized model's engine with ONNX Runtime. Returns its launches' families."""
    path = folder / "int8.onnx"
    qfuse.quantize(save(model, folder), path, samples, target="cuda")
    quantized = onnx.load(path)
    y, families = run(quantized, folder, samples[:1], **options)
    assert agreement(evaluate(quantized, samples[:1])[0], y) > 60
    return families


def graph(body, opset=18, rank=4, **constants):
    shape = ", ".join("?" * rank)
    return parse(f"(float[2, 6, 5, 8] x) => (float[{shape}] y) {{ {body} }}", opset, **constants)


def ints(*values):
    return np.int64(values)


CHANNELS = "a = Gather(x, i) b = Gather<axis = 1>(a, i) c = Gather<axis = 1>(b, i)"
NODES = {
    "computed bias": graph(f"{CHANNELS} y = Conv(x, w, c)", i=np.int64(1), w=normal(2, 6, 6, 3, 3)),
    "computed statistics": graph(
        f"{CHANNELS} v = Exp(c) y = BatchNormalization(x, g, c, c, v)",
        i=np.int64(1),
        g=normal(1, 6),
    ),
    "softmax": graph("y = Softmax<axis = 1>(x)"),
    "old softmax": graph("y = Softmax<axis = 2>(x)", 11),
    "layer norm": graph("y = LayerNormalization<axis = -2>(x, g)", g=normal(1, 5, 8)),
    "functions": graph("a = Abs(x) b = Sqrt(a) c = Neg(b) d = Exp(c) y = Erf(d)"),
    "powers": graph(
        "a = Pow(x, b) d = Pow(x, c) y = Sub(a, d)", b=np.float32(2), c=np.float32([3])
    ),
    "prelu": graph("y = PRelu(x, s)", s=normal(1, 6, 1, 1)),
    "old mean": graph("y = ReduceMean<axes = [-1]>(x)", 13),
    "slice": graph(
        "y = Slice(x, a, b, c, d)", a=ints(1, -1), b=ints(6, 0), c=ints(1, 3), d=ints(2, -3)
    ),
    "gather": graph("y = Gather<axis = 2>(x, i)", rank=5, i=ints([4, 0], [-1, 2])),
    "first token": graph("y = Gather<axis = 1>(x, i)", rank=3, i=np.int64(0)),
    "tile": graph("y = Tile(x, r)", r=ints(1, 2, 1, 3)),
    "upsample": graph("y = Upsample(x, s)", 9, s=np.float32([1, 1, 2.5, 3])),
    "linear upsample": graph(
        'y = Upsample<mode = "linear">(x, s)', 9, s=np.float32([1, 1, 2.5, 3])
    ),
    "old resize": graph("y = Resize(x, s)", 10, s=np.float32([1, 1, 0.7, 1.5])),
    "float layer": graph("y = Conv<pads = [1, 1, 1, 1]>(x, w)", w=normal(2, 4, 6, 3, 3)),
}
for axes in [2, 3], [1], [0, 2], [1, 2, 3], [3, 0, 1, 2]:
    NODES[f"mean {axes}"] = graph(
        "y = ReduceMean<keepdims = 0>(x, a)", rank=4 - len(axes), a=np.int64(axes)
    )
MODES = ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"]
for mode in MODES:
    node = f'Resize<coordinate_transformation_mode = "{mode}", mode = "linear">'
    NODES[f"{mode} linear"] = graph(
        f'a = {node}(x, "", s) y = {node}(a, "", "", n)',
        s=np.float32([1, 1, 2, 1.5]),
        n=ints(2, 6, 4, 17),
    )
for mode, rounding in itertools.product(
    MODES, ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
):
    node = f'Resize<coordinate_transformation_mode = "{mode}", nearest_mode = "{rounding}">'
    NODES[f"{mode} {rounding}"] = graph(
        f'a = {node}(x, "", s) y = {node}(a, "", "", n)',
        s=np.float32([1, 1, 2, 1.5]),
        n=ints(2, 6, 4, 17),
    )


@pytest.mark.parametrize("name", NODES)
def test_node(name, tmp_path):
    y, _ = run(NODES[name], tmp_path)
    np.testing.assert_allclose(y, evaluate(NODES[name], X)[0], atol=2e-5, strict=True)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Det(x)", "no kernel computes Det"),
        ("y = RandomNormalLike(x)", "no kernel computes RandomNormalLike"),
        ("y = Pow(x, s)", "its operands do not broadcast"),
    ],
)
def test_refusal(body, message, tmp_path):
    with pytest.raises(qfuse.Error, match=message):
        run(graph(body, s=np.float32([1, 1, 2, 2])), tmp_path)


def test_a_dense_block_needs_no_copy(tmp_path):
    body, weights = "f0 = Conv(x, w)", {"w": normal(0, 8, 6, 1, 1)}
    for i in range(1, 12):
        earlier = ", ".join(f"f{j}" for j in range(i))
        body += f" c{i} = Concat<axis = 1>({earlier}) f{i} = Conv(c{i}, w{i})"
        weights[f"w{i}"] = normal(i, 8, 8 * i, 1, 1) / 8
    model = graph(f"{body} y = Relu(f11)", **weights)
    y, families = run(model, tmp_path)
    assert families == ["copy"] + ["conv"] * 12  # the input gets its channels innermost
    assert agreement(evaluate(model, X)[0], y) > 100


def focus(steps, starts, window, taps):
    """A convolution of the slices of a 24x36 image that begin at `starts`."""
    body = "".join(f"p{i} = Slice(x, s{i}, ends, axes, steps) " for i in range(len(starts)))
    parts = ", ".join(f"p{i}" for i in range(len(starts)))
    return parse(
        f"""(float[1, 3, 24, 36] x) => (float[1, 16, ?, ?] y) {{
            {body} all = Concat<axis = 1>({parts}) c = Conv{window}(all, w) y = Relu(c)
        }}""",
        18,
        w=normal(1, 16, 3 * len(starts), *taps),
        ends=ints(24, 36),
        axes=ints(2, 3),
        steps=ints(*steps),
        **{f"s{i}": ints(*start) for i, start in enumerate(starts)},
    )


CORNERS = [(0, 0), (1, 0), (0, 1), (1, 1)]
FOCUS_AS_PYTORCH_EXPORTS_IT = parse(
    """(float[1, 3, 24, 36] x) => (float[1, 16, ?, ?] y) {
        even = Slice(x, zero, end, down, two)    odd = Slice(x, one, end, down, two)
        a = Slice(even, zero, end, across, two)  b = Slice(odd, zero, end, across, two)
        c = Slice(even, one, end, across, two)   d = Slice(odd, one, end, across, two)
        all = Concat<axis = 1>(a, b, c, d)
        y = Conv<pads = [1, 1, 1, 1]>(all, w)
    }""",
    18,
    w=normal(1, 16, 12, 3, 3),
    zero=ints(0),
    one=ints(1),
    two=ints(2),
    down=ints(2),
    across=ints(3),
    end=ints(2**63 - 1),
)


@pytest.mark.parametrize("arch", ["sm_75", "sm_80"])
@pytest.mark.parametrize(
    ("model", "is_one_launch"),
    [
        (FOCUS_AS_PYTORCH_EXPORTS_IT, True),
        (focus((2, 2), CORNERS, "<pads = [1, 1, 1, 1]>", (3, 3)), True),
        (focus((2, 2), CORNERS[::-1], "<pads = [0, 2, 1, 0], strides = [2, 1]>", (2, 3)), True),
        (focus((1, 3), [(0, 2), (0, 0), (0, 1)], '<auto_pad = "SAME_LOWER">', (2, 2)), True),
        (focus((2, 2), CORNERS, "<dilations = [2, 1]>", (3, 3)), False),
        (focus((2, 2), CORNERS[:3], "", (3, 3)), False),
        (focus((2, 2), [*CORNERS[:3], (0, 0)], "", (3, 3)), False),
    ],
)
def test_a_focus_layer(model, is_one_launch, arch, tmp_path):
    families = check_quantized(model, tmp_path, normal(5, 4, 3, 24, 36), arch=arch)
    assert (families == ["conv"]) == is_one_launch


def measure_sector_use(model, samples, folder):
    """The share of the bytes in the sectors touched that the one convolution uses."""
    profile = folder / "profile.json"
    check_quantized(model, folder, samples, profile=profile)
    (conv,) = (k for k in json.loads(profile.read_text())["kernels"] if "conv" in k["name"])
    return conv["used_bytes"] / (32 * conv["global_sectors"])


@pytest.mark.parametrize(("channels", "least"), [(85, 0.4), (86, 0.6), (88, 0.9)])
def test_rows_of_any_length_are_stored_without_gaps(channels, least, tmp_path):
    """Four lanes write 16, 32 or 64 bytes of a row, as its alignment allows."""
    model = parse(
        """(float[1, 4, 32, 32] x) => (float[1, 32, 32, ?] y) {
            c = Conv(x, w)  y = Transpose<perm = [0, 2, 3, 1]>(c)
        }""",
        18,
        w=normal(1, channels, 4, 1, 1),
    )
    used = measure_sector_use(model, normal(5, 2, 4, 32, 32), tmp_path)
    assert used > least


@pytest.mark.parametrize("channels", [32, 64, 96])
def test_a_depthwise_layer_reads_whole_sectors(channels, tmp_path):
    model = parse(
        f"""(float[1, {channels}, 24, 24] x) => (float[1, {channels}, 24, 24] y) {{
            y = Conv<group = {channels}, pads = [1, 1, 1, 1]>(x, w)
        }}""",
        18,
        w=normal(1, channels, 1, 3, 3),
    )
    used = measure_sector_use(model, normal(5, 2, channels, 24, 24), tmp_path)
    assert used > 0.85  # Half sectors of input would give 0.72.


def test_halves_need_permission(tmp_path):
    model = NODES["float layer"]
    (truth,) = evaluate(model, X)
    assert agreement(truth, run(model, tmp_path)[0]) > 120
    assert 55 < agreement(truth, run(model, tmp_path, float16=True)[0]) < 90


ATTENTION = parse(
    """(float[1, 19, 64] x) => (float[1, 19, 64] y) {
        n = LayerNormalization(x, gamma)
        q0 = MatMul(n, wq)  q1 = Reshape(q0, heads)  q = Transpose<perm = [0, 2, 1, 3]>(q1)
        k0 = MatMul(n, wk)  k1 = Reshape(k0, heads)  k = Transpose<perm = [0, 2, 3, 1]>(k1)
        v0 = MatMul(n, wv)  v1 = Reshape(v0, heads)  v = Transpose<perm = [0, 2, 1, 3]>(v1)
        scores = MatMul(q, k)
        weights = Softmax(scores)
        mixed = MatMul(weights, v)
        tokens = Transpose<perm = [0, 2, 1, 3]>(mixed)
        flat = Reshape(tokens, whole)
        out = MatMul(flat, wo)
        y = Gelu(out)
    }""",
    20,
    gamma=normal(0, 64),
    heads=ints(1, 19, 2, 32),
    whole=ints(1, 19, 64),
    **{f"w{name}": normal(seed, 64, 64) / 16 for seed, name in enumerate("qkvo")},
)


@pytest.mark.parametrize("arch", ["sm_75", "sm_80"])
def test_attention_needs_no_copy(arch, tmp_path):
    samples, path = normal(5, 8, 19, 64), tmp_path / "int8.onnx"
    qfuse.quantize(save(ATTENTION, tmp_path), path, samples, target="cuda")
    y, families = run(onnx.load(path), tmp_path, samples[:1], arch=arch)
    assert families == ["norm", "matmul", "attention", "matmul"]
    assert agreement(evaluate(ATTENTION, samples[:1])[0], y) > 25
    lowered = kernel_trace.lower(path, tmp_path)
    assert kernel_trace.check(lowered, [samples[:1]], f"--arch={arch}") == (3, 3)


@pytest.fixture
def engine(tmp_path):
    qfuse.compile(save(graph("y = Add(x, x)"), tmp_path), tmp_path / "m.qfx")
    return qfuse.Engine(tmp_path / "m.qfx", "sim")


def test_tensors_stay_on_the_device(engine):
    given, out = Foreign(engine(X)["y"]), Foreign(engine(X)["y"])
    assert engine(given, stream=2, out=out) == {"y": out}
    assert given.streams == out.streams == [2]
    np.testing.assert_array_equal(out.array.numpy(), 4 * X, strict=True)
    np.testing.assert_array_equal(engine({"x": out})["y"].numpy(), 8 * X)


def test_an_output_outlives_its_engine(tmp_path):
    qfuse.compile(save(graph("y = Neg(x)"), tmp_path), tmp_path / "m.qfx")
    y = qfuse.Engine(tmp_path / "m.qfx", "sim")(X)["y"]
    np.testing.assert_array_equal(y.numpy(), -X)


def test_wrong_tensors(engine):
    with pytest.raises(qfuse.Error, match=r"input 'x' must have shape \[2, 6, 5, 8\]"):
        engine(X[:1])
    with pytest.raises(qfuse.Error, match="output 'y' must be on the device"):
        engine(X, out=X.copy())
    with pytest.raises(qfuse.Error, match="not one of the simulator's"):
        engine(X, stream=12345)


def test_tuning_needs_a_gpu(engine, tmp_path):
    if not qfuse.Engine(tmp_path / "m.qfx").simulated:
        pytest.skip("needs a machine without a GPU")
    with pytest.raises(qfuse.Error, match="tuning needs a GPU"):
        run(NODES["float layer"], tmp_path, tune=tmp_path / "cache.json")


@pytest.mark.parametrize(
    "node",
    [
        "DepthToSpace <blocksize = 2>",
        'DepthToSpace <blocksize = 2, mode = "CRD">',
        "SpaceToDepth <blocksize = 2>",
        "GlobalMaxPool",
    ],
)
def test_block_moves_and_global_maxima_equal_onnx_runtime(node, tmp_path):
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 17]>
        g (float[2, 24, 4, 6] x) => (float[n, c, h, w] y) <float s = {{0.03}}, int8 z = {{0}}> {{
            q = QuantizeLinear(x, s, z)
            d = DequantizeLinear(q, s, z)
            y = {node} (d)
        }}""")
    x = np.random.default_rng(0).standard_normal((2, 24, 4, 6), np.float32)
    qfuse.compile(model, tmp_path / "m.qfx")
    result = qfuse.run(tmp_path / "m.qfx", x, device="sim")
    np.testing.assert_array_equal(result.outputs["y"], load(model).run(None, {"x": x})[0])


def test_a_weight_that_many_layers_share_is_stored_once(tmp_path):
    steps = " ".join(f"h{i + 1} = Conv(h{i}, w)" for i in range(8))
    model = graph(
        f"h0 = Conv(x, first) {steps} y = Relu(h8)",
        first=normal(0, 512, 6, 1, 1),
        w=normal(1, 512, 512, 1, 1) / 23,
    )
    onnx.save(model, tmp_path / "m.onnx")
    report = qfuse.compile(tmp_path / "m.onnx", tmp_path / "m.qfx")
    assert report.output_bytes < 3 * report.input_bytes


def test_check_compares_a_driver_with_the_simulator(tmp_path):
    """A copy of the simulator stands in for the driver."""
    onnx.save(graph("y = Conv(x, w)", w=normal(0, 8, 6, 1, 1)), tmp_path / "m.onnx")
    launches = len(qfuse.compile(tmp_path / "m.onnx", tmp_path / "m.qfx").launches)
    np.save(tmp_path / "x.npy", X)
    shutil.copy(BIN.parent / "lib/libptxsim.so", tmp_path / "libcuda.so.1")
    arguments = "run", "m.qfx", "--input", "x.npy", "-o", "y.npz", "--check"
    printed = subprocess.check_output(
        [sys.executable, "-m", "qfuse", *arguments],
        cwd=tmp_path,
        env=ENVIRONMENT | {"LD_LIBRARY_PATH": str(tmp_path)},
        text=True,
    )
    assert f"{launches} of {launches} launches have the simulator's bits" in printed


def stem(folder, batch=2):
    """A quantized first layer with its pool, a second layer, and an image as bytes."""
    model = parse(
        f"""(float[{batch}, 3, 20, 24] x) => (float[{batch}, 32, 5, 6] y) {{
            a = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, w)
            b = Relu(a)
            c = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
            d = Concat<axis = 1>(c, c)
            y = Conv<pads = [1, 1, 1, 1]>(d, v) }}""",
        w=normal(1, 16, 3, 3, 3),
        v=normal(2, 32, 32, 3, 3),
    )
    qfuse.quantize(model, folder / "int8.onnx", normal(3, 8, 3, 20, 24), target="cuda")
    return folder / "int8.onnx", np.random.default_rng(0).integers(0, 256, (2, 20, 24, 3), np.uint8)


@pytest.mark.parametrize(
    ("options", "mean", "std"),
    [
        (["--normalize", "imagenet"], [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        (["--normalize", "imagenet", "--bgr"], [0.406, 0.456, 0.485], [0.225, 0.224, 0.229]),
        (["--mean", "0.4", "--std", "0.3,0.2,0.25"], 0.4, [0.3, 0.2, 0.25]),
    ],
)
def test_an_engine_takes_pixels_at_no_launch(options, mean, std, tmp_path):
    path, pixels = stem(tmp_path)
    np.save(tmp_path / "x.npy", x := np.float32((pixels / 255 - mean) / std).transpose(0, 3, 1, 2))
    command = [sys.executable, "-m", "qfuse", "compile", path, "-o", tmp_path / "p.qfx", "--pixels"]
    done = subprocess.run(
        [*command, *options, "--data", tmp_path / "x.npy"],
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
        check=True,
    )
    assert "2 launches" in done.stdout
    (y,) = qfuse.run(tmp_path / "p.qfx", pixels, device="sim").outputs.values()
    assert agreement(evaluate(onnx.load(path), x)[0], y) > 60


@pytest.mark.parametrize(
    ("pixels", "message"),
    [
        ("bright", "pixels must be imagenet"),
        ((128, 64), "from 0 to 1"),
        (([0, 0], 1), "3 channels"),
    ],
)
def test_wrong_figures_for_pixels(pixels, message, tmp_path):
    with pytest.raises(qfuse.Error, match=message):
        qfuse.compile(stem(tmp_path)[0], tmp_path / "p.qfx", pixels=pixels)


@pytest.mark.parametrize("batch", [1, "N"])
def test_explain_counts_the_launches_of_the_engine(batch, tmp_path):
    path, _ = stem(tmp_path, batch)
    report = qfuse.compile(path, tmp_path / "m.qfx", input_shapes={"x": (1, 3, 20, 24)})
    explanation = qfuse.explain(path, target="cuda")
    assert explanation.kernels == len(report.launches) == 2
    assert explanation.conversions == 0
    launches = {step.ops[0]: step.launches for step in explanation.steps if step.ops}
    assert (launches["Q"], launches["MaxPool"], launches["Concat"]) == ([0], [0], [])
    first = sum(step.cost for step in explanation.steps if step.launches == [0])
    estimates = [launch.estimated_us for launch in report.launches]
    assert first == pytest.approx(estimates[0] / sum(estimates))


def test_explain_says_why_it_has_no_launches():
    explanation = qfuse.explain(graph("y = Det(x)", rank=2), target="cuda")
    assert "no kernel computes Det" in explanation.basis
    assert explanation.kernels == 1
