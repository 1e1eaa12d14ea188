"""Idioms, subgraphs, names, shapes and external data."""

import os

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import qfuse
from onnx_harness import check, load, parse, round_trip, translate

F32 = np.float32
NUMBERS = {
    name: F32(value)
    for name, value in {
        "zero": 0,
        "half": 0.5,
        "one": 1,
        "three": 3,
        "six": 6,
        "root": 2**0.5,
        "inverse": 0.5**0.5,
        "cubic": 0.044715,
        "slope": (2 / np.pi) ** 0.5,
    }.items()
}
# The op, and nodes in which `a` is an inner value.
IDIOMS = [
    ("silu", "a = Sigmoid(x) y = Mul(a, x)"),
    ("hard_swish", "a = HardSigmoid<alpha = 0.16666667>(x) y = Mul(x, a)"),
    ("hard_swish", "a = Add(x, three) b = Clip(a, zero, six) c = Mul(x, b) y = Div(c, six)"),
    ("gelu", "a = Div(x, root) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half)"),
    ("gelu", "d = Mul(half, x) a = Mul(x, inverse) b = Erf(a) c = Add(one, b) y = Mul(d, c)"),
    (
        "gelu",
        """a = Pow(x, three) b = Mul(a, cubic) c = Add(x, b) d = Mul(slope, c) e = Tanh(d)
           f = Add(e, one) h = Mul(x, f) y = Mul(h, half)""",
    ),
]


def spelled(nodes, outputs="float[N, 8] y"):
    return parse(f"(float[N, 8] x) => ({outputs}) {{ {nodes} }}", 20, **NUMBERS)


@pytest.mark.parametrize(("op", "nodes"), IDIOMS)
def test_an_idiom_is_raised_and_written_as_it_was(op, nodes, tmp_path):
    model = spelled(nodes)
    result = check(model, tmp_path)
    assert result.ops == [op]
    assert ("approximate" in result.listing) == ("Tanh" in nodes)
    assert result.model.graph.node == model.graph.node


@pytest.mark.parametrize(("op", "nodes"), IDIOMS)
def test_an_idiom_with_another_reader_stays(op, nodes, tmp_path):
    assert op not in check(spelled(nodes, "float[N, 8] y, float[N, 8] a"), tmp_path).ops


@pytest.mark.parametrize(
    "nodes",
    [
        "b = Tanh(x) a = Sigmoid(x) y = Mul(a, b)",
        "a = HardSigmoid(x) y = Mul(x, a)",
        "a = Add(x, one) b = Clip(a, zero, six) c = Mul(x, b) y = Div(c, six)",
        "a = Mul(x, root) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half)",
        "a = Div(x, root) b = Erf(a) c = Add(b, one) y = Mul(x, c)",
    ],
)
def test_a_near_miss_stays(nodes, tmp_path):
    model = spelled(nodes)
    assert len(check(model, tmp_path).ops) == len(model.graph.node)


@pytest.mark.parametrize(("axes", "op"), [([-1, -2], "global_avg_pool"), ([1, 2], "reduce")])
def test_a_mean_over_space_is_a_pool(axes, op, tmp_path):
    model = parse(
        "(float[1, 3, 4, 5] x) => (float[?, ?, ?, ?] y) { y = ReduceMean(x, axes) }", 18, axes=axes
    )
    result = check(model, tmp_path)
    assert (result.ops, result.op_types) == ([op], ["ReduceMean"])


def test_copies_vanish(tmp_path):
    nodes = "a = Identity(x) b, mask = Dropout(a) c = Sigmoid(b) d = Mul(a, c) y = Identity(d)"
    result = check(
        spelled(f"{nodes} same = Identity(a)", "float[N, 8] y, float[N, 8] same"), tmp_path
    )
    assert (result.ops, result.op_types) == (["silu"], ["Sigmoid", "Mul", "Identity"])


@pytest.mark.parametrize("wrong", ["t", "y"])
def test_a_copy_stays_between_outputs_of_different_types(wrong, tmp_path):
    outputs = ", ".join(f"{'int8' if name == wrong else 'float'}[8] {name}" for name in "zyt")
    nodes = "t = Tanh(x) y = Identity(t) z = Identity(x)"
    result = round_trip(parse(f"(float[8] x) => ({outputs}) {{ {nodes} }}"), tmp_path)
    assert result.ops[-1] == 'pick "Identity"'


def test_a_dropout_that_trains_stays(tmp_path):
    model = parse("(float[8] x) => (float[8] y) { y = Dropout(x, , trains) }", trains=True)
    assert round_trip(model, tmp_path).ops == ['opaque "Dropout"']


