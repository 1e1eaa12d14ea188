"""Quantizes Xenova/all-MiniLM-L6-v2, and compares its sentence embeddings with the float ones.

The sentences are those of Python's own reference, alternately for calibration and evaluation.
Needs huggingface_hub and tokenizers.
"""

import re
from pathlib import Path
from pydoc_data.topics import topics
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime as ort
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import qfuse

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
Feed = dict[str, NDArray[np.int64]]


def make_batches(count: int, size: int = 8) -> list[Feed]:
    text = " ".join(" ".join(topics.values()).split())
    sentences = list(dict.fromkeys(re.findall(r"[A-Z][a-z ,]{40,200}\.", text)))
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    batches = [tokenizer.encode_batch(sentences[i::count][:size]) for i in range(count)]
    return [
        {name: np.array([getattr(row, field) for row in batch]) for name, field in fields.items()}
        for batch in batches
    ]


def embed(model: Path, batches: list[Feed]) -> NDArray[np.float32]:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(model, options)
    sums = np.concatenate(
        [
            (session.run(None, feed)[0] * feed["attention_mask"][..., None]).sum(1)
            for feed in batches
        ]
    )
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def main() -> None:
    model, batches = Path(hf_hub_download(REPOSITORY, "onnx/model.onnx")), make_batches(32)
    with TemporaryDirectory() as scratch:
        output = Path(scratch, "int8.onnx")
        counts = qfuse.quantize(model, output, batches[::2]).after
        cosines = (embed(model, batches[1::2]) * embed(output, batches[1::2])).sum(1)
    print(f"{counts.anchors - counts.float_anchors} of {counts.anchors} MatMuls in int8")
    print(f"{len(cosines)} cosines: mean {cosines.mean():.4f}, least {cosines.min():.4f}")


if __name__ == "__main__":
    main()
