"""qfuse-run on the frozen engine, with files that NumPy writes and reads."""

import json
import os
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

from kernel_runs import BIN

TOOL = BIN / "qfuse-run"
ENGINE = Path(__file__).resolve().parents[1] / "Runtime/version1.qfx"
X = np.array([[3, -1, 4], [1.5, -9, 2]], np.float32)
SHIFT = np.full((2, 3), 0.25, np.float32)
W = np.arange(1, 7, dtype=np.float32).reshape(2, 3)
ARGUMENTS = ["--input", "x=x.npy", "--input", "shift=a=b.npy", "-o", "y.npz"]


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    np.save("a=b.npy", SHIFT)


def run(*arguments):
    """Starts the tool by its bare name, so that argv[0] does not lead to the simulator."""
    environment = {**os.environ, "PATH": str(TOOL.parent)}
    return subprocess.run([TOOL.name, *arguments], env=environment, capture_output=True, text=True)


def assert_refused(result, message):
    assert result.returncode == 1
    assert message in result.stderr
    assert not Path("y.npz").exists()


@pytest.mark.parametrize(
    ("x", "version"),
    [(X, (1, 0)), (X, (2, 0)), (X, (3, 0)), (np.asfortranarray(X), None), (X.astype(">f4"), None)],
)
def test_reads_every_form_of_npy_and_writes_outputs_by_name(x, version):
    with Path("x.npy").open("wb") as file:
        np.lib.format.write_array(file, x, version)
    result = run(ENGINE, *ARGUMENTS, "--device", "sim")
    assert "2 launches on the simulator" in result.stdout
    assert zipfile.ZipFile("y.npz").testzip() is None
    outputs = np.load("y.npz")
    assert outputs.files == ["/layer/hidden", "ŷ"]
    hidden = X * W + SHIFT
    np.testing.assert_array_equal(outputs["/layer/hidden"], hidden.ravel(), strict=True)
    np.testing.assert_array_equal(outputs["ŷ"], hidden * W + X, strict=True)


def test_profile_is_json_whatever_the_labels_hold():
    assert run(ENGINE, *ARGUMENTS, "--device=sim", "--profile", "p.json").returncode == 0
    profile = json.loads(Path("p.json").read_bytes())
    assert profile["simulated"] is True
    assert len(profile["kernels"]) == 2
    assert profile["kernels"][0] == {
        "name": "multiply_add",
        "label": 'Mul_0 + "Add"\n\\é\xff',
        "instructions": 36,
        "mma": 0,
        "global_bytes": 96,
        "global_sectors": 8,
        "used_bytes": 96,
        "bank_conflicts": 0,
        "main_loop_bank_conflicts": 0,
    }


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (X.astype(np.float64), "must be float32, not float64"),
        (X > 0, "must be float32, not bool"),
        (X.T, "must have shape [2, 3], not [3, 2]"),
        (X[0, 0], "must have shape [2, 3], not []"),
        (X.astype(object), "element type '|O'"),
        (np.zeros(2, [("shape", "f4")]), "element type"),
    ],
)
def test_refuses_a_wrong_array(x, message):
    np.save("x.npy", x)
    assert_refused(run(ENGINE, *ARGUMENTS), message)


@pytest.mark.parametrize("size", [0, 7, 11, 40, 128, 151])
def test_refuses_a_cut_off_array(size):
    os.truncate("x.npy", size)
    assert_refused(run(ENGINE, *ARGUMENTS), "cannot read x.npy")


def test_the_simulator_gives_no_time():
    assert_refused(run(ENGINE, *ARGUMENTS, "--device=sim", "--time=5"), "timing needs a GPU")


def test_refuses_wrong_files_and_names():
    assert_refused(run("x.npy", *ARGUMENTS), "x.npy: not a qfuse engine")
    assert_refused(run("absent.qfx", *ARGUMENTS), "absent.qfx: No such file")
    assert_refused(run(ENGINE, "-i", "z=x.npy", "-o", "y.npz"), "no input 'z'")
    assert_refused(run(ENGINE, *ARGUMENTS, "--profile", "no/p.json"), "write 'no/p.json'")


@pytest.mark.parametrize(
    "arguments",
    [[], [ENGINE], *([ENGINE, *ARGUMENTS, bad] for bad in ["--device=tpu", "--time=1x", "--fast"])],
)
def test_bad_usage_exits_with_2(arguments):
    result = run(*arguments)
    assert result.returncode == 2
    assert "usage:" in result.stderr
