"""Times QAT models in IREE, with and without qfuse between its importer and its compiler.

Needs the folder of `make_models.py`, and the wheels iree-base-compiler and iree-base-runtime. Both
variants get the same flags and one thread. They take turns, and each gets the least processor time
of its runs.
"""

import argparse
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import iree.compiler
import iree.runtime
import numpy as np
from numpy.typing import NDArray

import qfuse

MODELS = ["resnet18", "squeezenet1_1", "mobilenet_v2"]
TO_LINALG = [
    "--torch-onnx-to-torch-backend-pipeline",
    "--torch-backend-to-linalg-on-tensors-backend-pipeline",
]
CPU = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
HOST = [*CPU, "--iree-llvmcpu-target-cpu=host"]
ARM = [
    *CPU,
    "--iree-llvmcpu-target-triple=aarch64-none-linux-android",
    "--iree-llvmcpu-target-cpu=cortex-a76",
]
TUNED = ["--iree-opt-level=O3", "--iree-opt-data-tiling", "--iree-global-opt-use-im2col-for-convs"]
# Without these, IREE fails on its own ResNet-18 and MobileNetV2 where vectors have 512 bits.
TUNED += [
    "--iree-llvmcpu-stack-allocation-limit=131072",
    "--iree-llvmcpu-fail-on-large-vector=false",
]

Array = NDArray[np.float32]


def call(tool: str, *arguments: str | Path) -> str:
    command = [Path(sys.executable).with_name(tool), *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def import_model(path: Path) -> str:
    with TemporaryDirectory() as folder:
        torch = Path(folder, "torch.mlir")
        call("iree-import-onnx", path, "-o", torch)
        return call("iree-opt", torch, *TO_LINALG)


def load(text: str, flags: list[str]) -> Callable[[Array], Array]:
    module = iree.runtime.load_vm_flatbuffer(
        iree.compiler.compile_str(text, extra_args=flags), driver="local-sync"
    )
    return lambda x: np.asarray(module.main_graph(x))


def race(functions: list[Callable[[Array], Array]], x: Array, rounds: int) -> list[float]:
    least = [np.inf] * len(functions)
    for _ in range(rounds):
        for index, function in enumerate(functions):
            start = time.process_time()
            function(x)
            least[index] = min(least[index], time.process_time() - start)
    return least


def count_dot_products(text: str) -> int:
    """The `sdot` instructions in the assembly for an Arm core that has them."""
    with TemporaryDirectory() as folder:
        dump = f"--iree-hal-dump-executable-intermediates-to={folder}"
        iree.compiler.compile_str(text, extra_args=[*ARM, *TUNED, dump])
        listings = (path.read_text() for path in Path(folder).glob("*.s"))
        return sum(len(re.findall(r"^\s*sdot\b", each, re.MULTILINE)) for each in listings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--rounds", type=int, default=30)
    arguments = parser.parse_args()
    for name in arguments.models:
        x = np.load(arguments.folder / f"{name}.inputs.npy")[:1]
        given = import_model(arguments.folder / f"{name}.qat.onnx")
        repaired = qfuse.optimize_linalg(given)
        functions = [load(text, [*HOST, *TUNED]) for text in (given, repaired)]
        before, after = race(functions, x, arguments.rounds)
        wanted, actual = (function(x) for function in functions)
        print(
            f"{name}: {after / before:.2f} of IREE's own time,",
            f"{np.linalg.norm(actual - wanted) / np.linalg.norm(wanted):.1%} from its result;",
            end=" ",
            flush=True,
        )
        untuned = load(repaired, HOST)(x)
        print(
            f"default flags differ by {np.abs(untuned - actual).max():.1e};",
            f"{count_dot_products(repaired)} sdot",
            flush=True,
        )


if __name__ == "__main__":
    main()
