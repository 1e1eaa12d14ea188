"""AIMET configs and encodings, and TensorRT calibration caches."""

import json
import struct

import numpy as np
import pytest

import qfuse
from onnx_harness import SHARED, load, parse
from quantize_harness import IMAGES, detector, normal, quantize, small_cnn, uneven


def config(defaults=None, **sections):
    """Every output and weight is quantized, and a convolution fuses with its Relu."""
    return {
        "defaults": {
            "ops": {"is_output_quantized": "True"},
            "params": {"is_quantized": "True", "is_symmetric": "True"},
        }
        | (defaults or {}),
        "params": {"bias": {"is_quantized": "False"}},
        "op_type": {},
        "supergroups": [{"op_list": ["Conv", "Relu"]}],
        "model_input": {"is_input_quantized": "True"},
        "model_output": {},
    } | sections


def chains(*lists):
    return [{"op_list": ops.split()} for ops in lists]


@pytest.fixture
def apply(tmp_path):
    def run(recipe, model=None, data=IMAGES, **options):
        path = tmp_path / "config.json"
        path.write_bytes(recipe if isinstance(recipe, bytes) else json.dumps(recipe).encode())
        return quantize(model or small_cnn(), tmp_path, data, config=path, **options)

    return run


@pytest.mark.parametrize("keep", ["quantize-bias", "quantize-bias:c1"])
def test_an_edit_that_follows_from_others_is_not_kept(apply, keep):
    with pytest.raises(qfuse.Error, match=f"cannot keep '{keep}' alone"):
        apply(config(params={}), keep=keep)


OFF, INPUTS = {"is_output_quantized": "False"}, {"is_input_quantized": "True"}


@pytest.mark.parametrize(
    ("recipe", "tensors"),
    [
        (config(), "x r1 c2 sum r2 y"),
        (config(supergroups=[]), "x c1 r1 c2 sum r2 y"),
        (config(supergroups=chains("Conv Add", "Add Relu")), "x c1 r1 r2 y"),
        (config(supergroups=chains("Conv BatchNormalization Relu")), "x r1 c2 sum r2 y"),
        (config(supergroups=chains("Relu Conv")), "x c1 r1 c2 sum r2 y"),
        (config(model_input={}, op_type={"Gemm": OFF, "LayerNorm": OFF}), "r1 c2 sum r2"),
        (
            config(op_type={"Gemm": OFF}, model_output={"is_output_quantized": "True"}),
            "x r1 c2 sum r2 y",
        ),
        (
            config({"ops": {}}, op_type={"Conv": INPUTS, "Gemm": INPUTS}, model_input={}),
            "x r1 flat",
        ),
        (config(op_type={"Relu": INPUTS}), "x r1 c2 sum r2 y"),
        (config(op_type={"MaxPool": {"is_output_quantized": "True"}}), "x r1 c2 sum r2 pool y"),
    ],
)
def test_which_tensors_are_quantized(apply, recipe, tensors):
    result = apply(recipe)
    assert result.subjects("quantize-tensor") == set(tensors.split())
    assert result.subjects("quantize-skip") == set()
    assert result.decibels(IMAGES) > 25


def test_the_most_specific_section_wins(apply):
    grids = apply(
        config(
            {"per_channel_quantization": "True"},
            params={"weight": {"is_symmetric": "False"}},
            op_type={
                "Gemm": {
                    "per_channel_quantization": "False",
                    "params": {"weight": {"is_symmetric": "True"}},
                }
            },
        )
    ).grids
    kinds = {name: (zero.dtype, zero.shape) for name, (_, zero) in grids.items()}
    assert (kinds["w1"], kinds["w3"], kinds["b1"]) == (
        (np.uint8, (8,)),
        (np.int8, ()),
        (np.int32, (8,)),
    )
    np.testing.assert_allclose(grids["b1"][0], grids["x"][0] * grids["w1"][0], rtol=1e-6)


LONE = "(float[N, 4] x) => (float[N, 4] y) {{ y = {}(x) }}"
SYMMETRIC = {"ops": {"is_output_quantized": "True", "is_symmetric": "True"}}


