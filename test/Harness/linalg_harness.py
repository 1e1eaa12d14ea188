"""Running MLIR through stock mlir-opt with the plugin, and then mlir-runner."""

import re

import numpy as np

from kernel_runs import BIN, call
from llvm_tools import LLVM

PLUGIN = [f"--load-{kind}-plugin={BIN.parent}/lib/QFusePlugin.so" for kind in ("dialect", "pass")]
FROM_TOSA = (
    "--pass-pipeline=builtin.module(func.func("
    "tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith,tosa-to-tensor,canonicalize))"
)
TO_LLVM = [
    "--convert-elementwise-to-linalg",
    "--one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops"
    " function-boundary-type-conversion=identity-layout-map",
    *["--convert-linalg-to-loops", "--expand-strided-metadata", "--lower-affine"],
    *["--convert-scf-to-cf", "--convert-math-to-llvm", "--convert-math-to-libm"],
    *["--convert-to-llvm", "--reconcile-unrealized-casts"],
]


def write_dense(x):
    if x.dtype == bool:
        return f"dense<{str(x.tolist()).lower()}>"
    return f'dense<"0x{x.tobytes().hex()}">'


def write_caller(signature, inputs):
    """A function that calls `main`, and prints the bits of each result as integers."""
    given, returned = (re.findall(r"tensor<.*?>", part) for part in signature.split("->"))
    lines = []
    for i, (x, kind) in enumerate(zip(inputs, given, strict=True)):
        fixed = kind.replace("?", str(len(x))) if "?" in kind else kind
        lines += [
            f"%c{i} = arith.constant {write_dense(x)} : {fixed}",
            f"%x{i} = tensor.cast %c{i} : {fixed} to {kind}",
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
    return execute(text, inputs, outputs, lowered)


def execute(text, inputs, outputs, lowered):
    """The same for text in upstream's dialects. `lowered` is a file to write it to."""
    head, _, tail = text.partition("  func.func @main")
    signature = re.sub(r' \{(?:"(?:\\.|[^"\\])*"|[^"}])*\}', "", tail.partition("\n")[0])
    lowered.write_text(f"{head}{write_caller(signature, inputs)}\nfunc.func @main{tail}")
    if "tosa." in text:
        lowered.write_text(call(LLVM / "mlir-opt", lowered, FROM_TOSA))
    lowered.write_text(call(LLVM / "mlir-opt", lowered, *TO_LLVM))
    libraries = ",".join(f"{LLVM.parent}/lib/libmlir_{n}runner_utils.so" for n in ("", "c_"))
    options = "-e=run", "--entry-point-result=void", f"--shared-libs={libraries}"
    printed = call(LLVM / "mlir-runner", lowered, *options).split("Unranked Memref")[1:]
    words = [np.int64(re.findall(r"-?\d+", each.partition("data =")[2])) for each in printed]
    return [
        bits.astype(f"u{y.itemsize}").view(y.dtype).reshape(y.shape)
        for bits, y in zip(words, outputs, strict=True)
    ]
