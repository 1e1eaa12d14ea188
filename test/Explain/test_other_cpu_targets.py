"""The files and predictions of `onnxruntime-arm` and `openvino`.

benchmarks/arm and benchmarks/openvino_graph.py compare them with those runtimes.
"""

import numpy as np

import qfuse
from low_precision_harness import causes, quantize
from quantize_harness import IMAGES, small_cnn


def get_types(result, op_type):
    return {result.constants[node.input[2]].dtype.name for node in result.nodes(op_type)}


def get_largest_weight(result):
    weights = [array for array in result.constants.values() if array.ndim > 1]
    return max(np.abs(np.int32(array)).max() for array in weights if array.dtype == np.int8)


def test_arm_gets_int8_which_x86_would_leave_in_float(tmp_path):
    result = quantize(small_cnn(), tmp_path, IMAGES, target="onnxruntime-arm")
    assert get_types(result, "QuantizeLinear") == {"int8"}
    assert get_largest_weight(result) >= 127
    assert result.error(IMAGES) < 0.03
    explanation = qfuse.explain(result.path, target="onnxruntime-arm")
    assert (explanation.float_anchors, explanation.findings) == (0, [])
    assert "signed-codes" in causes(result.path, "onnxruntime")


def test_openvino_gets_weights_whose_sums_cannot_saturate(tmp_path):
    result = quantize(small_cnn(), tmp_path, IMAGES, target="openvino")
    assert get_types(result, "QuantizeLinear") == {"uint8"}
    assert 2 * 255 * get_largest_weight(result) < 2**15
    assert result.report.after.float_anchors == 0
    assert result.error(IMAGES) < 0.04
