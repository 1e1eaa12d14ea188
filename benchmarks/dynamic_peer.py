"""Compares `qfuse quantize` with ONNX Runtime's `quantize_dynamic`: size, error and time.

    python benchmarks/dynamic_peer.py MODEL.onnx CALIBRATION.npz UNSEEN.npz

The time is the least of many runs of one sample on one thread, taken in turns. The cosine is the
mean over samples, of the first output.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime as ort
from onnxruntime.quantization import quantize_dynamic

import qfuse


def compare(files: dict[str, Path], samples: Path) -> None:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    sessions = {name: ort.InferenceSession(path, options) for name, path in files.items()}
    arrays = dict(np.load(samples))
    count = len(next(iter(arrays.values())))
    feeds = [{name: array[i : i + 1] for name, array in arrays.items()} for i in range(count)]
    times = dict.fromkeys(files, np.inf)
    for _ in range(100):
        for name, session in sessions.items():
            start = time.perf_counter()
            session.run(None, feeds[0])
            times[name] = min(times[name], time.perf_counter() - start)
    outputs = {
        name: np.stack([session.run(None, feed)[0].ravel() for feed in feeds])
        for name, session in sessions.items()
    }
    units = {name: y / np.linalg.norm(y, axis=1, keepdims=True) for name, y in outputs.items()}
    print("| File | MB | Cosine | ms |")
    for name, path in files.items():
        cosine = (units[name] * units["float"]).sum(1).mean()
        print(
            f"| {name} | {path.stat().st_size / 1e6:.1f} | {cosine:.4f} | {times[name] * 1e3:.2f} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "model", "data", "unseen":
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        names = "quantize_dynamic", "default", "dynamic", "weights alone"
        files = {"float": args.model} | {name: Path(scratch, f"{name}.onnx") for name in names}
        quantize_dynamic(
            args.model, files["quantize_dynamic"], op_types_to_quantize=["Gather", "LSTM", "MatMul"]
        )
        qfuse.quantize(args.model, files["default"], args.data)
        qfuse.quantize(args.model, files["dynamic"], args.data, activations="dynamic")
        qfuse.quantize(args.model, files["weights alone"], args.data, activations="float")
        compare(files, args.unseen)


if __name__ == "__main__":
    main()
