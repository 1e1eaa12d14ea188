"""Times fake quantization beside `x * 2`, and training steps beside float and other toolkits.

Needs torchvision and transformers. It takes aimet-torch, nvidia-modelopt and torchao where they
are installed. The candidates take turns, and each gets its median time.
"""

import argparse
import copy
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial

import torch
import torchvision
from torch import Tensor, nn

import qfuse.torch


def race(candidates: dict[str, Callable[[], object]], rounds: int) -> None:
    """Prints each one's time over that of the first."""
    times: dict[str, list[float]] = {name: [] for name in candidates}
    for _ in range(rounds + 1):
        for name, work in candidates.items():
            start = time.perf_counter()
            work()
            times[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(own[1:]) for name, own in times.items()}
    for name, median in medians.items():
        print(f"| {name} | {median / next(iter(medians.values())):.2f} |", flush=True)


def time_ops(shape: tuple[int, ...]) -> None:
    x, outer = torch.randn(shape, requires_grad=True), torch.randn(shape)
    one, many = torch.full([1], 0.02), torch.full([shape[1]], 0.02)
    zeros, quantize = torch.zeros(shape[1]), qfuse.torch.fake_quantize
    learned = [scale.clone().requires_grad_() for scale in (one, many)]
    functions: dict[str, Callable[[], Tensor]] = {
        "x * 2": lambda: x * 2,
        "Per tensor": lambda: quantize(x, one),
        "Per channel": lambda: quantize(x, many, axis=1),
        "Per tensor, learned": lambda: quantize(x, learned[0]),
        "Per channel, learned": lambda: quantize(x, learned[1], axis=1),
        "PyTorch, per tensor": lambda: torch.fake_quantize_per_tensor_affine(x, 0.02, 0, -128, 127),
        "PyTorch, per channel": lambda: torch.fake_quantize_per_channel_affine(
            x, many, zeros.int(), 1, -128, 127
        ),
    }

    def both_passes(function: Callable[[], Tensor]) -> None:
        function().backward(outer)
        x.grad = None

    print(f"\n| Forward and backward, {list(shape)} | Time |")
    passes: dict[str, Callable[[], object]] = {
        n: partial(both_passes, f) for n, f in functions.items()
    }
    race(passes | {"x * 2, forward only": functions["x * 2"]}, 21)


def with_qfuse(network: nn.Module, x: object, **options: object) -> nn.Module:
    model = qfuse.torch.prepare(network, **options)
    qfuse.torch.calibrate(model, [x])
    return model


def with_aimet(network: nn.Module, x: Tensor) -> nn.Module:
    # AIMET 2.42 calls this by a name that torch 2.16 has dropped.
    torch.jit.trace = getattr(torch.jit, "trace", torch.jit._trace.trace)
    from aimet_torch import QuantizationSimModel

    simulation = QuantizationSimModel(network, x[:1])
    simulation.compute_encodings(lambda model: model(x))
    return simulation.model


def with_modelopt(network: nn.Module, x: Tensor) -> nn.Module:
    # ModelOpt 0.49 decorates an unrelated function with this, which torch 2.16 has dropped.
    torch.jit.script = getattr(torch.jit, "script", lambda function: function)
    import modelopt.torch.quantization as quantization

    return quantization.quantize(network, quantization.INT8_DEFAULT_CFG, lambda model: model(x))


def with_torchao(network: nn.Module, x: Tensor) -> nn.Module:
    from torchao.quantization.pt2e import allow_exported_model_train_eval
    from torchao.quantization.pt2e.quantize_pt2e import prepare_qat_pt2e
    from torchao.testing.pt2e import _xnnpack_quantizer as xnnpack

    # The quantizer for x86 fails on this network in torchao 0.18.
    quantizer = xnnpack.XNNPACKQuantizer()
    quantizer.set_global(xnnpack.get_symmetric_quantization_config(True, is_qat=True))
    graph = torch.export.export(network.train(), (x,)).module()
    return allow_exported_model_train_eval(prepare_qat_pt2e(graph, quantizer))


TOOLS: dict[str, Callable[[nn.Module, Tensor], nn.Module]] = {
    "Float": lambda network, x: network,
    "qfuse, per channel": with_qfuse,
    "qfuse, per tensor": partial(with_qfuse, per_tensor="*"),
    "qfuse, learned ranges": partial(with_qfuse, learn_ranges=True),
    "AIMET": with_aimet,
    "ModelOpt": with_modelopt,
    "torchao": with_torchao,
}


def time_steps(rounds: int) -> None:
    network, x = torchvision.models.resnet18(), torch.randn(16, 3, 224, 224)
    labels = torch.randint(1000, [16])

    def step(model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()

    steps: dict[str, Callable[[], object]] = {}
    for name, tool in TOOLS.items():
        try:
            model = tool(copy.deepcopy(network), x)
        except ImportError as error:
            print(f"{name} is left out: {error}")
            continue
        model.train()
        steps[name] = partial(step, model, torch.optim.SGD(model.parameters(), 1e-6, 0.9))
    print(f"\n| A step of ResNet-18 at batch 16, on {torch.get_num_threads()} threads | Time |")
    race(steps, rounds)


def time_transformer_steps(rounds: int) -> None:
    from transformers import DistilBertConfig, DistilBertForSequenceClassification

    network = DistilBertForSequenceClassification(DistilBertConfig())
    mask = torch.arange(128) < torch.randint(32, 129, [16, 1])
    batch = {"input_ids": torch.randint(30000, [16, 128]), "attention_mask": mask.long()}

    def step(model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        optimizer.zero_grad()
        model(**batch, labels=torch.arange(16) % 2).loss.backward()
        optimizer.step()

    models = {"Float": network, "qfuse, per channel": with_qfuse(network, batch)}
    steps: dict[str, Callable[[], object]] = {
        name: partial(step, model.train(), torch.optim.SGD(model.parameters(), 1e-6, 0.9))
        for name, model in models.items()
    }
    print("\n| A step of DistilBERT on 16 padded sequences of 128 | Time |")
    race(steps, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11, help="of training steps")
    rounds = parser.parse_args().rounds
    warnings.simplefilter("ignore")
    for shape in (16, 64, 56, 56), (64, 64, 56, 56):
        time_ops(shape)
    time_steps(rounds)
    time_transformer_steps(rounds)


if __name__ == "__main__":
    main()
