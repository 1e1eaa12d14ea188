"""ONNX's own node tests, as its package ships them."""

from pathlib import Path

import onnx
from onnx import numpy_helper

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
