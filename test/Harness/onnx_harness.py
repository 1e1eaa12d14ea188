"""Runs models through import and export, and judges them with ONNX Runtime."""

import atexit
import functools
import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
BUILD = Path(os.environ.get("QFUSE_BUILD_DIR", ROOT / "build"))
TOOL = BUILD / "test" / "onnx-round-trip"


@functools.cache
def _server():
    process = subprocess.Popen([TOOL], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(process.communicate)
    return process


def translate(source, target, listing="", opset=""):
    """Import `source` and export it as `target`. Returns the error messages."""
    server = _server()
    print(source, target, listing, opset, sep="\t", file=server.stdin, flush=True)
    answer = server.stdout.readline()
    if not answer:
        _server.cache_clear()
        raise AssertionError(f"{source} crashed the translator with status {server.wait()}")
    return json.loads(answer)


@dataclass
class Result:
    path: Path
    listing: str

    @functools.cached_property
    def model(self):
        return onnx.load(self.path)

    @property
    def ops(self):
        """The dialect's ops but constants, as `conv` or `opaque "Softmax"`."""
        return re.findall(
            r'= qfuse\.(?!constant|opaque "initializer")(\w+(?: "[^"]*")?)', self.listing
        )

    @property
    def op_types(self):
        return [node.op_type for node in self.model.graph.node]


def round_trip(source, folder):
    """Translate a path or a model, and check that translating the result changes no byte."""
    if isinstance(source, onnx.ModelProto):
        (folder / "source.onnx").unlink(missing_ok=True)
        (folder / "source.onnx").write_bytes(source.SerializeToString())
        source = folder / "source.onnx"
    first, second, listing = (folder / name for name in ("first.onnx", "second.onnx", "ir.txt"))
    for path in (first, second, listing):
        path.unlink(missing_ok=True)  # replacing a file waits for the disk
    assert translate(source, first, listing) == []
    assert translate(first, second) == []
    assert first.read_bytes() == second.read_bytes()
    return Result(first, listing.read_text())


def parse(graph, opset=17, microsoft=False, **constants):
    """A model from ONNX's text syntax, with the given arrays as initializers."""
    imports = f'"" : {opset}' + (', "com.microsoft" : 1' if microsoft else "")
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> g {graph}")
    for name, value in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    for node in model.graph.node:
        node.name = node.name or f"make_{node.output[0]}"
    return model


def load(model):
    """A session for a path or a model, with ONNX Runtime's own rewrites off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def make_inputs(session, seed=0, extent=2):
    """Random values for each input that has no default. Unknown extents become `extent`."""
    rng = np.random.default_rng(seed)
    inputs = {}
    for info in session.get_inputs():
        shape = [d if isinstance(d, int) else extent for d in info.shape]
        kind = info.type.removeprefix("tensor(").removesuffix(")")
        dtype = np.dtype("float32" if kind == "float" else kind)
        if dtype.kind in "iu":
            values = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, endpoint=True)
        else:
            values = rng.normal(size=shape) > 0 if dtype.kind == "b" else rng.normal(size=shape)
        inputs[info.name] = np.asarray(values).astype(dtype)
    return inputs


def assert_same_bits(original, written, seeds=(0,), extent=2):
    """Both models have the same interface and give the same results."""
    before, after = load(original), load(written)
    for part in ("get_inputs", "get_overridable_initializers", "get_outputs"):
        ours, theirs = ([(v.name, v.type) for v in getattr(s, part)()] for s in (after, before))
        assert ours == theirs
    for seed in seeds:
        inputs = make_inputs(before, seed, extent)
        for ours, theirs in zip(after.run(None, inputs), before.run(None, inputs), strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)


def check(model, folder, **options):
    """Round-trip a model, which must stay valid and give the same bits."""
    result = round_trip(model, folder)
    onnx.checker.check_model(result.model, full_check=True)
    assert_same_bits(model, result.path, **options)
    return result
