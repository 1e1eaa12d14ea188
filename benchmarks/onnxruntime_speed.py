"""Repairs the QAT files of make_models.py for ONNX Runtime, and times them beside its own.

Needs the folder of `make_models.py --ort-u8`. One thread; the files of a model take turns, and
each gets the least processor time of its runs. Agreement is judged with optimizations off.
"""

import argparse
import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import repeat

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray

import qfuse

sys.path.append(str(Path(__file__).parent.parent / "examples"))
from qat_network import agreement, evaluate

CNNS = ["resnet18", "resnet50", "squeezenet1_1", "mobilenet_v2", "googlenet", "yolov8n", "unet"]


def race(paths: list[Path], feed: dict[str, NDArray[np.generic]], seconds: float) -> list[float]:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    sessions = [ort.InferenceSession(path, options) for path in paths]
    best = [np.inf] * len(paths)
    end = time.process_time() + seconds
    while time.process_time() < end:
        for index, session in enumerate(sessions):
            for _ in range(3):
                start = time.process_time()
                session.run(None, feed)
                best[index] = min(best[index], time.process_time() - start)
    return best


def measure(folder: Path, name: str, scratch: Path, args: argparse.Namespace) -> float:
    floats, qat, own = (folder / f"{name}.{kind}.onnx" for kind in ("float", "qat", "ort_u8"))
    samples = np.load(folder / f"{name}.inputs.npy")
    repaired, again = scratch / "repaired.onnx", scratch / "again.onnx"
    qfuse.optimize(qat, repaired, target=args.target, data=samples)
    qfuse.optimize(own, again, target=args.target)

    mirrored = samples[:4, None, :, :, ::-1].copy()
    judged = np.s_[:, 4:] if name.startswith("yolo") else np.s_[:, :]
    truth, *found = (
        np.stack([evaluate(model, x)[0][judged] for x in mirrored])
        for model in map(onnx.load, (floats, qat, repaired))
    )
    x = mirrored[0]
    base, *times = race([own, repaired, again], {"input": x}, args.seconds)
    fast, slow = race([repaired, qat], {"input": x}, args.seconds / 8)
    cells = [f"{slow / fast:.1f}", *(f"{seconds / base:.2f}" for seconds in times)]
    cells += [f"{agreement(truth, y):.1f}" for y in found]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)
    return times[0] / base


def time_concat(scratch: Path, seconds: float) -> None:
    """Four layers with scales of their own, a concat and a layer. Times the concat's node."""
    branches = "".join(
        f"""c{n} = Conv(a, b)
            q{n} = QuantizeLinear(c{n}, s{n}, z)
            d{n} = DequantizeLinear(q{n}, s{n}, z)
        """
        for n in range(4)
    )
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
        concat (float[1, 4, 240, 320] input) => (float[1, 4, 240, 320] y)
        <float s0 = {{0.02}}, float s1 = {{0.025}}, float s2 = {{0.03}}, float s3 = {{0.035}},
         float s = {{0.04}}, float ws = {{0.001}}, uint8 z = {{128}}> {{
            xq = QuantizeLinear(input, s, z)
            a = DequantizeLinear(xq, s, z)
            b = DequantizeLinear(first, ws)
            {branches}
            all = Concat<axis = 1>(d0, d1, d2, d3)
            q = QuantizeLinear(all, s, z)
            d = DequantizeLinear(q, s, z)
            w = DequantizeLinear(last, ws)
            c = Conv(d, w)
            yq = QuantizeLinear(c, s, z)
            y = DequantizeLinear(yq, s, z)
        }}""")
    rng = np.random.default_rng(0)
    for name, shape in ("first", (128, 4, 1, 1)), ("last", (4, 512, 1, 1)):
        weights = rng.integers(-127, 128, shape, np.int8)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    given, repaired = scratch / "given.onnx", scratch / "repaired.onnx"
    onnx.save(model, given)
    qfuse.optimize(given, repaired, target="onnxruntime")

    parts = rng.integers(0, 256, (4, 240 * 320, 128), np.uint8)
    whole = np.zeros((240 * 320, 512), np.uint8)
    copy = min(repeat(lambda: np.concatenate(list(parts), 1, out=whole), number=1, repeat=50))
    for path in given, repaired:
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_profiling = True
        options.profile_file_prefix = str(scratch / "profile")
        session = ort.InferenceSession(path, options)
        end = time.process_time() + seconds / 2
        while time.process_time() < end:
            session.run(None, {"input": rng.standard_normal((1, 4, 240, 320), np.float32)})
        events = json.loads(Path(session.end_profiling()).read_text())
        spent = min(e["dur"] for e in events if "Concat" in e["args"].get("op_name", ""))
        print(f"The {path.stem} concat takes {spent / 1e6 / copy:.2f} times NumPy's copy")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=[*CNNS, "vit"])
    parser.add_argument("--target", default="onnxruntime")
    parser.add_argument("--seconds", type=float, default=8, help="of timing for each model")
    args = parser.parse_args()
    print("| Model | Speed-up | Over ort_u8 | ort_u8 repaired | QAT dB | Repaired dB |")
    with TemporaryDirectory() as scratch:
        ratios = {name: measure(args.folder, name, Path(scratch), args) for name in args.names}
        time_concat(Path(scratch), args.seconds)
    if cnns := [ratio for name, ratio in ratios.items() if name in CNNS]:
        print(f"Geometric mean over ort_u8, of the CNNs: {np.exp(np.mean(np.log(cnns))):.3f}")


if __name__ == "__main__":
    main()
