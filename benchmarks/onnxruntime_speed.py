"""Repairs the QAT files of make_models.py for ONNX Runtime, and times them beside its own.

Needs the folder of `make_models.py --ort-u8`. One thread; the files of a model take turns, and
each gets the least processor time of its runs. Agreement is judged with optimizations off.
"""

import argparse
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray

import qfuse

sys.path.append(str(Path(__file__).parent.parent / "examples"))
from qat_network import agreement, evaluate

CNNS = ["resnet18", "resnet50", "squeezenet1_1", "mobilenet_v2", "googlenet", "yolov8n", "unet"]


def race(paths: list[Path], feed: dict[str, NDArray[np.generic]], seconds: float) -> list[float]:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    sessions = [ort.InferenceSession(path, options) for path in paths]
    best = [np.inf] * len(paths)
    end = time.process_time() + seconds
    while time.process_time() < end:
        for index, session in enumerate(sessions):
            for _ in range(3):
                start = time.process_time()
                session.run(None, feed)
                best[index] = min(best[index], time.process_time() - start)
    return best


def measure(folder: Path, name: str, scratch: Path, args: argparse.Namespace) -> float:
    floats, qat, own = (folder / f"{name}.{kind}.onnx" for kind in ("float", "qat", "ort_u8"))
    samples = np.load(folder / f"{name}.inputs.npy")
    repaired, again = scratch / "repaired.onnx", scratch / "again.onnx"
    qfuse.optimize(qat, repaired, target=args.target, data=samples)
    qfuse.optimize(own, again, target=args.target)

    x = samples[:1, :, :, ::-1].copy()
    judged = np.s_[:, 4:] if name.startswith("yolo") else np.s_[:, :]
    truth, *found = (evaluate(onnx.load(p), x)[0][judged] for p in (floats, qat, repaired))
    base, *times = race([own, repaired, again], {"input": x}, args.seconds)
    fast, slow = race([repaired, qat], {"input": x}, args.seconds / 8)
    cells = [f"{slow / fast:.1f}", *(f"{seconds / base:.2f}" for seconds in times)]
    cells += [f"{agreement(truth, y):.1f}" for y in found]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)
    return times[0] / base


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=[*CNNS, "vit"])
    parser.add_argument("--target", default="onnxruntime")
    parser.add_argument("--seconds", type=float, default=8, help="of timing for each model")
    args = parser.parse_args()
    print("| Model | Speed-up | Over ort_u8 | ort_u8 repaired | QAT dB | Repaired dB |")
    with TemporaryDirectory() as scratch:
        ratios = {name: measure(args.folder, name, Path(scratch), args) for name in args.names}
    if cnns := [ratio for name, ratio in ratios.items() if name in CNNS]:
        print(f"Geometric mean over ort_u8, of the CNNs: {np.exp(np.mean(np.log(cnns))):.3f}")


if __name__ == "__main__":
    main()
