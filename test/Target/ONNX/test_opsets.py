"""Raising a model's opset, and attributes that only later opsets have."""

import numpy as np
import onnx
import onnx.parser
import pytest

import qfuse
from node_tests import NODE_TESTS, freeze, read_tensors
from onnx_harness import load, make_inputs, parse, round_trip, translate
from quantize_harness import normal, save

TARGETS = 13, 19, 21


def raise_to(model, opset, folder):
    """The raised model, or the message of its refusal."""
    source, result = folder / "old.onnx", folder / "new.onnx"
    for path in source, result:
        path.unlink(missing_ok=True)
    onnx.save(model, source)
    errors = translate(source, result, opset=opset)
    return errors[0] if errors else onnx.load(result)


def try_run(model, inputs):
    try:
        onnx.checker.check_model(model, full_check=True)
        return load(model).run(None, inputs)
    except Exception:
        return None


def assert_same(want, got, where):
    for a, b in zip(want, got, strict=True):
        if isinstance(a, np.ndarray) and a.dtype.kind == "f":
            np.testing.assert_allclose(b, a, rtol=1e-5, atol=1e-6, err_msg=where, strict=True)
        else:
            np.testing.assert_equal(b, a, err_msg=where)


def is_implemented(model):
    """ONNX Runtime has no kernel for a few ops at some opsets."""
    try:
        load(model)
    except Exception as error:
        assert "NOT_IMPLEMENTED" in str(error), error
        return False
    return True


def test_node_tests_keep_their_values_from_every_older_opset(tmp_path):
    """Each is relabelled as every opset that changed one of its ops, if it is valid there."""
    versions = {}
    for schema in onnx.defs.get_all_schemas_with_history():
        versions.setdefault(schema.name, set()).add(max(schema.since_version, 7))
    compared, refused = 0, set()
    for case in NODE_TESTS:
        model = onnx.load(case / "model.onnx")
        ops = {node.op_type for node in model.graph.node}
        tensors = read_tensors(case, "input", model.graph.input)
        is_random = (
            any(op.startswith(("Random", "Bernoulli")) for op in ops) or "train" in case.name
        )
        if tensors is None or is_random or len(ops) > 3 or model.opset_import[0].domain:
            continue
        inputs = freeze(model, tensors, len(tensors))
        for old in sorted(v for op in ops for v in versions.get(op, ()) if v < TARGETS[-1]):
            model.opset_import[0].version = old
            if (want := try_run(model, inputs)) is None:
                continue
            for new in (target for target in TARGETS if target > old):
                raised, where = raise_to(model, new, tmp_path), f"{case.name}, {old} to {new}"
                if isinstance(raised, str):
                    refused |= {op for op in ops if op in raised} or {where}
                    continue
                assert raised.opset_import[0].version == new
                onnx.checker.check_model(raised)
                if is_implemented(raised):
                    assert_same(want, load(raised).run(None, inputs), where)
                    compared += 1
    assert compared > 3000
    assert refused <= {"BatchNormalization", "Dropout", "GroupNormalization", "Scan"}


RESIZE = {"up": np.float32([1, 1, 2, 1.5]), "mixed": np.float32([1, 1, 0.6, 1.7])}
OLD_FORMS = [
    (7, 'y = Upsample<scales = [1.0, 1.0, 2.0, 3.0], mode = "linear">(x)'),
    (7, "y = Upsample<scales = [1.0, 1.0, 1.5, 2.5]>(x)"),
    (7, "y = BatchNormalization<spatial = 1>(x, three, three, three, three)"),
    (9, 'y = Upsample<mode = "linear">(x, up)'),
    (9, "y = Slice<starts = [1, -4], ends = [3, 99], axes = [1, 3]>(x)"),
    (9, "y, indices = TopK<k = 2, axis = 2>(x)"),
    (9, "y = Dropout<ratio = 0.3>(x)"),
    (10, 'y = Resize<mode = "linear">(x, mixed)'),
    (10, "y = Resize(x, up)"),
    (10, "y = Resize(x, mixed)"),
    (10, "computed = Abs(mixed)  y = Resize(x, computed)"),
    (10, "y = Clip<max = 0.5>(x)"),
    (10, "h = Cast<to = 10>(x)  c = Clip<min = -0.5, max = 0.5>(h)  y = Cast<to = 1>(c)"),
    (10, "y = Pad<pads = [0, 0, 1, 2, 0, 0, 3, 0], value = 1.5>(x)"),
    (10, 'y = Pad<pads = [0, 0, 1, 2, 0, 0, 1, 0], mode = "reflect">(x)'),
    (10, "y = Scatter<axis = 3>(x, where, what)"),
    (11, "y = Softmax(x)"),
    (11, "y = Softmax<axis = 3>(x)"),
    (11, "y = LogSoftmax<axis = -2>(x)"),
    (11, "y = Hardmax<axis = 2>(x)"),
    (11, "a = Unsqueeze<axes = [0, 3]>(x)  y = Squeeze<axes = [3]>(a)"),
    (11, "y, rest = Split<axis = 2, split = [2, 3]>(x)"),
    (11, "y, rest = Split<axis = 3>(x)"),
    (11, "a = ReduceSum<axes = [1], keepdims = 0>(x)  y = ReduceMax<axes = [-1]>(a)"),
    (11, "y = ReduceMean(x)"),
    (
        11,
        """y = If(yes) <then_branch = a () => (float[2, 3, 5, 6] t) { t = Softmax<axis = 2>(x) },
                     else_branch = b () => (float[2, 3, 5, 6] e) { e = Identity(x) }>""",
    ),
    (10, "y = RoiAlign<output_height = 2, output_width = 2>(x, box, first)"),
    (16, 'y = GridSample<mode = "bicubic">(x, grid)'),
    (17, "c = Slice(x, first, two, last)  y = DFT(c)"),
]


