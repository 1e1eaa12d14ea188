"""Moving files between ONNX Runtime's formats, TensorRT's and engines."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic

import qfuse
from low_precision_harness import UNSEEN, causes, evaluate, gated, optimize, quantize
from onnx_harness import parse
from quantize_harness import normal, save
from runtime_harness import relative_error

X = normal(0, 4, 80)
INT4 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4)


def nbits(bits=4, zero_points=False, signs=1, depth=80):
    """Three blocks, of which the last is short, and then a node that needs their type."""
    random = np.random.default_rng(1)
    return parse(
        f"""(float[4, 80] x) => (float[4, 16] y) {{
            p = com.microsoft.MatMulNBits<K = {depth}, N = 16, bits = {bits}, block_size = 32>(
                x, k, s, {"z" if zero_points else '""'}, "", b)
            y = Add(p, b) }}""",
        microsoft=True,
        k=random.integers(0, 256, (16, 3, 4 * bits), np.uint8),
        s=np.float32(random.uniform(0.5, 1, (16, 3)) * signs),
        z=random.integers(0, 256, (16, (3 * bits + 7) // 8), np.uint8),
        b=normal(2, 16),
    )


def simulate(model, x, folder):
    qfuse.compile(model, folder / "m.qfx", input_shapes={"x": x.shape})
    (y,) = qfuse.run(folder / "m.qfx", x, device="sim").outputs.values()
    return y


@pytest.mark.parametrize("zero_points", [False, True])
@pytest.mark.parametrize("bits", [4, 8])
def test_matmulnbits_compiles(bits, zero_points, tmp_path):
    model = nbits(bits, zero_points, [1, -1, 1])
    assert relative_error(evaluate(model, X), simulate(model, X, tmp_path)) < 1e-5


@pytest.mark.parametrize(
    "options", [{"weights": "int4"}, {"activations": "dynamic"}, {"block_size": 32}], ids=str
)
def test_what_quantize_writes_compiles(options, tmp_path):
    path, x = quantize(gated(), tmp_path, **options).path, UNSEEN[:1]
    assert relative_error(evaluate(path, x), simulate(path, x, tmp_path)) < 1e-3


def test_matmulnbits_moves_to_tensorrt_and_back(tmp_path):
    assert "integer-op" in causes(nbits(), "tensorrt")
    there = optimize(nbits(), tmp_path, target="tensorrt")
    assert causes(there.path, "tensorrt") == {"other-format"}
    assert there.error(X) < 1e-6
    assert optimize(there.path, tmp_path, target="onnxruntime").runtime.ops["MatMulNBits"] == 1


@pytest.mark.parametrize("model", [nbits(zero_points=True), nbits(signs=-1)], ids=["z", "negative"])
def test_tensorrt_gets_what_it_refuses_rounded_anew(model, tmp_path):
    exact = optimize(model, tmp_path, target="tensorrt", exact=True)
    assert exact.error(X) < 1e-6
    assert "asymmetric-blocks" in causes(exact.path, "tensorrt")
    rounded = optimize(model, tmp_path, target="tensorrt", max_error=0.2)
    assert causes(rounded.path, "tensorrt") == {"other-format"}
    assert rounded.error(X) < 0.15


@pytest.mark.parametrize(
    ("model", "target"),
    [(nbits(), "onnxruntime"), (nbits(depth=800), "tensorrt")],
    ids=["own", "bad"],
)
def test_matmulnbits_stays(model, target, tmp_path):
    assert len(optimize(model, tmp_path, target=target, verify=False).nodes("MatMulNBits")) == 1


@pytest.mark.parametrize(
    "layer", ["y = Gemm<transB = 1>(x, w)", "t = Transpose<perm = [1, 0]>(w)  y = MatMul(x, t)"]
)
def test_a_transposed_weight_is_turned_for_onnx_runtime(layer, tmp_path):
    model = parse(
        f"""(float[4, 80] x) => (float[4, 16] y) {{
            w = DequantizeLinear<axis = 1, block_size = 32>(k, s)  {layer} }}""",
        21,
        k=np.random.default_rng(0).integers(-8, 8, (16, 80)).astype(INT4),
        s=normal(1, 16, 3),
    )
    assert "unfused-blocks" in causes(model, "onnxruntime")
    result = optimize(model, tmp_path, target="onnxruntime")
    assert causes(result.path, "onnxruntime") == {"other-format"}
    assert (result.runtime.ops["MatMulNBits"], result.error(X) < 1e-6) == (1, True)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("options", [{"activations": "int8"}, {"target": "tensorrt"}], ids=str)
def test_a_dynamic_file_gets_static_ranges(options, per_channel, tmp_path):
    dynamic = tmp_path / "dynamic.onnx"
    quantize_dynamic(save(gated(), tmp_path), dynamic, per_channel=per_channel, reduce_range=True)
    result = quantize(dynamic, tmp_path, **options)
    assert result.nodes("MatMulInteger") == result.nodes("DynamicQuantizeLinear") == []
    assert (result.report.after.anchors, result.report.after.float_anchors) == (3, 0)
    assert result.error() < 0.06
