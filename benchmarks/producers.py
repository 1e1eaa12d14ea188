"""Has other toolkits quantize two small networks, and repairs, explains and compiles their files.

Needs the toolkits that are named: nvidia-modelopt, torchao with onnxscript, brevitas with
onnxoptimizer, nncf, aimet-onnx. Each cell is the error against the toolkit's file, in ONNX Runtime
with its defaults or on the simulator. The last column says whether `explain` counts the float
layers that the runtime really has, before and after repair.
"""

import argparse
import json
import sys
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

import qfuse

sys.path.append(str(Path(__file__).parents[1] / "test" / "Harness"))
sys.path.append(str(Path(__file__).parents[1] / "examples"))
from onnx_harness import load
from runtime_harness import Optimized, load_as_user, relative_error


class Cnn(nn.Module):
    shape = 3, 32, 32

    def __init__(self, conv: Callable[..., nn.Module], linear: Callable[..., nn.Module]) -> None:
        super().__init__()

        def layer(before: int, after: int, side: int) -> nn.Module:
            convolution = conv(before, after, side, padding=side // 2, bias=False)
            return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU())

        self.stem, self.body = layer(3, 16, 3), layer(16, 16, 3)
        self.left, self.right, self.mix = layer(16, 8, 1), layer(16, 8, 3), layer(16, 32, 1)
        self.head = linear(32, 10)

    def forward(self, x: Tensor) -> Tensor:
        x = nn.functional.max_pool2d(self.stem(x), 2)
        x = x + self.body(x)
        x = self.mix(torch.cat([self.left(x), self.right(x)], 1))
        return self.head(nn.functional.adaptive_avg_pool2d(x, 1).flatten(1))


class Transformer(nn.Module):
    shape = 16, 64

    def __init__(self, conv: Callable[..., nn.Module], linear: Callable[..., nn.Module]) -> None:
        super().__init__()
        self.norms = nn.ModuleList([nn.LayerNorm(64), nn.LayerNorm(64)])
        self.q, self.k, self.v, self.out = (linear(64, 64) for _ in range(4))
        self.up, self.down = linear(64, 128), linear(128, 64)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norms[0](x)
        q, k, v = (
            f(normed).reshape(-1, 16, 4, 16).transpose(1, 2) for f in (self.q, self.k, self.v)
        )
        mixed = (q @ k.transpose(2, 3) / 4).softmax(-1) @ v
        x = x + self.out(mixed.transpose(1, 2).reshape(-1, 16, 64))
        return x + self.down(nn.functional.gelu(self.up(self.norms[1](x))))


Network = type[Cnn] | type[Transformer]


def export(network: nn.Module, samples: Tensor, path: Path, dynamo: bool = False) -> None:
    options: dict[str, Any] = {"external_data": False} if dynamo else {"opset_version": 17}
    torch.onnx.export(
        network, (samples[:1],), path, input_names=["x"], dynamo=dynamo, verbose=False, **options
    )


def build(network: Network) -> nn.Module:
    return network(nn.Conv2d, nn.Linear).eval()


def with_modelopt(network: Network, samples: Tensor, path: Path) -> None:
    import modelopt.torch.quantization as mtq

    export(mtq.quantize(build(network), mtq.INT8_DEFAULT_CFG, lambda m: m(samples)), samples, path)


def with_torchao(network: Network, samples: Tensor, path: Path) -> None:
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
    from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

    quantizer = x86.X86InductorQuantizer()
    quantizer.set_global(x86.get_default_x86_inductor_quantization_config())
    # The quantizer finds layers by records that only a strict export leaves.
    program = torch.export.export(build(network), (samples[:1],), strict=True)
    prepared = prepare_pt2e(program.module(), quantizer)
    for x in samples:
        prepared(x[None])
    export(convert_pt2e(prepared), samples, path, dynamo=True)


def with_torch_ao(network: Network, samples: Tensor, path: Path) -> None:
    from torch.ao.quantization import QConfigMapping, get_default_qconfig, quantize_fx

    # PyTorch exports no quantized LayerNorm, Softmax or product of activations.
    mapping = QConfigMapping().set_global(get_default_qconfig("x86"))
    for op in nn.LayerNorm, torch.matmul, "softmax":
        mapping.set_object_type(op, None)
    prepared = quantize_fx.prepare_fx(build(network), mapping, (samples[:1],))
    prepared(samples)
    export(quantize_fx.convert_fx(prepared), samples, path)


