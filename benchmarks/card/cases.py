"""The seeded models of the kernel tests, on any device.

As a program it runs the given folders, so that compute-sanitizer has one process to watch.
"""

import sys
from pathlib import Path

import numpy as np

import kernel_runs
import qfuse
from kernel_cases import CASES

from .context import hold_context

SANITIZERS = "memcheck", "racecheck", "synccheck", "initcheck"


def write_case(name: str, arch: str, folder: Path) -> None:
    build, options = CASES[name]
    folder.mkdir(parents=True, exist_ok=True)
    kernel_runs.write(build(), folder, f"--arch={arch}", *options, *kernel_runs.find_ptxas())


def check_case(folder: Path, device: str) -> None:
    if device == "gpu":
        hold_context()
    inputs = {path.stem: np.load(path) for path in folder.glob("*.npy")}
    qfuse.run(folder / "model.qfx", inputs, folder / "actual.npz", device=device)
    kernel_runs.check(folder)


def sanitize(tool: str, folders: list[Path]) -> None:
    program = sys.executable, "-m", __name__, *folders
    kernel_runs.call("compute-sanitizer", f"--tool={tool}", "--error-exitcode=1", *program)


if __name__ == "__main__":
    hold_context()
    for argument in sys.argv[1:]:
        case = Path(argument)
        qfuse.run(
            case / "model.qfx", {x.stem: np.load(x) for x in case.glob("*.npy")}, device="gpu"
        )
