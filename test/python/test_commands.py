"""The `qfuse` command, from a QAT file to the outputs of an engine."""

import json
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest

import demo
import qfuse
from kernel_runs import BIN, call
from optimize_harness import ENVIRONMENT
from qat_network import agreement, evaluate, export
from qfuse._cli import main

SAMPLES = np.random.default_rng(2).standard_normal((5, 1, 3, 16, 16), np.float32)


@pytest.fixture(scope="module")
def models():
    return export(demo.define, SAMPLES[1:])


@pytest.fixture(scope="module")
def engine(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("engine")
    onnx.save(models[1], folder / "qat.onnx")
    qfuse.compile(folder / "qat.onnx", folder / "net.qfx")
    return (folder / "net.qfx").read_bytes()


def test_a_model_in_memory_gives_what_its_file_does(models, engine, tmp_path):
    onnx.save(models[1], tmp_path / "qat.onnx")
    qfuse.optimize(tmp_path / "qat.onnx", tmp_path / "wanted.onnx", data=SAMPLES)
    for model in models[1], models[1].SerializeToString():
        qfuse.optimize(model, tmp_path / "out.onnx", data=SAMPLES, report=tmp_path / "r.html")
        assert (tmp_path / "out.onnx").read_bytes() == (tmp_path / "wanted.onnx").read_bytes()
        qfuse.compile(model, tmp_path / "net.qfx")
        assert (tmp_path / "net.qfx").read_bytes() == engine
        assert qfuse.explain(model, tmp_path / "why.html").findings
    with pytest.raises(qfuse.Error, match="HTML"):
        qfuse.optimize(b"<!DOCTYPE html><html></html>", tmp_path / "out.onnx")


@pytest.fixture
def command(models, engine, tmp_path, monkeypatch, capsys):
    """Runs a command in a folder with float.onnx, qat.onnx, net.qfx and x.npy."""
    monkeypatch.chdir(tmp_path)
    onnx.save(models[0], "float.onnx")
    onnx.save(models[1], "qat.onnx")
    Path("net.qfx").write_bytes(engine)
    np.save("x.npy", SAMPLES[0])

    def run(arguments, status=0):
        try:
            assert main(arguments.split()) == status
        except SystemExit as stop:
            assert stop.code == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


def test_demo(tmp_path):
    result = subprocess.run(
        [sys.executable, demo.__file__, tmp_path],
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
        check=True,
    )
    for name in "fold-batch-norm", "place-qdq", "unify-concat-scales", "propagate-qdq", "fuse-":
        assert f"\n{name}" in result.stdout


def test_optimize_reports_each_edit_and_then_has_none(command):
    assert "--keep ID" in command("optimize qat.onnx -o out.onnx --report r.json")
    report = json.loads(Path("r.json").read_text())
    assert report["after"] == {"kernels": 11, "conversions": 1, "anchors": 7, "float_anchors": 0}
    assert report["before"]["kernels"] > 20
    (skip,) = (edit for edit in report["edits"] if edit["id"] == "quantize-skip:pool")
    assert (skip["kind"], skip["nodes"]) == ("requantizing", ["block.add"])

    assert "No edits." in command("optimize out.onnx -o again.onnx")
    assert Path("again.onnx").read_bytes() == Path("out.onnx").read_bytes()


def test_keep_denies_one_edit(command):
    report = qfuse.optimize("qat.onnx", "out.onnx", keep=["quantize-skip:pool"])
    assert "quantize-skip:pool" in {entry.id for entry in report.refusals}
    assert "quantize-skip" not in {edit.rule for edit in report.edits}
    assert "unify-scales" in {edit.rule for edit in report.edits}


def test_keep_takes_every_rule_of_the_manual(command):
    manual = (Path(__file__).parents[2] / "docs" / "passes.md").read_text()
    rows = [row for row in manual.splitlines() if row.startswith("| `") and "deny" not in row]
    rules = [rule for row in rows for rule in row.split("|")[1].split("`")[1::2]]
    assert "convert-bias" in rules
    assert not qfuse.optimize("qat.onnx", "out.onnx", target="onnxruntime", keep=rules).edits


def test_keep_leaves_a_bias_in_float(command):
    def converted(*keep):
        report = qfuse.optimize("qat.onnx", "out.onnx", target="onnxruntime", keep=keep)
        return [edit.id for edit in report.edits if edit.rule == "convert-bias"]

    first, *_ = converted()
    assert first not in converted(first)
    assert not converted("convert-bias")


@pytest.mark.parametrize("options", ["", "--exact", "--arch sm_90", "--keep fold-batch-norm"])
def test_engine_is_as_close_to_float_as_the_file(command, models, options):
    command(f"compile qat.onnx -o m.qfx {options}")
    assert "simulator" in command("run m.qfx --input x.npy -o y.npz --device sim --profile p.json")
    truth, given = (evaluate(model, SAMPLES[0])[0] for model in models)
    assert agreement(truth, np.load("y.npz")["logits"]) > agreement(truth, given) - 3
    kernels = json.loads(Path("p.json").read_text())["kernels"]
    assert sum(kernel["mma"] > 0 for kernel in kernels) == 7


def test_the_host_keeps_its_signal_handlers(command):
    script = """import qfuse, re
def caught(): return int(re.search(r"SigCgt:\\s*(\\w+)", open("/proc/self/status").read())[1], 16)
before = caught()
qfuse.optimize("qat.onnx", "100%/out.onnx")
qfuse.compile("qat.onnx", "100%/out.qfx")
assert (caught() ^ before) & 0x7FFFFFFF == 0  # the C library has those above for its threads
"""
    Path("100%").mkdir()
    subprocess.run([sys.executable, "-c", script], env=ENVIRONMENT, check=True)


def test_errors_say_what_is_at_fault(command):
    for kind, attempt in [
        (qfuse.ModelError, lambda: qfuse.optimize("x.npy", "out")),
        (qfuse.ModelError, lambda: qfuse.explain("missing.onnx")),
        (qfuse.ModelError, lambda: qfuse.Engine("qat.onnx")),
        (qfuse.ModelError, lambda: qfuse.Engine("missing.qfx")),
        (qfuse.DataError, lambda: qfuse.quantize("float.onnx", "out", SAMPLES[:, 0] * np.nan)),
        (qfuse.DataError, lambda: qfuse.run("net.qfx", SAMPLES[:2, 0], device="sim")),
        (qfuse.DeviceError, lambda: qfuse.Engine("net.qfx", device="sim")(SAMPLES[0], stream=9)),
        (qfuse.Error, lambda: qfuse.optimize("qat.onnx", "out", target="tpu")),
    ]:
        with pytest.raises(qfuse.Error) as caught:
            attempt()
        assert caught.type is kind


@pytest.mark.parametrize(
    "work", [lambda: qfuse.explain("qat.onnx"), lambda: qfuse.run("net.qfx", SAMPLES[0])]
)
def test_other_threads_run_meanwhile(command, work):
    """Python never takes the lock from this thread, so the other runs only if qfuse gives it up."""
    work()
    gate, interval = threading.Event(), sys.getswitchinterval()
    other = threading.Thread(target=gate.wait)
    other.start()
    sys.setswitchinterval(1000)
    try:
        gate.set()
        assert any(work() and not other.is_alive() for _ in range(200))
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize("tool", ["qfuse-opt", "qfuse-translate"])
def test_tools_have_a_version_and_an_example(tool):
    assert f"qfuse {qfuse.__version__}" in call(BIN / tool, "--version")
    assert f"example: {tool} " in call(BIN / tool, "--help")


def test_every_way_to_give_an_input(command):
    expected = qfuse.run("net.qfx", SAMPLES[0], device="sim").outputs["logits"]
    np.savez("all.npz", input=SAMPLES[0])
    np.save("fortran.npy", np.asfortranarray(SAMPLES[0]))
    np.save("big=endian.npy", SAMPLES[0].astype(">f4"))
    Path("epoch=3").mkdir()
    np.save("epoch=3/x.npy", SAMPLES[0])
    for given in (
        "input=x.npy",
        "input=epoch=3/x.npy",
        "epoch=3/x.npy",
        "all.npz",
        "fortran.npy",
        "big=endian.npy",
    ):
        command(f"run net.qfx --input {given} -o y.npz --device sim")
        np.testing.assert_array_equal(np.load("y.npz")["logits"], expected)


def test_input_shape_fixes_a_dynamic_batch(command):
    model = onnx.load("qat.onnx")
    for tensor in model.graph.input[0], model.graph.output[0]:
        tensor.type.tensor_type.shape.dim[0].dim_param = "N"
    onnx.save(model, "dynamic.onnx")
    assert "--input-shape" in command("compile dynamic.onnx -o m.qfx", 1)
    command("compile dynamic.onnx -o m.qfx --input-shape input=2x3x16x16")
    both = qfuse.run("m.qfx", SAMPLES[:2, 0], device="sim").outputs["logits"]
    for row, x in zip(both, SAMPLES, strict=False):
        np.testing.assert_array_equal(
            row, qfuse.run("net.qfx", x, device="sim").outputs["logits"][0]
        )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("optimize missing.onnx -o out", "missing.onnx"),
        ("optimize x.npy -o out", "x.npy"),
        ("optimize qat.onnx -o nowhere/out", "nowhere/out"),
        ("optimize qat.onnx -o out --target tpu", "generic, cuda"),
        ("optimize qat.onnx -o out --keep quantize-skip:poll", "quantize-skip:poll"),
        ("compile qat.onnx -o out --arch sm_52", "sm_52"),
        ("compile qat.onnx -o out --input-shape image=1x3x16x16", "image"),
        ("compile qat.onnx -o nowhere/out", "nowhere/out"),
        ("run qat.onnx --input x.npy -o out", "engine"),
        ("run net.qfx --input missing.npy -o out", "missing.npy"),
        ("run net.qfx --input qat.onnx -o out", "qat.onnx"),
        ("run net.qfx --input image=x.npy -o out", "image"),
        ("run net.qfx --input x.npy --input x.npy -o out", "once"),
        ("run net.qfx --input x.npy -o nowhere/out", "nowhere/out"),
    ],
)
def test_bad_input_gets_one_line_and_loses_nothing(command, arguments, words):
    Path("out").write_text("precious")
    before = sorted(Path().iterdir())
    message = command(arguments, 1)
    assert words in message
    assert message.count("\n") == 1
    assert Path("out").read_text() == "precious"
    assert sorted(Path().iterdir()) == before


