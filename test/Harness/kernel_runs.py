"""Folders that hold an engine, its inputs and its expected outputs.

Running one needs only NumPy and qfuse-run, so a folder can be checked on any GPU machine.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np

BIN = Path(os.environ.get("QFUSE_BUILD_DIR", Path(__file__).parents[2] / "build")) / "bin"


def call(*command):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, f"{command[0]} failed:\n{result.stdout}{result.stderr}"
    return result.stdout + result.stderr


def find_ptxas():
    """The option that adds cubins to an engine, if ptxas is on the path."""
    return [f"--ptxas={path}" for path in [shutil.which("ptxas")] if path]


def write(model, folder, *options):
    (folder / "model.mlir").write_text(model.text())
    translate = BIN / "qfuse-translate"
    call(translate, "--export-engine", *options, folder / "model.mlir", "-o", folder / "model.qfx")
    for x in model.inputs:
        np.save(folder / f"{x.name}.npy", x.value)
    for name, exact in [("exact", True), ("close", False)]:
        outputs = {f"y{i}": y.value for i, y in enumerate(model.outputs) if y.exact == exact}
        np.savez_compressed(folder / name, **outputs)


def run(folder, *options, wrapper=()):
    """Runs the engine and returns what qfuse-run printed."""
    inputs = [f"--input={path.stem}={path}" for path in folder.glob("*.npy")]
    engine, output = folder / "model.qfx", folder / "actual.npz"
    return call(*wrapper, BIN / "qfuse-run", engine, *inputs, "-o", output, *options)


def profile(folder, device, wrapper=()):
    """Runs the engine one launch at a time and returns their records."""
    path = folder / "profile.json"
    run(folder, "--device", device, "--profile", path, wrapper=wrapper)
    return json.loads(path.read_text())["kernels"]


def assert_close(actual, expected, name):
    """Within one step for codes, and within rounding for floats."""
    tolerance = {"atol": 2e-5, "rtol": 1e-5} if expected.dtype == np.float32 else {"atol": 1}
    np.testing.assert_allclose(np.float64(actual), expected, err_msg=name, **tolerance)


def check(folder):
    """Compares the outputs of the last run with the expected ones."""
    actual = np.load(folder / "actual.npz")
    for name, expected in np.load(folder / "exact.npz").items():
        np.testing.assert_array_equal(actual[name], expected, err_msg=name, strict=True)
    for name, expected in np.load(folder / "close.npz").items():
        assert_close(actual[name], expected, name)