SHAPE_CHAIN = """
    shape = Shape(t)
    batch = Gather(shape, first)
    target = Concat<axis = 0>(batch, rest)
    y = Reshape(t, target)"""


@pytest.mark.parametrize("batch", ["3", "N"])
def test_a_shape_is_folded_only_if_the_input_fixes_it(batch, tmp_path):
    model = parse(
        f"(float[{batch}, 2, 4] x) => (float[{batch}, 8] y) {{ t = Tanh(x) {SHAPE_CHAIN} }}",
        first=[0],
        rest=[-1],
    )
    model.graph.value_info.append(helper.make_tensor_value_info("t", TensorProto.FLOAT, [1, 2, 4]))
    result = round_trip(model, tmp_path)
    assert ("Shape" in result.op_types) == (batch == "N")
    (y,) = load(result.path).run(None, {"x": np.zeros((3, 2, 4), F32)})
    assert y.shape == (3, 8)


def test_a_stale_shape_behind_a_custom_op_is_not_believed(tmp_path):
    model = parse(
        f"(float[3, 2, 4] x) => (float[?, 8] y) {{ t = com.microsoft.Gelu(x) {SHAPE_CHAIN} }}",
        microsoft=True,
        first=[0],
        rest=[-1],
    )
    model.graph.value_info.append(helper.make_tensor_value_info("t", TensorProto.FLOAT, [1, 2, 4]))
    result = round_trip(model, tmp_path)
    assert result.ops[-1] == 'pick "Reshape"'
    assert result.model.graph.value_info == model.graph.value_info


@pytest.mark.parametrize("extent", [-2, -(2**63), 2**63 - 1])
def test_an_invalid_extent_is_not_taken_for_the_remainder(extent, tmp_path):
    model = parse("(float[2, 3] x) => (float[?] y) { y = Reshape(x, shape) }", shape=[extent])
    assert round_trip(model, tmp_path).model.graph == model.graph


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Gelu(x)",
        "y = HardSwish(x)",
        "y = MaxPool<kernel_shape = [2], ceil_mode = 1>(x)",
        "y = AveragePool<kernel_shape = [2], dilations = [2]>(x)",
        "q = com.microsoft.QuantizeLinear(x, s) d = com.microsoft.DequantizeLinear(q, s) "
        "y = Slice<starts = [0], ends = [1]>(d)",
    ],
)
def test_what_is_newer_than_the_opset_passes_through(nodes, tmp_path):
    model = parse(f"(float[1, 1, 4] x) => (float[] y) {{ {nodes} }}", 9, microsoft=True, s=F32(1))
    result = round_trip(model, tmp_path)
    assert result.model.opset_import == model.opset_import
    assert result.op_types == [node.op_type for node in model.graph.node]


def test_a_node_with_an_input_too_many_is_not_folded(tmp_path):
    model = parse(
        "() => (float[64] y) { y = Neg(a, b) }", a=np.ones(64, F32), b=np.ones((3, 0), F32)
    )
    assert round_trip(model, tmp_path).model.graph == model.graph


def test_a_small_node_is_not_folded_into_a_large_constant(tmp_path):
    model = parse(
        "(float[1] x) => (float[4096, 4096] y) { t = ConstantOfShape(shape) y = Add(x, t) }",
        shape=[4096, 4096],
    )
    assert round_trip(model, tmp_path).path.stat().st_size < 1000


def test_a_default_can_still_be_overridden(tmp_path):
    model = parse(
        "(float[2] x, float[2] w) => (float[2] y) { t = Neg(w) y = Add(x, t) }", w=F32([1, 2])
    )
    session = load(check(model, tmp_path).path)
    assert session.run(None, {"x": F32([0, 0]), "w": F32([5, 6])})[0].tolist() == [-5, -6]


def test_a_subgraph_reads_folded_constants_and_codes(tmp_path):
    model = parse(
        """(float[4] x, bool c) => (float[4] y) {
            t = Add(s, s)
            q = QuantizeLinear(x, t, z)
            y = If(c) <
                then_branch = yes () => (float[4] a) { a = DequantizeLinear(q, t, z) },
                else_branch = no () => (float[4] q_scale) { q_scale = Mul(x, s) }> }""",
        s=F32(0.1),
        z=np.int8(0),
    )
    result = check(model, tmp_path, seeds=range(4))
    assert result.model.graph.node[-1] == model.graph.node[-1]


def test_inputs_that_are_left_out_stay(tmp_path):
    model = parse(
        """(float[4] x) => (float[3, 4] y) {
            y = Loop(count, "") <
                body = step (int64 i, bool c) => (bool d, float[4] v) {
                    d = Identity(c)
                    v = Neg(x) }> }""",
        count=np.int64(3),
    )
    assert check(model, tmp_path).model.graph.node == model.graph.node


