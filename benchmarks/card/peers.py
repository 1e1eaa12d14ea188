"""The peers of one network, in a process that compiles them while others do the same."""

import multiprocessing
import os
from concurrent import futures
from typing import Any

_compiled: Any = None


def _compile(name: str, batch: int) -> None:
    global _compiled
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    from .pytorch_peer import PyTorchPeer

    _compiled = PyTorchPeer(name, batch)


def _time(name: str, batch: int) -> dict[str, Any]:
    from .int8_peer import time_layers

    return {"float16": _compiled.time(), "int8 layers": time_layers(name, batch)}


class Peers:
    def __init__(self, name: str, batch: int) -> None:
        self.network = name, batch
        self.process = futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self.compiling = self.process.submit(_compile, *self.network)

    def wait(self) -> None:
        futures.wait([self.compiling])

    def time(self) -> dict[str, Any]:
        with self.process:
            self.compiling.result()
            return self.process.submit(_time, *self.network).result()