def with_brevitas(network: Network, samples: Tensor, path: Path) -> None:
    from brevitas import nn as qnn
    from brevitas.export import export_onnx_qcdq
    from brevitas.graph.calibrate import calibration_mode
    from brevitas.quant import Int8ActPerTensorFloat

    def quantized(layer: Callable[..., nn.Module]) -> Callable[..., nn.Module]:
        return lambda *sizes, **more: layer(*sizes, input_quant=Int8ActPerTensorFloat, **more)

    model = network(quantized(qnn.QuantConv2d), quantized(qnn.QuantLinear)).eval()
    with calibration_mode(model):
        model(samples)
    export_onnx_qcdq(
        model, samples[:1], str(path), input_names=["x"], opset_version=17, dynamo=False
    )


def feeds(samples: Tensor) -> list[dict[str, Any]]:
    return [{"x": x[None].numpy()} for x in samples]


def with_nncf(network: Network, samples: Tensor, path: Path) -> None:
    import nncf

    export(build(network), samples, path)
    onnx.save(nncf.quantize(onnx.load(path), nncf.Dataset(feeds(samples))), path)


def with_aimet(network: Network, samples: Tensor, path: Path) -> None:
    from aimet_onnx import QuantizationSimModel

    export(build(network), samples, path)
    simulation = QuantizationSimModel(onnx.load(path))
    simulation.compute_encodings(feeds(samples))
    onnx.save(simulation.to_onnx_qdq(), path)


def with_onnxruntime(network: Network, samples: Tensor, path: Path) -> None:
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        left = iter(feeds(samples))

        def get_next(self) -> dict[str, Any] | None:
            return next(self.left, None)

    export(build(network), samples, path)
    quantization.quantize_static(path, path, Reader(), per_channel=True)


TOOLS = {name[5:]: tool for name, tool in dict(globals()).items() if name.startswith("with_")}


def judge(path: Path, samples: Tensor) -> list[str]:
    assert any("Quantize" in node.op_type for node in onnx.load(path).graph.node), "it is float"
    runs, reference, cells = feeds(samples[:4]), load(path), []
    wanted = [reference.run(None, feed)[0] for feed in runs]
    for target in "onnxruntime", "tensorrt":
        result = path.with_suffix(f".{target}.onnx")
        qfuse.optimize(path, result, target=target, data=samples.numpy())
        session = (load_as_user if target == "onnxruntime" else load)(result)
        error = relative_error(wanted, [session.run(None, feed)[0] for feed in runs])
        causes = [finding.cause for finding in qfuse.explain(result, target=target).findings]
        cells.append(f"{error:.1%} {json.dumps(causes) * bool(causes)}".strip())
    engine = path.with_suffix(".qfx")
    launches = len(qfuse.compile(path, engine).launches)
    got = [next(iter(qfuse.run(engine, feed, device="sim").outputs.values())) for feed in runs]
    counts = [
        (
            qfuse.explain(each, target="onnxruntime").float_anchors,
            Optimized(each, path.parent).float_layers,
        )
        for each in (path, path.with_suffix(".onnxruntime.onnx"))
    ]
    truth = "yes" if all(ours == theirs for ours, theirs in counts) else f"no: {counts}"
    return [*cells, f"{relative_error(wanted, got):.1%}, {launches} launches", truth]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tools", nargs="*", default=TOOLS, help=", ".join(TOOLS))
    args = parser.parse_args()
    args.folder.mkdir(exist_ok=True)
    warnings.simplefilter("ignore")
    failures = 0
    print("| Toolkit | Network | For ONNX Runtime | For TensorRT | Engine | Explained truly |")
    for tool in args.tools:
        for network in Cnn, Transformer:
            torch.manual_seed(0)
            samples = torch.randn(12, *network.shape)
            path = args.folder / f"{tool}-{network.__name__}.onnx"
            try:
                if not path.exists():
                    with torch.no_grad():
                        TOOLS[tool](network, samples, path.with_name("draft.onnx"))
                    path.with_name("draft.onnx").rename(path)
                print(f"| {tool} | {network.__name__} | {' | '.join(judge(path, samples))} |")
            except Exception:
                failures += 1
                print(f"| {tool} | {network.__name__} | failed |\n{traceback.format_exc(-2)}")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
