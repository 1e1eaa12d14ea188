"""Exports a pretrained timm classifier in float and in QAT style.

The QAT-style file has what pytorch-quantization's layer substitution gives before
fine-tuning: symmetric int8 on the input and the weight of each layer, ranges from the
largest magnitudes seen on the images, batch norm unfolded and skip edges in float.

Needs torch, timm and pillow.
"""

import argparse
import warnings
from pathlib import Path

import timm
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from images import list_images, load_image


class Quantizer(nn.Module):
    """Records the largest magnitude when run, and becomes a Q/DQ pair when exported."""

    def __init__(self, per_channel: bool) -> None:
        super().__init__()
        self.per_channel = per_channel
        self.scale = torch.tensor(1e-12)

    def forward(self, x: Tensor) -> Tensor:
        if not torch.onnx.is_in_onnx_export():
            peak = x.abs().flatten(1).amax(1) if self.per_channel else x.abs().max()
            self.scale = torch.maximum(self.scale, peak / 127)
            self.zero = torch.zeros_like(self.scale, dtype=torch.int32)
            return x
        if self.per_channel:
            return torch.fake_quantize_per_channel_affine(x, self.scale, self.zero, 0, -128, 127)
        return torch.fake_quantize_per_tensor_affine(x, float(self.scale), 0, -128, 127)


def add_quantizers(network: nn.Module) -> None:
    for layer in list(network.modules()):
        if isinstance(layer, nn.Conv2d | nn.Linear | nn.AvgPool2d | nn.AdaptiveAvgPool2d):
            layer.input_quantizer = Quantizer(per_channel=False)
            layer.register_forward_pre_hook(lambda module, args: module.input_quantizer(args[0]))
        if isinstance(layer, nn.Conv2d | nn.Linear):
            parametrize.register_parametrization(layer, "weight", Quantizer(per_channel=True))


def export(network: nn.Module, path: Path, batch: int) -> None:
    # Constant folding would fold the batch norms too.
    torch.onnx.export(
        network.eval(),
        (torch.zeros(batch, 3, 224, 224),),
        path,
        dynamo=False,
        opset_version=17,
        do_constant_folding=False,
        input_names=["input"],
        output_names=["logits"],
    )
    print(f"Wrote {path}")


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="a folder of calibration images")
    parser.add_argument("out", type=Path, help="the folder for float.onnx and qat.onnx")
    parser.add_argument("--model", default="timm/resnet18.a1_in1k", help="on the Hugging Face hub")
    parser.add_argument("--every", type=int, default=1, help="calibrate on every Nth image")
    parser.add_argument("--batch", type=int, default=1, help="the batch size of the files")
    args = parser.parse_args()
    paths = list_images(args.images)[:: args.every]
    args.out.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", torch.jit.TracerWarning)
    warnings.simplefilter("ignore", DeprecationWarning)

    network = timm.create_model(f"hf_hub:{args.model}", pretrained=True).eval()
    export(network, args.out / "float.onnx", args.batch)
    add_quantizers(network)
    for path in paths:
        network(torch.from_numpy(load_image(path)))
    print(f"Calibrated on {len(paths)} images")
    export(network, args.out / "qat.onnx", args.batch)


if __name__ == "__main__":
    main()