@pytest.mark.parametrize(("old", "body"), OLD_FORMS)
def test_forms_that_later_opsets_spell_otherwise(old, body, tmp_path):
    model = parse(
        f"(float[2, 3, 5, 6] x) => (float y) {{ {body} }}",
        old,
        **RESIZE,
        three=np.float32([1, 2, 3]),
        where=np.int64([[[[1, 3]]]]),
        what=np.float32([[[[7, 8]]]]),
        yes=np.True_,
        box=np.float32([[0.5, 1, 4, 3.5]]),
        first=np.int64([0]),
        two=np.int64([2]),
        last=np.int64([3]),
        grid=normal(0, 2, 4, 4, 2),
    )
    model.graph.output[0].type.tensor_type.ClearField("shape")
    inputs = {"x": np.float32(np.float16(normal(1, 2, 3, 5, 6)))}
    for new in (target for target in TARGETS if target > old):
        raised = raise_to(model, new, tmp_path)
        assert_same(load(model).run(None, inputs), load(raised).run(None, inputs), str(new))
        if "axis = 3>(x)" in body:
            assert len(raised.graph.node) == 1


def test_functions_and_metadata_stay(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 12, "own" : 1], metadata_props: ["names" : "cat"]>
        g (float[2, 3, 4] x) => (float[2, 3, 4] y) { t = Add(x, x)  y = own.Norm(t) }
        <domain: "own", opset_import: ["" : 12]>
        Norm (a) => (b) { m = ReduceMean<axes = [1]>(a)  c = Sub(a, m)  b = Softmax(c) }
    """)
    qfuse.optimize(model, tmp_path / "out.onnx", target="tensorrt-fp16")
    result = onnx.load(tmp_path / "out.onnx")
    onnx.checker.check_model(result, full_check=True)
    assert (result.opset_import[0].version, result.metadata_props[0].value) == (19, "cat")
    inputs = make_inputs(load(model))
    np.testing.assert_allclose(*(load(m).run(None, inputs)[0] for m in (model, result)), atol=2e-3)


def test_what_cannot_be_raised_is_refused_by_name(tmp_path):
    model = parse(
        """(float[1, 1, 4, 4] x) => (float[1, 1, 8, 8] y) {
            y = Resize<coordinate_transformation_mode = "tf_half_pixel_for_nn">(x, none, scales)
        }""",
        11,
        none=np.float32([]),
        scales=np.float32([1, 1, 2, 2]),
    )
    with pytest.raises(qfuse.ModelError, match=r"node 'make_y' \(Resize\) from opset 11 to 13"):
        qfuse.quantize(model, tmp_path / "out.onnx", normal(0, 2, 1, 4, 4))


@pytest.mark.parametrize(
    "node",
    ["SpaceToDepth<blocksize = 2, novel = 1>(x)", "Neg<novel = 1>(x)", "ReduceMax<novel = 1>(x)"],
)
def test_an_unknown_attribute_keeps_a_node_from_being_modelled(node, tmp_path):
    model = parse(f"(float[1, 2, 4, 4] x) => (float[A, B, C, D] y) {{ y = {node} }}", 28)
    result = round_trip(model, tmp_path)
    assert result.model.graph.node == model.graph.node
    with pytest.raises(qfuse.Error, match=r"no kernel computes ai\.onnx\."):
        qfuse.compile(model, tmp_path / "m.qfx")


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_space_to_depth_undoes_depth_to_space_of_its_mode(mode, tmp_path):
    def model(op, opset, *shape):
        node = f'y = {op}<blocksize = 2, mode = "{mode}">(x)'
        return parse(f"(float{list(shape)} x) => (float[A, B, C, D] y) {{ {node} }}", opset)

    deep = normal(0, 1, 12, 2, 3)
    (wide,) = load(model("DepthToSpace", 17, *deep.shape)).run(None, {"x": deep})
    qfuse.compile(save(model("SpaceToDepth", 28, *wide.shape), tmp_path), tmp_path / "m.qfx")
    np.testing.assert_array_equal(qfuse.run(tmp_path / "m.qfx", wide).outputs["y"], deep)
