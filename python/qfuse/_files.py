"""Reading arrays, and writing files whole or not at all."""

import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, Protocol

import numpy as np
from numpy.typing import NDArray

from qfuse._core import DataError, Error

StrPath = str | os.PathLike[str]


class Message(Protocol):
    """What is used of an `onnx.ModelProto`."""

    def SerializeToString(self) -> bytes: ...


Model = StrPath | bytes | Message


@contextmanager
def as_file(model: Model) -> Iterator[StrPath]:
    """ONNX Runtime and the compiler both read the model, so one in memory is written out."""
    if isinstance(model, str | os.PathLike):
        yield model
        return
    with TemporaryDirectory(prefix="qfuse") as folder:
        path = Path(folder, "model.onnx")
        path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        yield path


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete."""
    target = Path(path)
    try:
        with TemporaryDirectory(prefix=".qfuse", dir=target.parent) as folder:
            draft = Path(folder, "draft")
            with draft.open("wb") as file:
                yield file
            draft.replace(target)
    except OSError as error:
        raise Error(f"cannot write '{path}': {error.strerror}") from error


def write_text(path: StrPath, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def write_arrays(path: StrPath, arrays: Mapping[str, NDArray[Any]]) -> None:
    # numpy.savez cannot take an array named "file".
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)


def read_arrays(path: StrPath, name: str) -> dict[str, NDArray[Any]]:
    """The arrays of a .npz file by their names, or that of a .npy file by `name`."""
    try:
        loaded = np.load(path)
        if isinstance(loaded, np.ndarray):
            return {name: loaded}
        with loaded:
            return dict(loaded)
    except OSError as error:
        raise DataError(f"cannot read '{path}': {error.strerror}") from error
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise DataError(f"'{path}' is not a complete .npy or .npz file of numbers") from error
