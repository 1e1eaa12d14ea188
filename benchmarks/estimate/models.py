"""Quantized networks with seeded weights, for any batch."""

import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

import qfuse

from .. import make_models

BERT_TOKENS, BERT_WIDTH = 384, 768
NAMES = [
    *["resnet18", "resnet50", "squeezenet1_1", "mobilenet_v2", "googlenet", "yolov8n", "unet"],
    *["vit", "bert_layer"],
]


class BertLayer(make_models.EncoderLayer):
    """One of BERT-base's twelve layers, whose norms follow the residual sums."""

    def __init__(self) -> None:
        super().__init__(BERT_WIDTH, 12)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (
            f(x).view(-1, BERT_TOKENS, self.heads, self.head_dim).transpose(1, 2)
            for f in (self.query, self.key, self.value)
        )
        y = self.attend(q, k, v).transpose(1, 2).reshape(-1, BERT_TOKENS, BERT_WIDTH)
        x = self.norm(x + self.out(y))
        output: Tensor = self.mlp[0](x + self.mlp[1:](x))
        return output


@torch.no_grad()
def write(name: str, path: Path) -> None:
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    network: nn.Module
    if name == "bert_layer":
        inputs, network = torch.randn(2, BERT_TOKENS, BERT_WIDTH), BertLayer()
    else:
        build, size = make_models.NETWORKS[name]
        inputs, network = make_models.make_inputs(size)[:2], build()
    make_models.condition(network, inputs)
    floats = path.with_suffix(".float.onnx")
    make_models.export(network, inputs, floats, any_batch=True)
    qfuse.quantize(floats, path, data=inputs.numpy(), target="cuda", verify=False)
    floats.unlink()
