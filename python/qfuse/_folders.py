"""Which files of a folder are samples."""

import logging
import os
from pathlib import Path

from qfuse._core import DataError

ARRAYS = ".npy", ".npz"
NO_PHOTOGRAPHS = {"BUFR", "EPS", "GRIB", "HDF5", "ICNS", "ICO", "MPEG", "WMF"}
"""Formats that Pillow only recognizes, hands to another program, or has for icons."""

log = logging.getLogger("qfuse")


def walk(root: Path) -> list[Path]:
    """The files below `root` that are not hidden, in order. Links are followed, each once."""
    if not root.is_dir():
        return [root]
    files, seen = [], {root.resolve()}
    for folder, folders, names in os.walk(root, followlinks=True):
        fresh = []
        for name in sorted(folders):
            if not name.startswith(".") and (real := Path(folder, name).resolve()) not in seen:
                fresh.append(name)
                seen.add(real)
        folders[:] = fresh
        files += [Path(folder, name) for name in names if not name.startswith(".")]
    return sorted(files)


def _select_images(paths: list[Path]) -> list[Path]:
    from PIL import Image

    formats = Image.registered_extensions()
    readable = (set(Image.OPEN) | {"MPO"}) - NO_PHOTOGRAPHS
    return [path for path in paths if formats.get(path.suffix.lower()) in readable]


def find_samples(root: Path, wants_images: bool) -> tuple[list[Path], bool]:
    """The files of samples at `root`, and whether they are images."""
    paths = walk(root)
    arrays = [path for path in paths if path.suffix.lower() in ARRAYS]
    images = _select_images(paths) if len(arrays) < len(paths) else []
    if not root.is_dir():
        return paths, bool(images)
    if not arrays and not images:
        raise DataError(f"the folder '{root}' holds no image and no .npy or .npz file")
    takes_images = bool(images) and (wants_images or len(images) > len(arrays))
    if arrays and images:
        counts = f"{len(images)} images", f"{len(arrays)} .npy or .npz files"
        log.info(
            f"Read the {counts[not takes_images]} of '{root}', and not its {counts[takes_images]}."
        )
    return (images if takes_images else arrays), takes_images
