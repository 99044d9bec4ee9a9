"""Caffe networks, in channels-last layout."""

from collections.abc import Mapping, Sequence
from functools import reduce

import torch
from torch import nn
from torch.nn import functional

import mroi_jax as mroi
from experiments.peers.style import Style
from mroi_jax.networks.caffe import CaffeNet
from mroi_jax.networks.caffe_graph import Layer, path_to

Weights = Mapping[str, Sequence[torch.Tensor]]  # Each layer's weight and bias.


def run_layers(
    graph: Sequence[Layer], weights: Weights, values: torch.Tensor
) -> dict[str, torch.Tensor]:
    """Runs a chain of layers on NCHW values, and returns every blob."""
    blobs = {}
    for layer in graph:
        if layer.kind == "convolution":
            weight, bias = weights[layer.name]
            groups = values.shape[1] // weight.shape[1]
            values = functional.conv2d(
                values, weight, bias, layer.stride, layer.pad, layer.dilation, groups
            )
        elif layer.kind == "inner_product":
            values = functional.linear(values.flatten(1), *weights[layer.name])[..., None, None]
        elif layer.kind == "relu":
            slope = layer.negative_slope
            values = functional.leaky_relu(values, slope) if slope else values.relu()
        elif layer.kind == "lrn":
            # functional.local_response_norm goes through a 3-D pool, several times slower.
            half = layer.lrn_size // 2
            squares = functional.pad(values.float().square(), (0, 0, 0, 0, half, half))
            nearby = [squares[:, at : at + values.shape[1]] for at in range(layer.lrn_size)]
            scale = layer.k + layer.alpha / layer.lrn_size * reduce(torch.add, nearby)
            factor = (scale * scale.sqrt()).rsqrt() if layer.beta == 0.75 else scale**-layer.beta
            values = (values * factor).to(values.dtype)
        else:
            is_max = layer.kind == "max_pool"
            pool = functional.max_pool2d if is_max else functional.avg_pool2d
            values = pool(values, layer.window, layer.stride, layer.pad, ceil_mode=True)
        blobs[layer.blob] = values
    return blobs


class TorchCaffe(nn.Module):
    """An extractor's network. It returns the recipe's layers as one NCHW map."""

    def __init__(self, extractor: mroi.Extractor, style: Style) -> None:
        super().__init__()
        module = extractor.network.module
        assert isinstance(module, CaffeNet)
        self.layers, self.dtype = module.layers, style.dtype
        self.graph = path_to(module.graph, self.layers[-1])
        self.mean = torch.tensor(module.mean_bgr, device=style.device)
        self.weights = nn.ModuleDict()
        for name, pair in extractor.network.params.items():
            assert "scale" not in pair, "a peer runs the float weights; name a precision"
            kernel = style.tensor(pair["kernel"]).permute(3, 2, 0, 1)
            kernel = kernel.contiguous(memory_format=torch.channels_last)
            self.weights[name] = nn.ParameterList(
                map(style.weight, (kernel, style.tensor(pair["bias"])))
            )
        self.channels = [
            len(self.weights[layer.name][1])
            for name in self.layers
            for layer in [x for x in path_to(self.graph, name) if x.kind == "convolution"][-1:]
        ]

    def forward(self, frames_rgb: torch.Tensor) -> torch.Tensor:
        pixels = (frames_rgb.flip(-1) - self.mean).to(self.dtype).permute(0, 3, 1, 2)
        blobs = run_layers(self.graph, self.weights, pixels)
        return torch.cat([blobs[name] for name in self.layers], dim=1)
