"""Naming the user's module and line in a message."""

import os
import re
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import FrameType

import torch
from torch import nn

_LIBRARIES = tuple(f"{Path(file).parent}{os.sep}" for file in (torch.__file__, __file__))


def _find_line(lines: Iterable[tuple[str, object]]) -> str:
    own = (f"{file}:{line}" for file, line in lines if not file.startswith((*_LIBRARIES, "<")))
    return next(own, "")


def _find_frame(frames: Iterable[tuple[FrameType, int]]) -> str:
    return _find_line((frame.f_code.co_filename, line) for frame, line in frames)


def find_caller() -> str:
    """FILE:LINE of the innermost running code that is neither PyTorch's nor ours."""
    return _find_frame(traceback.walk_stack(None))


def describe(path: str, line: str) -> str:
    module = f"module '{path}'" if path else "the model"
    return f"in {module}, at {line}" if line else f"in {module}"


def locate(network: nn.Module, error: BaseException) -> str:
    """Where in `network` the error was raised."""
    frames = list(traceback.walk_tb(error.__traceback__))[::-1]
    paths = {id(module): path for path, module in network.named_modules()}
    owners = (id(frame.f_locals.get("self")) for frame, _ in frames)
    return describe(next((paths[o] for o in owners if o in paths), ""), _find_frame(frames))


def locate_node(error: BaseException) -> str | None:
    """Where the node comes from that the exporter was busy with, once tracing had ended."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        node = frame.f_locals.get("node")
        if isinstance(node, torch.fx.Node) and node.stack_trace:
            lines = re.findall(r'File "(.*)", line (\d+)', node.stack_trace)
            paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
            # The network is itself a submodule, and the last entry is the op.
            inner = [path.partition(".")[2] for path in paths if path.startswith("network")]
            return describe(inner[-1] if inner else "", _find_line(reversed(lines)))
    return None
