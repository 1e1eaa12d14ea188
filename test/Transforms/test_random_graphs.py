"""Each pass alone and all together, on random graphs, against ONNX Runtime.

QFUSE_RANDOM_GRAPHS=FIRST:LAST chooses other seeds than the first 300.
"""

import os

import numpy as np
import onnx
import pytest

import qfuse
from qat_network import evaluate
from random_graph import RandomGraph

PASSES = {
    "fold-batch-norm": ["fold-batch-norm", "expand-batch-norm"],
    "place-qdq": ["store-weights", "merge-quantizers", "quantize-input", "quantize-skip"],
    "unify-concat-scales": ["unify-scales"],
    "propagate-qdq": ["hoist-quantize", "sink-dequantize", "cancel-requantize"],
    "fuse-supergroups": ["fuse"],
}
RULES = [rule for rules in PASSES.values() for rule in rules]
RUNS = {name: {"keep": [r for r in RULES if r not in own]} for name, own in PASSES.items()}
RUNS |= {"all": {}, "cuda": {"target": "cuda"}, "exact": {"exact": True}}


def check(seed, folder):
    """Returns the rules that fired."""
    graph = RandomGraph(seed)
    given, first, second = (folder / f"{name}.onnx" for name in ("given", "first", "second"))
    onnx.save(graph.model, given)
    expected = [graph.values[t.name] for t in graph.outputs]
    fired, seen = set(), set()
    for run, options in RUNS.items():
        where, options = f"seed {seed}, {run}", options | {"verify": False}
        report = qfuse.optimize(given, first, **options)
        fired |= {edit.rule for edit in report.edits + report.supergroups}
        written = first.read_bytes()
        again = qfuse.optimize(first, second, **options)
        assert again.edits == [], where
        assert second.read_bytes() == written, where
        if run == "exact":
            assert all(edit.kind != "requantizing" for edit in report.edits), where
        if written in seen:
            continue
        seen.add(written)

        model = onnx.load_from_string(written)
        onnx.checker.check_model(model, full_check=True)
        bounds = graph.error_bounds(report.edits)
        for want, got, bound in zip(expected, evaluate(model, graph.x), bounds, strict=True):
            assert np.abs(got - want).max() <= bound, where
            assert bound == 0 or any(edit.kind != "exact" for edit in report.edits), where
    return fired


@pytest.mark.parametrize("seed", [427, 751, 11801, 12401])
def test_graphs_whose_node_order_is_hard_to_keep(seed, tmp_path):
    assert "fuse" in check(seed, tmp_path)


def test_a_grid_derived_from_a_sum_serves_no_other_reader(tmp_path):
    onnx.save(RandomGraph(4141).model, tmp_path / "given.onnx")
    report = qfuse.optimize(tmp_path / "given.onnx", tmp_path / "out.onnx", target="cuda")
    assert "quantize-skip:x" not in [edit.id for edit in report.edits]
    check(4141, tmp_path)


def test_a_requantization_before_a_float_join_is_unified_in_the_first_run(tmp_path):
    assert "unify-scales" in check(14760, tmp_path)


def test_random_graphs(tmp_path):
    first, last = map(int, os.environ.get("QFUSE_RANDOM_GRAPHS", "0:300").split(":"))
    fired = set().union(*(check(seed, tmp_path) for seed in range(first, last)))
    assert fired == {*RULES, "rescale-bias"}
