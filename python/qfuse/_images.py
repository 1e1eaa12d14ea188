"""Photographs as calibration samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qfuse._core import DataError
from qfuse._files import StrPath

SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"}
IMAGENET_MEAN = 0.485, 0.456, 0.406
IMAGENET_STD = 0.229, 0.224, 0.225


@dataclass(frozen=True)
class Images:
    """A folder of images, and how the model wants them.

    Each is scaled to cover `size` (height and width; by default the model's) and cropped
    around its centre. A float input gets `(pixel / 255 - mean) / std`, by default with
    ImageNet's figures, or 0 and 1 for one channel. An integer input gets the pixels.
    """

    folder: StrPath
    size: int | Sequence[int] | None = None
    mean: float | Sequence[float] | None = None
    std: float | Sequence[float] | None = None
    bgr: bool = False


class Decoder:
    """Turns image files into samples of one input."""

    def __init__(
        self, options: Images, name: str, shape: Sequence[int | None], dtype: np.dtype[Any]
    ) -> None:
        self.is_last = len(shape) == 4 and shape[1] not in (1, 3) and shape[3] in (1, 3)
        if len(shape) != 4 or not (self.is_last or shape[1] in (1, 3, None)):
            raise DataError(
                f"the input '{name}' does not take a batch of images with 1 or 3 channels"
            )
        self.channels = shape[3 if self.is_last else 1] or 3
        self.dtype, self.bgr = dtype, options.bgr

        size: list[Any] = list(shape[1:3] if self.is_last else shape[2:])
        if options.size is not None:
            size = np.atleast_1d(options.size).tolist()
        if None in size:
            raise DataError(f"the input '{name}' takes images of any size, so give --size")
        if len(size) not in (1, 2) or not all(0 < side <= 16384 for side in size):
            raise DataError(
                "the size must be a side, or a height and a width, of 1 to 16384 pixels"
            )
        self.width_and_height = size[-1], size[0]

        colour = self.channels == 3
        self.mean = self._figures("mean", options.mean, IMAGENET_MEAN if colour else 0)
        self.std = self._figures("std", options.std, IMAGENET_STD if colour else 1)
        if (self.mean > 1).any() or (self.std > 2).any() or (self.std <= 0).any():
            raise DataError(
                "mean and std apply to pixels from 0 to 1, and std must be positive; "
                "divide figures for pixels from 0 to 255 by 255"
            )

    def _figures(
        self, what: str, given: float | Sequence[float] | None, usual: float | Sequence[float]
    ) -> NDArray[np.float32]:
        figures = np.array(usual if given is None else given, np.float32, ndmin=1)
        if figures.shape not in ((1,), (self.channels,)) or not np.isfinite(figures).all():
            raise DataError(
                f"the {what} needs one number, or one for each of {self.channels} channels"
            )
        return figures[::-1] if self.bgr and given is None else figures

    def __call__(self, path: Path) -> NDArray[Any]:
        from PIL import Image, ImageOps

        try:
            with Image.open(path) as file:
                image = ImageOps.exif_transpose(file)
                if image.mode.startswith("I;16"):
                    image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
                image = image.convert("RGB" if self.channels == 3 else "L")
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise DataError(f"cannot read the image '{path}': {error}") from error
        pixels: NDArray[Any] = np.atleast_3d(np.asarray(ImageOps.fit(image, self.width_and_height)))
        pixels = pixels[..., ::-1] if self.bgr else pixels
        if self.dtype.kind == "f":
            pixels = (pixels / np.float32(255) - self.mean) / self.std
        return (pixels if self.is_last else pixels.transpose(2, 0, 1))[None]
