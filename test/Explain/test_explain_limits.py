"""What `explain` says of the layers that it does not understand, and of very large graphs."""

import json
import re

import numpy as np
import onnx
import pytest

import qfuse
from fault_cases import CASES, codes, qdq
from onnx_harness import parse
from qfuse._cli import main
from quantize_harness import normal, save

ROW = "(float[1, 32] x) => (float[1, 32] y)"
W = normal(0, 32, 32)


def fp8():
    model = qdq(ROW + "{ a = Pair(x, s, z)  w = DQ(k, s, z)  y = MatMul(a, w) }", 21)
    for name, shape in ("z", ()), ("k", (32, 32)):
        data = bytes(int(np.prod(shape))) if name == "z" else b"\x30" * 1024
        tensor = onnx.helper.make_tensor(name, onnx.TensorProto.FLOAT8E4M3FN, shape, data, raw=True)
        model.graph.initializer.append(tensor)
    return model


def int4(body, scales):
    model = parse(ROW + f"{{ {body} }}", 21, s=scales)
    model.graph.initializer.append(
        onnx.helper.make_tensor("k", onnx.TensorProto.INT4, (32, 32), b"\x21" * 512, raw=True)
    )
    return model


BRANCHES = """y = If(flag) <then_branch = a () => (float[1, 32] t) { t = MatMul(x, w) },
                            else_branch = b () => (float[1, 32] e) { e = Gemm(x, w) }>"""
# The cause, and how many layers there are and are in float.
MODELS = {
    "If": (parse(f"{ROW} {{ {BRANCHES} }}", w=W, flag=np.True_), "other-layers", 2, 2),
    "LSTM": (
        parse(
            "(float[1, 1, 32] x) => (float[1, 1, 1, 8] y) { y = LSTM<hidden_size = 8>(x, w, r) }",
            w=W[None],
            r=W[None, :, :8],
        ),
        "other-layers",
        1,
        1,
    ),
    "MatMulInteger": (
        parse(
            ROW + "{ q, s, z = DynamicQuantizeLinear(x)  p = MatMulInteger(q, k, z)"
            "  y = Cast<to = 1>(p) }",
            k=codes(0, 32, 32),
        ),
        "other-layers",
        1,
        0,
    ),
    "MatMulNBits": (
        parse(
            ROW + "{ y = com.microsoft.MatMulNBits<K = 32, N = 32, block_size = 32>(x, k, s) }",
            microsoft=True,
            k=codes(0, 32, 1, 16).view(np.uint8),
            s=np.ones(32, np.float32),
        ),
        "other-layers",
        1,
        0,
    ),
    "FP8": (fp8(), "other-format", 1, 0),
    "blocks": (
        int4(
            "w = DequantizeLinear<axis = 0, block_size = 16>(k, s)  y = MatMul(x, w)",
            np.ones((2, 32), np.float32),
        ),
        "other-format",
        1,
        0,
    ),
}


@pytest.mark.parametrize("target", ["generic", "onnxruntime", "tensorrt"])
@pytest.mark.parametrize("name", MODELS)
def test_unmodelled_layers_are_counted_and_named(name, target, tmp_path, capsys):
    model, cause, layers, floats = MODELS[name]
    explanation = qfuse.explain(model, target=target)
    assert (explanation.anchors, explanation.float_anchors) == (layers, floats)
    assert {finding.cause for finding in explanation.findings} - {"integer-op"} == {cause}
    assert main(["explain", str(save(model, tmp_path)), "--target", target]) == 0
    recommends = "qfuse " in capsys.readouterr().out.replace("that qfuse only", "")
    assert recommends == (target == "tensorrt" and name == "MatMulNBits")


