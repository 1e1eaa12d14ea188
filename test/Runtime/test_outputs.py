"""A command writes all of its files or none, loses nothing, and stops when it is told to."""

import os
import resource
import signal
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import qfuse
from kernel_runs import BIN
from onnx_harness import parse
from optimize_harness import ENVIRONMENT
from qfuse._cli import main
from quantize_harness import IMAGES, normal, small_cnn


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    apart = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    onnx.save(small_cnn(1), "m.onnx", **apart)
    np.save("x.npy", IMAGES[:1])
    qfuse.calibrate("m.onnx", "s.json", IMAGES)
    qfuse.compile("m.onnx", "m.qfx")
    Path("link").symlink_to("m.onnx")
    Path("temporary").mkdir()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("quantize m.onnx --data x.npy -o m.onnx", "would replace the input 'm.onnx'"),
        ("quantize m.onnx --data x.npy -o link", "would replace the input 'm.onnx'"),
        ("quantize m.onnx --data x.npy -o x.npy", "would replace the input 'x.npy'"),
        ("quantize m.onnx --ranges s.json -o q --report s.json", "the input 's.json'"),
        ("quantize m.onnx --data x.npy -o q --encodings ./q", "another output goes there"),
        ("optimize m.onnx -o weights", "would replace the input 'weights'"),
        ("optimize m.onnx -o r.json --report r.json", "another output goes there"),
        ("optimize m.onnx -o q --report nowhere/r.json", "nowhere/r.json': No such file"),
        ("optimize m.onnx -o temporary", "it is a folder"),
        ("calibrate m.onnx --data x.npy -o m.onnx", "would replace the input"),
        ("calibrate m.onnx --data x.npy -o weights", "would replace the input"),
        ("compile m.onnx -o m.onnx", "would replace the input"),
        ("run m.qfx --input x.npy -o m.qfx", "would replace the input"),
        ("run m.qfx --input x.npy -o y.npz --profile x.npy", "would replace the input"),
        ("run m.qfx --input x.npy -o y.npz --profile /dev/full", "No space left"),
    ],
)
def test_refused_and_nothing_written(arguments, words, capsys):
    before = snapshot()
    assert main(arguments.split()) == 1
    assert words in capsys.readouterr().err
    assert snapshot() == before


def test_paths_are_checked_before_the_work():
    def samples():
        pytest.fail("the samples were read")
        yield

    with pytest.raises(qfuse.Error, match="cannot write 'nowhere/q'"):
        qfuse.quantize("m.onnx", "nowhere/q", samples())


def test_a_repair_and_a_merge_may_work_in_place():
    qfuse.optimize("m.onnx", "m.onnx")
    assert qfuse.explain("m.onnx").anchors == 3
    qfuse.calibrate("m.onnx", "s.json", IMAGES)
    assert qfuse.calibrate("m.onnx", "s.json", IMAGES, ranges="s.json") == 2 * len(IMAGES)


COMMANDS = [
    ["optimize", "m.onnx"],
    ["compile", "m.onnx"],
    ["calibrate", "m.onnx", "--data", "x.npy"],
    ["run", "m.qfx", "--input", "x.npy"],
]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_modes_links_and_pipes_stay_what_they_are(command):
    Path("private").touch(0o600)
    Path("pointer").symlink_to("private")
    assert main([*command, "-o", "pointer"]) == 0
    assert Path("pointer").is_symlink()
    assert stat.S_IMODE(Path("private").stat().st_mode) == 0o600

    os.mkfifo("pipe")
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(Path("pipe").read_bytes)
        assert main([*command, "-o", "pipe"]) == 0
    assert Path("pipe").is_fifo()
    assert len(received.result()) == Path("private").stat().st_size > 0


def test_an_interrupt_in_python_leaves_the_output(monkeypatch):
    compile_engine = qfuse._core.compile

    def interrupted(*arguments):
        compile_engine(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(qfuse._core, "compile", interrupted)
    before = snapshot()
    with pytest.raises(KeyboardInterrupt):
        qfuse.compile("m.onnx", "m.qfx", arch="sm_90")
    assert snapshot() == before


def start(*command, **options):
    environment = ENVIRONMENT | {"TMPDIR": str(Path("temporary").resolve())}
    return subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True, **options)


QFUSE = sys.executable, "-m", "qfuse"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(
    ("command", "awaited"),
    [
        ((*QFUSE, "quantize", "slow.onnx", "--data", "many.npy"), "temporary/.qfuse*/*.onnx"),
        ((*QFUSE, "run", "slow.qfx", "--input", "one.npy", "--device", "sim"), ".qfuse*"),
        ((BIN / "qfuse-run", "slow.qfx", "--input", "one.npy", "--device", "sim"), ".qfuse*"),
    ],
    ids=["quantize", "run", "qfuse-run"],
)
def test_a_signal_stops_the_command_and_leaves_nothing(command, awaited, number):
    """Each of these would take minutes."""
    model = parse(
        """(float[1, 1] x) => (float[1, 1] y) {
            a = Add(x, row)  b = Transpose(a)  c = Add(a, b)  d = MatMul(c, c)  e = MatMul(d, c)
            y = ReduceMean(e)
        }""",
        row=normal(0, 1, 2048),
    )
    onnx.save(model, "slow.onnx")
    qfuse.compile(model, "slow.qfx", verify=False)
    np.save("one.npy", normal(0, 1, 1))
    np.save("many.npy", normal(0, 5000, 1))
    Path("out").write_text("precious")
    before = snapshot()
    with start(
        *command, "-o", "out", preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    ) as child:
        while not list(Path().glob(awaited)):
            assert child.poll() is None, child.stderr.read()
            time.sleep(0.02)
        child.send_signal(number)
        assert child.wait(30) == 128 + number
    assert snapshot() == before


@pytest.mark.parametrize("command", ["quantize --data x.npy", "compile"])
def test_a_full_disk_is_one_error(command):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    before = snapshot()
    with start(*QFUSE, *command.split(), "m.onnx", "-o", "out", preexec_fn=limit) as child:
        message = child.stderr.read()
    assert (child.returncode, message.count("\n")) == (1, 1), message
    assert "File too large" in message
    assert snapshot() == before