@pytest.mark.parametrize(
    ("outputs", "op"), [("", "max_pool"), (", int64[1, 1, 3] i", 'opaque "MaxPool"')]
)
def test_a_pool_is_modelled_unless_its_indices_are_read(outputs, op, tmp_path):
    node = "y, i = MaxPool<kernel_shape = [2], strides = [1]>(x) unread = Neg(i)"
    model = parse(f"(float[1, 1, 4] x) => (float[1, 1, 3] y{outputs}) {{ {node} }}")
    assert check(model, tmp_path).ops == [op]


def test_a_local_name_may_hide_an_outer_one(tmp_path):
    model = parse(
        """(float[4] x) => (float[4] y) {
            t = Tanh(x)
            u = Sigmoid(x)
            y = Loop(count, go, u) <
                body = step (int64 i, bool c, float[4] t) => (bool d, float[4] v) {
                    d = Identity(c)
                    w = Add(t, t)
                    v = Mul(w, u) }>
            unread = Neg(t) }""",
        count=np.int64(3),
        go=True,
    )
    model.graph.output.append(helper.make_tensor_value_info("t", TensorProto.FLOAT, [4]))
    check(model, tmp_path)


def test_strings_sequences_and_sparse_tensors_pass_through(tmp_path):
    model = parse(
        """(float[4] x) => (float[4] y, string[2] text) {
            list = SequenceConstruct(x, x)
            last = SequenceAt(list, index)
            y = Add(last, sparse)
            text = Identity(words) }""",
        index=np.int64(1),
        words=np.array(["a", "猫"], object),
    )
    values = helper.make_tensor("sparse", TensorProto.FLOAT, [1], [7])
    indices = helper.make_tensor("", TensorProto.INT64, [1], [2])
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [4]))
    result = round_trip(model, tmp_path)
    y, text = load(result.path).run(None, {"x": F32([1, 1, 1, 1])})
    assert (y.tolist(), text.tolist()) == ([1, 1, 8, 1], ["a", "猫"])


def refusal(model, folder):
    (folder / "in.onnx").write_bytes(model.SerializeToString())
    (error,) = translate(folder / "in.onnx", folder / "out.onnx")
    assert not (folder / "out.onnx").exists()
    return error


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ("y = Relu(x) y = Tanh(x)", "'y' is defined twice"),
        ("t = Relu(x)", "nothing defines the output 'y'"),
        ("y = Conv(x, w)", "node 'make_y' (Conv): the input has 2 channels"),
        ("y = Conv<group = 0>(x, w)", "group must be positive"),
        ("y = MaxPool<kernel_shape = [2], strides = [0]>(x)", "strides must be between 1"),
        ("y = Concat<axis = 1.0>(x, x)", "attribute 'axis' has the wrong type"),
        ("y = Reshape(x, shape)", "node 'make_y': changes the number of elements"),
    ],
)
def test_an_invalid_node_is_named(nodes, words, tmp_path):
    model = parse(
        f"(float[1, 2, 4] x) => (float[] y) {{ {nodes} }}", w=np.ones((1, 3, 1), F32), shape=[7]
    )
    assert words in refusal(model, tmp_path)


@pytest.mark.parametrize(("rows", "op"), [("3", "matmul"), ("2,3", 'opaque "Gemm"')])
def test_gemm_takes_any_rank_from_opset_29(rows, op, tmp_path):
    graph = f"(float[{rows},4] x) => (float[{rows},5] y) {{ y = Gemm<transB=1>(x, w) }}"
    result = round_trip(parse(graph, 29, w=np.ones((5, 4), np.float32)), tmp_path)
    assert (result.ops, result.op_types) == ([op], ["Gemm"])


@pytest.mark.parametrize("opset", [6, 30])
def test_an_unknown_opset_is_refused(opset, tmp_path):
    model = parse("(float[1] x) => (float[1] y) { y = Relu(x) }", opset)
    assert f"opset {opset}, but qfuse reads 7 to 29" in refusal(model, tmp_path)


def with_external(location, count=4, **keys):
    model = parse("(int64[2] i) => (float[2] y) { y = Gather(w, i) }")
    tensor = model.graph.initializer.add(
        name="w", data_type=TensorProto.FLOAT, dims=[count], data_location=TensorProto.EXTERNAL
    )
    for key, value in {"location": str(location), **keys}.items():
        tensor.external_data.add(key=key, value=value)
    return model


