"""Times whole models on a GPU beside TensorRT int8, CUTLASS int8 and PyTorch float16.

    python benchmarks/make_models.py b1 && python benchmarks/make_models.py b32 --batch 32
    python benchmarks/time_models.py write OUT b1/*.qat.onnx b32/*.qat.onnx --arch sm_90
    python benchmarks/time_models.py run OUT

`write` needs a build of qfuse. `run` needs NumPy and qfuse-run, in build/bin or
$QFUSE_BUILD_DIR/bin, and takes trtexec and PyTorch where they are installed. Each replays a CUDA
graph on data that is on the card. TensorRT gets the file that `optimize` writes for it. CUTLASS
has no whole model: its figure is the sum over the convolutions without groups, each with its best
tile and warm caches. With `--device sim`, qfuse and CUTLASS report instructions instead.
"""

import argparse
import json
import re
import shutil
import sys
from collections import Counter
from dataclasses import astuple
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from cutlass_peer import Convolution, Driver, Kernel, Layer, find_layers

sys.path.append(str(Path(__file__).parents[1] / "test" / "python"))
import kernel_runs

TILES = [(128, 128, 64), (128, 64, 64), (64, 64, 64), (128, 32, 64), (32, 32, 128)]


def get_kernels(layer: Layer, arch: str, tiles: int) -> list[Kernel]:
    is_first = layer.inputs <= 4
    return [
        Kernel(arch, *tile, is_first) for tile in TILES[:tiles] if tile[2] == 64 or not is_first
    ]


def write(root: Path, model: Path, arch: str, tiles: int) -> None:
    import onnx

    import qfuse

    name = model.name.partition(".")[0]
    samples = np.load(model.with_name(f"{name}.inputs.npy"))
    batch = onnx.load(model).graph.input[0].type.tensor_type.shape.dim[0].dim_value
    folder = root / f"{name}.{batch}"
    folder.mkdir(parents=True)
    np.save(folder / "input.npy", samples[np.arange(batch) % len(samples)])
    statistics = folder / "statistics.json"
    qfuse.calibrate(model, statistics, samples)
    qfuse.compile(model, folder / "model.qfx", arch=arch, ranges=statistics, float16=True)
    qfuse.optimize(model, folder / "tensorrt.onnx", target="tensorrt", ranges=statistics)
    layers = find_layers(model)
    for layer in layers:
        for kernel in get_kernels(layer, arch, tiles):
            kernel.compile(root)
    plan = {"arch": arch, "tiles": tiles, "layers": list(map(astuple, layers))}
    (folder / "plan.json").write_text(json.dumps(plan))


def measure_qfuse(folder: Path, device: str) -> float:
    if device == "sim":
        return sum(launch["instructions"] for launch in kernel_runs.profile(folder, device))
    log = kernel_runs.run(folder, "--device=gpu", "--time=200")
    return float(re.findall(r"([\d.]+) us", log)[0])


def measure_cutlass(folder: Path, device: str) -> float:
    plan, driver = json.loads((folder / "plan.json").read_text()), Driver(device)

    def measure(kernel: Kernel, layer: Layer) -> float:
        with Convolution(driver, kernel, layer, folder.parent) as peer:
            return peer.count()["instructions"] if device == "sim" else peer.time()

    return sum(
        count * min(measure(k, layer) for k in get_kernels(layer, plan["arch"], plan["tiles"]))
        for layer, count in Counter(Layer(*fields) for fields in plan["layers"]).items()
    )


def measure_tensorrt(folder: Path, device: str) -> float | None:
    if device == "sim" or not shutil.which("trtexec"):
        return None
    options = "--int8", "--fp16", "--useCudaGraph", "--noDataTransfers", "--useSpinWait"
    log = kernel_runs.call("trtexec", f"--onnx={folder / 'tensorrt.onnx'}", *options)
    return 1000 * float(re.findall(r"GPU Compute Time: .*?median = ([\d.]+) ms", log)[0])


def measure_pytorch(folder: Path, device: str) -> float | None:
    if device == "sim" or not find_spec("torchvision"):
        return None
    from pytorch_peer import time_pytorch

    return time_pytorch(folder.stem, np.load(folder / "input.npy").shape)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=["write", "run"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", type=Path, nargs="*")
    parser.add_argument("--arch", default="sm_80")
    parser.add_argument("--tiles", type=int, default=len(TILES), help="how many CUTLASS tries")
    parser.add_argument("--device", choices=["gpu", "sim"], default="gpu")
    args = parser.parse_args()
    if args.action == "write":
        for model in args.models:
            write(args.folder, model, args.arch, args.tiles)
        return

    print("Simulated instructions" if args.device == "sim" else "Median microseconds")
    print("| Model and batch | qfuse | TensorRT | CUTLASS | PyTorch |")
    for folder in sorted(plan.parent for plan in args.folder.glob("*/plan.json")):
        peers = measure_qfuse, measure_tensorrt, measure_cutlass, measure_pytorch
        figures = [measure(folder, args.device) for measure in peers]
        cells = ["not run" if figure is None else f"{figure:.1f}" for figure in figures]
        print(f"| {folder.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
