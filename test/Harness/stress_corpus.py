"""Write the stress corpus for `qfuse optimize IN.onnx -o OUT.onnx`.

ok/     awkward files that must be accepted and keep their results
bad/    mistakes that must be refused; expect.json lists, per file, words of which
        the message must hold one (lower-case it and remove the input path first)
scale/  large graphs for time and memory

The output is the same on every run. Needs numpy and onnx (written against 1.21).
"""

import argparse
import io
import json
import pickle
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

SEED = 0
FLOAT = TensorProto.FLOAT
Shape = Sequence[int | str | None]
Case = tuple[str, ModelProto]
Refusal = tuple[str, ModelProto | bytes, list[str]]


class Builder:
    """Collects nodes and initializers; each method returns the new tensor's name."""

    def __init__(self, opset: int = 17, dtype: type = np.float32) -> None:
        self.opset, self.dtype = opset, np.dtype(dtype)
        self.rng = np.random.default_rng(SEED)
        self.nodes: list[NodeProto] = []
        self.tensors: list[TensorProto] = []

    def const(self, value: Any, name: str = "", dtype: type | None = None) -> str:
        name = name or f"c{len(self.tensors)}"
        self.tensors.append(numpy_helper.from_array(np.asarray(value, dtype or self.dtype), name))
        return name

    def op(self, kind: str, *inputs: str, out: str = "", **attrs: Any) -> str:
        out = out or f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [out], f"n_{out}", **attrs))
        return out

    def qdq(self, x: str, tag: str = "", scale: float = 0) -> str:
        tag = tag or f"a{len(self.nodes)}"
        s = self.const(scale or self.rng.uniform(0.03, 0.05), f"{tag}_s")
        z = self.const(0, f"{tag}_z", np.int8)
        q = self.op("QuantizeLinear", x, s, z, out=f"{tag}_q")
        return self.op("DequantizeLinear", q, s, z, out=f"{tag}_dq")

    def qconv(self, x: str, cin: int, cout: int, rank: int = 2, tag: str = "") -> str:
        """A pointwise Conv with int8 weights, per-channel where the opset has that."""
        tag = tag or f"w{len(self.nodes)}"
        shape = (cout,) if self.opset >= 13 else ()
        axis: dict[str, Any] = {"axis": 0} if shape else {}
        w = self.const(self.rng.integers(-127, 128, (cout, cin) + (1,) * rank), tag, np.int8)
        s = self.const(self.rng.uniform(0.01, 0.015, shape) / cin**0.5, f"{tag}_s")
        z = self.const(np.zeros(shape), f"{tag}_z", np.int8)
        return self.op("Conv", x, self.op("DequantizeLinear", w, s, z, out=f"{tag}_dq", **axis))

    def model(self, x: Shape, y: Shape) -> ModelProto:
        """Close the graph: its input is `x` and its last node now produces `y`."""
        self.nodes[-1].output[0] = "y"
        kind = helper.np_dtype_to_tensor_dtype(self.dtype)
        ends = [[helper.make_tensor_value_info(n, kind, s)] for n, s in (("x", x), ("y", y))]
        graph = helper.make_graph(self.nodes, "g", ends[0], ends[1], self.tensors)
        opsets = [helper.make_opsetid("", self.opset)]
        version = max(4, helper.find_min_ir_version_for(opsets))
        return helper.make_model(graph, opset_imports=opsets, ir_version=version)


