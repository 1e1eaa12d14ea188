"""The scripts that are meant for a GPU, on the simulator."""

import sys
from pathlib import Path

import numpy as np

import demo
from kernel_runs import call
from qat_network import export
from quantize_harness import normal, save

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def script(name, *arguments):
    return call(sys.executable, BENCHMARKS / name, *arguments)


def test_check_kernels(tmp_path):
    script("check_kernels.py", "write", tmp_path, "--arch=sm_75", "--only=gathers-*")
    assert "2 of 2 models pass" in script("check_kernels.py", "run", tmp_path, "--device=sim")


def test_time_models(tmp_path):
    samples = normal(1, 3, 1, 3, 16, 16)
    model = save(export(demo.define, samples)[1], tmp_path, "demo.qat.onnx")
    np.save(tmp_path / "demo.inputs.npy", samples[:, 0])
    script("time_models.py", "write", tmp_path / "out", model, "--tiles=1")
    row = script("time_models.py", "run", tmp_path / "out", "--device=sim").splitlines()[-1]
    name, ours, tensorrt, cutlass, _ = row.strip("| ").split(" | ")
    assert (name, tensorrt) == ("demo.1", "not run")
    assert 0 < float(ours) < float(cutlass)
