"""Times the range search, the histogram and whole calibrations, each beside its peer.

Needs torch and nvidia-modelopt, and the folder that make_trained.py wrote.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import qfuse

CASES = Path(__file__).parent.parent / "test" / "Numerics" / "Inputs" / "histograms.json"

# Each is a whole process that reads the samples from a file.
ONNX_RUNTIME = """
import numpy, onnx, onnxruntime
graph = onnx.load(model)
outputs = {output.name for output in graph.graph.output}
graph.graph.output.extend(
    onnx.ValueInfoProto(name=node.output[0])
    for node in graph.graph.node
    if node.op_type not in ("Constant", "Identity") and node.output[0] not in outputs
)
session = onnxruntime.InferenceSession(graph.SerializeToString())
for x in numpy.load(data, mmap_mode="r"):
    session.run(None, {"input": x[None]})
"""
PROGRAMS = {
    "ONNX Runtime computing the activations": ONNX_RUNTIME,
    "qfuse.calibrate": "import qfuse; qfuse.calibrate(model, data + '.out', data)",
    "qfuse.quantize": "import qfuse\n"
    "qfuse.quantize(model, data + '.out', data, calibrator='entropy')",
}


def best(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def time_search() -> None:
    import torch

    # ModelOpt 0.49 decorates an unrelated function with this, which torch 2.16 has dropped.
    torch.jit.script = getattr(torch.jit, "script", lambda function: function)
    from modelopt.torch.quantization.calib.histogram import _compute_amax_entropy

    ours = theirs = 0.0
    for case in json.loads(CASES.read_text())["cases"]:
        counts, limit = np.array(case["hist"]), case["max"]
        edges = np.linspace(0, limit, len(counts) + 1)
        ours += best(lambda c=counts, m=limit: qfuse.search_range(c, m, "entropy"), 50)
        theirs += best(lambda c=counts, e=edges: _compute_amax_entropy(c, e, 8, False), 1)
    print(f"Entropy search: {theirs / ours:.0f} times ModelOpt's speed ({ours / 8 * 1e3:.2f} ms)")


def time_histogram() -> None:
    import torch

    torch.set_num_threads(1)
    normal = torch.randn(10_000_000)
    for name, x in ("|normal|", normal.abs()), ("Relu(normal)", normal.relu()):
        limit = float(x.max())
        ours = best(lambda x=x: qfuse.Histogram().add(x.numpy()), 20)
        theirs = best(lambda x=x, limit=limit: torch.histc(x, 2048, 0, limit), 20)
        speed = x.numpy().nbytes / ours / 1e9
        print(f"Histogram of {name}: {theirs / ours:.1f} times torch.histc's ({speed:.1f} GB/s)")


def run(program: str, model: Path, data: Path) -> tuple[float, float]:
    """Seconds and peak megabytes. The peak that wait4 gives would include this process's."""
    script = f"import sys; model, data = sys.argv[1:]\n{program}\n"
    script += "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", script, model, data])
    return time.perf_counter() - start, int(peak) * 1024 / 1e6


def time_calibration(model: Path) -> None:
    images = np.load(model.with_suffix(".evaluation.npy"))
    print(f"| Images | Program, on {os.cpu_count()} cores | Time over ONNX Runtime's | Peak MB |")
    with TemporaryDirectory() as scratch:
        for count in 32, 1000:
            data = Path(scratch, "x.npy")
            np.save(data, images[np.arange(count) % len(images)])
            # The programs take turns, and each gets the best of its three runs.
            runs = np.array([[run(p, model, data) for p in PROGRAMS.values()] for _ in range(3)])
            seconds, peaks = runs[..., 0].min(0), runs[..., 1].max(0)
            for name, ratio, peak in zip(PROGRAMS, seconds / seconds[0], peaks, strict=True):
                print(f"| {count} | {name} | {ratio:.2f} | {peak:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, nargs="?", help="resnet18.onnx of make_trained.py")
    model = parser.parse_args().model
    if model:
        time_calibration(model)
    else:
        time_search()
        time_histogram()


if __name__ == "__main__":
    main()
