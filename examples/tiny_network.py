"""Writes the network of docs/tutorial.md as tiny.onnx, and an input for it as x.npy."""

import numpy as np
import onnx
import onnx.parser

GRAPH = """
tiny (float[1, 16, 16, 16] image) => (float[1, 16, 8, 8] y) {
    stem   = Conv<pads = [1, 1, 1, 1]>(image_dq, stem_w_dq)
    norm   = BatchNormalization(stem, gamma, beta, mean, variance)
    relu   = Relu(norm)
    pool   = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(relu)
    body   = Conv<pads = [1, 1, 1, 1]>(pool_dq, body_w_dq)
    sum    = Add(body, pool)
    concat = Concat<axis = 1>(pool, sum)
    y      = Conv(concat_dq, head_w_dq)
}
"""
# NAME_dq is the tensor NAME behind a Q/DQ pair with this scale.
SCALES = {
    "image": 1 / 32,
    "pool": 1 / 16,
    "concat": 1 / 8,
    "stem_w": 1 / 256,
    "body_w": 1 / 256,
    "head_w": 1 / 256,
}


def make_model() -> onnx.ModelProto:
    random = np.random.default_rng(0)
    constants = {
        "stem_w": random.normal(0, 0.1, (16, 16, 3, 3)),
        "body_w": random.normal(0, 0.1, (16, 16, 3, 3)),
        "head_w": random.normal(0, 0.1, (16, 32, 1, 1)),
        "gamma": random.uniform(0.5, 1.1, 16),
        "beta": random.normal(0, 0.2, 16),
        "mean": random.normal(0, 0.2, 16),
        "variance": random.uniform(0.8, 1.4, 16),
    } | {f"{name}_scale": np.array(scale) for name, scale in SCALES.items()}

    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + GRAPH)
    nodes = []
    for node in model.graph.node:
        for name in (name.removesuffix("_dq") for name in node.input if name.endswith("_dq")):
            grid = f"{name}_scale, zero"
            nodes.append(onnx.parser.parse_node(f"{name}_q = QuantizeLinear({name}, {grid})"))
            nodes.append(onnx.parser.parse_node(f"{name}_dq = DequantizeLinear({name}_q, {grid})"))
        nodes.append(node)
    for node in nodes:
        node.name = node.output[0]
    initializers = [onnx.numpy_helper.from_array(np.zeros((), np.int8), "zero")] + [
        onnx.numpy_helper.from_array(values.astype(np.float32), name)
        for name, values in constants.items()
    ]
    graph = onnx.helper.make_graph(
        nodes, "tiny", model.graph.input, model.graph.output, initializers
    )
    model.graph.CopyFrom(graph)
    return model


if __name__ == "__main__":
    onnx.save(make_model(), "tiny.onnx")
    np.save("x.npy", np.random.default_rng(1).standard_normal((1, 16, 16, 16), np.float32))
