"""What is raised from linalg and TOSA computes what upstream's own lowering does."""

import re
from pathlib import Path

import numpy as np
import pytest

import qfuse
from kernel_runs import BIN, call
from linalg_harness import execute, write_dense

FRONT_ENDS = Path(__file__).parents[4] / "shared/cases/mlir/front-ends"
RAISE = "--convert-tosa-to-qfuse", "--convert-linalg-to-qfuse"


def tensor(shape, element="f32"):
    return f"tensor<{'x'.join([*map(str, shape), element])}>"


def constant(name, values):
    element = {"float32": "f32", "int8": "i8"}[values.dtype.name]
    return f"{name} = arith.constant {write_dense(values)} : {tensor(values.shape, element)}"


def filled(name, shape, value="0.0"):
    kind = tensor(shape)
    return f"""
        {name}v = arith.constant {value} : f32
        {name}e = tensor.empty() : {kind}
        {name} = linalg.fill ins({name}v : f32) outs({name}e : {kind}) -> {kind}"""


def elementwise(name, operand, shape, body, given="f32", element="f32"):
    """A generic whose `body` makes %r of %a."""
    loops = ", ".join(f"d{i}" for i in range(len(shape)))
    same, result = f"affine_map<({loops}) -> ({loops})>", tensor(shape, element)
    kinds = ", ".join(['"parallel"'] * len(shape))
    return f"""
        {name}e = tensor.empty() : {result}
        {name} = linalg.generic {{indexing_maps = [{same}, {same}], iterator_types = [{kinds}]}}
            ins({operand} : {tensor(shape, given)}) outs({name}e : {result}) {{
        ^bb0(%a: {given}, %out: {element}):
          {body}
          linalg.yield %r : {element}
        }} -> {result}"""


def check(body, shape, result, tmp_path, wanted_ops, element="f32"):
    """`body` makes %y of %x. Returns the raised text."""
    source, x = tmp_path / "m.mlir", np.float32(np.random.default_rng(1).normal(0, 4, shape))
    source.write_text(f"""func.func @main(%x: {tensor(shape)}) -> {tensor(result, element)} {{
        {body}
        return %y : {tensor(result, element)}
    }}""")
    raised = call(BIN / "qfuse-opt", source, *RAISE)
    found = re.findall(r"= (?:qfuse\.(?!constant)|(?=linalg\.|tosa\.))([\w.]+)", raised)
    assert [op for op in found if op not in ("reshape", "transpose")] == wanted_ops
    like = [np.empty(result, {"f32": np.float32, "i8": np.int8}[element])]
    texts = call(BIN / "qfuse-opt", source), qfuse.optimize_linalg(source.read_text(), exact=True)
    wanted, actual = (execute(text, [x], like, tmp_path / "run.mlir") for text in texts)
    np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-4)
    return raised


def weights(*shape):
    return np.float32(np.random.default_rng(2).normal(size=shape))


STEPS = "{strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<[1, 2]> : tensor<2xi64>}"


@pytest.mark.parametrize(
    ("op", "shape", "weight", "result", "raised"),
    [
        (f"conv_2d_nchw_fchw {STEPS}", (2, 3, 7, 8), (4, 3, 3, 2), (2, 4, 3, 6), "conv"),
        (f"conv_2d_nhwc_hwcf {STEPS}", (2, 7, 8, 3), (3, 2, 3, 4), (2, 3, 6, 4), "conv"),
        (f"conv_2d_nhwc_fhwc {STEPS}", (2, 7, 8, 3), (4, 3, 2, 3), (2, 3, 6, 4), "conv"),
        (f"conv_2d_ngchw_gfchw {STEPS}", (1, 2, 3, 7, 8), (2, 4, 3, 3, 2), (1, 2, 4, 3, 6), "conv"),
        (f"conv_2d_ngchw_fgchw {STEPS}", (1, 2, 3, 7, 8), (4, 2, 3, 3, 2), (1, 2, 4, 3, 6), "conv"),
        (f"depthwise_conv_2d_nhwc_hwc {STEPS}", (2, 7, 8, 3), (3, 2, 3), (2, 3, 6, 3), "conv"),
        (
            f"depthwise_conv_2d_nhwc_hwcm {STEPS}",
            (1, 7, 8, 3),
            (3, 2, 3, 2),
            (1, 3, 6, 3, 2),
            "conv",
        ),
        ("conv_1d_ncw_fcw", (2, 3, 7), (4, 3, 3), (2, 4, 5), "conv"),
        ("conv_2d", (5, 6), (2, 3), (4, 4), "conv"),
        ("matmul", (2, 3), (3, 4), (2, 4), "matmul"),
        ("matvec", (2, 3), (3,), (2,), "matmul"),
        ("vecmat", (3,), (3, 4), (4,), "matmul"),
        ("batch_matmul", (5, 2, 3), (5, 3, 4), (5, 2, 4), "matmul"),
        ("mmt4d", (2, 3, 4, 5), (6, 3, 7, 5), (2, 6, 4, 7), "matmul"),
        # Its input is longer than its windows reach.
        ("conv_1d_ncw_fcw", (2, 3, 9), (4, 3, 3), (2, 4, 5), None),
    ],
)
def test_layers_in_any_layout(op, shape, weight, result, raised, tmp_path):
    body = f"""{constant("%w", weights(*weight))} {filled("%z", result)}
        %y = linalg.{op} ins(%x, %w : {tensor(shape)}, {tensor(weight)})
            outs(%z : {tensor(result)}) -> {tensor(result)}"""
    check(body, shape, result, tmp_path, [raised] if raised else ["linalg.fill", f"linalg.{op}"])


