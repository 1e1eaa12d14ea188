from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from qfuse._api import Pipeline
from qfuse._files import StrPath
from qfuse._host import Host

version: str

class Error(Exception): ...

class Histogram:
    def add(self, values: NDArray[np.float32], /) -> None: ...
    def add_on_device(self, address: int, size: int, /) -> None: ...
    def merge(self, other: Histogram, /) -> None: ...
    def choose_range(self, method: str, symmetric: bool, /) -> tuple[float, float]: ...
    def magnitudes(self) -> list[int]: ...
    def width(self) -> float: ...
    @property
    def non_finite(self) -> int: ...

def search_range(counts: NDArray[np.uint64], limit: float, method: str, /) -> float: ...
def search_on_device(address: int, bins: int, method: str, /) -> int: ...
def optimize(
    model: StrPath,
    output: StrPath,
    pipeline: Pipeline,
    host: Host,
    max_error: float | None,
    encodings: StrPath,
    encodings_version: str,
    /,
) -> str: ...
def compile(
    model: StrPath,
    output: StrPath,
    pipeline: Pipeline,
    host: Host,
    arch: str,
    ptxas: str,
    input_shapes: dict[str, list[int]],
    /,
) -> str: ...
def calibrate(model: StrPath, output: StrPath, host: Host, shards: list[StrPath], /) -> int: ...
def explain(file: StrPath, target: StrPath, profile: StrPath, /) -> str: ...
def diff(
    a: StrPath, b: StrPath, target: StrPath, a_profile: StrPath, b_profile: StrPath, /
) -> str: ...
def run(
    engine: StrPath,
    inputs: Sequence[tuple[str, str, Sequence[int], NDArray[np.uint8]]],
    device: str,
    profiled: bool,
    /,
) -> tuple[list[tuple[str, str, list[int], bytearray]], str, bool, str]: ...
