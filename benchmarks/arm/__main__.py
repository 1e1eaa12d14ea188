"""Checks the target `onnxruntime-arm` against ONNX Runtime's aarch64 wheel under qemu.

    python -m benchmarks.arm ROOT SITE MODELS

ROOT has Debian's arm64 packages of Python unpacked, and a proc/cpuinfo in Arm's format. SITE has
the aarch64 wheels of onnxruntime and numpy. MODELS is a folder that make_models.py wrote.
"""

import argparse
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import onnx.parser

import qfuse

HERE = Path(__file__).parent
TARGET = "onnxruntime-arm"
FLOAT_LAYERS = {"Conv", "ConvTranspose", "FusedConv", "FusedGemm", "FusedMatMul", "Gemm", "MatMul"}
FLOAT_LAYERS |= {"NhwcFusedConv"}


def emulate(args: argparse.Namespace, mode: str, models: list[Path], *flags: str) -> str:
    command = ["qemu-aarch64", "-cpu", "cortex-a76", "-L", args.root, *flags]
    command += [args.root / "usr/bin/python3", HERE / "guest.py", mode, *models]
    variables = os.environ | {"PYTHONPATH": str(args.site), "ORT_DISABLE_TELEMETRY": "1"}
    return subprocess.check_output(command, env=variables, text=True)


def compare_predictions(args: argparse.Namespace, scratch: Path) -> None:
    files = []
    for given in sorted([*args.models.glob("*.qat.onnx"), *args.models.glob("*.ort*.onnx")]):
        files.append(scratch / given.name)
        files[-1].symlink_to(given.resolve())
        if given.name.endswith(".qat.onnx"):
            files.append(scratch / given.name.replace(".qat.", ".repaired."))
            data = np.load(given.with_name(given.name.replace("qat.onnx", "inputs.npy")))[:2]
            qfuse.optimize(given, files[-1], target=TARGET, data=data, verify=False)
    emulate(args, "load", files)
    print("| File | Layers | Float, predicted | Float, on Arm |")
    for file in files:
        predicted = qfuse.explain(file, target=TARGET)
        nodes = onnx.load(f"{file}.runtime", format="protobuf").graph.node
        found = sum(node.op_type in FLOAT_LAYERS for node in nodes)
        print(f"| {file.stem} | {predicted.anchors} | {predicted.float_anchors} | {found} |")


def write_op(op: str, scratch: Path) -> list[Path]:
    """One op on two large tensors: in float, on int8 with three scales, and with one.

    Between layers, repair gives a concat one scale. Here it cannot: the grids are the caller's.
    """
    shape = "[1, 128, 240, 320]"
    result = "[1, 256, 240, 320]" if op.startswith("Concat") else shape
    header = '<ir_version: 9, opset_import: ["" : 17]> g'
    plain = f"{header} (float{shape} a, float{shape} b) => (float{result} y) {{ y = {op}(a, b) }}"
    quantized = f"""{header} (int8{shape} a, int8{shape} b) => (int8{result} y)
        <float s = {{0.02}}, float t = {{0.03}}, float u = {{0.05}}, int8 z = {{0}}> {{
        c = DequantizeLinear(a, s, z)  d = DequantizeLinear(b, t, z)
        e = {op}(c, d)  y = QuantizeLinear(e, u, z) }}"""
    name = op.partition("<")[0]
    paths = [scratch / f"{name}.{kind}.onnx" for kind in ("float", "three-scales", "one-scale")]
    onnx.save(onnx.parser.parse_model(plain), paths[0])
    unified = quantized.replace("0.02", "0.05").replace("0.03", "0.05")
    for text, path in zip((quantized, unified), paths[1:], strict=True):
        qfuse.optimize(onnx.parser.parse_model(text), path, target=TARGET, verify=False)
    return paths


def count_instructions(args: argparse.Namespace, scratch: Path) -> None:
    plugin = scratch / "count.so"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", HERE / "count.c", "-o", plugin], check=True)
    files = [scratch / f"squeezenet1_1.{kind}.onnx" for kind in ("float", "repaired")]
    files[0].symlink_to((args.models / files[0].name).resolve())
    for op in "Concat<axis = 1>", "Add", "Mul":
        files += write_op(op, scratch)
    marks = np.array(emulate(args, "run", files, "-plugin", str(plugin)).split(), np.int64)
    print("| File | Million instructions |")
    for file, (start, end) in zip(files, marks[-2 * len(files) :].reshape(-1, 2), strict=True):
        print(f"| {file.stem} | {(end - start) / 1e6:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "root", "site", "models":
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        compare_predictions(args, Path(scratch))
        count_instructions(args, Path(scratch))


if __name__ == "__main__":
    main()
