"""Times `qfuse optimize` on huge graphs, beside ONNX's checker plus shape inference.

Each figure is the best of three fresh processes, start-up included; "in process" leaves it out.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

QFUSE = "import qfuse", "qfuse.optimize(path, path + '.out', verify=False)"
ONNX = (
    "import onnx",
    "m = onnx.load(path); onnx.checker.check_model(m); onnx.shape_inference.infer_shapes(m)",
)


def measure(program: tuple[str, str], path: Path) -> tuple[float, float, float]:
    """Seconds for the process, seconds for the work alone, and peak megabytes."""
    imports, work = program
    script = f"""{imports}; import sys, time; path = sys.argv[1]; start = time.perf_counter()
{work}; print(time.perf_counter() - start)"""
    runs = []
    for _ in range(3):
        start = time.perf_counter()
        child = subprocess.Popen([sys.executable, "-c", script, path], stdout=subprocess.PIPE)
        usage = os.wait4(child.pid, 0)[2]
        seconds = time.perf_counter() - start
        runs.append((seconds, float(child.communicate()[0]), usage.ru_maxrss / 1024))
    return min(runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the scale folder of stress_corpus.py")
    folder = parser.parse_args().folder
    whole, work, _ = measure(ONNX, folder / "blocks_100000.onnx")
    print(f"ONNX on blocks_100000: {whole:.2f} s, {work:.2f} s in process")
    print("| File | Time over ONNX's | In process | Peak MB |")
    for path in sorted(folder.glob("*.onnx")):
        seconds, inner, megabytes = measure(QFUSE, path)
        print(f"| {path.stem} | {seconds / whole:.3f} | {inner / work:.3f} | {megabytes:.0f} |")


if __name__ == "__main__":
    main()
