"""What ONNX Runtime really makes of a model, with all its optimizations on."""

from collections import Counter

import onnx
import onnxruntime

FLOAT_LAYERS = ["Conv", "ConvTranspose", "FusedConv", "FusedGemm", "FusedMatMul", "Gemm", "MatMul"]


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
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        # Keeps sums from saturating on a processor without VNNI.
        options.add_session_config_entry("session.x64quantprecision", "1")
        session = onnxruntime.InferenceSession(self.path, options)
        return session.run(None, {session.get_inputs()[0].name: x})
