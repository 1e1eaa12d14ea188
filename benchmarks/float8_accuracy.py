"""Quantizes an ImageNet classifier to FP8, and compares its top-1 with the float model's.

The model takes one image with pixels from -1 to 1, as google/vit-base-patch16-224 does. Each
image's name starts with its class index. Every 20th calibrates, and the odd ones judge.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray
from PIL import Image, ImageOps

import qfuse


def load_image(path: Path) -> NDArray[np.float32]:
    with Image.open(path) as image:
        pixels = np.asarray(ImageOps.fit(image.convert("RGB"), (224, 224)), np.float32)
    return np.asarray((pixels / 127.5 - 1).transpose(2, 0, 1)[None], np.float32)


def classify(model: Path, images: list[Path]) -> NDArray[np.int64]:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(model, options)
    name = session.get_inputs()[0].name
    return np.array([session.run(None, {name: load_image(path)})[0].argmax() for path in images])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("images", type=Path)
    args = parser.parse_args()
    images = sorted(args.images.glob("*.jpg"))
    labels = np.array([int(path.name.partition("_")[0]) for path in images[1::2]])
    with TemporaryDirectory() as scratch:
        output = Path(scratch, "fp8.onnx")
        print(qfuse.quantize(args.model, output, map(load_image, images[::20]), weights="fp8"))
        exact, rounded = (classify(model, images[1::2]) for model in (args.model, output))
    print(f"Top-1 of {len(labels)} images: {np.mean(exact == labels):.1%} in float,", end=" ")
    print(f"{np.mean(rounded == labels):.1%} in FP8; {np.mean(exact == rounded):.1%} the same")


if __name__ == "__main__":
    main()
