"""The runtime targets and their predictions, on random graphs.

QFUSE_RANDOM_GRAPHS=FIRST:LAST chooses other seeds than the first 150.
"""

import os

import numpy as np
import onnx
import pytest

import qfuse
from qat_network import evaluate
from random_graph import RandomGraph
from runtime_harness import Optimized

SEEDS = range(*map(int, os.environ.get("QFUSE_RANDOM_GRAPHS", "0:150").split(":")))
# These come from the input, and leave the result close to it.
HARMLESS = {"merged-pairs", "swamped-input", "weight-quantized-at-load"}


def assert_close(graph, outputs):
    """Each quantizer that is added or changed may cost a few of the coarsest steps."""
    peak = max(np.abs(values).max() for values in graph.values.values())
    clipped = sum(graph.overshoot(t) for t in graph.tensors if t.step)
    for t, got in zip(graph.outputs, outputs, strict=True):
        assert np.abs(got - graph.values[t.name]).max() <= 0.08 * peak + 2 * clipped


def repair(graph, folder, target):
    given, first, second = (folder / f"{name}.onnx" for name in ("given", "first", "second"))
    onnx.save(graph.model, given)
    report = qfuse.optimize(given, first, target=target, data=graph.x)
    onnx.checker.check_model(first, full_check=True)
    assert_close(graph, evaluate(onnx.load(first), graph.x))
    # On a busy machine, verification may have found a whole rule slower.
    rules = [rule for rule in report.denied if ":" not in rule]
    assert qfuse.optimize(first, second, target=target, keep=rules).edits == []
    assert second.read_bytes() == first.read_bytes()
    return given, first


def warnings(path, target):
    return {f.cause for f in qfuse.explain(path, target=target).findings if f.warning}


@pytest.mark.parametrize("seed", SEEDS)
def test_onnxruntime(seed, tmp_path):
    graph = RandomGraph(seed)
    given, repaired = repair(graph, tmp_path, "onnxruntime")
    assert warnings(repaired, "onnxruntime") <= HARMLESS
    runtime = Optimized(repaired, tmp_path)
    assert qfuse.explain(repaired, target="onnxruntime").float_anchors == runtime.float_layers
    assert_close(graph, runtime.run(graph.x))
    if warnings(given, "onnxruntime").isdisjoint({"per-channel-activation", "propagated-int8"}):
        predicted = qfuse.explain(given, target="onnxruntime").float_anchors
        assert predicted == Optimized(given, tmp_path).float_layers


@pytest.mark.parametrize("target", ["tensorrt", "tensorrt-fp16"])
@pytest.mark.parametrize("seed", SEEDS[::2])
def test_tensorrt(seed, target, tmp_path):
    repaired = repair(RandomGraph(seed), tmp_path, target)[1]
    assert warnings(repaired, target) <= {"swamped-input"}
    graph = onnx.load(repaired).graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    codes = {node.output[0] for node in graph.node if node.op_type == "QuantizeLinear"}
    for node in graph.node:
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            zero = constants[node.input[2]]
            assert (zero.dtype, zero.any()) == (np.int8, False)
        else:
            assert codes.isdisjoint(node.input)
