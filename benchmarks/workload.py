"""Compiles and simulates the files that make_models.py wrote into a folder.

Each is compiled with its samples as `--data`, and run on an input that it was not calibrated on.
Every kernel's result is checked against the reference on the inputs that it got. The seconds
are those of compiling from statistics, ptxas included.
"""

import argparse
import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx

import qfuse

sys.path.append(str(Path(__file__).parents[1] / "examples"))
sys.path.append(str(Path(__file__).parents[1] / "test" / "Harness"))
import kernel_sass
import kernel_trace
from kernel_runs import BIN, call
from qat_network import agreement, evaluate

COLUMNS = [
    *[
        "File",
        "Arch",
        "Launches",
        "Copies",
        "File dB",
        "Engine dB",
        "Exact results",
        "Close results",
    ],
    *["Bytes used", "Bank conflicts", "Spills", "Arena over peak", "Compile s"],
]


def measure(given: Path, architectures: list[str], scratch: Path) -> None:
    name = given.name.partition(".")[0]
    samples = np.load(given.with_name(f"{name}.inputs.npy"))
    x = samples[:1, :, :, ::-1].copy()
    # A detector's boxes are so large that they would hide any error in its scores.
    judged = np.s_[:, 4:] if name.startswith("yolov8") else np.s_[:, :]
    truth, own = (
        evaluate(onnx.load(path), x)[0][judged]
        for path in (given.with_name(f"{name}.float.onnx"), given)
    )
    engine, profile, statistics = (scratch / file for file in ("m.qfx", "p.json", "s.json"))
    qfuse.calibrate(given, statistics, samples)
    lowered = kernel_trace.lower(given, scratch, statistics)

    for arch in architectures:
        start = time.perf_counter()
        report = qfuse.compile(given, engine, arch=arch, ranges=statistics)
        seconds = time.perf_counter() - start
        (y,) = qfuse.run(engine, x, device="sim", profile=profile).outputs.values()
        kernels = json.loads(profile.read_text())["kernels"]
        used, sectors, conflicts = (
            sum(kernel[key] for kernel in kernels)
            for key in ("used_bytes", "global_sectors", "bank_conflicts")
        )
        ptx = call(BIN / "qfuse-translate", "--export-ptx", f"--arch={arch}", lowered)
        spills = sum(k.local_bytes > 0 for k in kernel_sass.assemble(ptx, arch, scratch).values())
        copies = sum("copy" in launch.family for launch in report.launches)
        cells = [
            *[given.stem, arch, len(report.launches), copies],
            *(f"{agreement(truth, found):.1f}" for found in (own, y[judged])),
            *kernel_trace.check(lowered, [x], f"--arch={arch}"),
            *[f"{used / (32 * sectors):.1%}", conflicts, spills],
            *[f"{report.arena_bytes / report.live_bytes:.2f}", f"{seconds:.1f}"],
        ]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="such as models/*.qat.onnx")
    parser.add_argument("--arch", nargs="+", default=["sm_75", "sm_80"])
    args = parser.parse_args()
    print(f"| {' | '.join(COLUMNS)} |")
    with TemporaryDirectory() as scratch:
        for given in args.files:
            measure(given, args.arch, Path(scratch))


if __name__ == "__main__":
    main()
