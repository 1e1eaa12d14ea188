"""Exports the trained classifiers, and splits a folder of photographs between two uses.

For each model it writes NAME.onnx, with a dynamic batch and batch norm unfolded, and
NAME.calibration.npy and NAME.evaluation.npy, which share no image. Needs torch, timm and
transformers, and downloads the weights from the Hugging Face hub.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torch import Tensor, nn
from transformers import AutoModelForImageClassification

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
MODELS = {
    "resnet18": ("timm/resnet18.a1_in1k", IMAGENET),
    "resnet50": ("timm/resnet50.a1_in1k", IMAGENET),
    "vit": ("google/vit-base-patch16-224", ((0.5,) * 3, (0.5,) * 3)),
}


class Logits(nn.Module):
    def __init__(self, repository: str) -> None:
        super().__init__()
        self.model = AutoModelForImageClassification.from_pretrained(
            repository, attn_implementation="eager"
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x).logits


def export(repository: str, path: Path) -> None:
    is_timm = repository.startswith("timm/")
    network = (
        timm.create_model(f"hf_hub:{repository}", pretrained=True)
        if is_timm
        else Logits(repository)
    )
    torch.onnx.export(
        network.eval(),
        (torch.zeros(2, 3, 224, 224),),
        path,
        dynamo=False,
        opset_version=17,
        do_constant_folding=not is_timm,
        input_names=["input"],
        output_names=["logits"],
        dynamic_axes={"input": {0: "batch"}, "logits": {0: "batch"}},
    )


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="224x224 JPEG files, named NNN_class.jpg")
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")

    paths = sorted(args.images.glob("*.jpg"))
    pixels = np.stack([np.asarray(Image.open(path)) for path in paths]).astype(np.float32) / 255
    np.save(args.out / "labels.npy", [int(path.name[:3]) for path in paths[1::2]])
    for name, (repository, (mean, deviation)) in MODELS.items():
        x = ((pixels - np.float32(mean)) / np.float32(deviation)).transpose(0, 3, 1, 2)
        np.save(args.out / f"{name}.calibration.npy", np.ascontiguousarray(x[::6]))
        np.save(args.out / f"{name}.evaluation.npy", np.ascontiguousarray(x[1::2]))
        export(repository, args.out / f"{name}.onnx")
        print(name, flush=True)


if __name__ == "__main__":
    main()
