"""Trains other people's networks with qfuse.torch, and compares each file with its model.

Needs ultralytics for `yolo`, transformers for `distilbert` and timm for `deit`. The last two
download their weights. ultralytics' own trainer runs on generated pictures, offline.
"""

import argparse
import os
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor, nn

import qfuse
import qfuse.torch

sys.path.append(str(Path(__file__).parents[1] / "test" / "Harness"))
from torch_harness import assert_layers_agree

SIDE = 128
SENTENCES = [
    "A delight.",
    "It drags on for two hours and goes nowhere at all.",
    "The cast is warm, funny and wise.",
    "I left early.",
    "One of the best films that I have seen this year, by a long way.",
    "Nothing in it works.",
]


def prepared(network: nn.Module, batches: Any) -> Any:
    model = qfuse.torch.prepare(network)
    qfuse.torch.calibrate(model, batches)
    return model


def draw_boxes(folder: Path, split: str, count: int) -> Tensor:
    generator, pictures = np.random.default_rng(count), []
    for kind in "images", "labels":
        (folder / kind / split).mkdir(parents=True)
    for index in range(count):
        picture = Image.fromarray(generator.integers(0, 99, (SIDE, SIDE, 3), np.uint8))
        x, y = generator.integers(30, SIDE - 30, 2)
        ImageDraw.Draw(picture).rectangle((x - 20, y - 20, x + 20, y + 20), "red")
        picture.save(folder / "images" / split / f"{index}.png")
        label = f"0 {x / SIDE} {y / SIDE} {40 / SIDE} {40 / SIDE}"
        (folder / "labels" / split / f"{index}.txt").write_text(label)
        pictures.append(np.array(picture))
    return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2).contiguous() / 255


def train_yolo(folder: Path) -> tuple[Any, tuple[Tensor, ...]]:
    os.environ |= {"YOLO_OFFLINE": "true", "YOLO_VERBOSE": "false", "YOLO_CONFIG_DIR": str(folder)}
    from ultralytics.models.yolo.detect import DetectionTrainer
    from ultralytics.nn.tasks import DetectionModel

    pictures, _ = draw_boxes(folder, "train", 32), draw_boxes(folder, "val", 8)
    data = folder / "boxes.yaml"
    data.write_text(f"path: {folder}\ntrain: images/train\nval: images/val\nnames: [box]\n")
    network = DetectionModel("yolov8n.yaml", nc=1, verbose=False)
    # The batch norms of a new network have no statistics yet.
    with torch.no_grad():
        for _ in range(150):
            network.train()(pictures[:8])
    model = prepared(network, pictures.split(8))
    options = {"epochs": 1, "imgsz": SIDE, "batch": 8, "device": "cpu", "workers": 0}
    options |= {"model": "yolov8n.yaml", "data": str(data), "project": str(folder), "plots": False}
    trainer = DetectionTrainer(overrides=options)
    trainer.model = model
    trainer.train()
    assert not torch.equal(next(model.model.parameters()), next(network.parameters()))
    return model, (pictures[:1],)


def take_steps(model: nn.Module, find_loss: Any) -> None:
    optimizer = torch.optim.AdamW(model.train().parameters(), 1e-5)
    for _ in range(4):
        optimizer.zero_grad()
        find_loss().backward()
        optimizer.step()


def train_distilbert(_: Path) -> tuple[Any, tuple[Tensor, ...]]:
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    encode = AutoTokenizer.from_pretrained(name)
    batches = [
        dict(encode(part, padding=True, return_tensors="pt", return_token_type_ids=False))
        | {"labels": torch.tensor(labels)}
        for part, labels in ((SENTENCES[:3], [1, 0, 1]), (SENTENCES[3:], [0, 1, 0]))
    ]
    model = prepared(AutoModelForSequenceClassification.from_pretrained(name), batches)
    take_steps(model, lambda: model(**batches[1]).loss)
    assert torch.equal(model.eval()(**batches[0]).logits.argmax(1), batches[0]["labels"])
    return model, (batches[1]["input_ids"], batches[1]["attention_mask"])


def train_deit(folder: Path) -> tuple[Any, tuple[Tensor, ...]]:
    import timm

    network = timm.create_model("deit_tiny_patch16_224", pretrained=True, drop_path_rate=0.1)
    x, labels = nn.functional.interpolate(draw_boxes(folder, "train", 8), 224), torch.arange(8)
    model = prepared(network, [(x, labels)])
    take_steps(model, lambda: nn.functional.cross_entropy(model(x), labels))
    return model, (x[:1],)


NETWORKS = {"yolo": train_yolo, "distilbert": train_distilbert, "deit": train_deit}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NETWORKS, help=", ".join(NETWORKS))
    # A layer that stays float, or a rounding that was not trained, is a failure.
    warnings.filterwarnings("error", ".*(runs? in float|stays float|not trained)")
    print("| Network | Layers in int8 | Tensors within one step | Launches |")
    for name in parser.parse_args().names:
        with tempfile.TemporaryDirectory() as folder:
            model, example = NETWORKS[name](Path(folder))
            path = Path(folder, "int8.onnx")
            counts = qfuse.torch.export(model, path, example).after
            compared = assert_layers_agree(model, path, *example)
            try:
                launches = str(len(qfuse.compile(path, Path(folder, "int8.qfx")).launches))
            except qfuse.Error as refusal:
                launches = str(refusal)
        layers = f"{counts.anchors - counts.float_anchors} of {counts.anchors}"
        print(f"| {name} | {layers} | {compared} | {launches} |", flush=True)


if __name__ == "__main__":
    main()
