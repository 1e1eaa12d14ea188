#!/usr/bin/env python3
"""Build the benchmark workload: real architectures with seeded random weights.

Usage: make_models.py OUT_DIR [NAME...] [--ort-u8]   (no downloads)

Without a NAME it writes all but yolov8m and vit_wide.

Each network gives four files, at opset 17 and batch 1:
  NAME.float.onnx   BatchNormalization left unfolded
  NAME.qat.onnx     Q/DQ where pytorch-quantization's automatic layer substitution puts them
  NAME.ort.onnx     ONNX Runtime's own static quantization (QDQ, per-channel, MinMax)
  NAME.inputs.npy   the calibration inputs, [8, 3, H, W]; feed x[i:i + 1]
--ort-u8 adds NAME.ort_u8.onnx: the same with uint8 activations, far faster on x86 CPUs.
The name "concat" gives concat.{float,mismatched,unified}.onnx, which take four inputs.

The weights are untrained: use these models for speed, structure and agreement, not accuracy.
"""

import argparse
import io
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization as ortq
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import parametrize
from torchvision import models

OPSET = 17
IR_VERSION = 8
INPUT_COUNT = 8


def conv_bn(
    cin: int, cout: int, kernel: int = 1, stride: int = 1, act: type[nn.Module] = nn.SiLU
) -> nn.Sequential:
    conv = nn.Conv2d(cin, cout, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(cout), act())


class C2f(nn.Module):
    """Split in two, run a chain of blocks on one half, concatenate every stage."""

    def __init__(self, cin: int, cout: int, depth: int, residual: bool) -> None:
        super().__init__()
        self.width, self.residual = cout // 2, residual
        w = self.width
        self.enter = conv_bn(cin, cout)
        self.blocks = nn.ModuleList(
            nn.Sequential(conv_bn(w, w, 3), conv_bn(w, w, 3)) for _ in range(depth)
        )
        self.leave = conv_bn((2 + depth) * w, cout)

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.enter(x).split([self.width, self.width], 1))
        for block in self.blocks:
            y = block(parts[-1])
            parts.append(parts[-1] + y if self.residual else y)
        return self.leave(torch.cat(parts, 1))


