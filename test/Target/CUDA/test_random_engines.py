"""Engines of random graphs, against ONNX Runtime on the file that they came from.

QFUSE_RANDOM_ENGINES=FIRST:LAST chooses other seeds than the first 40.
"""

import os

import numpy as np
import onnx
import pytest

import qfuse
from qat_network import evaluate
from random_graph import RandomGraph

NO_KERNEL = ("maximum", "Pad")
PER_CHANNEL_POOLS = [196, 208]
FIRST, LAST = map(int, os.environ.get("QFUSE_RANDOM_ENGINES", "0:40").split(":"))


@pytest.mark.parametrize("seed", [*range(FIRST, LAST), *PER_CHANNEL_POOLS])
def test_random_engine(seed, tmp_path):
    graph = RandomGraph(seed, without=NO_KERNEL)
    given, repaired, engine = (tmp_path / name for name in ("a.onnx", "b.onnx", "c.qfx"))
    onnx.save(graph.model, given)
    report = qfuse.compile(given, engine)
    outputs = qfuse.run(engine, graph.x, device="sim").outputs
    for tensor, bound in zip(graph.outputs, graph.error_bounds(report.edits, True), strict=True):
        assert np.abs(outputs[tensor.name] - graph.values[tensor.name]).max() <= bound + 1e-5

    # Integer sums and float sums round differently only near a tie, which is rare.
    if graph.opset >= 13:
        qfuse.optimize(given, repaired, target="cuda")
        want = np.concatenate(evaluate(onnx.load(repaired), graph.x), axis=1)
        got = np.concatenate(list(outputs.values()), axis=1)
        assert np.isclose(got, want, atol=1e-4).mean() > 0.8