@pytest.mark.parametrize(
    ("op", "start", "raised"),
    [
        ("max", "0xFF800000", ["max_pool"]),
        ("max", "0.0", ["pad", "linalg.fill", "linalg.pooling_nhwc_max"]),
        ("sum", "0.0", ["avg_pool", "mul"]),
    ],
)
def test_padded_pools(op, start, raised, tmp_path):
    body = f"""{filled("%z", (1, 3, 5, 2), start)}
        %p = tensor.pad %x low[0, 1, 0, 0] high[0, 1, 1, 0] {{
        ^bb0(%i: index, %j: index, %k: index, %l: index):
          tensor.yield %zv : f32
        }} : tensor<1x5x6x2xf32> to tensor<1x7x7x2xf32>
        %k = tensor.empty() : tensor<3x2xf32>
        %y = linalg.pooling_nhwc_{op} {STEPS} ins(%p, %k : tensor<1x7x7x2xf32>, tensor<3x2xf32>)
            outs(%z : tensor<1x3x5x2xf32>) -> tensor<1x3x5x2xf32>"""
    if raised[0] == "pad":
        raised = ["linalg.fill", "pad", raised[2]]
    check(body, (1, 5, 6, 2), (1, 3, 5, 2), tmp_path, raised)


NUMBERS = "".join(
    f"%{name} = arith.constant {value} : f32\n"
    for name, value in zip(
        ["zero", "one", "s", "r4", "z", "low", "high", "top"],
        [0.0, 1.0, 0.25, 4.0, 3.0, -127.0, 127.0, 255.0],
        strict=True,
    )
)


def rounding(scale="arith.divf %a, %s", low="%low", high="%high", how="roundeven"):
    return f"""%0 = {scale} : f32  %1 = math.{how} %0 : f32  %2 = arith.addf %1, %z : f32
        %3 = arith.maximumf %2, {low} : f32  %4 = arith.minimumf %3, {high} : f32 """


def select(predicate):
    return f"%c = arith.cmpf {predicate}, %a, %zero : f32  %r = arith.select %c, %a, %zero : f32"


BACK = "%6 = arith.subf %5, %z : f32  %r = arith.mulf %6, %s : f32"
SIGNED = "%q = arith.fptosi %4 : f32 to i8  %5 = arith.sitofp %q : i8 to f32 " + BACK
UNSIGNED = """%q = arith.fptoui %4 : f32 to i8  %w = arith.extui %q : i8 to i32
    %5 = arith.sitofp %w : i32 to f32 """
PAIR = ["quantize", "dequantize"]


