"""Quantizes other people's models with default options, and judges each as its user runs it.

FOLDER has NAME.onnx, NAME.inputs.npz to calibrate on and NAME.unseen.npz to judge on. Each array
holds samples along its first axis. Times are of ONNX Runtime on one thread.
"""

import argparse
import math
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

import qfuse

Feed = dict[str, Any]


def load(path: Path) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return ort.InferenceSession(path, options)


def read_feeds(path: Path, most: int) -> list[Feed]:
    arrays = dict(np.load(path))
    count = min(most, *map(len, arrays.values()))
    return [{name: array[i : i + 1] for name, array in arrays.items()} for i in range(count)]


def compare(given: Path, result: Path, feeds: list[Feed], report: qfuse.Report) -> list[float]:
    """The worst error of any output or part that can be compared, and the ratio of times."""
    sessions, outputs, times = [load(given), load(result)], ([], []), ([], [])
    for feed in feeds:
        for session, own, seconds in zip(sessions, outputs, times, strict=True):
            began = time.perf_counter()
            own.append(session.run(None, feed))
            seconds.append(time.perf_counter() - began)
    names, errors = [output.name for output in sessions[0].get_outputs()], []
    for part in (output for output in report.outputs if not output.before):
        cut = (*[slice(None)] * (part.axis or 0), slice(part.begin, part.end))
        want, got = (
            np.concatenate([run[names.index(part.name)][cut].ravel() for run in own])
            for own in outputs
        )
        errors.append(np.linalg.norm(np.float64(got) - want) / np.linalg.norm(np.float64(want)))
    return [max(errors, default=math.nan), min(times[1]) / min(times[0])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("names", metavar="NAME", nargs="+")
    parser.add_argument("--samples", type=int, default=8, help="to judge on")
    args = parser.parse_args()
    print("| Model | Layers in int8 | Reported error | Error | Time over float's | Seconds |")
    ratios = []
    for name in args.names:
        model, data = args.folder / f"{name}.onnx", args.folder / f"{name}.inputs.npz"
        with tempfile.TemporaryDirectory() as folder:
            began = time.perf_counter()
            report = qfuse.quantize(model, Path(folder, "int8.onnx"), data)
            seconds = time.perf_counter() - began
            feeds = read_feeds(args.folder / f"{name}.unseen.npz", args.samples)
            error, ratio = compare(model, Path(folder, "int8.onnx"), feeds, report)
        ratios.append(ratio)
        layers = f"{report.after.anchors - report.after.float_anchors} of {report.after.anchors}"
        reported = max((output.error for output in report.outputs), default=math.nan)
        row = name, layers, f"{reported:.1%}", f"{error:.1%}", f"{ratio:.2f}", f"{seconds:.0f}"
        print(f"| {' | '.join(row)} |", flush=True)
    print(f"Geometric mean time: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
