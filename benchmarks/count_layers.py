"""Counts what each distinct convolution of some models executes, beside CUTLASS, on the simulator.

    python benchmarks/count_layers.py models/resnet50.float.onnx models/yolov8n.float.onnx

Both read and write int8 NHWC tensors, and end in a Relu. CUTLASS gets qfuse's block tile, or the
nearest for which its template compiles. It has one scale and an int8 bias, where qfuse has a float
scale and bias per channel, and qfuse's first layers also quantize their float input.
The last column has the sectors if qfuse has one scale and one bias. These are counts, not times.
"""

import argparse
import itertools
import re
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from cutlass_peer import Convolution, Driver, Kernel, Layer, find_layers

sys.path.append(str(Path(__file__).parents[1] / "test" / "Harness"))
import kernel_runs
from kernel_layers import SIGNED, symmetric_layer
from kernel_model import Model


def count_ours(
    layer: Layer, arch: str, folder: Path, per_channel: bool
) -> tuple[str, dict[str, int]]:
    m = Model(0)
    batch, height, width, inputs = layer.batch, layer.height, layer.width, layer.inputs
    if inputs <= 4:
        x = m.quantize(m.input((batch, inputs, height, width)), SIGNED)
    else:
        x = m.transpose(m.input((batch, height, width, inputs), SIGNED), [0, 3, 1, 2])
    m.output(
        m.transpose(symmetric_layer(m, x, layer.outputs, layer.window, per_channel), [0, 2, 3, 1])
    )
    kernel_runs.write(m, folder, f"--arch={arch}")
    (counts,) = kernel_runs.profile(folder, "sim")
    kernel_runs.check(folder)
    return counts["name"].rpartition("_")[0].removeprefix("conv_").replace("_", "/"), counts


def find_nearest(tile: str, layer: Layer, arch: str) -> Kernel:
    """CUTLASS needs a depth of 64 or 128, and a chunk of weights for each thread."""
    wanted = np.array(re.findall(r"\d+", tile)[:3], int)
    shapes = [
        (rows, columns, depth)
        for rows, columns, depth in itertools.product(
            [16, 32, 64, 128], [16, 32, 64, 128], [64, 128]
        )
        if (rows, columns, depth) != (128, 16, 64) and (depth == 64 or layer.inputs > 4)
    ]
    nearest = min(shapes, key=lambda shape: np.abs(np.log2(shape / wanted)) @ [1, 0.9, 0.5])
    return Kernel(arch, *nearest, layer.inputs <= 4)


def compare(layers: list[Layer], arch: str, cache: Path) -> None:
    driver, ratios = Driver("sim"), []
    print(f"\n{arch}, qfuse over CUTLASS")
    print(
        "| Layer | Tile | CUTLASS's | Instructions | Other than mma | Sectors | Without constants |"
    )
    for layer in layers:
        with TemporaryDirectory() as folder:
            tile, ours = count_ours(layer, arch, Path(folder), per_channel=True)
            plain = count_ours(layer, arch, Path(folder), per_channel=False)[1]
        kernel = find_nearest(tile, layer, arch)
        with Convolution(driver, kernel, layer, cache) as peer:
            theirs = peer.count()
        mine, other = (
            np.array([c["instructions"], c["instructions"] - c["mma"], c["global_sectors"]])
            for c in (ours, theirs)
        )
        ratios.append([*mine / other, plain["global_sectors"] / other[2]])
        name = "{batch}x{height}x{width}, {inputs} to {outputs}, {kernel}x{kernel}/{stride}"
        cells = [name.format(**vars(layer)), tile, str(kernel), *(f"{r:.3f}" for r in ratios[-1])]
        print(f"| {' | '.join(cells)} |", flush=True)
    for title, row in [
        ("Geometric mean", np.exp(np.log(ratios).mean(0))),
        ("Largest", np.max(ratios, 0)),
        (f"Of {len(layers)} layers, above 1", np.sum(np.array(ratios) > 1, 0)),
    ]:
        print(f"| {title} | | | {' | '.join(f'{value:.4g}' for value in row)} |")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--arch", nargs="+", default=["sm_75", "sm_80"])
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument(
        "--cache", type=Path, default=kernel_runs.BIN.parent / "cutlass", help="for its PTX"
    )
    args = parser.parse_args()
    args.cache.mkdir(exist_ok=True)
    layers = {replace(layer, batch=args.batch) for m in args.models for layer in find_layers(m)}
    for arch in args.arch:
        compare(sorted(layers), arch, args.cache)


if __name__ == "__main__":
    main()
