"""What ONNX Runtime really makes of a model, with all its optimizations on."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime

FLOAT_LAYERS = ["Conv", "ConvTranspose", "FusedConv", "FusedGemm", "FusedMatMul", "Gemm", "MatMul"]


def load_as_user(path):
    """A session with the default options that matter."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(path, options)


def relative_error(want, got):
    want, got = np.float64(want), np.float64(got)
    return np.linalg.norm(got - want) / np.linalg.norm(want)


class Optimized:
    def __init__(self, path, folder):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        options.optimized_model_filepath = str(folder / "runtime.onnx")
        onnxruntime.InferenceSession(path, options)
        nodes = onnx.load(folder / "runtime.onnx").graph.node
        # It also writes a lone batch norm or product as a convolution.
        self.ops = Counter(
            n.op_type for n in nodes if not n.name.endswith(("_bn_nchwc", "_mul_nchwc"))
        )
        self.float_layers = sum(self.ops[op] for op in FLOAT_LAYERS)
        self.path = path

    def run(self, x):
        session = load_as_user(self.path)
        return session.run(None, {session.get_inputs()[0].name: x})
