"""Compares quantized classifiers, NAME.TOOL.onnx, with the float model of make_trained.py.

ONNX Runtime runs each file with its optimizations off, so that all are judged by ONNX's
arithmetic. Logits are kept beside each file until it changes.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray

LAYERS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
COPIES = {"Flatten", "Identity", "MaxPool", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}
BATCH = 10


def logits(path: Path, samples: NDArray[np.float32]) -> NDArray[np.float32]:
    kept = path.with_suffix(f".{len(samples)}.npy")
    if not kept.exists() or kept.stat().st_mtime < path.stat().st_mtime:
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = ort.InferenceSession(path, options)
        size = 1 if session.get_inputs()[0].shape[0] == 1 else BATCH
        batches = (samples[i : i + size] for i in range(0, len(samples), size))
        np.save(kept, np.concatenate([session.run(None, {"input": x})[0] for x in batches]))
    return np.load(kept)


def count_integer_layers(path: Path) -> tuple[int, int]:
    """The layers whose two operands are dequantized, perhaps through copies, and all layers."""
    dequantized = set()
    layers = []
    for node in onnx.load(path).graph.node:
        if node.op_type == "DequantizeLinear" or (
            node.op_type in COPIES and node.input[0] in dequantized
        ):
            dequantized.add(node.output[0])
        if node.op_type in LAYERS:
            layers.append(dequantized.issuperset(node.input[:2]))
    return sum(layers), len(layers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--images", type=int, help="judge on the first so many")
    args = parser.parse_args()
    print("| File | Layers in int8 | Top-1 | Float top-1 | Same class as float | Logit SQNR |")
    for path in args.files:
        model = path.with_name(path.name.partition(".")[0] + ".onnx")
        samples = np.load(model.with_suffix(".evaluation.npy"))[: args.images]
        labels = np.load(path.with_name("labels.npy"))[: args.images]
        truth, found = logits(model, samples), logits(path, samples)
        sqnr = 10 * np.log10(np.sum(truth**2) / np.sum((truth - found) ** 2))
        shares = [
            f"{100 * np.mean(a == b):.1f}%"
            for a, b in [
                (found.argmax(1), labels),
                (truth.argmax(1), labels),
                (found.argmax(1), truth.argmax(1)),
            ]
        ]
        layers = "{} of {}".format(*count_integer_layers(path))
        print(f"| {' | '.join([path.stem, layers, *shares])} | {sqnr:.1f} dB |", flush=True)


if __name__ == "__main__":
    main()
