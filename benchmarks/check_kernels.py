"""Checks every kernel family on a GPU against the reference of the tests.

    python benchmarks/check_kernels.py write FOLDER             # where qfuse is built
    python benchmarks/check_kernels.py run FOLDER --sanitize    # where the GPU is

`run` needs only NumPy and qfuse-run, in build/bin or $QFUSE_BUILD_DIR/bin.
"""

import argparse
import fnmatch
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "test" / "python"))
import kernel_runs

SANITIZERS = ["memcheck", "racecheck", "initcheck", "synccheck"]


def write(root: Path, arch: str, pattern: str) -> None:
    from kernel_cases import CASES

    for name in fnmatch.filter(CASES, pattern):
        build, options = CASES[name]
        folder = root / name.replace("/", "_")
        folder.mkdir(parents=True)
        kernel_runs.write(build(), folder, f"--arch={arch}", *options)
        (folder / "model.mlir").unlink()


def run(folder: Path, device: str, sanitizers: list[str]) -> bool:
    try:
        kernel_runs.run(folder, "--device", device)
        kernel_runs.check(folder)
        for tool in sanitizers:
            wrapper = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1"]
            kernel_runs.profile(folder, device, wrapper)
    except AssertionError as error:
        print(f"{folder.name}: FAILED\n{error}", flush=True)
        return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=["write", "run"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--arch", default="sm_80", help="to write for")
    parser.add_argument("--only", default="*", help="write the models whose names match")
    parser.add_argument("--device", choices=["gpu", "sim"], default="gpu")
    parser.add_argument("--sanitize", action="store_true", help="also run compute-sanitizer")
    arguments = parser.parse_args()
    if arguments.action == "write":
        write(arguments.folder, arguments.arch, arguments.only)
        return 0

    folders = sorted(engine.parent for engine in arguments.folder.glob("*/model.qfx"))
    sanitizers = SANITIZERS if arguments.sanitize else []
    with ThreadPoolExecutor(8) as pool:
        passed = list(pool.map(lambda folder: run(folder, arguments.device, sanitizers), folders))
    print(f"{sum(passed)} of {len(passed)} models pass on", arguments.device, *sanitizers)
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
