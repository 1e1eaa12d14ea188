"""CUTLASS's int8 convolution, compiled by nvcc and run through the driver API.

The driver is NVIDIA's or the simulator. Only compiling needs a build of qfuse.
"""

import ctypes
import re
import sys
from ctypes import byref, c_char_p, c_size_t, c_uint64, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

sys.path.append(str(Path(__file__).parents[1] / "test" / "Harness"))
from kernel_reference import Window, convolve
from kernel_runs import BIN, call

SOURCE = Path(__file__).parents[1] / "test" / "ptxsim" / "CutlassConv.cu"
COUNTERS = ["instructions", "mma", "global_bytes", "global_sectors", "conflicts", "looped", "used"]
SCALE = 2.0**-11


@dataclass(frozen=True, order=True)
class Layer:
    batch: int
    height: int
    width: int
    inputs: int
    outputs: int
    kernel: int
    padding: int
    stride: int

    @property
    def window(self) -> Window:
        return Window((self.kernel,) * 2, (self.stride,) * 2, (1, 1), (self.padding,) * 4)


def find_layers(model: Path) -> list[Layer]:
    """The convolutions without groups."""
    import onnx
    import onnxruntime

    loaded = onnx.load(model)
    nodes = [node for node in loaded.graph.node if node.op_type == "Conv"]
    names = list({name for node in nodes for name in node.input[:2]})
    loaded.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = onnxruntime.InferenceSession(loaded.SerializeToString())
    feed = {given.name: np.zeros(given.shape, np.float32) for given in session.get_inputs()}
    shapes = {name: x.shape for name, x in zip(names, session.run(names, feed), strict=True)}
    layers = []
    for node in nodes:
        given = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        batch, inputs, *extents = shapes[node.input[0]]
        window = shapes[node.input[1]][2], given.get("pads", [0])[0], given.get("strides", [1])[0]
        if given.get("group", 1) == 1:
            layers.append(Layer(batch, *extents, inputs, shapes[node.input[1]][0], *window))
    return layers


@dataclass(frozen=True)
class Kernel:
    """An instance of CUTLASS's template."""

    arch: str
    rows: int
    columns: int
    depth: int
    is_first: bool

    def __str__(self) -> str:
        return f"{self.rows}x{self.columns}x{self.depth}" + "-c4" * self.is_first

    @property
    def store_width(self) -> int:
        return min(self.warp[1] // 4, 16)

    @property
    def warp(self) -> tuple[int, int]:
        """Four warps, as CUTLASS's own library has them, unless each would get under 32x32."""
        shapes = {(128, 128): (64, 64), (64, 128): (32, 64), (128, 64): (64, 32)}
        return shapes.get((self.rows, self.columns), (min(self.rows, 32), min(self.columns, 32)))

    def compile(self, folder: Path) -> str:
        path = folder / f"cutlass-{self.arch}-{self}.ptx"
        if not path.exists():
            cache = dict(
                re.findall(
                    r"(?m)^(QFUSE_\w+):\w+=(.*)", (BIN.parent / "CMakeCache.txt").read_text()
                )
            )
            macros = {
                **{"BLOCK_ROWS": self.rows, "BLOCK_COLUMNS": self.columns, "DEPTH": self.depth},
                **{"WARP_ROWS": self.warp[0], "WARP_COLUMNS": self.warp[1]},
                **{"STORE_WIDTH": self.store_width, "LOAD_WIDTH": 4 if self.is_first else 16},
                "ALGORITHM": "kFixedChannels" if self.is_first else "kOptimized",
            }
            call(
                *[
                    cache["QFUSE_NVCC"],
                    "-ptx",
                    f"-arch={self.arch}",
                    "-std=c++17",
                    "-O3",
                    "-DNDEBUG",
                ],
                *["--expt-relaxed-constexpr", "-isystem", cache["QFUSE_CUTLASS_INCLUDE_DIR"]],
                *(f"-D{name}={value}" for name, value in macros.items()),
                *[SOURCE, "-o", path],
            )
        return path.read_text()


class Driver:
    def __init__(self, device: str) -> None:
        simulator = BIN.parent / "lib" / "libptxsim.so"
        self.library = ctypes.CDLL(str(simulator) if device == "sim" else "libcuda.so.1")
        self.call("cuInit", 0)
        self.call("cuCtxPushCurrent_v2", self.create("cuDevicePrimaryCtxRetain", 0))
        self.stream = self.create("cuStreamCreate", 0)

    def call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self.library, name)(*arguments):
            explain = getattr(self.library, "ptxsimLastError", None)
            if explain:
                explain.restype = c_char_p
            raise RuntimeError(f"{name} failed with CUDA error {status}", explain and explain())

    def create(self, name: str, *arguments: Any) -> c_void_p:
        handle = c_void_p()
        self.call(name, byref(handle), *arguments)
        return handle

    def copy(self, direction: str, to: c_void_p, source: c_void_p, size: int) -> None:
        self.call(f"cuMemcpy{direction}Async_v2", to, source, c_size_t(size), self.stream)
        self.call("cuStreamSynchronize", self.stream)

    def upload(self, array: NDArray[Any]) -> c_void_p:
        address = self.create("cuMemAlloc_v2", c_size_t(array.nbytes))
        self.copy("HtoD", address, array.ctypes.data_as(c_void_p), array.nbytes)
        return address

    def download(self, address: c_void_p, array: NDArray[Any]) -> None:
        self.copy("DtoH", array.ctypes.data_as(c_void_p), address, array.nbytes)

    def launch(self, function: c_void_p, shape: list[int], parameters: bytes) -> None:
        """`shape` has the grid, the threads and the shared bytes."""
        buffer, size = ctypes.create_string_buffer(parameters), c_size_t(len(parameters))
        extra = (c_void_p * 5)(1, ctypes.addressof(buffer), 2, ctypes.addressof(size), 0)
        self.call("cuFuncSetAttribute", function, 8, shape[4])
        self.call("cuLaunchKernel", function, *shape[:4], 1, 1, shape[4], self.stream, None, extra)


