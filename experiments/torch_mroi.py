"""Caffe networks and multi-layer RoI pooling in PyTorch, written for speed."""

from collections.abc import Callable, Sequence
from functools import reduce

import jax
import numpy as np
import torch
from torch.nn import functional

import mroi_jax as mroi
from mroi_jax.networks.caffe import CaffeNet
from mroi_jax.networks.caffe_graph import Layer, path_to

Weights = dict[str, tuple[torch.Tensor, torch.Tensor]]
BINS = 6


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
            values = functional.leaky_relu(values, layer.negative_slope)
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


class TorchMroi:
    """A `mroi-*` recipe from frames of its own size and given boxes, in channels-last bfloat16.

    The three layers are pooled as one map, and the projection's rows are reordered to suit.
    """

    def __init__(self, extractor: mroi.Extractor, device: str, compile_mode: str | None) -> None:
        def tensor(values: object) -> torch.Tensor:
            return torch.tensor(np.asarray(values, np.float32)).to(device, torch.bfloat16)

        module = extractor.network.module
        assert isinstance(module, CaffeNet)
        self.layers, self.device = module.layers, device
        self.graph = path_to(module.graph, self.layers[-1])
        self.mean = torch.tensor(module.mean_bgr, device=device)
        self.weights = {
            name: (
                tensor(pair["kernel"])
                .permute(3, 2, 0, 1)
                .contiguous(memory_format=torch.channels_last),
                tensor(pair["bias"]),
            )
            for name, pair in extractor.network.params.items()
        }
        self.channels = [len(self.weights[name][1]) for name in self.layers]
        parts = tensor(np.vstack(jax.tree.leaves(extractor.projection))).split(
            [BINS**2 * n for n in self.channels]
        )
        matrix = torch.cat([part.unflatten(0, (BINS**2, -1)) for part in parts], dim=1)
        self.projection = matrix.flatten(0, 1).T.contiguous()
        self.stages: list[Callable[..., torch.Tensor]] = [
            self._maps,
            self._project,
            self._best_place,
        ]
        if compile_mode:
            self.stages = [
                torch.compile(stage, mode=compile_mode, dynamic=False) for stage in self.stages
            ]

    def describe(self, frames: torch.Tensor, boxes: torch.Tensor) -> torch.Tensor:
        maps = self.stages[0](frames)
        pool = self._pool_on_gpu if self.device == "cuda" else self._pool_on_cpu
        # The next replay of a CUDA graph overwrites its results, so they are copied.
        return self.stages[1](pool(maps, boxes)).clone().unflatten(0, boxes.shape[:2])

    def localize(
        self, frames: torch.Tensor, boxes: torch.Tensor, *places: torch.Tensor
    ) -> torch.Tensor:
        """Each frame's best (score, id), for the places' descriptors and their boxes' sides."""
        sides = (boxes[..., 2:] - boxes[..., :2] + 1) / torch.tensor(
            frames.shape[2:0:-1], device=self.device
        )
        queries = zip(self.describe(frames, boxes), sides, strict=True)
        return torch.stack([self.stages[2](*query, *places).clone() for query in queries])

    def _maps(self, frames: torch.Tensor) -> torch.Tensor:
        pixels = (frames.flip(-1) - self.mean).bfloat16().permute(0, 3, 1, 2)
        blobs = run_layers(self.graph, self.weights, pixels)
        return torch.cat([blobs[name] for name in self.layers], dim=1)

    def _pool_on_gpu(self, maps: torch.Tensor, boxes: torch.Tensor) -> torch.Tensor:
        from torchvision.ops import roi_pool

        # torchvision has no bfloat16 kernel.
        return roi_pool(maps.half(), list(boxes), BINS, 1 / 16)

    def _pool_on_cpu(self, maps: torch.Tensor, boxes: torch.Tensor) -> torch.Tensor:
        """Quicker than torchvision. Boxes may overhang the map, where zeros are harmless."""
        maps = functional.pad(maps, (0, 2, 0, 2)).contiguous(memory_format=torch.channels_last)
        pooled = [
            functional.adaptive_max_pool2d(image[:, :, top : bottom + 1, left : right + 1], BINS)
            for image, cells in zip(maps.split(1), (boxes / 16 + 0.5).int().tolist(), strict=True)
            for left, top, right, bottom in cells
        ]
        return torch.cat(pooled)

    def _project(self, pooled: torch.Tensor) -> torch.Tensor:
        layers = pooled.permute(0, 2, 3, 1).float().split(self.channels, dim=-1)
        units = [
            x * x.square().sum((1, 2, 3), keepdim=True).clamp(min=1e-12).rsqrt() for x in layers
        ]
        projected = functional.linear(
            torch.cat(units, dim=-1).bfloat16().flatten(1), self.projection
        )
        return functional.normalize(projected.float(), dim=-1).bfloat16()

    def _best_place(
        self,
        query: torch.Tensor,
        sides: torch.Tensor,
        places: torch.Tensor,
        place_sides: torch.Tensor,
    ) -> torch.Tensor:
        cosines = (places.flatten(0, 1) @ query.T).unflatten(0, places.shape[:2])
        best, partner = cosines.max(dim=1)
        own_index = torch.arange(len(query), device=self.device)
        mutual = cosines.argmax(dim=2).gather(1, partner) == own_index
        theirs = place_sides.gather(1, partner[..., None].expand(-1, -1, 2))
        factor = (0.5 * ((sides - theirs).abs() / torch.maximum(sides, theirs)).sum(-1)).exp()
        score, place = ((1 - (1 - best.float()) * factor) * mutual).mean(-1).max(dim=0)
        return torch.stack([score, place.float()])