@pytest.mark.parametrize(
    ("defaults", "x", "scale", "zero", "lowest"),
    [
        ({}, [-1, 0, 1, 4.1], 0.02, np.uint8(50), -1),
        (SYMMETRIC, [-1, 0, 1, 2.54], 0.02, np.int8(0), -2.56),
        (SYMMETRIC | {"strict_symmetric": "True"}, [-1, 0, 1, 2.54], 0.02, np.int8(0), -2.54),
        (SYMMETRIC | {"unsigned_symmetric": "True"}, [1, 1, 1, 5.1], 0.02, np.uint8(0), 0),
        (SYMMETRIC | {"unsigned_symmetric": "True"}, [-1, 0, 1, 2.54], 0.02, np.int8(0), -2.56),
    ],
)
def test_the_grid_of_each_kind_of_symmetry(apply, defaults, x, scale, zero, lowest):
    recipe = config(defaults, op_type={"Neg": OFF})
    result = apply(recipe, parse(LONE.format("Neg")), np.float32([x]), calibrator="max")
    found_scale, found_zero = result.grids["x"]
    assert (found_scale, found_zero, found_zero.dtype) == (pytest.approx(scale), zero, zero.dtype)
    assert -result.outputs(np.full((1, 4), -99, np.float32))[1][0, 0] == pytest.approx(lowest)


@pytest.mark.parametrize(
    ("op", "limits", "scale"),
    [("Sigmoid", {"min": 0, "max": 1}, 1 / 255), ("Tanh", {"min": -1, "max": 1}, 1 / 127)],
)
def test_encoding_constraints(apply, op, limits, scale):
    recipe = config(op_type={op: {"encoding_constraints": limits}})
    result = apply(recipe, parse(LONE.format(op)), normal(0, 5, 4) / 10)
    assert list(result.grids.values())[1][0] == pytest.approx(scale)


def test_an_op_without_an_int8_kernel_stays_float(apply):
    half = {"bitwidth": 16, "dtype": "float"}
    result = apply(config(op_type={"Gemm": {"supported_kernels": [{"activation": half}]}}))
    assert result.subjects("quantize-layer") == {"c1", "c2"}


def test_supergroup_passes(apply):
    model = parse(
        """(float[N, 5, 8] x) => (float[N, 5, 8] y) {
            mean = ReduceMean<axes = [-1]>(x)
            centred = Sub(x, mean)
            square = Pow(centred, two)
            variance = ReduceMean<axes = [-1]>(square)
            safe = Add(variance, epsilon)
            deviation = Sqrt(safe)
            unit = Div(centred, deviation)
            scaled = Mul(unit, gamma)
            norm = Add(scaled, beta)
            product = MatMul(norm, w)
            y = Add(product, bias)
        }""",
        two=np.float32(2),
        epsilon=np.float32(1e-5),
        gamma=normal(0, 8),
        beta=normal(1, 8),
        w=normal(2, 8, 8),
        bias=normal(3, 8),
    )
    x = normal(4, 20, 5, 8)
    assert len(apply(config(), model, x).subjects("quantize-tensor")) == 16
    passes = ["LayerNormalization", "RMSNormalization", "MatmulAdd"]
    result = apply(config(supergroup_pass_list=passes), model, x)
    assert result.subjects("quantize-tensor") == {"x", "gamma", "norm", "y"}
    assert result.decibels(x) > 30


def test_a_config_does_not_put_boxes_and_scores_on_one_scale(apply):
    result = apply(config(model_output={"is_output_quantized": "True"}), detector())
    assert "boxes and scores" in result.refusal("quantize-tensor:both")
    want, got = result.outputs(IMAGES)
    np.testing.assert_allclose(got[..., 4:], want[..., 4:], atol=0.04)


def test_a_config_does_not_quantize_a_mask(apply):
    model = parse(
        "(float[N, 4] x) => (float[N, 4] y) { masked = Add(x, mask) y = Softmax(masked) }",
        mask=np.float32([0, 0, 0, -10000]),
    )
    result = apply(config(), model, normal(0, 20, 4))
    assert "mask" in result.refusal("quantize-tensor:masked")
    assert result.decibels(normal(0, 20, 4)) > 30


def test_equalization_rescues_weights_with_one_scale(apply):
    plain = apply(config(), uneven("Relu(a)"), verify=False).decibels(IMAGES)
    assert apply(config(), uneven("Relu(a)"), equalize=True).decibels(IMAGES) > plain + 15


