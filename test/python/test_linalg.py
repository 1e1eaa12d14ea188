"""`--convert-qfuse-to-linalg` in stock mlir-opt, run by mlir-runner."""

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
from node_tests import NODE_TESTS, freeze, read_tensors
from onnx_harness import load, parse
from qat_network import export
from quantize_harness import normal, save

PLUGIN = [f"--load-{kind}-plugin={BIN.parent}/lib/QFusePlugin.so" for kind in ("dialect", "pass")]
PORTS = "input", "output"
MODELLED = {
    *["Add", "AveragePool", "BatchNormalization", "Clip", "Concat", "Conv", "ConvTranspose"],
    *["DepthToSpace", "DequantizeLinear", "Div", "Flatten", "Gelu", "Gemm", "GlobalAveragePool"],
    *["GlobalMaxPool", "HardSigmoid", "HardSwish", "LayerNormalization", "LeakyRelu", "MatMul"],
    *["MaxPool", "Mul", "Pad", "QuantizeLinear", "Relu", "Reshape", "Resize", "Sigmoid", "Slice"],
    *["Softmax", "SpaceToDepth", "Split", "Squeeze", "Sub", "Tanh", "Transpose", "Unsqueeze"],
    *["Pow", "PRelu", "ReduceMean"],  # opaque, but compiled
}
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
        words = re.sub(r"(f32|i8)>", "i32>", kind)
        lines += [
            f"%w{i} = arith.{'bitcast' if 'f32' in kind else 'extui'} %y#{i} : {kind} to {words}",
            f"%u{i} = tensor.cast %w{i} : {words} to tensor<*xi32>",
            f"call @printMemrefI32(%u{i}) : (tensor<*xi32>) -> ()",
        ]
    declaration = "func.func private @printMemrefI32(tensor<*xi32>)"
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
    words = [np.int32(re.findall(r"-?\d+", each.partition("data =")[2])) for each in printed]
    return [
        (bits if y.itemsize == 4 else bits.astype(np.uint8)).view(y.dtype).reshape(y.shape)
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


@pytest.mark.parametrize("weights", ["constants", "arguments"])
def test_onnx_node_tests(weights, tmp_path):
    """Forms that the dialect does not model are refused by name, and nothing is wrong."""
    passed, source = [], tmp_path / "m.mlir"
    for case in NODE_TESTS:
        model = onnx.load(case / "model.onnx")
        kinds = {node.op_type for node in model.graph.node}
        if len(kinds) != 1 or not kinds <= (MODELLED if weights == "constants" else LAYERS):
            continue
        tensors, outputs = (read_tensors(case, k, getattr(model.graph, k)) for k in PORTS)
        if tensors is None or outputs is None:
            continue
        inputs = list(
            freeze(model, tensors, 1 if weights == "constants" else len(tensors)).values()
        )
        wanted = [onnx.numpy_helper.to_array(tensor) for tensor in outputs]
        if any(x.dtype not in (np.float32, np.int8, np.uint8) for x in inputs + wanted):
            continue
        onnx.save(model, tmp_path / "m.onnx")
        call(BIN / "qfuse-translate", "--import-onnx", tmp_path / "m.onnx", "-o", source)
        try:
            results = run(source, inputs, wanted)
        except AssertionError as error:
            assert "error: cannot compile" in str(error), case.name
            continue
        for actual, y in zip(results, wanted, strict=True):
            np.testing.assert_allclose(actual, y, rtol=1e-3, atol=1e-6, err_msg=case.name)
        passed += kinds
    if weights == "arguments":
        assert set(passed) == LAYERS
        return
    assert len(passed) >= 200
    assert MODELLED - set(passed) == {"LayerNormalization"}  # its tests want all three results