@pytest.mark.parametrize(
    "arguments",
    ["", "optimize qat.onnx", "compile qat.onnx -o m --input-shape 1x3", "run net.qfx -o y"],
)
def test_bad_usage(command, arguments):
    assert "usage:" in command(arguments, 2)


@pytest.mark.parametrize("target", ["generic", "onnxruntime", "tensorrt"])
def test_explain_checks_a_model(command, target):
    before = json.loads(command(f"explain qat.onnx --target {target} --json"))
    assert all(f["nodes"] and f["reason"] and f["fix"] for f in before["findings"])
    assert before["findings"][0]["reason"][:30] in command(f"explain qat.onnx --target {target}")
    command(f"explain qat.onnx --target {target} --check", 3)

    np.save("data.npy", SAMPLES[1:, 0])
    command(f"optimize qat.onnx -o fast.onnx --target {target} --data data.npy")
    command(f"explain fast.onnx --target {target} --check")
    both = json.loads(command(f"diff qat.onnx fast.onnx --target {target} --json"))
    assert both["a"] == before
    assert both["b"]["kernels"] < before["kernels"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("explain x.npy", 1, "x.npy"),
        ("explain qat.onnx --target tpu -o why.html", 1, "neither a file nor one of"),
        ("explain qat.onnx -o why.pdf", 2, "must end in"),
        ("diff qat.onnx absent.onnx", 1, "absent.onnx"),
        ("diff cut.json cut.json", 1, "cut.json"),
    ],
)
def test_explain_and_diff_refuse(command, arguments, status, message):
    Path("cut.json").write_text('{"Layers": [')
    assert message in command(arguments, status)
    assert not list(Path().glob("why.*"))
