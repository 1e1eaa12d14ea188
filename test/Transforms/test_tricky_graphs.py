"""Small graphs in the shape of faults that other optimizers have had, against ONNX Runtime."""

from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import qfuse
from qat_network import reference_session

GRAPHS = Path(__file__).parent / "Inputs" / "graphs"


class Case:
    def __init__(self, name, folder, **options):
        path, written, again = GRAPHS / f"{name}.onnx", folder / "1.onnx", folder / "2.onnx"
        self.report = qfuse.optimize(path, written, **options)
        self.given, self.model = onnx.load(path), onnx.load(written)
        self.kinds = Counter(node.op_type for node in self.model.graph.node)

        onnx.checker.check_model(self.model, full_check=True)
        assert self.model.graph.input == self.given.graph.input
        assert self.model.graph.output == self.given.graph.output
        assert qfuse.optimize(written, again, **options).edits == []
        assert again.read_bytes() == written.read_bytes()
        assert quantized_weights(self.model) == quantized_weights(self.given)

    def errors(self):
        """The largest change of each output, in steps if a DequantizeLinear makes it."""
        before, after = (reference_session(m.SerializeToString()) for m in (self.given, self.model))
        names = [output.name for output in before.get_outputs()]
        random, worst = np.random.default_rng(0), dict.fromkeys(names, 0.0)
        for trial in range(32):
            feed = {}
            for tensor in before.get_inputs():
                shape = [n if isinstance(n, int) else 1 + trial % 3 for n in tensor.shape]
                feed[tensor.name] = random.standard_normal(shape, np.float32)
            for name, a, b in zip(
                names, before.run(None, feed), after.run(None, feed), strict=True
            ):
                assert a.shape == b.shape
                worst[name] = np.maximum(worst[name], np.abs(a - b).max() / self.step(name))
        return worst

    def step(self, name):
        node = producer(self.given, name)
        return constant(self.given, node.input[1]).min() if is_dq(node) else 1

    def is_bit_exact(self):
        return not any(self.errors().values())

    def path(self, name):
        """The kinds of node that lead from the input to `name`."""
        kinds = []
        while node := producer(self.model, name):
            kinds.insert(0, node.op_type.removesuffix("Linear"))
            name = node.input[0]
        return kinds

    def edits(self, rule):
        return [edit for edit in self.report.edits if edit.rule == rule]


def producer(model, name):
    return next((node for node in model.graph.node if name in node.output), None)


def constant(model, name):
    return next(numpy_helper.to_array(t) for t in model.graph.initializer if t.name == name)


def is_dq(node):
    return node is not None and node.op_type == "DequantizeLinear"


def quantized_weights(model):
    layers = [node for node in model.graph.node if node.op_type in ("Conv", "Gemm")]
    return sum(is_dq(producer(model, layer.input[1])) for layer in layers)


@pytest.fixture
def case(tmp_path):
    return lambda name, **options: Case(name, tmp_path, **options)


@pytest.mark.parametrize(
    "name", ["bn-after-grouped-convtranspose", "bn-shared-conv-weights", "bn-after-gemm-alpha-beta"]
)
def test_norms_fold_into_float_weights(case, name):
    result = case(name)
    assert result.kinds["BatchNormalization"] == 0
    errors = result.errors()
    assert max(errors.values()) < 1e-5
    assert errors.get("plain", 0) == 0


def test_second_consumer_blocks_folding_and_fusion(case):
    result = case("conv-with-second-consumer")
    assert result.report.edits == []
    assert result.is_bit_exact()
    blocked = {e.rule for e in result.report.refusals if "also needs the result" in e.reason}
    assert blocked == {"fold-batch-norm", "fuse"}


def test_negative_gamma_goes_into_the_codes(case):
    result = case("bn-negative-gamma-qdq-weights")
    assert result.kinds["BatchNormalization"] == 0
    assert max(result.errors().values()) <= 1.001
    for node in filter(is_dq, result.model.graph.node):
        assert (constant(result.model, node.input[1]) > 0).all()


@pytest.mark.parametrize(
    "name",
    [
        "relu-clip-before-quantize",
        "pad-values-before-conv-and-maxpool",
        "int32-bias-overflow",
        "if-and-loop-use-outer-values",
    ],
)
def test_traps_leave_every_bit(case, name):
    assert case(name).is_bit_exact()


def test_only_equal_pairs_merge(case):
    result = case("back-to-back-qdq-pairs")
    assert result.is_bit_exact()
    assert result.path("same").count("Quantize") == 1
    assert result.path("coarse_then_fine").count("Quantize") == 2
    assert result.path("narrow_then_wide").count("Quantize") == 2


def test_only_nearest_resize_runs_on_codes(case):
    result = case("resize-nearest-linear-cubic")
    assert result.is_bit_exact()
    assert result.path("nearest")[-3:] == ["Quantize", "Resize", "Dequantize"]
    for name in "linear", "cubic":
        assert result.path(name)[-4:] == ["Dequantize", "Resize", "Quantize", "Dequantize"]


def test_per_axis_scales_follow_their_axis(case):
    result = case("per-axis-through-transpose-reshape")
    assert result.is_bit_exact()
    pairs = {name: result.path(name).count("Quantize") for name in result.errors()}
    assert pairs == {"axis_follows": 1, "axis_kept": 1, "axis_differs": 2, "axis_lost": 2}


def test_concat_takes_the_widest_scale(case):
    result = case("concat-mismatched-scales")
    assert [edit.kind for edit in result.edits("unify-scales")] == ["requantizing"]
    assert max(result.errors().values()) <= 2.001
    concat = next(node for node in result.model.graph.node if node.op_type == "Concat")
    scales = {
        float(constant(result.model, producer(result.model, x).input[1])) for x in concat.input
    }
    assert list(scales) == [pytest.approx(0.0548, abs=1e-4)]


def test_skip_edge_reads_the_trunk(case):
    result = case("residual-add-float-skip")
    assert [edit.kind for edit in result.edits("quantize-skip")] == ["requantizing"]
    assert max(result.errors().values()) <= 1.001
    add = next(node for node in result.model.graph.node if node.op_type == "Add")
    assert any(is_dq(producer(result.model, name)) for name in add.input)


@pytest.mark.parametrize("name", ["concat-mismatched-scales", "residual-add-float-skip"])
def test_exact_names_what_it_leaves(case, name):
    result = case(name, exact=True)
    assert result.is_bit_exact()
    assert any("would change values" in entry.reason for entry in result.report.refusals)


def test_a_kept_edit_stays_undone_when_its_tensor_is_renamed(tmp_path):
    path, written = GRAPHS / "concat-mismatched-scales.onnx", tmp_path / "out.onnx"
    (edit,) = (e for e in qfuse.optimize(path, written).edits if e.rule == "unify-scales")
    report = qfuse.optimize(path, written, keep=[edit.id])
    assert {"hoist-quantize"} <= {e.rule for e in report.edits}
    assert {e.kind for e in report.edits} == {"exact"}
    assert [e.id for e in report.refusals] == [edit.id]


def test_batch_stays_symbolic(case):
    assert case("dynamic-batch-shape-chain").is_bit_exact()


def test_custom_op_is_not_taken_for_a_relu(case):
    result = case("custom-domain-op")
    (given,) = (node for node in result.given.graph.node if node.domain)
    (kept,) = (node for node in result.model.graph.node if node.domain)
    assert kept == given
    assert result.model.opset_import == result.given.opset_import
    assert result.kinds["BatchNormalization"] == 0
    assert is_dq(producer(result.model, kept.input[0]))
