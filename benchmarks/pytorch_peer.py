"""The networks of make_models.py in PyTorch with cuDNN in float16.

It gets channels-last tensors, folded batch norms and one CUDA graph. For ResNets it also gets
cuDNN's fused convolution, add and Relu.
"""

import itertools
import statistics

import torch
import torchvision
from make_models import NETWORKS

REPLAYS = 200


def build_network(name: str) -> torch.nn.Module:
    network = NETWORKS[name][0]().eval()
    for module in list(network.modules()):
        for (first, conv), (second, norm) in itertools.pairwise(list(module.named_children())):
            if isinstance(norm, torch.nn.BatchNorm2d):
                setattr(module, first, torch.nn.utils.fuse_conv_bn_eval(conv, norm))
                setattr(module, second, torch.nn.Identity())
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


@torch.no_grad()
def time_pytorch(name: str, shape: tuple[int, ...]) -> float:
    """The median microseconds of the faster of the fused and the plain network."""
    torch.backends.cudnn.benchmark = True
    network = build_network(name)
    x = torch.randn(shape).to("cuda", torch.float16, memory_format=torch.channels_last)
    times = []
    for forward in [type(network).forward] + [run_fused] * isinstance(
        network, torchvision.models.ResNet
    ):
        for _ in range(3):
            forward(network, x)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            forward(network, x)
        events = [torch.cuda.Event(enable_timing=True) for _ in range(REPLAYS + 1)]
        for event in events:
            graph.replay()
            event.record()
        torch.cuda.synchronize()
        times.append(statistics.median(a.elapsed_time(b) for a, b in itertools.pairwise(events)))
    return min(times) * 1000
