"""Prints a table of estimated microseconds on an A100, and of global bytes on the simulator."""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx

import qfuse

from . import a100, kernels, models

COLUMNS = "Model", "Batch", "Launches", "Estimated µs", "Global MB"


def count_megabytes(tools: Path, model: Path, shape: list[int], float16: bool) -> float:
    engine, profile = model.with_suffix(".qfx"), model.with_suffix(".json")
    options = f"--arch={kernels.ARCH}", *["--float16"] * float16
    kernels.call(tools / "qfuse-translate", "--export-engine", *options, model, "-o", engine)
    qfuse.run(engine, np.ones(shape, np.float32), device="sim", profile=profile)
    return float(sum(k["global_bytes"] for k in json.loads(profile.read_text())["kernels"]) / 1e6)


def measure(path: Path, batch: int, args: argparse.Namespace, scratch: Path) -> None:
    given = onnx.load(path).graph.input[0]
    shape = [batch, *(extent.dim_value for extent in given.type.tensor_type.shape.dim[1:])]
    imported, model = scratch / "imported.mlir", scratch / "model.mlir"
    option = f"--input-shape={given.name}={'x'.join(map(str, shape))}"
    kernels.call(args.tools / "qfuse-translate", "--import-onnx", option, path, "-o", imported)
    kernels.call(args.tools / "qfuse-opt", imported, "--qfuse-optimize=target=cuda", "-o", model)

    launches = kernels.describe(args.tools, model, args.float16)
    estimates = a100.estimate(launches, copies=12 if path.stem == "bert_layer" else 1)
    if args.launches:
        for (first, *others), each in zip(launches, estimates, strict=True):
            print(
                f"{each.nanoseconds / 1e3:7.1f} {1 + len(others)}x {first.tile or first.family:14}",
                f"{first.problem:48}{first.blocks:6} blocks {first.registers:3} registers;",
                *(f"{unit} {time / 1e3:.1f}" for unit, time in each.busy.items()),
            )
    total = sum(each.nanoseconds for each in estimates) / 1e3
    moved = f"{count_megabytes(args.tools, model, shape, args.float16):.0f}" if args.bytes else ""
    print(f"| {path.stem} | {batch} | {len(launches)} | {total:.0f} | {moved} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the models, which are made once")
    parser.add_argument("names", nargs="*", default=models.NAMES)
    parser.add_argument("--tools", type=Path, default=Path("build/bin"), help="of any build")
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--float16", action="store_true")
    parser.add_argument("--bytes", action="store_true", help="also run on the simulator")
    parser.add_argument("--launches", action="store_true", help="list each launch")
    args = parser.parse_args()
    args.folder.mkdir(exist_ok=True)
    print(f"| {' | '.join(COLUMNS)} |")
    for name in args.names:
        if not (path := args.folder / f"{name}.onnx").exists():
            models.write(name, path)
        for batch in args.batch:
            with TemporaryDirectory() as scratch:
                measure(path, batch, args, Path(scratch))


if __name__ == "__main__":
    main()
