"""Lists the tensors that aimet-onnx and qfuse quantize differently under the same configs.

It also has AIMET write encodings in each format, and checks that qfuse puts their grids
into a model. Needs aimet-onnx, and the float files of make_models.py.
"""

import argparse
import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from aimet_onnx import QuantizationSimModel
from aimet_onnx.batch_norm_fold import fold_all_batch_norms_to_weight

import qfuse


def quantized_by_qfuse(model: Path, report: qfuse.Report) -> set[str]:
    weights = {node.output[0]: node.input[1:2] for node in onnx.load(model).graph.node}
    biases = {node.output[0]: node.input[2:3] for node in onnx.load(model).graph.node}
    names = set()
    for edit in report.edits:
        subject = edit.id.partition(":")[2]
        found = {"quantize-layer": weights.get(subject), "quantize-bias": biases.get(subject)}
        names.update([subject] if edit.rule == "quantize-tensor" else found.get(edit.rule) or [])
    return names


def check_encodings(simulation: QuantizationSimModel, model: Path, config: Path) -> str:
    """The share of the scales in qfuse's file that are AIMET's, for each format."""
    theirs = {
        np.float32(encoding.delta)
        for quantizer in simulation.qc_quantize_op_dict.values()
        if quantizer.enabled
        for encoding in quantizer.get_encodings()
    }
    shares = []
    for version in "0.6.1", "1.0.0", "2.0.0":
        simulation.export(str(model.parent), "e", export_model=False, encoding_version=version)
        output = model.with_name("out.onnx")
        qfuse.quantize(model, output, config=config, ranges=model.with_name("e.encodings"))
        graph = onnx.load(output).graph
        values = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
        ours = [
            scale
            for node in graph.node
            if node.op_type == "DequantizeLinear" and values[node.input[2]].dtype != np.int32
            for scale in values[node.input[1]].ravel()
        ]
        shares.append(f"{np.mean([scale in theirs for scale in ours]):.0%}")
    return " ".join(shares)


def compare(source: Path, configs: list[Path], scratch: Path) -> None:
    x = np.load(source.with_name(source.name.replace("float.onnx", "inputs.npy")))[:2]
    # Both tools get the file as AIMET's manual has it prepared, so that names agree.
    folded = onnx.load(source)
    fold_all_batch_norms_to_weight(folded)
    onnx.save(folded, model := scratch / "folded.onnx")
    qfuse.calibrate(model, scratch / "s.json", x)
    for config in configs:
        report = qfuse.quantize(model, scratch / "q.onnx", ranges=scratch / "s.json", config=config)
        ours = quantized_by_qfuse(model, report)
        try:
            simulation = QuantizationSimModel(onnx.load(model), config_file=str(config))
        except (AssertionError, KeyError) as error:
            print(f"{source.name} {config.name}: AIMET refuses it: {error!r}")
            continue
        simulation.compute_encodings([{"input": sample[None]} for sample in x])
        theirs = {name for name, q in simulation.qc_quantize_op_dict.items() if q.enabled}
        print(
            f"{source.name} {config.name}: {len(ours & theirs)} in both; "
            f"only AIMET {sorted(theirs - ours)}; only qfuse {sorted(ours - theirs)}; "
            f"scales from encodings {check_encodings(simulation, model, config)}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", type=Path, help="a folder of AIMET configs")
    parser.add_argument("models", type=Path, nargs="+", help="NAME.float.onnx")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    for model in args.models:
        with TemporaryDirectory() as scratch:
            compare(model, sorted(args.configs.glob("*.json")), Path(scratch))


if __name__ == "__main__":
    main()
