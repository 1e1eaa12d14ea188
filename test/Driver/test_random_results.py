"""Awkward random graphs, repaired or quantized with default options, as ONNX Runtime runs them.

QFUSE_RANDOM_GRAPHS=FIRST:LAST chooses other seeds than the first 150.
"""

import os

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import qfuse
from onnx_harness import load
from random_graph import RandomGraph
from runtime_harness import load_as_user, relative_error

SEEDS = range(*map(int, os.environ.get("QFUSE_RANDOM_GRAPHS", "0:150").split(":")))


def to_float16(model):
    """The same graph in half precision. Its scales need opset 19."""
    scales = {node.input[2] for node in model.graph.node if node.op_type == "Resize"}
    for tensor in model.graph.initializer:
        array = numpy_helper.to_array(tensor)
        if array.dtype == np.float32 and tensor.name not in scales:
            tensor.CopyFrom(numpy_helper.from_array(array.astype(np.float16), tensor.name))
    for end in *model.graph.input, *model.graph.output:
        end.type.tensor_type.elem_type = onnx.TensorProto.FLOAT16


@pytest.mark.parametrize("seed", SEEDS)
def test_the_result_loads_and_is_as_close_as_the_report_says(seed, tmp_path):
    graph = RandomGraph(seed, awkward=True)
    model, x, out = graph.model, graph.x, tmp_path / "out.onnx"
    if graph.opset == 21 and seed % 3 > 0:
        to_float16(model)
        x = x.astype(np.float16)
    wanted = load(model).run(None, {"x": x})
    command = qfuse.quantize if seed % 2 else qfuse.optimize
    report = command(model, out, data=x, target="onnxruntime")
    onnx.checker.check_model(out, full_check=True)

    reported = {output.label: output.error for output in report.outputs}
    got = load_as_user(out).run(None, {"x": x})
    for output, want, have in zip(graph.outputs, wanted, got, strict=True):
        error = relative_error(want, have) if np.any(want != have) else 0
        assert error == pytest.approx(reported[output.name], abs=0.01)
        assert error <= 0.4
    assert max(reported.values()) <= report.max_error
