"""The networks of make_models.py in PyTorch, in float16.

They get channels-last tensors, folded batch norms, fused attention and one CUDA graph. The figure
is the best of `torch.compile`, eager mode and, for ResNets, cuDNN's fused layers.
"""

import functools
import itertools

import torch
import torchvision
from make_models import NETWORKS, EncoderLayer

from .graphs import capture, time_graph

REPLAYS = 100


def build_network(name: str) -> torch.nn.Module:
    network = NETWORKS[name][0]().eval()
    for module in list(network.modules()):
        for (first, conv), (second, norm) in itertools.pairwise(list(module.named_children())):
            if isinstance(norm, torch.nn.BatchNorm2d):
                setattr(module, first, torch.nn.utils.fuse_conv_bn_eval(conv, norm))
                setattr(module, second, torch.nn.Identity())
        if isinstance(module, EncoderLayer):
            module.attend = torch.nn.functional.scaled_dot_product_attention
        for key, value in vars(module).items():
            if isinstance(value, torch.Tensor):
                vars(module)[key] = value.to("cuda", torch.float16)
    return network.to("cuda", torch.float16, memory_format=torch.channels_last)


def run_fused(network: torch.nn.Module, x: torch.Tensor) -> torch.Tensor:
    def conv_relu(conv: torch.nn.Conv2d, x: torch.Tensor, *skip: object) -> torch.Tensor:
        function = torch.cudnn_convolution_add_relu if skip else torch.cudnn_convolution_relu
        return function(x, conv.weight, *skip, conv.bias, conv.stride, conv.padding, (1, 1), 1)

    x = network.maxpool(conv_relu(network.conv1, x))
    for block in [*network.layer1, *network.layer2, *network.layer3, *network.layer4]:
        skip = block.downsample(x) if block.downsample else x
        *inner, last = (conv for conv in block.children() if isinstance(conv, torch.nn.Conv2d))
        for conv in inner:
            x = conv_relu(conv, x)
        x = conv_relu(last, x, skip, 1)
    return network.fc(network.avgpool(x).flatten(1))


class PyTorchPeer:
    """Building one compiles, and may run beside other work. `time` needs the card to itself."""

    @torch.no_grad()
    def __init__(self, name: str, batch: int) -> None:
        self.network, size = build_network(name), NETWORKS[name][1]
        self.x = torch.randn(batch, 3, size, size).to(
            "cuda", torch.float16, memory_format=torch.channels_last
        )
        self.forwards = {
            "eager": self.network,
            "compiled": torch.compile(self.network, options={"freezing": True}),
        }
        if isinstance(self.network, torchvision.models.ResNet):
            self.forwards["fused"] = functools.partial(run_fused, self.network)
        # cuDNN must choose its kernels by timings that nothing disturbs, so not yet.
        torch.backends.cudnn.benchmark = False
        self.forwards["compiled"](self.x)

    @torch.no_grad()
    def time(self) -> dict[str, float]:
        """The median microseconds of each way to run the network."""
        torch.backends.cudnn.benchmark = True
        return {
            name: time_graph(capture(functools.partial(forward, self.x)), REPLAYS)
            for name, forward in self.forwards.items()
        }