def test_the_target_wins_over_the_config(apply):
    recipe = config({"ops": {}, "params": {"is_quantized": "True"}}, op_type={"Conv": INPUTS})
    assert apply(recipe).grids["w1"][1].dtype == np.uint8
    result = apply(recipe, target="cuda")
    assert result.grids["w1"][1].dtype == np.int8
    assert "the target takes only symmetric" in result.refusal("quantize-layer:c1")
    assert result.report.after.float_anchors == 0


TEXT = json.dumps(config({"per_channel_quantization": "True"}, op_type={"Add": OFF}), indent=2)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TEXT,
        TEXT.replace("\n", "\r\n"),
        TEXT.lower(),
        TEXT.upper(),
        TEXT.replace('"True"', "true").replace('"False"', "false"),
        json.dumps(dict(reversed(json.loads(TEXT).items()))),
    ],
    ids=["BOM", "CRLF", "lower", "upper", "booleans", "order"],
)
def test_a_config_as_people_save_it(apply, text):
    expected = apply(TEXT.encode()).path.read_bytes()
    assert apply(text.encode()).path.read_bytes() == expected


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        (config({"per_chanel": "True"}), "defaults.per_chanel .* nearest is 'per_channel_quant"),
        (config(op_type={"Conv": {"is_symetric": "True"}}), "Conv.is_symetric .* 'is_symmetric'"),
        (config(supergroup_pass_list=["MatMulBias"]), "nearest is 'MatmulAdd'"),
        (config({"strict_symmetric": "yes"}), 'strict_symmetric must be "True" or "False"'),
        (config({"ops": INPUTS}), "cannot be a default"),
        (config(model_input={"is_input_quantized": False}), "can only switch quantizers on"),
        (
            config(supergroups=chains("Conv")),
            r"supergroups\[0\].op_list must be a list of at least 2",
        ),
        (
            config(supergroups=[{"op_list": ["Conv.", "Relu"]}]),
            r"op_list\[0\] is not the name of an op",
        ),
        (config(op_type={"Conv": OFF, "conv": {}}), "is given twice"),
        (config(op_type={"Tanh": {"encoding_constraints": {"min": 1, "max": 0}}}), "min below"),
        (config(op_type={"Conv": OFF, "Add": INPUTS}), "rule for 'make_sum' contradicts"),
        ({"defaults": config()["defaults"]}, "lacks the key 'params'"),
        ([], "must be an object"),
        (TEXT.encode("utf-16"), "not text in UTF-8"),
        (TEXT[:-9].encode(), "not valid JSON"),
    ],
)
def test_bad_configs(apply, recipe, message, tmp_path):
    with pytest.raises(qfuse.Error, match=message):
        apply(recipe)
    assert not (tmp_path / "int8.onnx").exists()


def test_aimets_own_configs(apply):
    paths = sorted((SHARED / "data" / "aimet-configs").glob("*.json"))
    if not paths:
        pytest.skip("needs ../shared/data")
    for path in paths:
        result = apply(path.read_bytes())
        assert (result.report.after.float_anchors, result.decibels(IMAGES) > 25) == (0, True), path


@pytest.mark.parametrize("version", ["0.6.1", "1.0.0", "2.0.0"])
@pytest.mark.parametrize("symmetric", ["True", "False"])
def test_encodings_give_the_same_model_back(apply, tmp_path, version, symmetric):
    params = {"is_quantized": "True", "is_symmetric": symmetric}
    recipe, path = config({"per_channel_quantization": "True", "params": params}), tmp_path / "e"
    first = apply(
        recipe, encodings=path, encodings_version=version, calibrator="percentile:99", verify=False
    )
    expected = load(first.path).run(None, {"x": IMAGES})
    assert json.loads(path.read_text())["version"] == version
    second = apply(config(), data=None, ranges=path, verify=False)
    np.testing.assert_array_equal(load(second.path).run(None, {"x": IMAGES}), expected)


def linear():
    w = np.float32([[1, -2], [0.5, 2]])
    return parse("(float[N, 2] x) => (float[N, 2] y) { y = MatMul(x, w) }", w=w)


