"""Each result as its user runs it: in ONNX Runtime with its defaults, or on the simulator."""

import csv
import json
import platform
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

import qfuse
from fault_cases import CASES, HEAVY_CODES, HEAVY_WEIGHTS, IMAGE, codes, qdq, with_scales
from onnx_harness import SHARED, load, parse
from qfuse._cli import main
from quantize_harness import IMAGES, normal, save, small_cnn
from runtime_harness import load_as_user, relative_error

FAULTS = SHARED / "cases" / "faults"


def measure(given, result, feeds):
    """The worst error of any output."""
    reference = load(given)
    wanted = [reference.run(None, feed) for feed in feeds]
    if result.suffix == ".qfx":
        got = [qfuse.run(result, feed, device="sim").outputs.values() for feed in feeds]
    else:
        session = load_as_user(result)
        got = [session.run(None, feed) for feed in feeds]
    return max(map(relative_error, zip(*wanted, strict=True), zip(*got, strict=True)))


@pytest.mark.parametrize("verify", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_case(name, verify, tmp_path):
    case, given = CASES[name], save(CASES[name].model, tmp_path)
    result = tmp_path / ("out.qfx" if case.command == "compile" else "out.onnx")
    data = {"data": case.make_samples(0, 64)} if case.command == "quantize" else {}
    report = getattr(qfuse, case.command)(given, result, verify=verify, **case.options, **data)
    error = measure(given, result, [{"x": x} for x in case.make_samples(0, 8)])
    assert (error <= case.limit) == (verify or not case.needs_verification), error
    assert bool(report.denied) == (verify and case.needs_verification)
    assert not data or "quantize-layer" in {edit.rule for edit in report.edits}


def read_shared_cases():
    if not FAULTS.exists():
        return [pytest.param(None, marks=pytest.mark.skip(reason="needs ../shared/cases"))]
    rows = csv.DictReader((FAULTS / "cases.tsv").read_text().splitlines(), delimiter="\t")
    return [pytest.param(row, id=f"{row['case']}: {row['command']}") for row in rows]


@pytest.mark.parametrize("row", read_shared_cases())
def test_shared_case(row, tmp_path):
    stem = FAULTS / row["case"]
    paths = {"DATA": f"{stem}.inputs.npz", "SAMPLES": f"{stem}.samples"}
    command, *flags = (paths.get(word, word) for word in row["command"].split())
    result = tmp_path / ("out.qfx" if command == "compile" else "out.onnx")
    arrays = dict(np.load(paths["DATA"]))
    feeds = [
        dict(zip(arrays, map(np.asarray, run), strict=True))
        for run in zip(*arrays.values(), strict=True)
    ]
    is_hidden = "rare-scores" in row["case"] or "massive-channel" in row["case"]
    for more in [[]] if is_hidden else [[], ["--no-verify"]]:
        assert main([command, f"{stem}.onnx", "-o", str(result), *flags, *more]) == 0
        assert measure(f"{stem}.onnx", result, feeds) <= float(row["limit"])
        if command == "quantize":
            assert "DequantizeLinear" in {node.op_type for node in onnx.load(result).graph.node}


RUN_EACH = """
import json, sys, numpy as np, onnxruntime as ort
x = np.load(sys.argv[1])
print(json.dumps([ort.InferenceSession(p).run(None, {"x": x})[0].tolist() for p in sys.argv[2:]]))
"""


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-user"
)
def test_sums_do_not_saturate_on_a_processor_without_vnni(tmp_path):
    floats, trained = save(HEAVY_WEIGHTS, tmp_path), save(HEAVY_CODES, tmp_path, "trained.onnx")
    samples = normal(0, 32, 1, 8, 6, 6)
    sources = {}
    for target in "onnxruntime", "onnxruntime-no-vnni", "onnxruntime-vnni":
        made, repaired = tmp_path / f"made-{target}", tmp_path / f"repaired-{target}"
        qfuse.quantize(floats, made, samples, target=target, verify=False)
        qfuse.optimize(trained, repaired, target=target, verify=False)
        sources |= {made: floats, repaired: trained}
    qfuse.optimize(trained, tmp_path / "exact", target="onnxruntime", exact=True, verify=False)
    sources[tmp_path / "exact"] = trained

    np.save(tmp_path / "x.npy", samples[0])
    command = "qemu-x86_64", "-cpu", "Haswell", sys.executable, "-c", RUN_EACH, tmp_path / "x.npy"
    outputs = json.loads(
        subprocess.run([*command, *sources], capture_output=True, check=True).stdout
    )
    for (path, source), got in zip(sources.items(), outputs, strict=True):
        error = relative_error(load(source).run(None, {"x": samples[0]})[0], got)
        # The files for processors with VNNI show that this one really lacks it.
        assert (error > 0.03) == path.name.endswith("onnxruntime-vnni"), (path.name, error)
        findings = {f.cause for f in qfuse.explain(path, target="onnxruntime").findings}
        assert ("saturating-sums" in findings) == (error > 0.03), path.name


