"""Embedding tables and LSTMs, which are quantized although they are no layers of the dialect."""

import numpy as np
import pytest

import qfuse
from low_precision_harness import evaluate, optimize, quantize
from onnx_harness import parse
from quantize_harness import normal
from runtime_harness import relative_error

ROWS, COLUMNS = 1024, 64
TABLE = normal(0, ROWS, COLUMNS) * np.exp(normal(1, ROWS, 1))
IDS = np.random.default_rng(0).integers(-ROWS, ROWS, (20, 16))


def embedding(table=TABLE, head="w"):
    return parse(
        f"""(int64[1, 16] x) => (float[1, 16, ?] y) {{
            rows = Gather(table, x)
            hidden = Tanh(rows)
            tied = Transpose(table)
            y = MatMul(hidden, {head})
        }}""",
        table=table,
        w=normal(2, COLUMNS, 32),
    )


@pytest.mark.parametrize("target", ["onnxruntime", "generic", "tensorrt", "tensorrt-fp16"])
def test_a_table_is_int8_by_default(target, tmp_path):
    result = quantize(embedding(), tmp_path, IDS, target=target)
    assert result.subjects("quantize-table") == {"rows"}
    assert result.report.output_bytes < 0.3 * result.report.input_bytes
    # Without VNNI, ONNX Runtime's integer kernels saturate on a file for another target.
    measure = result.runtime_error if target == "onnxruntime" else result.error
    assert measure(IDS[:1]) < 0.03


@pytest.mark.parametrize("options", [{"weights": "int4"}, {"activations": "dynamic"}, {}], ids=str)
def test_a_tied_table_is_stored_once(options, tmp_path):
    result = quantize(embedding(head="tied"), tmp_path, IDS, **options)
    large = [array for array in result.constants.values() if array.size == TABLE.size]
    assert [array.dtype for array in large] == [np.int8]
    assert result.runtime.float_layers == 0
    assert result.runtime_error(IDS[:1]) < 0.03


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (embedding(), {"exclude": "make_rows"}),
        (embedding(), {"keep": "quantize-table"}),
        (embedding(head="tied"), {"exclude": "make_y"}),
        (embedding(TABLE * np.float32([1000] + [1] * (COLUMNS - 1))), {}),
    ],
    ids=["excluded", "kept", "tied to a float head", "uneven columns"],
)
def test_a_table_stays_float(model, options, tmp_path):
    result = quantize(model, tmp_path, IDS, **options)
    assert result.constants["table"].dtype == np.float32


def test_the_budget_gives_up_a_table_last(tmp_path):
    options = {"target": "generic", "data": IDS}
    floor = quantize(embedding(), tmp_path, exclude="make_y", **options).report.outputs[0].error
    strict = quantize(embedding(), tmp_path, max_error=floor / 2, **options)
    assert "quantize-table" in strict.report.denied
    assert strict.report.outputs[0].error <= floor / 2


def test_a_quantized_table_compiles(tmp_path):
    result = quantize(embedding(), tmp_path, IDS, exclude="make_y")
    qfuse.compile(result.path, tmp_path / "m.qfx")
    (y,) = qfuse.run(tmp_path / "m.qfx", IDS[:1], device="sim").outputs.values()
    assert relative_error(evaluate(result.path, IDS[:1]), y) < 1e-4


def lstm(inputs, outputs, attributes=""):
    hidden = 64
    return parse(
        f"""(float[12, 1, 80] x) => (float[?] y) {{
            {outputs} = LSTM<hidden_size = {hidden}, direction = "bidirectional"{attributes}>(
                x, w, r{inputs})
            y = Reshape(wanted, flat)
        }}""",
        w=normal(1, 2, 4 * hidden, 80) / 9,
        r=normal(2, 2, 4 * hidden, hidden) / 8,
        b=normal(3, 2, 8 * hidden) / 4,
        start=normal(4, 2, 1, hidden),
        flat=np.int64([-1]),
    )


STEPS = normal(5, 8, 12, 1, 80)


@pytest.mark.parametrize(
    ("inputs", "outputs"),
    [("", "wanted"), (", b", '"", wanted'), (', b, "", start, start', "all, last, wanted")],
)
def test_an_lstm_runs_on_integers(inputs, outputs, tmp_path):
    result = quantize(lstm(inputs, outputs), tmp_path, STEPS)
    assert result.runtime.ops["DynamicQuantizeLSTM"] == 1
    assert (result.report.after.anchors, result.report.after.float_anchors) == (1, 0)
    assert 0 < result.runtime_error(STEPS[0]) < 0.04


def test_a_quantized_lstm_moves_to_other_runtimes(tmp_path):
    model = lstm(", b", "wanted")
    path = quantize(model, tmp_path, STEPS).path
    moved = optimize(path, tmp_path, target="tensorrt")
    assert len(moved.nodes("LSTM")) == 1
    assert relative_error(evaluate(model, STEPS[0]), evaluate(moved.path, STEPS[0])) < 0.03
    qfuse.compile(path, tmp_path / "m.qfx")
    (y,) = qfuse.run(tmp_path / "m.qfx", STEPS[0], device="sim").outputs.values()
    assert relative_error(evaluate(moved.path, STEPS[0]), y) < 1e-4


@pytest.mark.parametrize(
    ("attributes", "options"),
    [
        ("", {"target": "tensorrt"}),
        ("", {"exclude": "make_wanted"}),
        (', activations = ["Sigmoid", "Relu", "Tanh", "Sigmoid", "Relu", "Tanh"]', {}),
    ],
)
def test_an_lstm_stays_float(attributes, options, tmp_path):
    result = quantize(lstm("", "wanted", attributes), tmp_path, STEPS, **options)
    assert result.error(STEPS[0]) == 0
