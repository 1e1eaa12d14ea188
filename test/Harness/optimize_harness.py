"""Runs `qfuse.optimize`, and judges its result with ONNX Runtime."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

import qfuse
from onnx_harness import load, make_inputs

# For a child process that imports the package under test.
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(qfuse.__file__).parent.parent)}


@dataclass
class Optimized:
    source: Path
    path: Path
    report: qfuse.Report

    @property
    def rules(self):
        return {edit.rule for edit in self.report.edits}

    def outputs(self, seed=0, extent=2):
        """Each output of the given model, beside the same of the written one."""
        before, after = load(self.source), load(self.path)
        inputs = make_inputs(before, seed, extent)
        pairs = list(zip(before.run(None, inputs), after.run(None, inputs), strict=True))
        assert all((a.shape, a.dtype) == (b.shape, b.dtype) for a, b in pairs)
        return pairs

    def assert_close(self, tolerance, **options):
        """Within `tolerance` of each output's largest value, and equal if no edit rounds."""
        exact = all(edit.kind == "exact" for edit in self.report.edits)
        for want, got in self.outputs(**options):
            if exact:
                np.testing.assert_array_equal(got, want)
            else:
                scale = np.abs(np.nan_to_num(want)).max(initial=0)
                np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * float(scale))


def optimize(source, folder, **options):
    """Optimizes a path or a model. The result must be valid and leave a second run no work."""
    if isinstance(source, onnx.ModelProto):
        onnx.save(source, folder / "given.onnx")
        source = folder / "given.onnx"
    first, second = folder / "first.onnx", folder / "second.onnx"
    report = qfuse.optimize(source, first, **options)
    onnx.checker.check_model(first, full_check=True)
    if report.denied:
        options = options | {"keep": [*options.get("keep", []), *report.denied]}
    assert qfuse.optimize(first, second, **options).edits == []
    assert second.read_bytes() == first.read_bytes()
    return Optimized(source, first, report)
