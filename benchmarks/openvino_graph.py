"""Checks the target `openvino` against OpenVINO's own execution graph. Needs openvino.

    ONEDNN_MAX_CPU_ISA=AVX2 python benchmarks/openvino_graph.py models/resnet18.qat.onnx ...

The variable takes VNNI away, so that sums can saturate. The distance is from the file's own
arithmetic, which ONNX Runtime computes with its rewrites off.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime as ort
import openvino
from numpy.typing import NDArray

import qfuse

LAYERS = {"Convolution", "Deconvolution", "FullyConnected", "GroupConvolution", "MatMul"}


def measure(path: Path, x: NDArray[np.float32]) -> str:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(path, options)
    wanted = session.run(None, {session.get_inputs()[0].name: x})[0]
    compiled = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    distance = np.linalg.norm(compiled(x)[0] - wanted) / np.linalg.norm(wanted)
    infos = [op.get_rt_info() for op in compiled.get_runtime_model().get_ops()]
    types = [i["runtimePrecision"].value for i in infos if i["layerType"].value in LAYERS]
    floats = sum(kind not in ("u8", "i8") for kind in types)
    predicted = qfuse.explain(path, target="openvino").float_anchors
    return f"{len(types)} | {predicted} | {floats} | {distance:.1%}"


def main() -> None:
    print("| Model | File | Layers | Float, predicted | Float, in OpenVINO | Distance |")
    for given in map(Path, sys.argv[1:]):
        name = given.name.partition(".")[0]
        samples = np.load(given.with_name(f"{name}.inputs.npy"))[:4]
        with TemporaryDirectory() as scratch:
            files = {"QAT": given} | {
                k: Path(scratch, f"{k}.onnx") for k in ("optimize", "quantize")
            }
            qfuse.optimize(given, files["optimize"], target="openvino", verify=False)
            exact = given.with_name(f"{name}.float.onnx")
            qfuse.quantize(exact, files["quantize"], samples, target="openvino", verify=False)
            for kind, path in files.items():
                print(f"| {name} | {kind} | {measure(path, samples[:1])} |", flush=True)


if __name__ == "__main__":
    main()