def base(
    opset: int = 17, dtype: type = np.float32, shape: Shape = (1, 3, 8, 8), **pad: Any
) -> ModelProto:
    """Conv, BN, Relu, MaxPool; from opset 10 on also Q, DQ and an int8-weight Conv."""
    b, rank = Builder(opset, dtype), len(shape) - 2
    w = b.const(b.rng.normal(0, 0.2, (4, 3) + (3,) * rank), "w")
    bias = b.const(b.rng.normal(0, 0.2, 4), "b")
    t = b.op("Conv", "x", w, bias, out="conv", **(pad or {"pads": [1] * 2 * rank}))
    stats = [b.const(b.rng.uniform(0.5, 1.5, 4), n) for n in ("gamma", "beta", "mean", "var")]
    t = b.op("Relu", b.op("BatchNormalization", t, *stats, out="bn"), out="relu")
    t = b.op("MaxPool", t, out="pool", kernel_shape=[2] * rank, strides=[2] * rank)
    if opset >= 10:
        b.qconv(b.qdq(t, "act"), 4, 4, rank, "w2")
    shrink = 2 * pad.get("strides", [1])[0]
    return b.model(
        shape, [shape[0], 4, *(d // shrink if isinstance(d, int) else None for d in shape[2:])]
    )


def tensor(m: ModelProto, name: str) -> TensorProto:
    return next(t for t in m.graph.initializer if t.name == name)


def producer(m: ModelProto, name: str) -> NodeProto:
    return next(n for n in m.graph.node if name in n.output)


def info(name: str, shape: Shape, kind: int = FLOAT) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, shape)


def with_values(**values: Any) -> ModelProto:
    """The base model with some initializers replaced; their types stay."""
    m = base()
    for name, value in values.items():
        dtype = helper.tensor_dtype_to_np_dtype(tensor(m, name).data_type)
        tensor(m, name).CopyFrom(numpy_helper.from_array(np.asarray(value, dtype), name))
    return m


def with_external(location: str) -> tuple[ModelProto, bytes]:
    """The base model with both weights moved to `location`, and that file's bytes."""
    m, blob = base(), b""
    for t in (tensor(m, "w2"), tensor(m, "w")):
        onnx.external_data_helper.set_external_data(t, location, len(blob), len(t.raw_data))
        blob += t.raw_data
        t.ClearField("raw_data")
    return m, blob


def with_branches(depth: int) -> bytes:
    """The base model plus nested Ifs, spliced as bytes because protobuf limits nesting."""

    def field(number: int, body: bytes) -> bytes:
        head, size = bytearray([number << 3 | 2]), len(body)
        while size > 127:
            head.append(size & 127 | 128)
            size >>= 7
        return bytes([*head, size]) + body

    def branch(out: str, *nodes: NodeProto) -> onnx.GraphProto:
        return helper.make_graph(nodes, out, [], [info(out, [1, 4, 4, 4])])

    m = base()
    m.graph.input.append(info("flag", [], TensorProto.BOOL))
    m.graph.output.append(info(f"if{depth}", [1, 4, 4, 4]))
    then = onnx.AttributeProto(
        name="then_branch", type=onnx.AttributeProto.GRAPH
    ).SerializeToString()
    node = helper.make_node("Neg", ["pool"], ["if0"]).SerializeToString()
    for i in range(1, depth + 1):
        inner = branch(f"if{i - 1}").SerializeToString() + field(1, node)
        other = branch(f"else{i}", helper.make_node("Abs", ["pool"], [f"else{i}"]))
        node = helper.make_node("If", ["flag"], [f"if{i}"], else_branch=other).SerializeToString()
        node += field(5, then + field(6, inner))
    graph = m.graph.SerializeToString() + field(1, node)
    m.ClearField("graph")
    return m.SerializeToString() + field(7, graph)


def ok_cases(folder: Path) -> Iterator[Case]:
    for opset in (9, 11, 13, 17, 21, 23):
        yield f"opset{opset}", onnx.shape_inference.infer_shapes(base(opset))
    yield "no_value_info", base()
    yield "fp16", base(21, np.float16)
    yield "conv1d", base(shape=(1, 3, 8))
    yield "conv3d", base(shape=(1, 3, 4, 4, 4))
    yield "same_upper", base(auto_pad="SAME_UPPER", strides=[2, 2])
    yield "dynamic_batch", base(shape=("N", 3, 8, 8))
    yield "dynamic_hw", base(shape=("N", 3, "H", None))
    yield "zero_size_batch", base(shape=(0, 3, 8, 8))
    yield "scale_one_element", with_values(act_s=[0.04], act_z=[0])
    yield "scale_rank_mixed", with_values(act_s=[0.04])
    # ONNX does not restrict the sign. Under a negative scale Q and MaxPool do not commute.
    yield "scale_negative", with_values(act_s=-0.04)
    yield "scale_zero_channel", with_values(w2_s=[0.01, 0, 0.01, 0.01])
    yield "scale_zero_tensor", with_values(act_s=0)
    yield "subgraph_reads_outer", onnx.load_from_string(with_branches(3))

    m, blob = with_external("external_data.bin")
    (folder / "external_data.bin").write_bytes(blob)
    yield "external_data", m

    m = base()
    for t in m.graph.initializer:
        t.CopyFrom(
            helper.make_tensor(
                t.name, t.data_type, t.dims, numpy_helper.to_array(t).ravel().tolist()
            )
        )
    yield "typed_fields", m

    m = base()
    for t in m.graph.initializer:
        m.graph.node.insert(0, helper.make_node("Constant", [], [t.name], value=t))
    m.graph.ClearField("initializer")
    yield "constant_nodes", m

    # From IR version 4 on, a caller may override such an initializer.
    for name, m, version in (("ir3", base(8), 3), ("overridable", base(), 8)):
        m.ir_version = version
        m.graph.input.extend(info(t.name, t.dims, t.data_type) for t in m.graph.initializer)
        yield f"initializer_inputs_{name}", m

    m = base()
    for out in ("conv", "act_q", "act_dq"):
        producer(m, out).input[2] = ""
    clip = producer(m, "relu")
    clip.op_type = "Clip"
    clip.input.extend(["", "six"])
    m.graph.initializer.append(helper.make_tensor("six", FLOAT, [], [6]))
    yield "empty_optional_inputs", m

    # ONNX forbids duplicate node names and ONNX Runtime rejects them; renaming is the repair.
    for name, label in (("unnamed_nodes", ""), ("duplicate_node_names", "layer")):
        m = base()
        for n in m.graph.node:
            n.name = label
        yield name, m

    m = base()
    odd = {
        "x": "input:0",
        "w": "../a b/w",
        "conv": "/stem/Conv_output_0",
        "bn": '"it\'s"\\%0\n',
        "relu": "123",
    }
    odd |= {"pool": "<script>alert(1)</script>", "gamma": "a.b", "beta": "a_b", "y": "输出 é🙂"}
    for n in m.graph.node:
        n.input[:] = [odd.get(v, v) for v in n.input]
        n.output[:] = [odd.get(v, v) for v in n.output]
        n.name = n.output[0]
    named: list[Any] = [*m.graph.input, *m.graph.output, *m.graph.initializer]
    for v in named:
        v.name = odd.get(v.name, v.name)
    yield "odd_names", m

    m = base()
    m.graph.node.reverse()
    yield "unsorted_nodes", m

    m = base()
    m.graph.initializer.append(helper.make_tensor("spare", FLOAT, [2], [1, 2]))
    m.graph.input.append(info("ignored", [2]))
    yield "unused_values", m

    for name, output in {
        "output_is_input": info("x", [1, 3, 8, 8]),
        "output_is_initializer": info("w", [4, 3, 3, 3]),
        "output_twice": info("y", [1, 4, 4, 4]),
        "output_between_conv_and_bn": info("conv", [1, 4, 8, 8]),
    }.items():
        m = base()
        m.graph.output.append(output)
        yield name, m

    m = base()
    m.graph.initializer.append(helper.make_tensor("none", FLOAT, [1, 0, 8, 8], []))
    m.graph.node.insert(3, helper.make_node("Concat", ["relu", "none"], ["joined"], axis=1))
    producer(m, "pool").input[0] = "joined"
    yield "zero_size_concat", m

    for name, domain in (("local_function", "local"), ("custom_domain", "com.example")):
        m = base()
        if domain == "local":
            body = [helper.make_node("Relu", ["i"], ["o"])]
            m.functions.append(
                helper.make_function(domain, "Act", ["i"], ["o"], body, m.opset_import)
            )
        m.opset_import.append(helper.make_opsetid(domain, 1))
        producer(m, "relu").MergeFrom(NodeProto(op_type="Act", domain=domain))
        yield name, m

    m = base(21)
    helper.set_model_props(m, {"names": "{0: 'cat', 1: '猫'}", "stride": "32"})
    m.doc_string, m.graph.doc_string, m.model_version = "model\ntext", "graph text", 7
    producer(m, "y").doc_string = "node text"
    producer(m, "y").metadata_props.add(key="scope", value="head")
    yield "metadata", m


def bad_cases(folder: Path) -> Iterator[Refusal]:
    whole = base().SerializeToString()
    yield "empty", b"", ["empty", "0 bytes", "no graph", "have a graph"]
    yield "truncated", whole[: len(whole) // 2], ["truncated", "incomplete", "corrupt"]
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 46000000\n"
    yield "lfs_pointer", pointer.encode(), ["lfs"]
    yield (
        "error_page",
        b"<!DOCTYPE html>\n<html><body>404 Not Found</body></html>\n",
        ["html", "web page"],
    )

    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as z:
        z.writestr(zipfile.ZipInfo("archive/data.pkl"), pickle.dumps({}, protocol=2))
        z.writestr(zipfile.ZipInfo("archive/version"), "3\n")
    yield "renamed_checkpoint", archive.getvalue(), ["pytorch", "zip"]

    yield "external_missing", with_external("w0.bin")[0], ["w0.bin"]
    m, blob = with_external("w1.bin")
    (folder / "w1.bin").write_bytes(blob[:100])
    yield "external_short", m, ["short", "truncated", "exceeds", "out of bounds"]
    # The target holds valid weights, so a reader that follows the path succeeds and is caught.
    (folder.parent / "w2.bin").write_bytes(blob)
    yield "external_parent_folder", with_external("../w2.bin")[0], ["outside", "escapes"]

    for name, source, words in (
        ("cycle", "relu", ["cycle", "cyclic"]),
        ("undefined_input", "ghost", ["ghost"]),
    ):
        m = base()
        producer(m, "conv").input[0] = source
        yield name, m, words

    m = base()
    tensor(m, "w").raw_data = tensor(m, "w").raw_data[:100]
    yield "raw_data_short", m, ["raw_data", "bytes"]
    for name, dims, words in (
        ("dims_overflow", [4, 3, 2**32, 2**32], ["overflow", "too large"]),
        ("dims_terabytes", [4, 3, 2**19, 2**19], ["too large", "raw_data", "bytes"]),
        ("dims_negative", [4, 3, -3, -3], ["negative", "-3"]),
    ):
        m = base(auto_pad="SAME_UPPER")
        tensor(m, "w").dims[:] = dims
        yield name, m, words

    yield "scale_nan", with_values(act_s=np.nan), ["nan", "finite"]
    yield "scale_wrong_length", with_values(w2_s=[0.01] * 3, w2_z=[0] * 3), ["scale"]
    m = base()
    producer(m, "w2_dq").attribute[0].i = 7
    yield "axis_out_of_range", m, ["axis"]
    m = with_values(**{n: [1] * 5 for n in ("gamma", "beta", "mean", "var")})
    yield "bn_wrong_length", m, ["channel", "mismatch"]
    yield "subgraphs_500_deep", with_branches(500), ["nest", "depth", "deep", "recursion"]


def scale_cases(sizes: Sequence[int] = (1_000, 10_000, 100_000)) -> Iterator[Case]:
    for size in sizes:
        b = Builder()
        t = b.qdq("x")
        while len(b.nodes) < size:  # 18 nodes a block
            inner = b.qdq(b.op("Relu", b.qconv(t, 4, 4)))
            summed = b.qdq(b.op("Relu", b.op("Add", b.qconv(inner, 4, 4), t)))
            pooled = b.op("MaxPool", summed, kernel_shape=[3, 3], pads=[1] * 4)
            mixed = b.qconv(b.op("Concat", pooled, inner, axis=1), 8, 4)
            t = b.qdq(
                b.op("Add", mixed, b.const(b.rng.normal(size=(4, 4))))
            )  # or the signal fades to 0
        yield f"blocks_{size}", b.model([1, 4, 4, 4], [1, 4, 4, 4])

    b = Builder()
    t, shape = b.qdq("x", scale=0.04), b.const([1, 64, 2, 8], dtype=np.int64)
    while len(b.nodes) < 10_000:
        t = b.op("Transpose", b.op("Reshape", t, shape), perm=[0, 1, 3, 2])
        t = b.op("MaxPool", t, kernel_shape=[2, 2], pads=[0, 0, 1, 1])
    b.qdq(t, scale=0.04)
    yield "chain_10000", b.model([1, 64, 4, 4], [1, 64, 8, 2])

    b = Builder()
    t = b.qdq("x")
    for channels in range(4, 504):
        t = b.qdq(b.op("Concat", t, b.qdq(b.op("Relu", b.qconv(t, channels, 1))), axis=1))
    yield "dense_500", b.model([1, 4, 4, 4], [1, 504, 4, 4])

    b = Builder()
    t = b.qdq("x")
    b.op("Concat", *(b.qdq(b.qconv(t, 4, 1)) for _ in range(5_000)), axis=1)
    yield "fanout_5000", b.model([1, 4, 4, 4], [1, 5_000, 4, 4])


def write(folder: Path, name: str, content: ModelProto | bytes) -> None:
    data = content if isinstance(content, bytes) else content.SerializeToString()
    (folder / f"{name}.onnx").write_bytes(data)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("out_dir", type=Path)
    root = parser.parse_args().out_dir
    ok, bad, scale = root / "ok", root / "bad", root / "scale"
    for folder in (ok, bad, scale):
        folder.mkdir(parents=True, exist_ok=True)
    for folder, cases in ((ok, ok_cases(ok)), (scale, scale_cases())):
        for name, model in cases:
            write(folder, name, model)
    expect = {}
    for name, content, words in bad_cases(bad):
        write(bad, name, content)
        expect[f"{name}.onnx"] = words
    (bad / "expect.json").write_text(json.dumps(expect, indent=2) + "\n")


if __name__ == "__main__":
    main()
