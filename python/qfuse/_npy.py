"""Arrays in files, read one sample at a time so that their size costs no memory."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from qfuse._core import DataError


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(f"cannot read '{path}': {error.strerror or error}") from error
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"'{path}' is not a complete .npy or .npz file of numbers") from error


class StoredArray:
    """An array in an open file. Mapping it would count its pages as this process's memory."""

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self.path, self.file = path, file
        is_old = npy.read_magic(file) == (1, 0)
        header = (npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0)(file)
        self.shape, self.is_fortran, self.dtype = header
        self.start = file.tell()

    def _rewind(self) -> None:
        with _reading(self.path):
            self.file.seek(self.start)

    def _read(self, shape: tuple[int, ...]) -> NDArray[Any]:
        with _reading(self.path):
            data = self.file.read(math.prod(shape) * self.dtype.itemsize)
            flat = np.frombuffer(data, self.dtype)
            return flat.reshape(shape, order="F" if self.is_fortran else "C")

    def __array__(self, dtype: None = None, copy: None = None) -> NDArray[Any]:
        self._rewind()
        return self._read(self.shape)

    def __iter__(self) -> Iterator[NDArray[Any]]:
        if self.is_fortran:
            return iter(np.asarray(self))
        self._rewind()
        return (self._read(self.shape[1:]) for _ in range(self.shape[0]))


@contextmanager
def open_arrays(path: Path) -> Iterator[StoredArray | dict[str, StoredArray]]:
    """The array of a .npy file, or those of a .npz file by name."""
    with ExitStack() as stack:
        with _reading(path):
            file = stack.enter_context(path.open("rb"))
            arrays: StoredArray | dict[str, StoredArray]
            if file.peek(2).startswith(b"PK"):
                archive = stack.enter_context(zipfile.ZipFile(file))
                arrays = {
                    name.removesuffix(".npy"): StoredArray(
                        path, stack.enter_context(archive.open(name))
                    )
                    for name in archive.namelist()
                }
            else:
                arrays = StoredArray(path, file)
        yield arrays
