"""MegaLoc for one size of image, with all that can be done to the weights done at load."""

import itertools
import math

import torch
from torch import nn
from torch.nn import functional

from experiments.peers import dinov2
from experiments.peers.dinov2 import Tensors
from experiments.peers.style import Style

_SINKHORN_ROUNDS = 3
_AS_IN_TRANSFORMERS = {
    "backbone.cls_token": "embeddings.cls_token",
    "backbone.pos_embed": "embeddings.position_embeddings",
    "backbone.patch_embed.proj": "embeddings.patch_embeddings.projection",
    "backbone.norm": "layernorm",
    "backbone.blocks": "encoder.layer",
    "attn.proj": "attention.output.dense",
    "ls1.gamma": "layer_scale1.lambda1",
    "ls2.gamma": "layer_scale2.lambda1",
}


class MegaLoc(nn.Module):
    """Runs the published tensors on frames of one size."""

    def __init__(self, published: Tensors, size: tuple[int, int], style: Style) -> None:
        super().__init__()
        self.depth = sum(name.endswith("norm1.weight") for name in published)
        self.backbone = dinov2.Dinov2(_backbone(published, size, self.depth), style)
        self.weights = nn.ParameterDict()
        for name, tensor in published.items():
            if name.startswith("aggregator."):
                key = name.removeprefix("aggregator.").removeprefix("agg.").replace(".", "_")
                self.weights[key] = style.weight(tensor.flatten(1) if tensor.ndim > 2 else tensor)

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        tokens = self.backbone.embed(frames)
        for index in range(self.depth):
            tokens = self.backbone.feed_forward(index, self.backbone.attend(index, tokens))
        tokens = self.backbone.norm("final", tokens)
        scene = self.branch("token_features_0", "token_features_2", tokens[:, 0])
        features = self.branch("cluster_features_0", "cluster_features_3", tokens[:, 1:])
        masses = self.masses(self.branch("score_0", "score_3", tokens[:, 1:]))
        clusters = functional.normalize(features.mT @ masses, dim=1).flatten(1)
        joined = functional.normalize(torch.cat([functional.normalize(scene), clusters], dim=1))
        return functional.normalize(self.linear("linear", joined.to(tokens.dtype)).float())

    def masses(self, scores: torch.Tensor) -> torch.Tensor:
        batch, cells, clusters = scores.shape
        logs = torch.cat([scores, self.weights["dust_bin"].float().expand(batch, cells, 1)], dim=2)
        log_targets = functional.pad(
            logs.new_zeros(clusters), (0, 1), value=math.log(cells - clusters)
        )
        for _ in range(_SINKHORN_ROUNDS):
            logs = (logs.log_softmax(dim=1) + log_targets).log_softmax(dim=2)
        return logs[..., :clusters].exp()

    def branch(self, first: str, second: str, inputs: torch.Tensor) -> torch.Tensor:
        return self.linear(second, self.linear(first, inputs).relu()).float()

    def linear(self, name: str, inputs: torch.Tensor) -> torch.Tensor:
        weight, bias = self.weights[f"{name}_weight"], self.weights[f"{name}_bias"]
        return functional.linear(inputs, weight, bias)


def _backbone(published: Tensors, size: tuple[int, int], depth: int) -> Tensors:
    """As `dinov2.prepare` gives it, but with the authors' rule for the positions."""
    renamed = {}
    for name, tensor in published.items():
        for theirs, ours in _AS_IN_TRANSFORMERS.items():
            name = name.replace(theirs, ours)
        renamed[name] = tensor
    for index, kind in itertools.product(range(depth), ("weight", "bias")):
        parts = renamed[f"encoder.layer.{index}.attn.qkv.{kind}"].chunk(3)
        for part, tensor in zip(("query", "key", "value"), parts, strict=True):
            renamed[f"encoder.layer.{index}.attention.attention.{part}.{kind}"] = tensor
    grid = (size[0] // dinov2.CELL_PIXELS, size[1] // dinov2.CELL_PIXELS)
    square = published["backbone.pos_embed"][:, 1:].unflatten(1, (37, 37)).permute(0, 3, 1, 2)
    scale = tuple((side + 0.1) / 37 for side in grid)
    positions = functional.interpolate(square, scale_factor=scale, mode="bicubic").flatten(2).mT
    return dinov2.prepare(renamed, grid, depth) | {"positions": positions.contiguous()}
