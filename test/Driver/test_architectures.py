"""Small versions of other people's networks, from PyTorch's exporter to the simulator."""

import numpy as np
import onnx
import pytest
import torch
import torchvision
from torch import nn
from torch.nn import functional

import qfuse
import qfuse._cli
from kernel_runs import BIN, call
from onnx_harness import ROOT, load, parse
from runtime_harness import relative_error


class Bert(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.positions = nn.Embedding(50, 32), nn.Embedding(16, 32)
        self.qkv, self.norm, self.head = nn.Linear(32, 96), nn.LayerNorm(32), nn.Linear(32, 3)

    def forward(self, ids, mask):
        x = self.words(ids) + self.positions(mask.cumsum(1) * mask)
        q, k, v = self.qkv(x).unflatten(2, (3, 2, 16)).permute(2, 0, 3, 1, 4)
        y = functional.scaled_dot_product_attention(q, k, v, mask[:, None, None] > 0)
        x = self.norm(x + y.transpose(1, 2).flatten(2))
        return self.head((x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))


class DiffusionBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.time = nn.GroupNorm(4, 16), nn.Linear(8, 16)
        self.conv = nn.Conv2d(16, 16, 3, padding=1)

    def forward(self, x, step):
        angles = step[:, None] * torch.exp(-2 * torch.arange(4))
        y = self.conv(functional.silu(self.norm(x)))
        y = y + self.time(torch.cat([angles.sin(), angles.cos()], 1))[..., None, None]
        return functional.interpolate(x + y, scale_factor=2, mode="bicubic")


class Detector(nn.Module):
    """It picks its cells by the input, so that rounding keeps their order."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 6, 2, 2)

    def forward(self, x):
        cells = self.conv(x).flatten(2).transpose(1, 2)
        best = functional.max_pool2d(x, 2).amax(1).flatten(1).topk(5).indices
        boxes = cells.gather(1, best[..., None].expand(-1, -1, 6))
        near = functional.grid_sample(x, boxes[:, None, :, :2].tanh(), align_corners=False)
        return torch.cat([boxes, near[:, :, 0].transpose(1, 2), (best % 4)[..., None].float()], 2)


class Video(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Conv3d(4, 8, 3, (2, 1, 1), 1)
        self.second = nn.Conv3d(8, 8, (2, 1, 3), padding=(1, 0, 1), dilation=(2, 1, 1), groups=2)

    def forward(self, x):
        x = self.first(x).relu()
        x = functional.max_pool3d(x + self.second(x), 2, 1, 1)
        return functional.avg_pool3d(x, 2, 2, 1, count_include_pad=False)


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.gru = nn.LSTM(8, 16, bidirectional=True), nn.GRU(32, 16)
        self.head = nn.Linear(16, 5)

    def forward(self, x):
        return self.head(self.gru(self.lstm(x)[0])[0]).log_softmax(2)


def build_swin():
    return torchvision.models.SwinTransformer([2, 2], 32, [2], [2], [4, 4], num_classes=8)


def tokens(length):
    return {
        "ids": torch.randint(50, (2, length)),
        "mask": (torch.arange(length) < torch.tensor([[length], [3]])).long(),
    }


NETWORKS = {
    "bert": (Bert, lambda: tokens(9)),
    "swin": (build_swin, lambda: {"x": torch.randn(1, 3, 16, 16)}),
    "diffusion": (
        DiffusionBlock,
        lambda: {"x": torch.randn(2, 16, 4, 4), "step": torch.rand(2) * 999},
    ),
    "detector": (Detector, lambda: {"x": torch.randperm(192).view(1, 3, 8, 8) / 96 - 1}),
    "video": (Video, lambda: {"x": torch.randn(2, 4, 5, 6, 6)}),
    "reader": (Reader, lambda: {"x": torch.randn(5, 2, 8)}),
}


def export(network, feed, path, **options):
    arguments = network.eval(), tuple(feed.values()), path
    torch.onnx.export(*arguments, input_names=list(feed), verbose=False, **options)
    return {name: x.numpy() for name, x in feed.items()}


def simulate(engine, feed):
    (y,) = qfuse.run(engine, feed, device="sim").outputs.values()
    return y


@pytest.mark.parametrize("name", NETWORKS)
def test_float_and_int8_engines(name, tmp_path):
    torch.manual_seed(0)
    build, draw = NETWORKS[name]
    source, int8, engine = (tmp_path / file for file in ("m.onnx", "int8.onnx", "m.qfx"))
    feed = export(build(), draw(), source)
    (wanted,) = load(onnx.load(source)).run(None, feed)
    qfuse.compile(source, engine, arch="sm_75")
    assert relative_error(wanted, simulate(engine, feed)) < 1e-4

    qfuse.quantize(source, int8, [feed], target="cuda")
    report = qfuse.compile(int8, engine)
    assert any(launch.tensor_cores for launch in report.launches)
    (rounded,) = load(onnx.load(int8)).run(None, feed)
    assert relative_error(wanted, simulate(engine, feed)) < 1.4 * relative_error(wanted, rounded)


def test_a_model_in_float16(tmp_path):
    feed = export(Video().half(), {"x": torch.randn(1, 4, 4, 4, 4).half()}, tmp_path / "m.onnx")
    qfuse.compile(tmp_path / "m.onnx", tmp_path / "m.qfx", float16=True)
    (wanted,) = load(onnx.load(tmp_path / "m.onnx")).run(None, feed)
    y = simulate(tmp_path / "m.qfx", feed)
    assert y.dtype == np.float16 and relative_error(wanted, y) < 3e-3


def test_an_id_out_of_range_reads_the_nearest_row(tmp_path):
    table = np.arange(12, dtype=np.float32).reshape(4, 3)
    model = parse("(int64[6] ids) => (float[6, 3] y) { y = Gather(table, ids) }", table=table)
    qfuse.compile(model, tmp_path / "m.qfx")
    ids = np.int64([1, -1, 4, -5, 2**32 + 1, -(2**63)])
    np.testing.assert_array_equal(simulate(tmp_path / "m.qfx", ids), table[[1, 3, 3, 0, 3, 0]])


def test_one_engine_for_two_lengths(tmp_path, capsys):
    source, both, one = (tmp_path / file for file in ("m.onnx", "both.qfx", "one.qfx"))
    network = Bert()
    network.words = nn.Embedding(50000, 32)
    export(network, tokens(9), source, dynamic_shapes=[{1: "length"}] * 2)
    shapes = [f"--input-shape={name}=2x{n}" for name in ("ids", "mask") for n in (5, 12)]
    assert qfuse._cli.main(["compile", str(source), "-o", str(both), *shapes]) == 0
    qfuse.compile(source, one, input_shapes={"ids": [2, 5], "mask": [2, 5]})
    assert both.stat().st_size < 1.1 * one.stat().st_size

    engine = qfuse.Engine(both, "sim")
    for length in 12, 5:
        feed = {name: x.numpy() for name, x in tokens(length).items()}
        (wanted,) = load(onnx.load(source)).run(None, feed)
        assert relative_error(wanted, simulate(both, feed)) < 1e-4
        assert relative_error(wanted, next(iter(engine(feed).values())).numpy()) < 1e-4
    with pytest.raises(
        qfuse.DataError, match=r"takes ids=\[2, 5\] mask=\[2, 5\], or ids=\[2, 12\]"
    ):
        simulate(both, {name: x.numpy() for name, x in tokens(6).items()})
    assert qfuse._cli.main(["compile", str(source), "-o", str(one), *shapes, shapes[0]]) != 0
    assert "'mask' has 2 shapes, but needs one or 3" in capsys.readouterr().err


def test_ir_of_version_1_still_optimizes_exports_and_compiles(tmp_path):
    stored, optimized = ROOT / "test/Driver/Inputs/nodes-1.mlir", tmp_path / "m.mlir"
    call(BIN / "qfuse-opt", stored, "--qfuse-optimize=target=cuda", "-o", optimized)
    for kind, file in ("onnx", "m.onnx"), ("engine", "m.qfx"):
        call(BIN / "qfuse-translate", f"--export-{kind}", optimized, "-o", tmp_path / file)
    feed = {"x": np.random.default_rng(0).normal(size=(1, 8, 4, 6)).astype(np.float32)}
    (wanted,) = load(onnx.load(tmp_path / "m.onnx")).run(None, feed)
    assert relative_error(wanted, simulate(tmp_path / "m.qfx", feed)) < 1e-5


@pytest.mark.parametrize(("axis", "runs"), [(1, True), (0, False)])
def test_a_smaller_batch_runs_only_if_samples_stay_apart(axis, runs, tmp_path):
    model = parse(f"(float[N, 6] x) => (float[N, 6] y) {{ y = Softmax<axis = {axis}>(x) }}")
    source, engine = tmp_path / "m.onnx", tmp_path / "m.qfx"
    onnx.save(model, source)
    shapes = ["--input-shape=x=8x6", "--input-shape=x=4x6"]
    assert qfuse._cli.main(["compile", str(source), "-o", str(engine), *shapes]) == 0
    loaded = qfuse.Engine(engine, "sim")
    for count in 3, 7, 1:
        feed = {"x": np.float32(np.random.default_rng(count).normal(size=(count, 6)))}
        if not runs:
            with pytest.raises(qfuse.DataError, match="not compiled for inputs of these shapes"):
                simulate(engine, feed)
            continue
        (wanted,) = load(model).run(None, feed)
        np.testing.assert_allclose(simulate(engine, feed), wanted, rtol=1e-5)
        np.testing.assert_allclose(loaded(feed)["y"].numpy(), wanted, rtol=1e-5)
    with pytest.raises(qfuse.DataError):
        simulate(engine, {"x": np.zeros((9, 6), np.float32)})
