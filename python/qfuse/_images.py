"""Photographs as calibration samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qfuse._core import DataError
from qfuse._files import StrPath

NORMALIZATIONS = {
    "imagenet": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "unit": ((0.0,), (1.0,)),
    "signed": ((0.5,), (0.5,)),
    "raw": ((0.0,), (1 / 255,)),
}
"""Means and deviations of pixels from 0 to 1, with red first."""
LETTERBOX_GREY = 114
"""What the YOLO family pads with."""


Pixels = str | tuple[float | Sequence[float], float | Sequence[float]]
"""One of `NORMALIZATIONS`, or a mean and a deviation."""


def get_figures(pixels: Pixels) -> tuple[list[float], list[float]]:
    given = NORMALIZATIONS.get(pixels, ()) if isinstance(pixels, str) else pixels
    figures = [np.array(each, float).ravel().tolist() for each in given]
    if len(figures) != 2 or not all(figures):
        raise DataError(f"pixels must be {', '.join(NORMALIZATIONS)}, or a mean and a deviation")
    return figures[0], figures[1]


@dataclass(frozen=True)
class Images:
    """A folder of images, and how the model wants them.

    Each is scaled to cover `size` (height and width; by default the model's) and cropped
    around its centre. With `letterbox` it is scaled to fit, and padded with grey. An integer
    input gets the pixels. A float input gets `(pixel / 255 - mean) / std`, so it needs either
    both of those or `normalize`: "imagenet", "unit" (0 to 1), "signed" (-1 to 1) or "raw"
    (0 to 255).
    """

    folder: StrPath
    size: int | Sequence[int] | None = None
    mean: float | Sequence[float] | None = None
    std: float | Sequence[float] | None = None
    bgr: bool = False
    normalize: str | None = None
    letterbox: bool = False


def _to_bytes(image: Any) -> NDArray[np.uint8]:
    """The pixels of a grey image with more than 8 bits, which Pillow would cut off at 255.

    A file of floats or of 32-bit integers does not say what white is. It is taken to be the
    least of the usual values that no pixel exceeds.
    """
    pixels = np.asarray(image, np.float64)
    whites = {"F": (1, 255, 2**16 - 1), "I": (255, 2**16 - 1, 2**31 - 1)}.get(
        image.mode, (2**16 - 1,)
    )
    # Resampling leaves floats a little out of range.
    fitting = [w for w in whites if pixels.max() <= 1.02 * w]
    if not fitting or pixels.min() < -0.02 * max(pixels.max(), 1):
        raise ValueError(
            f"its values, from {pixels.min():g} to {pixels.max():g}, cannot be brightnesses; "
            "give such samples as .npy files"
        )
    return np.asarray(np.rint(np.clip(pixels / fitting[0], 0, 1) * 255), np.uint8)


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
        self.dtype, self.bgr, self.letterbox = dtype, options.bgr, options.letterbox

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

        mean, std = self._choose_figures(options, name)
        self.mean, self.std = self._check("mean", mean), self._check("std", std)
        if (self.mean > 1).any() or (self.std > 2).any() or (self.std <= 0).any():
            raise DataError(
                "mean and std apply to pixels from 0 to 1, and std must be positive; "
                "divide figures for pixels from 0 to 255 by 255"
            )

    def _choose_figures(self, options: Images, name: str) -> tuple[Any, Any]:
        given = [figures for figures in (options.mean, options.std) if figures is not None]
        if options.normalize is None and len(given) == 2:
            return options.mean, options.std
        if options.normalize is None and self.dtype.kind != "f":
            return 0, 1
        if given or options.normalize not in NORMALIZATIONS:
            raise DataError(
                f"say how the input '{name}' wants its pixels: with --normalize imagenet, unit "
                "(0 to 1), signed (-1 to 1) or raw (0 to 255), or else with both --mean and --std"
            )
        if options.normalize == "imagenet" and self.channels != 3:
            raise DataError(f"ImageNet's figures are for colour, but the input '{name}' is grey")
        mean, std = NORMALIZATIONS[options.normalize]
        return (mean[::-1], std[::-1]) if self.bgr else (mean, std)

    def _check(self, what: str, given: float | Sequence[float]) -> NDArray[np.float32]:
        figures = np.array(given, np.float32, ndmin=1)
        if figures.shape not in ((1,), (self.channels,)) or not np.isfinite(figures).all():
            raise DataError(
                f"the {what} needs one number, or one for each of {self.channels} channels"
            )
        return figures

    def __call__(self, path: Path) -> NDArray[Any]:
        from PIL import Image, ImageOps

        try:
            with Image.open(path) as file:
                image = ImageOps.exif_transpose(file)
                if image.mode == "F" or image.mode.startswith("I"):
                    image = Image.fromarray(_to_bytes(image))
                image = image.convert("RGB" if self.channels == 3 else "L")
        # Each of Pillow's decoders has its own exceptions for a damaged file.
        except Exception as error:
            raise DataError(f"cannot read the image '{path}': {error}") from error
        if self.letterbox:
            grey = (LETTERBOX_GREY,) * self.channels
            image = ImageOps.pad(image, self.width_and_height, Image.Resampling.BILINEAR, grey)
        else:
            image = ImageOps.fit(image, self.width_and_height)
        pixels: NDArray[Any] = np.atleast_3d(np.asarray(image))
        pixels = pixels[..., ::-1] if self.bgr else pixels
        if self.dtype.kind == "f":
            pixels = (pixels / np.float32(255) - self.mean) / self.std
        return (pixels if self.is_last else pixels.transpose(2, 0, 1))[None]
