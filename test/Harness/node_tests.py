"""ONNX's own node tests, as its package ships them."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

PORTS = "input", "output"
NODE_TESTS = sorted((Path(onnx.__file__).parent / "backend/test/data/node").iterdir())


def read_tensors(case, kind, infos):
    """The stored inputs or outputs; None if one is a sequence or an optional."""
    if not all(info.type.HasField("tensor_type") for info in infos):
        return None
    return [onnx.load_tensor(case / f"test_data_set_0/{kind}_{i}.pb") for i in range(len(infos))]


def freeze(model, tensors, first):
    """Make the inputs from `first` on initializers, and return values for the others."""
    for info, tensor in zip(model.graph.input, tensors, strict=True):
        tensor.name = info.name
    model.graph.initializer.extend(tensors[first:])
    del model.graph.input[first:]
    model.ir_version = max(model.ir_version, 4)
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors[:first]}


def list_cases(inputs=1):
    """Each test's name, model, feed and outputs. All but `inputs` inputs become constants."""
    for case in NODE_TESTS:
        # These expect codes to wrap around, although ONNX has them saturate.
        if case.name.startswith("test_qlinearmatmul") and "_int8" in case.name:
            continue
        model = onnx.load(case / "model.onnx")
        tensors, outputs = (read_tensors(case, k, getattr(model.graph, k)) for k in PORTS)
        if tensors is not None and outputs is not None:
            feed = freeze(model, tensors, inputs or len(tensors))
            yield case.name, model, feed, [numpy_helper.to_array(tensor) for tensor in outputs]


def assert_right(name, results, wanted):
    """The tests' own values for float16 are rounded after each node."""
    for actual, y in zip(results, wanted, strict=True):
        assert (actual.dtype, actual.shape) == (y.dtype, y.shape), name
        if y.dtype.kind == "f":
            rtol, atol = (1e-3, 1e-5) if y.itemsize > 2 else (4e-3, 1e-3)
            np.testing.assert_allclose(actual, y, rtol, atol, err_msg=name)
        else:
            np.testing.assert_array_equal(actual, y, err_msg=name)
