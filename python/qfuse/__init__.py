"""Quantize and repair ONNX models, and compile them to int8 tensor-core kernels."""

from importlib import import_module
from types import ModuleType

from qfuse._api import calibrate, compile, diff, explain, optimize, quantize
from qfuse._core import DataError, DeviceError, Error, ModelError
from qfuse._core import version as __version__
from qfuse._engine import DeviceArray, Engine, LaunchCheck, Result, check, run
from qfuse._explanation import Difference, Explanation, Finding, Step
from qfuse._histogram import Histogram, search_range
from qfuse._images import Images
from qfuse._linalg import optimize_linalg
from qfuse._report import Counts, Entry, Launch, Layer, Output, Report

__all__ = [
    "Counts",
    "DataError",
    "DeviceArray",
    "DeviceError",
    "Difference",
    "Engine",
    "Entry",
    "Error",
    "Explanation",
    "Finding",
    "Histogram",
    "Images",
    "Launch",
    "LaunchCheck",
    "Layer",
    "ModelError",
    "Output",
    "Report",
    "Result",
    "Step",
    "__version__",
    "calibrate",
    "check",
    "compile",
    "diff",
    "explain",
    "optimize",
    "optimize_linalg",
    "quantize",
    "run",
    "search_range",
]


def __getattr__(name: str) -> ModuleType:
    """`qfuse.torch` loads PyTorch, so it waits until it is used."""
    if name == "torch":
        return import_module("qfuse.torch")
    raise AttributeError(f"module 'qfuse' has no attribute '{name}'")