class SPPF(nn.Module):
    """Three chained 5x5 max pools, concatenated with their input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.enter = conv_bn(channels, channels // 2)
        self.leave = conv_bn(2 * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.enter(x)]
        for _ in range(3):
            parts.append(F.max_pool2d(parts[-1], 5, 1, 2))
        return self.leave(torch.cat(parts, 1))


class Detect(nn.Module):
    """Anchor-free head. Output [N, 4 + 80, anchors]: box in pixels, then class scores."""

    BINS, CLASSES, STRIDES = 16, 80, (8, 16, 32)

    def __init__(self, channels: tuple[int, ...], size: int) -> None:
        super().__init__()

        def tower(cin: int, c: int) -> nn.Sequential:
            return nn.Sequential(conv_bn(cin, c, 3), conv_bn(c, c, 3), nn.Conv2d(c, c, 1))

        self.box = nn.ModuleList(tower(c, 4 * self.BINS) for c in channels)
        self.cls = nn.ModuleList(tower(c, self.CLASSES) for c in channels)
        self.dfl = nn.Conv2d(self.BINS, 1, 1, bias=False)  # the mean of a distribution over bins
        self.dfl.weight.data = torch.arange(float(self.BINS)).view(1, -1, 1, 1)
        cells = torch.tensor(
            [
                (x + 0.5, y + 0.5, s)
                for s in self.STRIDES
                for y in range(size // s)
                for x in range(size // s)
            ]
        ).T[None]
        self.centres, self.strides = cells[:, :2].contiguous(), cells[:, 2:].contiguous()

    def forward(self, features: list[Tensor]) -> Tensor:
        counts = [int(f.shape[2] * f.shape[3]) for f in features]
        levels = [
            torch.cat([box(f), cls(f)], 1).view(-1, 4 * self.BINS + self.CLASSES, count)
            for f, count, box, cls in zip(features, counts, self.box, self.cls, strict=True)
        ]
        bins, scores = torch.cat(levels, 2).split([4 * self.BINS, self.CLASSES], 1)
        bins = bins.reshape(-1, 4, self.BINS, sum(counts)).transpose(1, 2).softmax(1)
        before, after = self.dfl(bins).view(-1, 4, sum(counts)).split([2, 2], 1)
        low, high = self.centres - before, self.centres + after
        boxes = torch.cat([(low + high) / 2, high - low], 1) * self.strides
        return torch.cat([boxes, scores.sigmoid()], 1)


class Yolo(nn.Module):
    """A detector with the shape of YOLOv8: n by default."""

    def __init__(
        self, size: int, widths: tuple[int, ...] = (16, 32, 64, 128, 256), depth: int = 1
    ) -> None:
        super().__init__()
        c1, c2, c3, c4, c5 = widths

        def stage(cin: int, c: int, blocks: int) -> list[nn.Module]:
            return [conv_bn(cin, c, 3, 2), C2f(c, c, blocks * depth, True)]

        def neck(cin: int, c: int) -> nn.Module:
            return C2f(cin, c, depth, False)

        self.p3 = nn.Sequential(conv_bn(3, c1, 3, 2), *stage(c1, c2, 1), *stage(c2, c3, 2))
        self.p4 = nn.Sequential(*stage(c3, c4, 2))
        self.p5 = nn.Sequential(*stage(c4, c5, 1), SPPF(c5))
        self.up4, self.up3 = neck(c5 + c4, c4), neck(c4 + c3, c3)
        self.shrink3, self.shrink4 = conv_bn(c3, c3, 3, 2), conv_bn(c4, c4, 3, 2)
        self.down4, self.down5 = neck(c3 + c4, c4), neck(c4 + c5, c5)
        self.head = Detect((c3, c4, c5), size)

    def forward(self, x: Tensor) -> Tensor:
        p3 = self.p3(x)
        p4 = self.p4(p3)
        p5 = self.p5(p4)
        u4 = self.up4(torch.cat([F.interpolate(p5, scale_factor=2.0), p4], 1))
        o3 = self.up3(torch.cat([F.interpolate(u4, scale_factor=2.0), p3], 1))
        o4 = self.down4(torch.cat([self.shrink3(o3), u4], 1))
        o5 = self.down5(torch.cat([self.shrink4(o4), p5], 1))
        return self.head([o3, o4, o5])


class UNet(nn.Module):
    """Three levels down by MaxPool, three up by ConvTranspose, with skip concats."""

    def __init__(self) -> None:
        super().__init__()

        def double(cin: int, c: int) -> nn.Sequential:
            return nn.Sequential(conv_bn(cin, c, 3, act=nn.ReLU), conv_bn(c, c, 3, act=nn.ReLU))

        self.encode = nn.ModuleList([double(3, 16), double(16, 32), double(32, 64)])
        self.bottom = double(64, 128)
        self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * c, c, 2, 2) for c in (64, 32, 16))
        self.decode = nn.ModuleList(double(2 * c, c) for c in (64, 32, 16))
        self.head = nn.Conv2d(16, 4, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for encode in self.encode:
            skips.append(encode(x))
            x = F.max_pool2d(skips[-1], 2)
        x = self.bottom(x)
        for grow, decode in zip(self.grow, self.decode, strict=True):
            x = decode(torch.cat([skips.pop(), grow(x)], 1))
        return self.head(x)


class EncoderLayer(nn.Module):
    """Pre-norm self-attention and MLP, from plain Linear layers."""

    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.heads, self.head_dim = heads, dim // heads
        self.norm = nn.LayerNorm(dim)
        self.query, self.key, self.value, self.out = (nn.Linear(dim, dim) for _ in range(4))
        self.mlp = nn.Sequential(
            nn.LayerNorm(dim), nn.Linear(dim, 4 * dim), nn.GELU(), nn.Linear(4 * dim, dim)
        )

    def forward(self, x: Tensor) -> Tensor:
        tokens, y = int(x.shape[1]), self.norm(x)
        q, k, v = (
            f(y).view(-1, tokens, self.heads, self.head_dim).transpose(1, 2)
            for f in (self.query, self.key, self.value)
        )
        y = self.attend(q, k, v).transpose(1, 2).reshape(-1, tokens, self.heads * self.head_dim)
        x = x + self.out(y)
        return x + self.mlp(x)

    def attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return (q @ k.transpose(2, 3) * self.head_dim**-0.5).softmax(-1) @ v


class ViT(nn.Module):
    """Two layers with a class token, by default at the width of ViT-S/16."""

    def __init__(self, size: int, dim: int = 384) -> None:
        super().__init__()
        self.dim, self.tokens, heads = dim, (size // 16) ** 2, dim // 64
        self.patches = nn.Conv2d(3, dim, 16, 16)
        self.token = nn.Parameter(0.2 * torch.randn(1, 1, dim))
        self.position = nn.Parameter(0.2 * torch.randn(1, 1 + self.tokens, dim))
        self.layers = nn.Sequential(
            EncoderLayer(dim, heads), EncoderLayer(dim, heads), nn.LayerNorm(dim)
        )
        self.head = nn.Linear(dim, 1000)

    def forward(self, x: Tensor) -> Tensor:
        x = self.patches(x).view(-1, self.dim, self.tokens).transpose(1, 2)
        # No shape ops at batch 1.
        token = self.token.expand(x.shape[0], -1, -1) if len(x) > 1 else self.token
        x = torch.cat([token, x], 1)
        return self.head(self.layers(x + self.position)[:, 0])


# name -> (constructor, input side)
NETWORKS: dict[str, tuple[Callable[[], nn.Module], int]] = {
    "resnet18": (models.resnet18, 224),
    "resnet50": (models.resnet50, 224),
    "squeezenet1_1": (models.squeezenet1_1, 224),
    "mobilenet_v2": (models.mobilenet_v2, 224),
    "googlenet": (lambda: models.googlenet(aux_logits=False, init_weights=False), 224),
    "yolov8n": (lambda: Yolo(320), 320),
    "yolov8m": (lambda: Yolo(640, (48, 96, 192, 384, 576), 2), 640),
    "unet": (UNet, 128),
    "vit": (lambda: ViT(224), 224),
    # The width of ViT-B and BERT-base, on 401 tokens.
    "vit_wide": (lambda: ViT(320, 768), 320),
}


def make_inputs(size: int) -> Tensor:
    """Noise summed over several scales, so that it is smooth like a normalized photograph."""
    x = torch.zeros(INPUT_COUNT, 3, size, size)
    for side in (2, 7, 28, size):
        x += F.interpolate(torch.randn(INPUT_COUNT, 3, side, side), size, mode="bilinear")
    return (0.6 * x).clamp(-2.1, 2.6)


def condition(net: nn.Module, inputs: Tensor) -> None:
    """Give norms and biases non-trivial values, then measure the batch-norm statistics."""
    for m in net.modules():
        if isinstance(m, nn.BatchNorm2d):
            # A few negative gains, so that a fold into weight scales has to handle the sign.
            m.weight.uniform_(0.3, 0.9).mul_(torch.where(torch.rand_like(m.weight) < 0.03, -1, 1))
            m.bias.normal_(0.5, 0.2)  # mostly positive, to limit the growth of rounding noise
            m.momentum = 1.0
        elif isinstance(m, nn.LayerNorm):
            m.weight.uniform_(0.7, 1.3)
            m.bias.normal_(0.0, 0.1)
        elif isinstance(m, (nn.Conv2d, nn.Linear)) and m.bias is not None:
            m.bias.normal_(0.0, 0.1)
    net.train()(inputs)
    net.eval()


class Quantizer(nn.Module):
    """Symmetric int8. Records the largest magnitude when run, and becomes Q/DQ when exported."""

    def __init__(self, axis: int | None = None) -> None:
        super().__init__()
        self.axis, self.scale = axis, torch.tensor(1e-12)

    def forward(self, x: Tensor) -> Tensor:
        if not torch.onnx.is_in_onnx_export():
            others = [d for d in range(x.ndim) if d != self.axis]
            self.scale = torch.maximum(self.scale, x.abs().amax(others) / 127)
            return x
        if self.axis is None:
            return torch.fake_quantize_per_tensor_affine(x, float(self.scale), 0, -128, 127)
        zero = torch.from_numpy(np.zeros(len(self.scale), np.int32))
        return torch.fake_quantize_per_channel_affine(x, self.scale, zero, self.axis, -128, 127)


def add_quantizers(net: nn.Module, inputs: Tensor) -> None:
    """One quantizer per layer input and weight. As in the original, MaxPool gets none."""
    weighted = (nn.Conv2d, nn.ConvTranspose2d, nn.Linear)
    for m in list(net.modules()):
        if isinstance(m, (*weighted, nn.AvgPool2d, nn.AdaptiveAvgPool2d)):
            m.input_quantizer = Quantizer()
            m.register_forward_pre_hook(lambda layer, args: layer.input_quantizer(args[0]))
        if isinstance(m, weighted):
            axis = 1 if isinstance(m, nn.ConvTranspose2d) else 0
            parametrize.register_parametrization(m, "weight", Quantizer(axis))
    net.eval()(inputs)


def export(net: nn.Module, example: Tensor, path: Path, any_batch: bool = False) -> None:
    buffer = io.BytesIO()
    # Constant folding stays off because it also folds batch norm into the convolutions.
    torch.onnx.export(
        net,
        (example,),
        buffer,
        dynamo=False,
        opset_version=OPSET,
        do_constant_folding=False,
        input_names=["input"],
        output_names=["output"],
        dynamic_axes={name: {0: "batch"} for name in ("input", "output")} if any_batch else None,
    )
    save(onnx.load_from_string(buffer.getvalue()), path)


def save(model: onnx.ModelProto, path: Path) -> None:
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, path)


class Reader(ortq.CalibrationDataReader):
    def __init__(self, inputs: np.ndarray) -> None:
        self.feeds = ({"input": x[None]} for x in inputs)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


@torch.no_grad()
def write_network(name: str, out: Path, ort_u8: bool, batch: int) -> None:
    build, size = NETWORKS[name]
    torch.manual_seed(0)
    inputs, net = make_inputs(size), build()
    condition(net, inputs)
    np.save(out / f"{name}.inputs.npy", inputs.numpy())
    example = inputs[torch.arange(batch) % INPUT_COUNT]
    export(net, example, out / f"{name}.float.onnx")
    add_quantizers(net, inputs)
    export(net, example, out / f"{name}.qat.onnx")
    if batch > 1:
        return
    for variant in ("ort", "ort_u8") if ort_u8 else ("ort",):
        target = out / f"{name}.{variant}.onnx"
        activations = ortq.QuantType.QInt8 if variant == "ort" else ortq.QuantType.QUInt8
        ortq.quant_pre_process(out / f"{name}.float.onnx", target)
        ortq.quantize_static(
            target,
            target,
            Reader(inputs.numpy()),
            per_channel=True,
            quant_format=ortq.QuantFormat.QDQ,
            activation_type=activations,
        )


def concat_model(scales: tuple[float, ...] | None) -> onnx.ModelProto:
    """Join four [1,128,240,320] tensors: float, or uint8 through DQ, Concat, Q (last scale)."""
    names = [f"x{i}" for i in range(4)]
    if scales is None:
        dtype, constants = TensorProto.FLOAT, []
        nodes = [helper.make_node("Concat", names, ["output"], axis=1)]
    else:
        dtype, constants = TensorProto.UINT8, [numpy_helper.from_array(np.uint8(128), "zero")]
        constants += [
            numpy_helper.from_array(np.float32(s), f"{n}_scale")
            for n, s in zip([*names, "output"], scales, strict=True)
        ]
        nodes = [
            helper.make_node("DequantizeLinear", [n, f"{n}_scale", "zero"], [f"{n}_real"])
            for n in names
        ]
        nodes += [
            helper.make_node("Concat", [f"{n}_real" for n in names], ["all"], axis=1),
            helper.make_node("QuantizeLinear", ["all", "output_scale", "zero"], ["output"]),
        ]
    inputs = [helper.make_tensor_value_info(n, dtype, [1, 128, 240, 320]) for n in names]
    output = helper.make_tensor_value_info("output", dtype, [1, 512, 240, 320])
    graph = helper.make_graph(nodes, "concat", inputs, [output], constants)
    return helper.make_model(
        graph, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)]
    )


def write_concat(out: Path) -> None:
    variants = {"float": None, "mismatched": (0.02, 0.03, 0.04, 0.05, 0.06), "unified": (0.06,) * 5}
    for variant, scales in variants.items():
        save(concat_model(scales), out / f"concat.{variant}.onnx")


def main() -> None:
    known = [*NETWORKS, "concat"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("out", metavar="OUT_DIR", type=Path)
    parser.add_argument("names", metavar="NAME", nargs="*", default=[], help=", ".join(known))
    parser.add_argument("--ort-u8", action="store_true", help="also write NAME.ort_u8.onnx")
    parser.add_argument("--batch", type=int, default=1, help="above 1, no NAME.ort.onnx is written")
    args = parser.parse_intermixed_args()
    if unknown := [name for name in args.names if name not in known]:
        parser.error(f"unknown model {', '.join(unknown)}; choose from {', '.join(known)}")
    args.out.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)  # a fixed summation order
    warnings.simplefilter("ignore", torch.jit.TracerWarning)  # batch size is meant to be constant
    warnings.simplefilter("ignore", DeprecationWarning)  # the TorchScript exporter
    for name in args.names or [name for name in known if name not in ("yolov8m", "vit_wide")]:
        if name == "concat":
            write_concat(args.out)
        else:
            write_network(name, args.out, args.ort_u8, args.batch)
        print(name, flush=True)


if __name__ == "__main__":
    main()
