"""Awkward, broken, large and third-party files, through import and export."""

import onnx
import pytest

import stress_corpus
from onnx_harness import SHARED, assert_same_bits, round_trip, translate


def test_awkward_files_keep_their_meaning(tmp_path):
    for name, model in stress_corpus.ok_cases(tmp_path):
        print(name)
        source = tmp_path / f"{name}.onnx"
        source.write_bytes(model.SerializeToString())
        result = round_trip(source, tmp_path)
        onnx.checker.check_model(result.model, full_check=True)
        if name == "custom_domain":
            assert [n for n in result.model.graph.node if n.domain] == [
                n for n in model.graph.node if n.domain
            ]
        elif name == "duplicate_node_names":
            assert_same_bits(stress_corpus.base(), result.path)
        else:
            assert_same_bits(source, result.path, seeds=range(3))
        if name not in ("duplicate_node_names", "unnamed_nodes"):
            kept = {n.name for n in model.graph.node} - {""}
            assert kept <= {n.name for n in result.model.graph.node}


def test_metadata_stays(tmp_path):
    model = dict(stress_corpus.ok_cases(tmp_path))["metadata"]
    written = round_trip(model, tmp_path).model
    for field in ("metadata_props", "doc_string", "model_version", "opset_import", "ir_version"):
        assert getattr(written, field) == getattr(model, field)
    for field in ("name", "doc_string", "input", "output"):
        assert getattr(written.graph, field) == getattr(model.graph, field)
    for field in ("name", "doc_string", "metadata_props"):
        assert getattr(written.graph.node[-1], field) == getattr(model.graph.node[-1], field)


def test_bad_files_get_one_message_that_names_the_cause(tmp_path):
    folder, output = tmp_path / "bad", tmp_path / "out.onnx"
    folder.mkdir()
    for name, content, words in stress_corpus.bad_cases(folder):
        stress_corpus.write(folder, name, content)
        (message,) = map(str.lower, translate(folder / f"{name}.onnx", output))
        message = message.replace(str(folder / f"{name}.onnx").lower(), "")
        assert any(word in message for word in words), f"{name}: {message}"
        assert not output.exists()


def test_long_and_wide_graphs(tmp_path):
    for name, model in stress_corpus.scale_cases(sizes=[1_000]):
        result = round_trip(model, tmp_path)
        assert "opaque" not in result.listing, name
        assert [(n.name, n.op_type) for n in result.model.graph.node] == [
            (n.name, n.op_type) for n in model.graph.node
        ]
        if name in ("blocks_1000", "dense_500"):
            assert_same_bits(model, result.path)


def test_a_long_chain_in_reverse_needs_no_deep_stack(tmp_path):
    builder, tensor = stress_corpus.Builder(), "x"
    for _ in range(50_000):
        tensor = builder.op("Tanh", tensor)
    model = builder.model([1], [1])
    model.graph.node.reverse()
    names = [n.name for n in round_trip(model, tmp_path).model.graph.node]
    assert names == [n.name for n in reversed(model.graph.node)]


@pytest.mark.parametrize("folder", ["data/wild", "cases/graphs"])
def test_files_from_other_tools(folder, tmp_path):
    paths = sorted((SHARED / folder).glob("*.onnx"))
    if not paths:
        pytest.skip(f"needs ../shared/{folder}")
    for path in paths:
        print(path.name)
        result = round_trip(path, tmp_path)
        onnx.checker.check_model(result.model, full_check=True)
        if "custom" not in path.name:  # no runtime has its op
            assert_same_bits(path, result.path, extent=32)