def test_a_product_that_the_runtime_refuses_fails_the_check(tmp_path):
    for model in with_scales("MatMul(a, w)", 2, 2, 8, 8), with_scales("MatMul(w, a)", 0, 8, 8):
        with pytest.raises(Exception, match="zero point"):
            load_as_user(model.SerializeToString()).run(None, {"x": normal(0, 2, 8, 8)})
        findings = qfuse.explain(model, target="onnxruntime").findings
        assert "product-scales" in {finding.cause for finding in findings}
        qfuse.optimize(model, tmp_path / "out.onnx", target="onnxruntime")
        assert not any(
            f.warning for f in qfuse.explain(tmp_path / "out.onnx", target="onnxruntime").findings
        )


def test_tensorrt_gets_symmetric_constants(tmp_path):
    model = qdq(
        """(int64[1, 4] x) => (float[1, 4, 16] y) {
            table = DQ(rows, s, z)  picked = Gather(table, x)  a = Pair(picked, s, z)
            gain = DQ(gains, ws, z)  y = LayerNormalization(a, gain)
        }""",
        rows=codes(0, 32, 16).view(np.uint8),
        gains=np.arange(200, 216, dtype=np.uint8),
        z=np.uint8(131),
    )
    qfuse.optimize(model, tmp_path / "out.onnx", target="tensorrt")
    assert qfuse.explain(tmp_path / "out.onnx", target="tensorrt").findings == []
    assert measure(model, tmp_path / "out.onnx", [{"x": np.int64([[0, 7, 31, 2]])}]) < 0.02


@pytest.mark.parametrize(
    "head", ["turned = Transpose(table)  y = MatMul(n, turned)", "y = Gemm<transB = 1>(n, table)"]
)
def test_a_tied_table_is_stored_once(head, tmp_path):
    model = parse(
        f"""(int64[8] x) => (float[8, 512] y) {{
            picked = Gather(table, x)  n = LayerNormalization(picked, gain)  {head}
        }}""",
        table=normal(0, 512, 64) * np.linspace(0.2, 2, 512, dtype=np.float32)[:, None],
        gain=np.where(np.arange(64) == 3, 9, 1).astype(np.float32),
    )
    ids = np.random.default_rng(0).integers(0, 512, (32, 8))
    first, second = tmp_path / "first.onnx", tmp_path / "second.onnx"
    assert qfuse.quantize(model, first, ids).denied == []
    tables = [t.data_type for t in onnx.load(first).graph.initializer if np.prod(t.dims) > 512]
    assert tables == [onnx.TensorProto.INT8]
    assert measure(model, first, [{"x": x} for x in ids[:4]]) < 0.04
    assert qfuse.optimize(model, second).output_bytes < 1.01 * model.ByteSize()


def test_float64_is_named():
    model = parse("(double[1, 4] x) => (double[1, 4] y) { y = MatMul(x, w) }", w=np.eye(4))
    report = qfuse.quantize(model, "/dev/null", normal(0, 4, 4))
    assert "float64" in report.refusals[0].reason
    assert "--data" not in str(report)


def test_an_input_may_be_an_output(tmp_path):
    model = parse(IMAGE[:-1] + ", float[1, 8, 6, 6] x) { y = Conv(x, w) }", w=normal(0, 8, 8, 1, 1))
    on = {"is_output_quantized": "True"}
    recipe = {"defaults": {"ops": on, "params": {"is_quantized": "True"}}, "params": {}}
    recipe |= {"op_type": {}, "supergroups": [], "model_output": on}
    recipe["model_input"] = {"is_input_quantized": "True"}
    (tmp_path / "c.json").write_text(json.dumps(recipe))
    samples = normal(1, 8, 1, 8, 6, 6)
    qfuse.quantize(model, tmp_path / "out.onnx", samples, config=tmp_path / "c.json")
    assert 0 < measure(model, tmp_path / "out.onnx", [{"x": samples[0]}]) < 0.05


