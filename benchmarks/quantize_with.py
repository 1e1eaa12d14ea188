"""Quantizes a classifier of make_trained.py with one tool's defaults, to NAME.TOOL.onnx.

Each tool is imported only when asked for, so that each may live in an environment of its own.
"""

import argparse
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

Samples = NDArray[np.float32]


def feeds(samples: Samples) -> list[dict[str, Samples]]:
    return [{"input": x[None]} for x in samples]


def with_qfuse(model: Path, samples: Samples, output: Path, **options: str) -> None:
    import qfuse

    qfuse.quantize(model, output, data=samples, **options)


def with_onnxruntime(model: Path, samples: Samples, output: Path) -> None:
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        rest = iter(feeds(samples))

        def get_next(self) -> dict[str, Samples] | None:
            return next(self.rest, None)

    quantization.quant_pre_process(model, output, skip_symbolic_shape=True)
    quantization.quantize_static(output, output, Reader())


def with_modelopt(model: Path, samples: Samples, output: Path) -> None:
    from modelopt.onnx.quantization import quantize

    # It rewrites its input file.
    shutil.copy(model, output)
    # By default the float remainder becomes float16, which a CPU can hardly run.
    quantize(
        str(output),
        calibration_data=samples,
        calibration_eps=["cpu"],
        output_path=str(output),
        high_precision_dtype="fp32",
    )


def with_nncf(model: Path, samples: Samples, output: Path) -> None:
    import nncf

    # NNCF's manual asks for this flag on every transformer.
    kind = nncf.ModelType.TRANSFORMER if model.stem == "vit" else None
    onnx.save(
        nncf.quantize(onnx.load(model), nncf.Dataset(feeds(samples)), model_type=kind), output
    )


def with_aimet(model: Path, samples: Samples, output: Path) -> None:
    from aimet_onnx import QuantizationSimModel
    from aimet_onnx.batch_norm_fold import fold_all_batch_norms_to_weight

    loaded = onnx.load(model)
    fold_all_batch_norms_to_weight(loaded)
    simulation = QuantizationSimModel(loaded, dummy_input=feeds(samples)[0])
    simulation.compute_encodings(feeds(samples))
    onnx.save(simulation.to_onnx_qdq(), output)


TOOLS: dict[str, Callable[[Path, Samples, Path], None]] = {
    "qfuse": with_qfuse,
    **{
        f"qfuse-{name}": partial(with_qfuse, calibrator=name)
        for name in ("max", "percentile", "entropy", "tf_enhanced")
    },
    "onnxruntime": with_onnxruntime,
    "modelopt": with_modelopt,
    "nncf": with_nncf,
    "aimet": with_aimet,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", choices=TOOLS)
    parser.add_argument("model", type=Path, help="NAME.onnx")
    args = parser.parse_args()
    samples = np.load(args.model.with_suffix(".calibration.npy"))
    TOOLS[args.tool](args.model, samples, args.model.with_suffix(f".{args.tool}.onnx"))


if __name__ == "__main__":
    main()
