"""NVIDIA's int8 layers as PyTorch ships them: cuDNN's convolution and cuBLASLt's product.

Neither runs a network. The figure is the sum over its convolutions and linear layers, each repeated
with warm caches, so it leaves out pools, sums, norms and attention. A convolution has a bias, a
Relu and one scale, in the faster of two layouts. A product stores its int32 sums as they are.
"""

import ctypes
import functools
from collections import Counter
from ctypes import byref, c_double, c_float, c_size_t, c_void_p
from dataclasses import dataclass
from typing import Any

import torch
from make_models import NETWORKS

from .graphs import capture, time_graph

COPIES, REPLAYS = 10, 5
# Enumerators of cudnn.h.
FLOAT, INT8, INT32, INT8X32 = 0, 3, 4, 8
NCHW, NHWC, NCHW_VECT_C = 0, 1, 2
CROSS_CORRELATION = TENSOR_OP_MATH = RELU = IMPLICIT_PRECOMP_GEMM = 1


@dataclass(frozen=True)
class Convolution:
    input: tuple[int, ...]
    output: tuple[int, ...]
    taps: tuple[int, ...]
    geometry: tuple[int, ...]
    """Padding, stride and dilation, each for the height and the width."""
    groups: int


@dataclass(frozen=True)
class Product:
    rows: int
    depth: int
    columns: int


class UnsupportedError(Exception):
    """cuDNN refuses a layer."""


def find_layers(name: str, batch: int) -> Counter[Convolution | Product]:
    build, size = NETWORKS[name]
    layers: Counter[Convolution | Product] = Counter()

    def record(module: torch.nn.Module, inputs: tuple[torch.Tensor], y: torch.Tensor) -> None:
        if isinstance(module, torch.nn.Conv2d):
            geometry = (*module.padding, *module.stride, *module.dilation)
            shapes = tuple(inputs[0].shape), tuple(y.shape)
            layers[Convolution(*shapes, module.kernel_size, geometry, module.groups)] += 1
        elif isinstance(module, torch.nn.Linear):
            layers[Product(y[..., 0].numel(), module.in_features, module.out_features)] += 1

    with torch.device("meta"), torch.nn.modules.module.register_module_forward_hook(record):
        build().eval()(torch.empty(batch, 3, size, size))
    return layers


def noise(*shape: int) -> torch.Tensor:
    return torch.randint(-128, 128, shape, dtype=torch.int8, device="cuda")


def time_launch(launch: Any) -> float:
    return time_graph(capture(lambda: [launch() for _ in range(COPIES)]), REPLAYS) / COPIES


def time_product(layer: Product) -> float:
    # cuBLASLt takes no fewer than 17 rows.
    a, b = noise(max(layer.rows, 32), layer.depth), noise(layer.columns, layer.depth).T
    sums = torch._int_mm(a, b)
    return time_launch(functools.partial(torch._int_mm, a, b, out=sums))


class Cudnn:
    def __init__(self) -> None:
        torch.backends.cudnn.version()  # Loads PyTorch's copy of the library.
        self.library = ctypes.CDLL("libcudnn.so.9")
        self.handle = c_void_p()
        self.call("Create", byref(self.handle))

    def call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self.library, f"cudnn{name}")(*arguments):
            raise UnsupportedError(f"cudnn{name} returned {status}")

    def describe(self, kind: str, form: str, *fields: Any) -> c_void_p:
        descriptor = c_void_p()
        self.call(f"Create{kind}Descriptor", byref(descriptor))
        self.call(f"Set{kind}{form}Descriptor", descriptor, *fields)
        return descriptor

    def time(self, layer: Convolution, layout: int, dtype: int, unit: int) -> float:
        """The microseconds of `layer`, with its channels padded to multiples of `unit`."""

        def pad(shape: tuple[int, ...]) -> tuple[int, ...]:
            own = 4 if shape[1] <= 4 and layout == NHWC else unit
            return shape[0], -shape[1] // own * -own, *shape[2:]

        def tensor(data: torch.Tensor, layout: int, dtype: int) -> tuple[c_void_p, c_void_p]:
            descriptor = self.describe("Tensor", "4d", layout, dtype, *data.shape)
            return descriptor, c_void_p(data.data_ptr())

        x, y = noise(*pad(layer.input)), noise(*pad(layer.output))
        w = noise(y.shape[1], x.shape[1] // layer.groups, *layer.taps)
        bias = torch.randn(1, y.shape[1], 1, 1, device="cuda")
        source, result = tensor(x, layout, dtype), tensor(y, layout, dtype)
        weights = self.describe("Filter", "4d", dtype, layout, *w.shape), c_void_p(w.data_ptr())
        window = self.describe("Convolution", "2d", *layer.geometry, CROSS_CORRELATION, INT32)
        self.call("SetConvolutionMathType", window, TENSOR_OP_MATH)
        self.call("SetConvolutionGroupCount", window, layer.groups)
        workspace = noise(1 << 28)
        arguments = [
            *[self.handle, byref(c_float(2.0**-11)), *source, *weights, window],
            *[IMPLICIT_PRECOMP_GEMM, c_void_p(workspace.data_ptr()), c_size_t(len(workspace))],
            *[byref(c_float(0)), *result, *tensor(bias, NHWC if layout == NHWC else NCHW, FLOAT)],
            *[self.describe("Activation", "", RELU, 0, c_double(0)), *result],
        ]

        def launch() -> None:
            self.call("SetStream", self.handle, c_void_p(torch.cuda.current_stream().cuda_stream))
            self.call("ConvolutionBiasActivationForward", *arguments)

        return time_launch(launch)

    def time_best(self, layer: Convolution) -> float | None:
        times = []
        for form in (NHWC, INT8, 16), (NCHW_VECT_C, INT8X32, 32):
            try:
                times.append(self.time(layer, *form))
            except UnsupportedError:
                continue
        return min(times, default=None)


def time_layers(name: str, batch: int) -> dict[str, float]:
    """The summed microseconds of the layers that ran, and how many did and did not."""
    cudnn, totals = Cudnn(), Counter[str]()
    for layer, count in find_layers(name, batch).items():
        time = time_product(layer) if isinstance(layer, Product) else cudnn.time_best(layer)
        totals.update(
            {"refused": count} if time is None else {"layers": count, "microseconds": count * time}
        )
    return dict(totals)