def test_external_data_stays_in_the_folder(tmp_path):
    folder, outside = tmp_path / "model", tmp_path / "model_weights.bin"
    (folder / "sub").mkdir(parents=True)
    for path in (outside, folder / "sub/w.bin"):
        path.write_bytes(F32([1, 2, 3, 4]).tobytes())
    (folder / "link.bin").symlink_to(outside)
    (folder / "up").symlink_to(tmp_path)
    os.mkfifo(folder / "pipe")
    for location in (outside, "sub/../../model_weights.bin", "link.bin", "up/model_weights.bin"):
        assert "outside the model's folder" in refusal(with_external(location), folder)
    assert "not a file" in refusal(with_external("pipe"), folder)
    assert "not a number" in refusal(with_external("sub/w.bin", offset="-4"), folder)

    session = load(round_trip(with_external("sub/w.bin"), folder).path)
    assert session.run(None, {"i": np.array([3, 0])})[0].tolist() == [4, 1]


def test_a_failed_write_is_reported(tmp_path):
    source = tmp_path / "in.onnx"
    onnx.save(parse("(float[1] x) => (float[1] y) { y = Relu(x) }"), source)
    (error,) = translate(source, tmp_path / "missing/out.onnx")
    assert "cannot write" in error
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.skipif(
    "QFUSE_LARGE_TESTS" not in os.environ, reason="takes 7 GB of memory; set QFUSE_LARGE_TESTS"
)
def test_a_model_over_2_gb(tmp_path):
    count = 550_000_000
    with (tmp_path / "w.bin").open("wb") as data:
        data.write(F32(1).tobytes())
        data.seek(4 * (count - 1))
        data.write(F32(2).tobytes())
    (tmp_path / "in.onnx").write_bytes(with_external("w.bin", count).SerializeToString())
    assert translate(tmp_path / "in.onnx", tmp_path / "out.onnx") == []
    onnx.checker.check_model(tmp_path / "out.onnx")
    (y,) = load(tmp_path / "out.onnx").run(None, {"i": np.array([-1, 0])})
    (tmp_path / "out.onnx.data").unlink()
    assert y.tolist() == [2, 1]


@pytest.mark.parametrize(
    "first",
    [
        "unread = Add(untyped, x)",
        "codes = QuantizeLinear(untyped, half) z = DequantizeLinear(codes, half)",
    ],
    ids=["dropped", "respelled"],
)
def test_a_type_that_only_one_reader_tells(tmp_path, first):
    """The Clip must be read the same way once export has changed that reader."""
    outputs = "float16[4] y" + (", float16[4] z" if " z " in first else "")
    model = parse(
        f"""(float16[4] x) => ({outputs}) {{
            untyped = com.microsoft.FastGelu(x)
            {first}
            y = Clip(untyped)
        }}""",
        opset=12,
        microsoft=True,
        half=np.float16(0.5),
    )
    assert 'opaque "Clip"' in round_trip(model, tmp_path).ops


def test_readers_that_disagree_about_a_type(tmp_path):
    model = parse(
        """(float[4] x, float16[4] h) => (float[4] y, float16[4] z) {
            untyped = com.microsoft.FastGelu(x)
            y = Add(untyped, x)
            z = Add(untyped, h)
        }""",
        microsoft=True,
    )
    onnx.save(model, tmp_path / "m.onnx")
    (error,) = translate(tmp_path / "m.onnx", tmp_path / "out.onnx")
    assert "another node reads 'untyped' as another type" in error


def test_indices_of_which_only_the_type_is_read(tmp_path):
    model = parse(
        """(float[1, 1, 4] x) => (float[1, 1, 3] y, int64 z) <int64[1, 1, 3] indices> {
            y, indices = MaxPool<kernel_shape = [2]>(x)
            z = CastLike(two, indices)
        }""",
        two=F32(2),
    )
    assert check(model, tmp_path).ops == ["max_pool"]


def test_a_copy_that_is_declared_with_another_type_stays(tmp_path):
    model = parse(
        """(float[3] x) => (optional(seq(float[3])) a, int64[3] b) {
            b = custom.Count(x)
            a = Identity(b)
        }"""
    )
    model.opset_import.add(domain="custom", version=1)
    onnx.save(model, tmp_path / "given.onnx")
    qfuse.optimize(tmp_path / "given.onnx", tmp_path / "first.onnx")
    qfuse.optimize(tmp_path / "first.onnx", tmp_path / "second.onnx")
    assert [node.output for node in onnx.load(tmp_path / "first.onnx").graph.node] == [["b"], ["a"]]
    assert (tmp_path / "second.onnx").read_bytes() == (tmp_path / "first.onnx").read_bytes()
