"""An engine among the tensors, streams and cards of its caller, and drivers and tools that fail."""

import gc
import os
import subprocess
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import qfuse
from foreign_tensor import Foreign
from onnx_harness import parse
from optimize_harness import ENVIRONMENT
from qfuse._engine import DeviceArray
from quantize_harness import normal

MODEL = parse("(float[2, 8] x) => (float[2, 8] y) { y = Add(x, x) }")
X = normal(0, 2, 8)


@pytest.fixture
def path(tmp_path):
    qfuse.compile(MODEL, tmp_path / "m.qfx")
    return tmp_path / "m.qfx"


def test_inputs_live_until_the_work_is_done(path):
    engine = qfuse.Engine(path, "sim")
    given = Foreign(engine(X)["y"])
    result, watcher = engine(given)["y"], weakref.ref(given)
    del given
    engine(X)
    assert watcher() is not None
    np.testing.assert_array_equal(result.numpy(), 4 * X)
    engine(X)
    assert watcher() is None


def test_dropping_the_engine_lets_go_of_them(path):
    engine = qfuse.Engine(path, "sim")
    given = Foreign(engine(X)["y"])
    result, watcher = engine(given)["y"], weakref.ref(given)
    del given, engine
    gc.collect()
    assert watcher() is None
    np.testing.assert_array_equal(result.numpy(), 4 * X)


def test_the_callers_current_stream_is_the_default(path, monkeypatch):
    per_thread = SimpleNamespace(cuda_stream=2)
    cuda = SimpleNamespace(current_stream=lambda card: per_thread)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Foreign, cuda=cuda))
    engine = qfuse.Engine(path, "sim")
    given = Foreign(engine(X)["y"])
    engine(given)
    engine(given, stream=0)
    assert given.streams == [2, 1]


def test_pinned_tensors_are_the_hosts(path):
    class Pinned(np.ndarray):
        def __dlpack_device__(self):
            return 3, 0

        def __dlpack__(self, *, stream):
            raise BufferError("a tensor of the host takes no stream")

    np.testing.assert_array_equal(qfuse.Engine(path, "sim")(X.view(Pinned))["y"].numpy(), 2 * X)


def test_an_engine_runs_on_the_card_that_holds_its_input(path):
    engine = qfuse.Engine(path, "sim")
    second = DeviceArray(qfuse._core.Session(path, "sim").open_on_card(1), 0, 1)
    engine(X, out=second)
    result = engine(second)["y"]
    assert result.__dlpack_device__()[1] == 1
    np.testing.assert_array_equal(result.numpy(), 4 * X)
    with pytest.raises(qfuse.DataError, match="on another device"):
        engine(second, out=engine(X)["y"])


def test_a_histogram_checks_where_its_tensor_is():
    interface = {"typestr": "<f4", "shape": X.shape, "data": (X.ctypes.data, False)}
    with pytest.raises(qfuse.DataError, match="not one of a GPU's"):
        qfuse.Histogram().add(SimpleNamespace(__cuda_array_interface__=interface))


DRIVER = """
int cuInit(unsigned flags) { return STATUS; }
int cuGetErrorString(int status, const char **text) { *text = "a mismatch"; return 0; }
"""
NO_DEVICE, DRIVER_MISMATCH = 100, 803


@pytest.mark.parametrize("status", [NO_DEVICE, DRIVER_MISMATCH])
def test_only_a_driver_without_a_card_gives_way_to_the_simulator(path, tmp_path, status):
    compiler = "cc", "-shared", f"-DSTATUS={status}", "-xc", "-", "-o", tmp_path / "libcuda.so.1"
    subprocess.run(compiler, input=DRIVER, text=True, check=True)
    np.save(tmp_path / "x.npy", X)
    done = subprocess.run(
        [sys.executable, "-m", "qfuse", "run", path, "--input", "x.npy", "-o", "y.npz"],
        cwd=tmp_path,
        env=ENVIRONMENT | {"LD_LIBRARY_PATH": str(tmp_path)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert ("simulator" in done.stdout) == (status == NO_DEVICE)
    assert ("the NVIDIA driver does not start" in done.stderr) == (status == DRIVER_MISMATCH)


def test_a_failing_ptxas_leaves_ptx_and_says_so(tmp_path, monkeypatch):
    (tmp_path / "ptxas").write_text("#!/bin/sh\necho 'Unsupported .version 7.8'; exit 255\n")
    (tmp_path / "ptxas").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    summary = str(qfuse.compile(MODEL, tmp_path / "m.qfx"))
    assert "holds PTX alone" in summary
    assert "Unsupported .version" in summary
    np.testing.assert_array_equal(qfuse.run(tmp_path / "m.qfx", X).outputs["y"], 2 * X)
