"""Awkward, broken, large and third-party files, through `qfuse optimize`."""

import copy
import resource
import subprocess
import sys

import onnx
import pytest

import stress_corpus
from onnx_harness import SHARED, load, make_inputs
from optimize_harness import ENVIRONMENT, optimize
from qat_network import agreement, evaluate


def test_awkward_files_keep_their_meaning(tmp_path):
    for name, model in stress_corpus.ok_cases(tmp_path):
        print(name)
        stress_corpus.write(tmp_path, name, model)
        result = optimize(tmp_path / f"{name}.onnx", tmp_path)
        unfoldable = name == "output_between_conv_and_bn"
        assert ("fold-batch-norm" in result.rules) != unfoldable
        if name == "duplicate_node_names":  # which ONNX Runtime refuses
            onnx.save(stress_corpus.base(), result.source)
        if name != "custom_domain":
            for seed in range(3):
                result.assert_close(0.02, seed=seed)


def test_bad_files_get_one_message_and_no_output(tmp_path):
    folder, output = tmp_path / "bad", tmp_path / "out.onnx"
    folder.mkdir()
    for name, content, words in stress_corpus.bad_cases(folder):
        stress_corpus.write(folder, name, content)
        path = folder / f"{name}.onnx"
        done = subprocess.run(
            [sys.executable, "-m", "qfuse", "optimize", path, "-o", output],
            env=ENVIRONMENT,
            capture_output=True,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30)),
        )
        (message,) = done.stderr.replace(str(path), "").lower().splitlines()
        assert done.returncode == 1, name
        assert any(word in message for word in words), f"{name}: {message}"
        assert not output.exists()


def without_pairs(model):
    plain = copy.deepcopy(model)
    codes = {node.output[0] for node in plain.graph.node if node.op_type == "QuantizeLinear"}
    for node in plain.graph.node:
        if codes & {node.input[0], node.output[0]}:
            node.op_type = "Identity"
            del node.input[1:]
    return plain


def test_long_and_wide_graphs(tmp_path):
    for name, model in stress_corpus.scale_cases(sizes=[1_000]):
        print(name)
        result = optimize(model, tmp_path)
        if name in ("blocks_1000", "dense_500"):
            ((want, got),) = result.outputs()
            # Five hundred requantizations add up, so the judge is the network without them.
            (truth,) = evaluate(without_pairs(model), make_inputs(load(model))["x"])
            assert agreement(truth, got) > agreement(truth, want) - 3
            optimize(model, tmp_path, exact=True).assert_close(0)


def test_files_from_other_tools(tmp_path):
    paths = sorted((SHARED / "data/wild").glob("*.onnx"))
    if not paths:
        pytest.skip("needs ../shared/data/wild")
    for path in paths:
        print(path.name)
        result = optimize(path, tmp_path)
        quantized = any(edit.kind != "rounding" for edit in result.report.edits)
        for want, got in result.outputs(extent=32):
            assert agreement(want, got) > (20 if quantized else 80)
