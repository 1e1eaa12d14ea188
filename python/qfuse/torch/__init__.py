"""Quantization-aware training in PyTorch, with the placement that will be deployed."""

from qfuse.torch._adaround import adaround
from qfuse.torch._calibrate import calibrate
from qfuse.torch._export import export
from qfuse.torch._layers import deactivate, initialize, load_amax, quantized_layers
from qfuse.torch._model import QATModel, prepare
from qfuse.torch._ops import fake_quantize

__all__ = [
    "QATModel",
    "adaround",
    "calibrate",
    "deactivate",
    "export",
    "fake_quantize",
    "initialize",
    "load_amax",
    "prepare",
    "quantized_layers",
]
