"""`--convert-qfuse-to-linalg` in stock mlir-opt, run by mlir-runner."""

import itertools
import os
import re

import numpy as np
import onnx
import pytest

import demo
import kernel_runs
import qfuse
from kernel_cases import CASES
from kernel_runs import BIN, call
from linalg_harness import run
from node_tests import assert_right, list_cases
from onnx_harness import load, parse
from qat_network import export
from quantize_harness import normal, save

LAYERS = {"BatchNormalization", "Conv", "ConvTranspose", "Gemm", "MatMul"}


@pytest.mark.parametrize("name", [name for name in CASES if name.endswith(("-0", "-32x32x128"))])
def test_equals_reference(name, tmp_path):
    model, source = CASES[name][0](), tmp_path / "model.mlir"
    source.write_text(model.text())
    results = run(source, [x.value for x in model.inputs], [y.value for y in model.outputs])
    for actual, wanted in zip(results, model.outputs, strict=True):
        if wanted.exact:
            np.testing.assert_array_equal(actual, wanted.value, err_msg=wanted.name)
        else:
            kernel_runs.assert_close(actual, wanted.value, wanted.name)


def test_a_residual_network_has_the_bits_of_its_engine(tmp_path):
    x, *samples = normal(2, 4, 1, 3, 16, 16)
    path, source = save(export(demo.define, np.array(samples))[1], tmp_path), tmp_path / "m.mlir"
    assert any(node.op_type == "Add" for node in onnx.load(path).graph.node)
    qfuse.compile(path, tmp_path / "m.qfx")
    (wanted,) = qfuse.run(tmp_path / "m.qfx", x, device="sim").outputs.values()
    call(BIN / "qfuse-translate", "--import-onnx", path, "-o", source)
    (actual,) = run(source, [x], [wanted], "qfuse-optimize{target=cuda}")
    np.testing.assert_array_equal(actual, wanted)


@pytest.mark.parametrize(
    ("node", "shapes"),
    [
        ("Conv<group = 2, pads = [1, 0, 0, 1]>", [(2, 4, 5, 6), (6, 2, 3, 2)]),
        ("ConvTranspose<strides = [2, 1]>", [(2, 4, 5, 6), (4, 3, 3, 2)]),
        ("MatMul", [(2, 3, 7), (7,)]),
        ("MatMul", [(7,), (2, 7, 3)]),
    ],
)
def test_codes_that_are_arguments_are_summed_as_integers(node, shapes, tmp_path):
    """Scales are powers of two, so ONNX Runtime's floats are exact."""
    x, w = (np.random.default_rng(0).integers(-128, 128, shape, np.int8) for shape in shapes)
    result = ", ".join("?" * max(x.ndim, w.ndim))
    result = result[3:] if node == "MatMul" else result
    model = parse(
        f"""(int8{list(x.shape)} x, int8{list(w.shape)} w) => (float[{result}] y) {{
            a = DequantizeLinear(x, s, z)  b = DequantizeLinear(w, s, z)  y = {node}(a, b)
        }}""",
        s=np.float32(0.25),
        z=np.int8(3),
    )
    source, wanted = tmp_path / "m.mlir", load(model).run(None, {"x": x, "w": w})
    call(BIN / "qfuse-translate", "--import-onnx", save(model, tmp_path), "-o", source)
    np.testing.assert_array_equal(run(source, [x, w], wanted, "qfuse-fuse-supergroups"), wanted)
    fused = call(BIN / "qfuse-opt", source, "--qfuse-fuse-supergroups", "--convert-qfuse-to-linalg")
    assert "arith.muli" in fused


@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize(
    ("groups", "named"),
    [(1, "conv_2d_nhwc_hwcf"), (2, "conv_2d_nhwgc_gfhwc"), (4, "depthwise_conv_2d_nhwc_hwc")],
)
def test_a_dynamic_batch_goes_through_named_ops_on_bytes(groups, named, signed, tmp_path):
    rng, codes = np.random.default_rng(groups), np.int8 if signed else np.uint8
    model = parse(
        f"""(float[N, 4, 6, 6] x) => (float[N, 3] y) {{
            q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)  b = DequantizeLinear(w, s)
            c = Conv<group = {groups}, pads = [1, 0, 1, 1], strides = [2, 1]>(a, b)
            r = QuantizeLinear(c, one, z)  d = DequantizeLinear(r, one, z)
            p = MaxPool<kernel_shape = [2, 2], pads = [1, 0, 0, 0]>(d)  j = Concat<axis = 1>(p, p)
            f = Flatten(j)  e = DequantizeLinear(v, s)  y = MatMul(f, e)
        }}""",
        s=np.float32(0.25),
        one=np.float32(1),
        z=codes(5),
        w=rng.integers(-9, 9, (4, 4 // groups, 3, 3), np.int8),
        v=rng.integers(-9, 9, (96, 3), np.int8),
    )
    source, x = tmp_path / "m.mlir", np.float32(rng.normal(0, 3, (3, 4, 6, 6)))
    call(BIN / "qfuse-translate", "--import-onnx", save(model, tmp_path), "-o", source)
    wanted = load(model).run(None, {"x": x})
    np.testing.assert_array_equal(run(source, [x], wanted, "qfuse-optimize"), wanted)
    text = call(BIN / "qfuse-opt", source, "--qfuse-optimize", "--convert-qfuse-to-linalg")
    for op in named, "matmul", "pooling_nhwc_max":
        assert re.search(rf"linalg\.{op}\w* .*ins\(.*tensor<\?x[\dx]*i8>", text), op


def run_node_tests(cases, folder):
    """Returns the ops of each test that ran. Others are refused by name, and none is wrong."""
    passed, source = [], folder / "m.mlir"
    for name, model, feed, wanted in cases:
        onnx.save(model, folder / "m.onnx")
        try:
            call(BIN / "qfuse-translate", "--import-onnx", folder / "m.onnx", "-o", source)
            results = run(source, list(feed.values()), wanted)
        except AssertionError as error:
            assert "error: cannot compile" in str(error) or "opset" in str(error), name
            continue
        assert_right(name, results, wanted)
        passed.append({node.op_type for node in model.graph.node})
    return passed


def test_onnx_node_tests(tmp_path):
    """All of them take minutes, so every fourth runs unless QFUSE_LARGE_TESTS is set."""
    step = 1 if os.environ.get("QFUSE_LARGE_TESTS") else 4
    cases = itertools.islice(list_cases(), 0, None, step)
    assert len(run_node_tests(cases, tmp_path)) >= 900 // step


def test_weights_that_are_arguments(tmp_path):
    cases = (case for case in list_cases(None) if case[1].graph.node[0].op_type in LAYERS)
    assert set().union(*run_node_tests(cases, tmp_path)) >= LAYERS
