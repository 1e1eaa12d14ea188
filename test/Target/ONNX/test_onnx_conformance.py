"""ONNX's own node tests, through import and export."""

import re

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from node_tests import NODE_TESTS, freeze, read_tensors
from onnx_harness import load, round_trip, translate


def check_types(listing, outputs):
    """Whatever the importer claims of a result's shape is true."""
    types = re.search(r"^ *return .*? : (.*)$", listing, re.MULTILINE)[1]
    shapes = re.findall(r"tensor<((?:[\d?*]+x)*)|!qfuse.unknown", types)
    for text, claimed, output in zip(types.split(", tensor<"), shapes, outputs, strict=False):
        if "unknown" not in types and claimed != "*x":
            extents = claimed.split("x")[:-1]
            assert len(extents) == len(output.dims), text
            assert all(e in ("?", str(d)) for e, d in zip(extents, output.dims, strict=True)), text


def try_run(model, inputs):
    """ONNX Runtime lacks some ops and types, and NumPy some types."""
    try:
        return load(model).run(None, inputs)
    except Exception:
        return None


def check_case(case, first, folder):
    model = onnx.load(case / "model.onnx")
    if first == 1 and len(model.graph.input) < 2:
        return False
    opset = next((o.version for o in model.opset_import if not o.domain), None)
    if opset is not None and opset < 7:
        (error,) = translate(case / "model.onnx", folder / "out.onnx")
        assert f"opset {opset}" in error
        return False
    tensors = read_tensors(case, "input", model.graph.input)
    outputs = read_tensors(case, "output", model.graph.output)
    inputs = freeze(model, tensors, first) if tensors is not None else None

    result = round_trip(model, folder)
    assert result.model.graph.input == model.graph.input
    assert result.model.graph.output == model.graph.output
    onnx.checker.check_model(result.model)
    if outputs is None or inputs is None:
        return False
    check_types(result.listing, outputs)

    if not result.model.graph.node:
        folded = {t.name: t for t in result.model.graph.initializer}
        for info, expected in zip(model.graph.output, outputs, strict=True):
            actual = folded[info.name]
            assert (actual.data_type, actual.dims) == (expected.data_type, expected.dims)
            actual, expected = numpy_helper.to_array(actual), numpy_helper.to_array(expected)
            if expected.dtype.kind == "f":  # the bounds of ONNX's own runner
                np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-7)
            else:
                assert (
                    actual.tolist() == expected.tolist() or actual.tobytes() == expected.tobytes()
                )
        return True

    before = try_run(model, inputs)
    if before is None or re.search("bernoulli|training_dropout|random", case.name):
        return False
    for ours, theirs in zip(load(result.path).run(None, inputs), before, strict=True):
        if "qlinear" in case.name:  # sums in float, not in integers
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1)
        elif "expanded" in case.name and theirs.dtype == np.float16:
            # ONNX Runtime keeps float16 intermediates in float, but a folded one is rounded.
            np.testing.assert_allclose(ours, theirs, rtol=2e-3)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)
    return True


@pytest.mark.parametrize(
    "first", [1000, 1, 0], ids=["as_they_are", "constant_weights", "all_constant"]
)
def test_node_tests(first, tmp_path):
    judged, failures = 0, []
    for case in NODE_TESTS:
        try:
            judged += check_case(case, first, tmp_path)
        except Exception as error:
            failures.append(f"{case.name}: {type(error).__name__} {str(error)[:300]}")
    assert not failures, "\n".join(failures)
    print(f"{judged} of {len(NODE_TESTS)} cases judged by their values")
    assert judged > (600 if first == 1 else 1200)
