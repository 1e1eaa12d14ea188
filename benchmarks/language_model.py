"""Quantizes a language model in several formats, and measures each file against the float one.

    python benchmarks/language_model.py MODEL.onnx CALIBRATION.npz UNSEEN.npz [OTHER.npz ...]

The model takes `input_ids` and gives logits. Its embedding and output layer stay float. The KL
divergence is in nats per token, with ONNX Runtime's rewrites off. Time and memory are those of
the whole command, verification included.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray

QFUSE = "-m qfuse quantize {model} -o {output} --data {data} --exclude *lm_head* --exclude *embed* "
METHODS = {
    "int4": QFUSE + "--weights int4",
    "int4-gptq": QFUSE + "--weights int4 --rounding gptq",
    "int4-awq": QFUSE + "--weights int4 --rounding awq",
    "int4-nearest": QFUSE + "--weights int4 --rounding nearest",
    "int4-tensorrt": QFUSE + "--weights int4 --target tensorrt",
    "int8": QFUSE + "--weights int8 --activations float",
    "fp8": QFUSE + "--weights fp8 --keep quantize-attention",
    "fp8-attention": QFUSE + "--weights fp8",
    "int8-static": QFUSE,
    "onnxruntime": __file__ + " {model} {data} --methods onnxruntime --peer {output}",
    "modelopt": __file__ + " {model} {data} --methods modelopt --peer {output}",
}
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def run_modelopt(model: Path, data: Path, output: Path) -> None:
    """NVIDIA's AWQ in blocks of 64, for SmolLM2. It needs `nvidia-modelopt` and `transformers`.

    It runs in PyTorch. The file then gets the float matrix that each quantized layer applies.
    """
    import modelopt.torch.quantization as mtq
    import torch
    from transformers import AutoModelForCausalLM

    network = AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)
    text = json.dumps(mtq.INT4_AWQ_CFG)
    assert '"-1": 128' in text, "the size of a block is where it is expected"
    config = json.loads(text.replace('"-1": 128', '"-1": 64'), object_hook=restore_axes)
    windows = torch.from_numpy(np.load(data)["input_ids"][:12])
    graph = onnx.load(model)
    constants = {tensor.name: tensor for tensor in graph.graph.initializer}
    with torch.no_grad():
        mtq.quantize(network, config, lambda each: each.model(windows))
        for node in graph.graph.node:
            if found := re.search(r"(model/layers\..*_proj)/MatMul$", node.name):
                layer = network.get_submodule(found[1].replace("/", "."))
                constants[node.input[1]].raw_data = (
                    layer(torch.eye(layer.in_features)).numpy().tobytes()
                )
    onnx.save(graph, output)


def restore_axes(entries: dict[str, object]) -> dict[str | int, object]:
    return {-1 if key == "-1" else key: value for key, value in entries.items()}


def run_onnxruntime(model: Path, output: Path) -> None:
    """ONNX Runtime's own int4, in blocks of 32 with zero points."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    graph = onnx.load(model)
    head = [node.name for node in graph.graph.node if "lm_head" in node.name]
    quantizer = MatMulNBitsQuantizer(graph, block_size=32, nodes_to_exclude=head)
    quantizer.process()
    onnx.save(quantizer.model.model, output)


def load(model: Path, optimized: Path | None = None) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    if optimized:
        options.optimized_model_filepath = str(optimized)
    else:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model, options)


def predict(session: ort.InferenceSession, window: NDArray[np.int64]) -> NDArray[np.float32]:
    """The logarithms of the probabilities."""
    logits = session.run(None, {"input_ids": window[None]})[0][0]
    logits -= logits.max(-1, keepdims=True)
    return np.asarray(logits - np.log(np.exp(logits).sum(-1, keepdims=True)))


def measure(
    session: ort.InferenceSession, windows: NDArray[np.int64], truth: list[NDArray[np.float32]]
) -> str:
    divergences = [
        (np.exp(wanted) * (wanted - predict(session, window))).sum(-1).mean()
        for window, wanted in zip(windows, truth, strict=True)
    ]
    return f"{np.mean(divergences):.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("texts", type=Path, nargs="*")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--peer", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.peer and args.methods == ["modelopt"]:
        return run_modelopt(args.model, args.data, args.peer)
    if args.peer:
        return run_onnxruntime(args.model, args.peer)

    with TemporaryDirectory() as scratch:
        # A child starts out with its parent's peak memory, so all run before any model is loaded.
        costs = {}
        for name in args.methods:
            paths = {
                "model": args.model,
                "data": args.data,
                "output": Path(scratch, f"{name}.onnx"),
            }
            command = [sys.executable, *(word.format(**paths) for word in METHODS[name].split())]
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=sys.stderr).pid, 0)
            if status == 0:
                costs[name] = (
                    f"{usage.ru_utime + usage.ru_stime:.0f} | {usage.ru_maxrss * 1.024e-3:.0f}"
                )

        texts = [np.load(path)["input_ids"] for path in args.texts]
        exact = load(args.model)
        truths = [[predict(exact, window) for window in windows] for windows in texts]
        print("| Method | MB | CPU s | Peak MB | MatMulNBits | KL as fused | KL on each text |")
        for name, cost in costs.items():
            path, fused = Path(scratch, f"{name}.onnx"), Path(scratch, "fused.onnx")
            as_fused = measure(load(path, fused), texts[0], truths[0])
            ops = Counter(node.op_type for node in onnx.load(fused).graph.node)
            session = load(path)
            cells = [
                name,
                f"{path.stat().st_size / 1e6:.0f}",
                cost,
                str(ops["MatMulNBits"]),
                as_fused,
            ]
            cells += [measure(session, *pair) for pair in zip(texts, truths, strict=True)]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