def test_weights_that_are_listed_as_inputs_fold(tmp_path):
    model = parse(
        IMAGE + "{ c = Conv(x, w)  y = BatchNormalization(c, g, g, g, g) }",
        w=normal(0, 8, 8, 1, 1),
        g=np.abs(normal(1, 8)),
    )
    for tensor in model.graph.initializer:
        model.graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, 1, tensor.dims))
    frozen, folded = qfuse.optimize(model, tmp_path / "out.onnx").edits
    assert (frozen.rule, frozen.nodes, folded.rule) == (
        "freeze-weights",
        ["w", "g"],
        "fold-batch-norm",
    )
    assert qfuse.optimize(model, tmp_path / "out.onnx", keep="freeze-weights").edits == []


@pytest.mark.parametrize(("listed", "freezes"), [("gb", True), ("g", False)])
def test_parameters_are_listed_but_not_the_codes(listed, freezes, tmp_path):
    model = parse(
        IMAGE
        + """{ w = DequantizeLinear(codes, scale)
            c = Conv(x, w)
            y = BatchNormalization(c, g, b, b, g) }""",
        codes=np.ones((8, 8, 1, 1), np.int8),
        scale=np.float32(0.1),
        g=np.abs(normal(1, 8)),
        b=normal(2, 8),
    )
    model.graph.input.extend(onnx.helper.make_tensor_value_info(name, 1, [8]) for name in listed)
    rules = {edit.rule for edit in qfuse.optimize(model, tmp_path / "out.onnx").edits}
    assert ("freeze-weights" in rules, "fold-batch-norm" in rules) == (freezes, freezes)


def test_a_large_weight_of_one_value_folds(tmp_path):
    model = parse(
        """(float[1, 256, 2, 2] x) => (float[1, 256, 2, 2] y) {
            w = ConstantOfShape<value = float[1] {0.02}>(shape)
            c = Conv(x, w)  y = BatchNormalization(c, g, g, g, g)
        }""",
        shape=np.int64([256, 256, 1, 1]),
        g=np.abs(normal(1, 256)),
    )
    assert [e.rule for e in qfuse.optimize(model, tmp_path / "out.onnx").edits] == [
        "fold-batch-norm"
    ]


def test_values_past_float16_stay_float32(tmp_path):
    model = parse(
        IMAGE + "{ a = Conv(x, large)  b = Conv(a, small)  y = Conv(b, w) }",
        large=normal(0, 8, 8, 1, 1) * 9000,
        small=normal(1, 8, 8, 1, 1) / 9000,
        w=normal(2, 8, 8, 1, 1),
    )
    samples = 4 * normal(3, 4, 1, 8, 6, 6)
    report = qfuse.compile(model, tmp_path / "m.qfx", float16=True, data=samples)
    assert [e.id for e in report.refusals if e.rule == "use-float16"] == ["use-float16:b"]
    assert sum(launch.tensor_cores for launch in report.launches) == 2
    assert measure(model, tmp_path / "m.qfx", [{"x": samples[0]}]) < 0.01


def test_the_default_file_compiles_to_as_good_an_engine(tmp_path):
    tokens = parse(
        """(float[1, 8, 16] x) => (float[1, 8, 16] y) {
            p = MatMul(x, w)  a = Add(p, b)  g = Gelu(a)  q = MatMul(g, w)  c = Add(q, b)
            y = Add(c, x)
        }""",
        20,
        w=normal(0, 16, 16) / 4,
        b=normal(1, 16),
    )
    for model, samples in (small_cnn(1), IMAGES[:, None]), (tokens, normal(2, 24, 1, 8, 16)):
        assert qfuse.quantize(model, tmp_path / "q.onnx", samples).target == "onnxruntime"
        direct = qfuse.quantize(model, tmp_path / "direct.qfx", samples)
        compiled = qfuse.compile(tmp_path / "q.onnx", tmp_path / "m.qfx")
        # A reshape for ONNX Runtime may keep two layers from sharing a launch.
        sweeps = [sum(not each.tensor_cores for each in r.launches) for r in (compiled, direct)]
        assert sweeps[0] <= sweeps[1]
        assert len(compiled.launches) <= len(direct.launches) + (model is tokens)
        for engine in "direct.qfx", "m.qfx":
            assert measure(model, tmp_path / engine, [{"x": samples[0]}]) < 0.05


def test_a_huge_pool_is_compiled_or_refused_at_once(tmp_path):
    def pool(pad):
        return parse(
            f"""(float[1, 1, 15000, 15000] x) => (float[1, 1, H, W] y) {{
                y = AveragePool<kernel_shape = [3, 3], pads = {[pad] * 4}>(x)
            }}"""
        )

    assert qfuse.compile(pool(0), tmp_path / "m.qfx").output_bytes < 1e6
    with pytest.raises(qfuse.Error, match="more than 16777216 windows"):
        qfuse.compile(pool(1), tmp_path / "m.qfx")
