"""One decoding step of an int4 language model with a key-value cache, on the simulator.

    python benchmarks/decode_step.py FOLDER [--model HuggingFaceTB/SmolLM2-135M-Instruct]

It needs the package `transformers`. The model is exported for any number of new and cached tokens,
quantized for `cuda`, and compiled for one new token. ONNX Runtime fills the cache from a prompt.
"""

import argparse
import json
import warnings
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
import torch
from numpy.typing import NDArray
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import qfuse

PROMPTS = [
    "The largest city and the capital of France is",
    "Water boils at one hundred degrees",
    "To print a line in Python, call the function named",
    "Monday, Tuesday, Wednesday, Thursday, Friday,",
]
CACHED, WINDOW, WINDOWS = 32, 256, 8
Feed = dict[str, NDArray[Any]]


class Step(torch.nn.Module):
    """Takes and returns the cache as the keys and then the values of each layer."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        tokens, positions, mask, *past = inputs
        cache = DynamicCache(zip(past[::2], past[1::2], strict=True))
        result = self.network(
            tokens, attention_mask=mask, position_ids=positions, past_key_values=cache
        )
        return result.logits, *(each for own in cache.layers for each in (own.keys, own.values))


def make_feed(config: Any, tokens: list[int], padding: int) -> Feed:
    """A first call. Its cache holds `padding` tokens that the mask hides."""
    count = len(tokens)
    hidden = np.arange(-padding, count) > np.arange(count)[:, None]
    hidden[:, :padding] = True
    empty = np.zeros((1, config.num_key_value_heads, padding, config.head_dim), np.float32)
    return {
        "tokens": np.array([tokens], np.int64),
        "positions": np.arange(count, dtype=np.int64)[None],
        "mask": np.where(hidden, -1e4, 0).astype(np.float32)[None, None],
    } | {f"past{i}": empty for i in range(2 * config.num_hidden_layers)}


def export(network: Any, path: Path) -> None:
    feed = make_feed(network.config, [1, 2, 3], 2)
    pasts = list(feed)[3:]
    outputs = ["logits", *(name.replace("past", "present") for name in pasts)]
    axes = {"tokens": {1: "new"}, "positions": {1: "new"}, "mask": {2: "new", 3: "all"}}
    axes |= {"logits": {1: "new"}} | {name: {2: "cached"} for name in pasts}
    warnings.simplefilter("ignore")
    torch.onnx.export(
        Step(network),
        tuple(map(torch.from_numpy, feed.values())),
        path,
        dynamo=False,
        opset_version=17,
        input_names=list(feed),
        output_names=outputs,
        dynamic_axes=axes | {name: {2: "all"} for name in outputs[1:]},
    )


def prefill(session: ort.InferenceSession, config: Any, tokens: list[int]) -> Feed:
    """The inputs of the step for the last of `tokens`."""
    padding = CACHED + 1 - len(tokens)
    whole = make_feed(config, tokens, padding)
    _, *presents = session.run(None, make_feed(config, tokens[:-1], padding))
    last = {name: whole[name][:, -1:] for name in ("tokens", "positions")}
    last["mask"] = whole["mask"][:, :, -1:]
    return last | {f"past{i}": present for i, present in enumerate(presents)}


def find_packed_bytes(path: Path) -> dict[str, int]:
    """By product, the bytes in the file of its int4 codes and their scales."""
    graph = onnx.load(path).graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    weights = {
        node.output[0]: sum(len(stored[name].raw_data) for name in node.input)
        for node in graph.node
        if node.op_type == "DequantizeLinear"
        and node.input[0] in stored
        and stored[node.input[0]].data_type in (onnx.TensorProto.INT4, onnx.TensorProto.UINT4)
    }
    return {
        node.name: weights[node.input[1]]
        for node in graph.node
        if node.op_type == "MatMul" and node.input[1] in weights
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the files, which are made once")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    args = parser.parse_args()
    args.folder.mkdir(exist_ok=True)
    floats, int4, engine, profile = (
        args.folder / name for name in ("float.onnx", "int4.onnx", "step.qfx", "profile.json")
    )
    tokenizer = AutoTokenizer.from_pretrained(args.model)
    network = AutoModelForCausalLM.from_pretrained(
        args.model, dtype=torch.float32, attn_implementation="eager"
    )
    config = network.config
    if not int4.exists():
        export(network, floats)
        text = tokenizer(topics["specialnames"]).input_ids
        data = [make_feed(config, text[i * WINDOW :][:WINDOW], 1) for i in range(WINDOWS)]
        qfuse.quantize(floats, int4, data, target="cuda", weights="int4")

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session, packed = ort.InferenceSession(int4, options), find_packed_bytes(int4)
    feeds = [prefill(session, config, tokenizer(prompt).input_ids) for prompt in PROMPTS]
    for float16 in False, True:
        shapes = {name: array.shape for name, array in feeds[0].items()}
        report = qfuse.compile(int4, engine, input_shapes=shapes, float16=float16)
        megabytes = engine.stat().st_size / 1e6
        print(f"float16={float16}: {len(report.launches)} launches, {megabytes:.0f} MB")
        for feed in feeds:
            wanted = session.run(["logits"], feed)[0].ravel()
            found = qfuse.run(engine, feed, device="sim", profile=profile).outputs["logits"].ravel()
            error = np.linalg.norm(found - wanted) / np.linalg.norm(wanted)
            picks = [tokenizer.decode(logits.argmax()) for logits in (wanted, found)]
            print(f"  the file picks {picks[0]!r}, the engine {picks[1]!r}; error {error:.1e}")
        ratios = [
            launch["global_bytes"] / own
            for launch in json.loads(profile.read_text())["kernels"]
            if (own := sum(packed.get(name, 0) for name in launch["label"].split(", ")))
        ]
        print(
            f"  {len(packed)} int4 products in {len(ratios)} launches move {min(ratios):.2f} to",
            f"{max(ratios):.2f} times the bytes of their codes and scales",
        )


if __name__ == "__main__":
    main()