@pytest.mark.parametrize(
    ("body", "raised"),
    [
        (rounding() + SIGNED, PAIR),
        (rounding("arith.mulf %a, %r4") + SIGNED, PAIR),
        (rounding(low="%zero", high="%top") + UNSIGNED + BACK, PAIR),
        (rounding() + BACK.replace("%5", "%4"), PAIR),
        (
            rounding(how="floor") + SIGNED,
            ["div", "math", "add", "clamp", "math", "reinterpret", "dequantize"],
        ),
        (select("ugt"), ["clamp"]),
        # This one turns a NaN into zero.
        (select("ogt"), ["math", "math"]),
        (
            """%0 = arith.negf %a : f32  %1 = math.exp %0 : f32  %2 = arith.addf %1, %one : f32
            %3 = arith.divf %one, %2 : f32  %r = arith.mulf %3, %a : f32""",
            ["silu"],
        ),
        ("%r = math.atan2 %a, %one : f32", ["linalg.generic"]),
    ],
)
def test_elementwise_spellings(body, raised, tmp_path):
    check(NUMBERS + elementwise("%y", "%x", (4, 50), body), (4, 50), (4, 50), tmp_path, raised)


def test_tosa_layers_lose_their_transposes(tmp_path):
    x, y, z = "tensor<1x6x6x2xf32>", "tensor<1x6x6x4xf32>", "tensor<1xf32>"
    how = "acc_type = f32, pad = array<i64: 1, 1, 0, 2>, stride = array<i64: 1, 1>"
    body = f"""{constant("%w", weights(3, 3, 2, 2))}  {constant("%v", weights(4, 3, 3, 4))}
        {constant("%b", weights(4))}  {constant("%g", weights(1, 1, 1, 4))}
        %z = "tosa.const"() <{{values = dense<0.0> : {z}}}> : () -> {z}
        %0 = tosa.depthwise_conv2d %x, %w, %b, %z, %z {{{how}, dilation = array<i64: 1, 1>}}
            : ({x}, tensor<3x3x2x2xf32>, tensor<4xf32>, {z}, {z}) -> {y}
        %1 = tosa.sub %0, %g : ({y}, tensor<1x1x1x4xf32>) -> {y}
        %2 = tosa.avg_pool2d %1, %z, %z {{{how}, kernel = array<i64: 3, 3>}}
            : ({y}, {z}, {z}) -> {y}
        %y = tosa.conv2d %2, %v, %b, %z, %z {{{how}, dilation = array<i64: 1, 1>}}
            : ({y}, tensor<4x3x3x4xf32>, tensor<4xf32>, {z}, {z}) -> {y}"""
    wanted = ["conv", "add", "sub", "avg_pool", "conv", "add"]
    raised = check(body, (1, 6, 6, 2), (1, 6, 6, 4), tmp_path, wanted)
    assert raised.count("qfuse.transpose") == 2


def test_bad_text_gets_one_error():
    with pytest.raises(qfuse.ModelError, match="line 2: use of undeclared"):
        qfuse.optimize_linalg("func.func @f() -> f32 {\n  return %x : f32\n}")


def get_rules(text):
    return set(re.findall(r'rule = "([\w-]+)"', text))


@pytest.mark.skipif(not FRONT_ENDS.exists(), reason="needs ../shared/cases/mlir")
@pytest.mark.parametrize("name", ["torch-mlir.linalg", "iree-onnx.linalg", "torch-mlir.tosa"])
def test_front_ends_get_the_edits_of_onnx(name, tmp_path):
    source, imported = FRONT_ENDS / f"{name}.mlir", tmp_path / "onnx.mlir"
    call(BIN / "qfuse-translate", "--import-onnx", FRONT_ENDS / "small.onnx", "-o", imported)
    wanted = call(BIN / "qfuse-opt", imported, "--qfuse-optimize")
    repaired = call(BIN / "qfuse-opt", source, *RAISE, "--qfuse-optimize")
    assert get_rules(repaired) >= get_rules(wanted)
    fused = r'rule = "fuse".*reason = "(.*)"'
    assert re.findall(fused, repaired) == re.findall(fused, wanted)

    given = call(BIN / "qfuse-opt", source).replace("@main_graph", "@main")
    x, like = weights(1, 3, 16, 16), [np.empty((1, 8, 8, 8), np.float32)]
    (reference,) = execute(given, [x], like, tmp_path / "run.mlir")
    for exact, limit in (True, 0.005), (False, 0.05):
        text = qfuse.optimize_linalg(given, exact=exact)
        assert len(re.findall(r"linalg.conv_2d_nhwc_hwcf .*xi8>, tensor<[\dx]+i8>", text)) == 3
        assert "qfuse." not in text
        (actual,) = execute(text, [x], like, tmp_path / "run.mlir")
        assert np.linalg.norm(actual - reference) <= limit * np.linalg.norm(reference)
