"""DINOv2 for one size of image, with all that can be done to the weights done at load."""

from collections.abc import Mapping

import torch
from torch import nn
from torch.nn import functional

from experiments.peers.style import Style

CELL_PIXELS = 14
HEAD_WIDTH = 64
MEAN_RGB = (0.485, 0.456, 0.406)
STD_RGB = (0.229, 0.224, 0.225)

Tensors = Mapping[str, torch.Tensor]


def depth_of(layer: str) -> int:
    """How many blocks a layer needs."""
    return 12 if layer == "final" else int(layer.removeprefix("block").removeprefix("attention"))


def prepare(published: Tensors, grid: tuple[int, int], depth: int) -> dict[str, torch.Tensor]:
    """Resizes the positions, joins Q, K and V, and folds in the layer scales."""
    table = published["embeddings.position_embeddings"].float()
    square = table[:, 1:].unflatten(1, (37, 37)).permute(0, 3, 1, 2)
    patches = "embeddings.patch_embeddings.projection"
    tensors = {
        "positions": functional.interpolate(square, grid, mode="bicubic").flatten(2).mT,
        "class_token": published["embeddings.cls_token"] + table[:, :1],
        "patches_weight": published[f"{patches}.weight"].permute(0, 2, 3, 1).flatten(1),
        "patches_bias": published[f"{patches}.bias"],
    }
    for kind in ("weight", "bias"):
        tensors[f"final_{kind}"] = published[f"layernorm.{kind}"]
        for index in range(depth):
            block = f"encoder.layer.{index}"
            qkv = [f"{block}.attention.attention.{x}.{kind}" for x in ("query", "key", "value")]
            tensors[f"qkv{index}_{kind}"] = torch.cat([published[name] for name in qkv])
            for name, source in (("before", "norm1"), ("after", "norm2"), ("up", "mlp.fc1")):
                tensors[f"{name}{index}_{kind}"] = published[f"{block}.{source}.{kind}"]
            for name, source, number in (
                ("mix", "attention.output.dense", 1),
                ("down", "mlp.fc2", 2),
            ):
                scale = published[f"{block}.layer_scale{number}.lambda1"]
                tensors[f"{name}{index}_{kind}"] = (
                    published[f"{block}.{source}.{kind}"].t() * scale
                ).t()
    return {name: tensor.contiguous() for name, tensor in tensors.items()}


class Dinov2(nn.Module):
    """Runs the tensors from `prepare`. Blocks count from 0."""

    def __init__(self, tensors: Tensors, style: Style) -> None:
        super().__init__()
        self.weights = nn.ParameterDict({name: style.weight(x) for name, x in tensors.items()})
        self.mean, self.std = (
            torch.tensor(rgb, device=style.device) * 255 for rgb in (MEAN_RGB, STD_RGB)
        )

    def forward(self, frames: torch.Tensor, layers: tuple[str, ...]) -> torch.Tensor:
        """The cells of layers named as in a recipe, as (layers, batch, cells, width)."""
        tokens, outputs = self.embed(frames), {}
        for index in range(depth_of(layers[-1])):
            tokens = outputs[f"attention{index + 1}"] = self.attend(index, tokens)
            if layers[-1] != f"attention{index + 1}":
                tokens = outputs[f"block{index + 1}"] = self.feed_forward(index, tokens)
        if layers[-1] == "final":
            outputs["final"] = self.norm("final", tokens)
        return torch.stack([outputs[name][:, 1:] for name in layers])

    def embed(self, frames: torch.Tensor) -> torch.Tensor:
        positions = self.weights["positions"]
        pixels = ((frames - self.mean) / self.std).to(positions.dtype)
        patches = pixels.unflatten(2, (-1, CELL_PIXELS)).unflatten(1, (-1, CELL_PIXELS))
        cells = self.linear("patches", patches.transpose(2, 3).flatten(3).flatten(1, 2))
        class_token = self.weights["class_token"].expand(len(frames), -1, -1)
        return torch.cat([class_token, cells + positions], dim=1)

    def attend(self, index: int, tokens: torch.Tensor) -> torch.Tensor:
        qkv = self.linear(f"qkv{index}", self.norm(f"before{index}", tokens))
        heads = qkv.unflatten(-1, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        return tokens + self.linear(f"mix{index}", attended)

    def feed_forward(self, index: int, tokens: torch.Tensor) -> torch.Tensor:
        hidden = self.linear(f"up{index}", self.norm(f"after{index}", tokens))
        return tokens + self.linear(f"down{index}", functional.gelu(hidden))

    def value_facet(self, frames: torch.Tensor, index: int) -> torch.Tensor:
        """The values of a block's attention, for each cell."""
        tokens = self.embed(frames)
        for earlier in range(index):
            tokens = self.feed_forward(earlier, self.attend(earlier, tokens))
        width = tokens.shape[-1]
        weight, bias = (self.weights[f"qkv{index}_{kind}"][-width:] for kind in ("weight", "bias"))
        return functional.linear(self.norm(f"before{index}", tokens[:, 1:]), weight, bias)

    def linear(self, name: str, inputs: torch.Tensor) -> torch.Tensor:
        weight, bias = self.weights[f"{name}_weight"], self.weights[f"{name}_bias"]
        return functional.linear(inputs, weight, bias)

    def norm(self, name: str, tokens: torch.Tensor) -> torch.Tensor:
        weight, bias = self.weights[f"{name}_weight"], self.weights[f"{name}_bias"]
        return functional.layer_norm(tokens, tokens.shape[-1:], weight, bias, eps=1e-6)