class Convolution:
    """One layer on random data, with its channels padded as the kernel needs them."""

    def __init__(self, driver: Driver, kernel: Kernel, layer: Layer, folder: Path) -> None:
        self.driver, self.layer = driver, layer
        inputs = -layer.inputs // (unit := 4 if kernel.is_first else 16) * -unit
        outputs = -layer.outputs // kernel.store_width * -kernel.store_width
        random = np.random.default_rng(0)
        self.x, self.w, self.bias = (
            random.integers(-128, 128, shape, np.int8)
            for shape in [
                (layer.batch, layer.height, layer.width, inputs),
                (outputs, layer.kernel, layer.kernel, inputs),
                outputs,
            ]
        )
        extents = layer.window.count(0, layer.height), layer.window.count(1, layer.width)
        self.y = np.zeros((layer.batch, *extents, outputs), np.int8)
        # The structs of CutlassConv.h.
        problem = np.int32(
            [*self.x.shape, outputs, layer.kernel, layer.padding, layer.stride, 1, 0]
        )
        problem[-1] = np.float32(SCALE).view(np.int32)
        plan = np.zeros(6 + 128, np.uint32)
        self.addresses = list(
            map(driver.upload, [plan, problem, self.x, self.w, self.bias, self.y])
        )

        self.module = driver.create(
            "cuModuleLoadDataEx", kernel.compile(folder).encode(), 0, None, None
        )
        set_up, self.function = (
            driver.create("cuModuleGetFunction", self.module, name)
            for name in (b"cutlassConvSetUp", b"cutlassConv")
        )
        driver.launch(set_up, [1, 1, 1, 1, 0], b"".join(map(bytes, self.addresses)))
        driver.download(self.addresses[0], plan)
        self.shape, self.parameters = plan[:5].tolist(), plan[6:].tobytes()[: plan[5]]

    def __enter__(self) -> "Convolution":
        return self

    def __exit__(self, *_: object) -> None:
        self.driver.call("cuModuleUnload", self.module)
        for address in self.addresses:
            self.driver.call("cuMemFree_v2", address)

    def launch(self) -> None:
        self.driver.launch(self.function, self.shape, self.parameters)

    def count(self) -> dict[str, int]:
        """The simulator's counters for one launch, whose first image must be right."""
        self.launch()
        counters = (c_uint64 * len(COUNTERS))()
        self.driver.library.ptxsimLastCounters(counters)
        self.driver.download(self.addresses[-1], self.y)
        x, w = (array.transpose(0, 3, 1, 2) for array in (self.x[:1], self.w))
        sums = convolve(x, w, self.layer.window, 1).transpose(0, 2, 3, 1)
        np.testing.assert_array_equal(self.y[:1], np.rint(sums * SCALE + self.bias).clip(0, 127))
        return dict(zip(COUNTERS, counters, strict=True))
