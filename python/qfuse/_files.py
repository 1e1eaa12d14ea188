"""Reading arrays, and writing all of a command's files or none."""

import io
import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from qfuse import _core
from qfuse._core import DataError, Error

StrPath = str | os.PathLike[str]


class Message(Protocol):
    """What is used of an `onnx.ModelProto`."""

    def SerializeToString(self) -> bytes: ...


Model = StrPath | bytes | Message


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """A temporary folder that is removed even when a signal ends the command."""
    with closing(_core.TemporaryFolder()) as folder:
        yield folder.path


@contextmanager
def as_file(model: Model) -> Iterator[StrPath]:
    """ONNX Runtime and the compiler both read the model, so one in memory is written out."""
    if isinstance(model, str | os.PathLike):
        yield model
        return
    with temporary_folder() as folder:
        path = folder / "model.onnx"
        _core.write_file(path, model if isinstance(model, bytes) else model.SerializeToString())
        yield path


@contextmanager
def writing(
    paths: Sequence[StrPath | None], protected: Iterable[StrPath | None] = ()
) -> Iterator[list[Any]]:
    """Checks `paths`, and gives a draft for each that is not None.

    The drafts take their places if the block ends well. None may replace a `protected` file.
    """
    with closing(_core.Outputs([path for path in protected if path])) as outputs:
        drafts = [None if path is None else outputs.add(path) for path in paths]
        try:
            yield drafts
        except Error as error:
            message = str(error)
            for draft, path in zip(drafts, paths, strict=True):
                message = message.replace(str(draft), str(path)) if draft else message
            error.args = (message,)
            raise
        outputs.commit()


def write_text(path: StrPath, text: str) -> None:
    _core.write_file(path, text.encode())


def write_arrays(path: StrPath, arrays: Mapping[str, NDArray[Any]]) -> None:
    # numpy.savez cannot take an array named "file".
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
    _core.write_file(path, file.getvalue())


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
