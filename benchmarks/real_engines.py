"""Compiles other people's models, and judges each engine on the simulator.

FOLDER is as for real_models.py. Each model is quantized for `cuda` without verification, so that
every layer that can be is int8. Each figure is the worse of sm_75 and sm_80. A model
with a top-k is compiled whole, and judged on the scores before that.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from real_models import Feed, read_feeds

import qfuse

# A child starts with its parent's peak memory, so a small process runs the command.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def evaluate(model: Path, feed: Feed) -> list[Any]:
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return list(ort.InferenceSession(model, options).run(None, feed))


def decibels(wanted: Any, actual: Any) -> float:
    wanted = np.float64(wanted)
    return float(20 * np.log10(np.linalg.norm(wanted) / np.linalg.norm(wanted - actual)))


def compile_apart(model: Path, engine: Path, feed: Feed, arch: str) -> tuple[float, float]:
    """Runs the command. Returns its processor seconds, ptxas's included, and its peak bytes."""
    shapes = [f"--input-shape={name}={'x'.join(map(str, x.shape))}" for name, x in feed.items()]
    command = [sys.executable, "-m", "qfuse", "compile", model, "-o", engine, "--arch", arch]
    meter = [sys.executable, "-c", METER, *command, *shapes]
    seconds, kilobytes = subprocess.check_output(meter, text=True).split()[-2:]
    return float(seconds), int(kilobytes) * 1024


def cut_before_top_k(source: Path, result: Path) -> Path:
    """The model up to the scores of its first top-k, or else `source`."""
    model = onnx.load(source)
    if not (scores := [node.input[0] for node in model.graph.node if node.op_type == "TopK"]):
        return source
    model.graph.value_info.append(onnx.helper.make_empty_tensor_value_info(scores[0]))
    model.graph.value_info[-1].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    inputs = [each.name for each in model.graph.input]
    onnx.save(onnx.utils.Extractor(model).extract_model(inputs, scores[:1]), result)
    return result


def measure(folder: Path, name: str, scratch: Path) -> str:
    source, whole, engine = folder / f"{name}.onnx", scratch / "int8.onnx", scratch / "m.qfx"
    qfuse.quantize(source, whole, folder / f"{name}.inputs.npz", target="cuda", verify=False)
    (feed,) = read_feeds(folder / f"{name}.unseen.npz", 1)
    judged = cut_before_top_k(whole, scratch / "cut.onnx")
    wanted = evaluate(source if judged == whole else cut_before_top_k(source, engine), feed)
    files = list(map(decibels, wanted, evaluate(judged, feed)))
    costs, losses = [], []
    for arch in "sm_75", "sm_80":
        costs.append(compile_apart(whole, engine, feed, arch))
        if judged != whole:
            qfuse.run(engine, feed, device="sim")
            compile_apart(judged, engine, feed, arch)
        engines = map(decibels, wanted, qfuse.run(engine, feed, device="sim").outputs.values())
        losses += [before - after for before, after in zip(files, engines, strict=True)]
    seconds, peak = map(max, zip(*costs, strict=True))
    sizes = f"{whole.stat().st_size / 1e6:.0f} | {peak / 1e6:.0f}"
    return f"| {name} | {min(files):.1f} | {max(losses):.1f} | {seconds:.0f} | {sizes} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("names", metavar="NAME", nargs="+")
    args = parser.parse_args()
    print("| Model | File, dB | Engine, dB lost | Processor seconds | File, MB | Peak MB |")
    print("|---|---|---|---|---|---|")
    for name in args.names:
        with tempfile.TemporaryDirectory() as scratch:
            print(measure(args.folder, name, Path(scratch)), flush=True)


if __name__ == "__main__":
    main()