def old(scale, offset, symmetric="False", **more):
    return {"bitwidth": 8, "is_symmetric": symmetric, "scale": scale, "offset": offset} | more


def new(name, scale, offset, **more):
    return {"name": name, "dtype": "INT", "bw": 8, "scale": scale, "offset": offset} | more


@pytest.mark.parametrize(
    "file",
    [
        {
            "activation_encodings": {"x": [old(0.5, 114.0, min=-57)]},
            "param_encodings": {"w": [old(1 / 64, -127, "True"), old(1 / 32, -127, "True")]},
        },
        {
            "version": "1.0.0",
            "activation_encodings": [new("x", [0.5], [-114], is_sym=False)],
            "param_encodings": [
                new("w", [1 / 64, 1 / 32], [-128, -128], is_sym=True),
                new("bias", [1e-4], [-(2**31)], bw=32),
            ],
        },
        {
            "version": "2.0.0",
            "encodings": [
                {"name": "x", "output_dtype": "uint8", "y_scale": 0.5, "y_zero_point": 114},
                {"name": "w", "output_dtype": "int8", "y_scale": [1 / 64, 1 / 32], "axis": 1},
            ],
        },
    ],
    ids=["0.4.0", "1.0.0", "2.0.0"],
)
def test_reading_encodings(tmp_path, file):
    (tmp_path / "e").write_text(json.dumps(file))
    grids = quantize(linear(), tmp_path, None, ranges=tmp_path / "e").grids
    assert grids["x"] == (0.5, 114)
    np.testing.assert_array_equal(grids["w"], [[1 / 64, 1 / 32], [0, 0]])


def with_encodings(folder, *entries):
    (folder / "e").write_text(json.dumps({"version": "1.0.0", "activation_encodings": entries}))
    return quantize(linear(), folder, None, ranges=folder / "e")


def test_other_types_and_stale_weights_in_encodings(tmp_path):
    x = new("x", [0.5], [-114])
    wide = with_encodings(tmp_path, x | {"bw": 16}, new("w", [0.5], [-8], bw=4, is_sym=True))
    assert wide.grids["x"][1].dtype == np.uint16
    assert wide.decibels(np.float32([[1, 300]])) > 100
    assert with_encodings(tmp_path, {"name": "x", "dtype": "FLOAT", "bw": 16}).grids == {}
    stale = with_encodings(tmp_path, x, new("w", [0.001], [-128], is_sym=True))
    assert "does not suit its values" in stale.refusal("quantize-layer:y")
    assert stale.decibels(np.float32([[1, 3]])) > 40


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (new("x", [0], [0]), "'x' has a scale that is not a positive number"),
        (new("x", [1], [7]), "does not put zero on its grid"),
        (new("x", [1, 1], [0]), "as many offsets as scales"),
        (new("x", [1], [0], bw=3), "4, 8 or 16 bits"),
        (new("x", [1], [0], enc_type="PER_BLOCK"), "scales per block"),
        (new("other", [1], [0]), "such as 'other', of which the model has none"),
    ],
)
def test_bad_encodings(tmp_path, entry, message):
    with pytest.raises(qfuse.Error, match=message):
        with_encodings(tmp_path, entry)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_tensorrt_cache(tmp_path, newline):
    scales = {"x": 0.03, "r1": 0.04, "r2": 0.06, "(Unnamed Layer* 3) [Shuffle]: out": 1, "c2": 0}
    lines = [f"{name}: {struct.pack('>f', scale).hex()}" for name, scale in scales.items()]
    cache = tmp_path / "calibration.cache"
    cache.write_bytes(newline.join(["TRT-8501-EntropyCalibration2", *lines, ""]).encode())
    result = quantize(small_cnn(), tmp_path, None, ranges=cache)
    assert result.report.after.float_anchors == 0
    assert [result.grids[name] for name in ("x", "r1", "r2")] == [
        (np.float32(scales[name]), 0) for name in ("x", "r1", "r2")
    ]
    assert result.decibels(IMAGES) > 25

    cache.write_text("TRT-8501-MinMaxCalibration\nx: 3c010a14\nr1: 3c01")
    with pytest.raises(qfuse.Error, match="line 3 is not a name, a colon and eight hex digits"):
        quantize(small_cnn(), tmp_path, None, ranges=cache)
