"""What AdaRound and a short fine-tune recover of `timm/resnet18.a1_in1k` with 4-bit weights.

Needs timm and the folder that make_trained.py wrote. Both learn from its calibration images alone,
and are judged on its evaluation images. The fine-tune follows the float model's logits, on crops
and mirror images, with the batch norms' statistics fixed.
"""

import argparse
import copy
from pathlib import Path

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torchvision.transforms import v2

import qfuse.torch


@torch.no_grad()
def predict(model: nn.Module, images: Tensor) -> Tensor:
    return torch.cat([model.eval()(batch) for batch in images.split(20)])


def fine_tune(model: nn.Module, teacher: nn.Module, images: Tensor, steps: int) -> None:
    torch.manual_seed(0)
    augment = v2.Compose([v2.RandomResizedCrop(224, (0.3, 1)), v2.RandomHorizontalFlip()])
    optimizer = torch.optim.Adam(model.eval().parameters(), 3e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        x = torch.stack([augment(images[index]) for index in torch.randint(len(images), [8])])
        optimizer.zero_grad()
        nn.functional.mse_loss(model(x), predict(teacher, x)).backward()
        optimizer.step()
        schedule.step()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--steps", type=int, default=150, help="of each layer, and of the fine-tune"
    )
    args = parser.parse_args()
    seen, unseen, labels = (
        torch.from_numpy(np.load(args.folder / f"{name}.npy"))
        for name in ("resnet18.calibration", "resnet18.evaluation", "labels")
    )
    network = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    truth = predict(network, unseen)

    def judge(name: str, model: nn.Module) -> None:
        found = predict(model, unseen)
        sqnr = 10 * torch.log10(truth.square().sum() / (truth - found).square().sum())
        top, same = ((found.argmax(1) == each).float().mean() for each in (labels, truth.argmax(1)))
        print(f"| {name} | {top:.1%} | {same:.1%} | {sqnr:.1f} dB |", flush=True)

    print(f"Float top-1: {(truth.argmax(1) == labels).float().mean():.1%}")
    print("| Weights | Top-1 | Same class as float | Logit SQNR |")
    nearest = qfuse.torch.prepare(network, weight_bits=4)
    qfuse.torch.calibrate(nearest, seen.split(20))
    judge("Rounded to nearest", nearest)
    rounded = copy.deepcopy(nearest)
    qfuse.torch.adaround(rounded, seen.split(20), steps=args.steps, batch_size=8)
    judge("AdaRound", rounded)
    fine_tune(nearest, network, seen, args.steps)
    judge("Fine-tuned", nearest)


if __name__ == "__main__":
    main()
