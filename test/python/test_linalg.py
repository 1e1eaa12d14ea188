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
from llvm_tools import LLVM
from node_tests import assert_right, list_cases
from onnx_harness import load, parse
from qat_network import export
from quantize_harness import normal, save

PLUGIN = [f"--load-{kind}-plugin={BIN.parent}/lib/QFusePlugin.so" for kind in ("dialect", "pass")]
LAYERS = {"BatchNormalization", "Conv", "ConvTranspose", "Gemm", "MatMul"}
TO_LLVM = [
    "--convert-elementwise-to-linalg",
    "--one-shot-bufferize=bufferize-function-boundaries"
    " function-boundary-type-conversion=identity-layout-map",
    *["--convert-linalg-to-loops", "--expand-strided-metadata", "--lower-affine"],
    *["--convert-scf-to-cf", "--convert-math-to-llvm", "--convert-math-to-libm"],
    *["--convert-to-llvm", "--reconcile-unrealized-casts"],
]


def write_caller(signature, inputs):
    """A function that calls `main`, and prints the bits of each result as integers."""
    given, returned = (re.findall(r"tensor<.*?>", part) for part in signature.split("->"))
    lines = [
        f'%x{i} = arith.constant dense<"0x{x.tobytes().hex()}"> : {kind}'
        for i, (x, kind) in enumerate(zip(inputs, given, strict=True))
    ]
    operands = ", ".join(f"%x{i}" for i in range(len(inputs)))
    types = f"({', '.join(given)}) -> ({', '.join(returned)})"
    lines.append(f"%y:{len(returned)} = call @main({operands}) : {types}")
    for i, kind in enumerate(returned):
        element = re.search(r"[fi]\d+(?=>)", kind)[0]
        bits, words = (kind.replace(f"{element}>", f"i{n}>") for n in (element[1:], 64))
        lines += [
            f"%b{i} = arith.bitcast %y#{i} : {kind} to {bits}",
            f"%w{i} = arith.{'bitcast' if bits == words else 'extui'} %b{i} : {bits} to {words}",
            f"%u{i} = tensor.cast %w{i} : {words} to tensor<*xi64>",
            f"call @printMemrefI64(%u{i}) : (tensor<*xi64>) -> ()",
        ]
    declaration = "func.func private @printMemrefI64(tensor<*xi64>)"
    return "\n".join([declaration, "func.func @run() {", *lines, "return", "}"])


def run(source, inputs, outputs, *passes):
    """The results of the function in the file `source`, in the types and shapes of `outputs`."""
    lowered = source.with_name("linalg.mlir")
    pipeline = ",".join([*passes, "convert-qfuse-to-linalg"])
    text = call(LLVM / "mlir-opt", *PLUGIN, source, f"--pass-pipeline=builtin.module({pipeline})")
    assert not re.search(r"= (qfuse|qkernel)\.|[!#](quant|qfuse)\.", text)
    head, _, tail = text.partition("  func.func @main")
    signature = re.sub(r' \{(?:"(?:\\.|[^"\\])*"|[^"}])*\}', "", tail.partition("\n")[0])
    lowered.write_text(f"{head}{write_caller(signature, inputs)}\nfunc.func @main{tail}")
    lowered.write_text(call(LLVM / "mlir-opt", lowered, *TO_LLVM))
    libraries = ",".join(f"{LLVM.parent}/lib/libmlir_{n}runner_utils.so" for n in ("", "c_"))
    options = "-e=run", "--entry-point-result=void", f"--shared-libs={libraries}"
    printed = call(LLVM / "mlir-runner", lowered, *options).split("Unranked Memref")[1:]
    words = [np.int64(re.findall(r"-?\d+", each.partition("data =")[2])) for each in printed]
    return [
        bits.astype(f"u{y.itemsize}").view(y.dtype).reshape(y.shape)
        for bits, y in zip(words, outputs, strict=True)
    ]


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