@pytest.mark.parametrize("name", MODELS)
def test_quantize_stacks_nothing_on_them(name, tmp_path):
    model, cause, layers, floats = MODELS[name]
    shape = [extent.dim_value for extent in model.graph.input[0].type.tensor_type.shape.dim]
    report = qfuse.quantize(model, tmp_path / "out.onnx", normal(0, 4, *shape), verify=False)
    assert (report.edits, report.after.anchors, report.after.float_anchors) == ([], layers, floats)
    assert bool(report.refusals) == (floats > 0 or cause == "other-format")


def test_a_command_is_recommended_only_if_it_helps(tmp_path, capsys):
    for model, helps in (
        (CASES["cast inside a pair"].model, True),
        (parse(ROW + "{ y = MatMul(x, w) }", w=W), False),
    ):
        assert main(["explain", str(save(model, tmp_path)), "--target", "tensorrt"]) == 0
        assert ("qfuse optimize" in capsys.readouterr().out) == helps


def warnings(model):
    return {f.cause for f in qfuse.explain(model, target="tensorrt").findings if f.warning}


def test_what_tensorrts_parser_refuses():
    body = ROW + "{ a = Pair(x, s, i)  w = DQ<axis = 1>(k, scales)  y = MatMul(a, w) }"
    for first, refused in (0.1, False), (0, True), (-0.1, True):
        model = qdq(body, k=codes(0, 32, 32), scales=np.float32([first] + [0.1] * 31))
        assert ("scale-not-positive" in warnings(model)) == refused
    assert warnings(int4("w = DequantizeLinear(k, s)  y = MatMul(x, w)", np.float32(1))) == set()
    added = int4("w = DequantizeLinear(k, s)  y = Add(x, w)", np.float32(1))
    added.graph.output[0].type.tensor_type.ClearField("shape")
    assert warnings(added) == {"narrow-codes"}
    assert "integer-op" in warnings(MODELS["MatMulInteger"][0])


def test_the_layer_file_of_tensorrt_11(tmp_path):
    def layer(kind, node, source, result):
        ends = {
            key: [{"Name": name, "Dimensions": [1, 8], "Datatype": datatype, "Format": "Linear"}]
            for key, (name, datatype) in {"Inputs": source, "Outputs": result}.items()
        }
        return {
            "Name": f"{node}_myl0",
            "LayerType": kind,
            "Metadata": f"[ONNX Layer: {node}]",
        } | ends

    layers = [
        layer("correlation", "/a/Conv", ("x", "Half"), ("a", "Half")),
        layer("kgen", "/b/QuantizeLinear", ("a", "Half"), ("q", "Int8")),
        layer("correlation", "/b/Conv", ("q", "Int8"), ("b", "Half")),
        layer("kgen", "/c/Sigmoid", ("b", "Half"), ("c", "Int8")),
    ]
    (tmp_path / "e.json").write_text(json.dumps({"Layers": layers, "I/O Tensors": []}))
    explanation = qfuse.explain(tmp_path / "e.json")
    assert explanation.summary == "4 kernels, 1 lone Q or DQ, 1 of 2 layers in float"


def dense_block(depth):
    lines = [
        f"c{n} = Concat<axis = 1>({', '.join(f't{i}' for i in range(n + 1))})"
        f"  r{n} = Relu(c{n})  t{n + 1} = Conv(r{n}, w{n})"
        for n in range(depth)
    ]
    return parse(
        f"(float[1, 1, 4, 4] t0) => (float[1, 1, 4, 4] t{depth}) {{ {' '.join(lines)} }}",
        **{f"w{n}": normal(n, 1, n + 1, 1, 1) / (n + 1) for n in range(depth)},
    )


def test_a_dense_block_is_drawn_in_parts_that_grow_with_its_layers(tmp_path):
    steps = qfuse.explain(dense_block(240), tmp_path / "page.html").steps
    page = (tmp_path / "page.html").read_text()
    assert len(re.findall(r'id="before-\d+"', page)) == len(steps)
    assert page.count('class="edge') < 4 * len(steps)
    assert "239 from above" in page
