"""The default recipe in PyTorch, from uint8 frames to the best place, written for speed.

It serves one shape of frame, and takes the nearest codes as its shortlist, repeats included.
"""

from functools import reduce
from pathlib import Path

import jax
import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn import functional

import mroi_jax as mroi
from mroi_jax.kernels import whitening, windows
from mroi_jax.networks.dinov2 import CELL_PIXELS, HEAD_WIDTH, MEAN_RGB, STD_RGB
from mroi_jax.pretrained.dinov2 import DINOV2_SMALL


def area_matrix(old: int, new: int) -> torch.Tensor:
    """Row i holds the share that each old pixel has in new pixel i."""
    edges = torch.arange(new + 1, dtype=torch.float64) * old / new
    covered = (edges[:, None] - torch.arange(old)).clamp(0, 1)
    return (covered.diff(dim=0) * new / old).float()


def signs(words: torch.Tensor) -> torch.Tensor:
    """Unpacks int32 words to bfloat16 values of -1 and 1."""
    bits = (words[..., None] >> torch.arange(32, device=words.device, dtype=torch.int32)) & 1
    return (bits * 2 - 1).flatten(-2).bfloat16()


def popcount(words: torch.Tensor) -> torch.Tensor:
    """PyTorch has no such operation, but the compiler fuses these into one kernel."""
    words = words - ((words >> 1) & 0x55555555)
    words = (words & 0x33333333) + ((words >> 2) & 0x33333333)
    return (((words + (words >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24


def whiten(cells: torch.Tensor) -> torch.Tensor:
    ridge, gram = whitening.RIDGE_A_CELL * cells.shape[1], cells @ cells.mT
    reach = gram.float().norm(dim=(1, 2), keepdim=True)
    first, *others = (ridge + reach * node for node in whitening.NODES)
    solution = cells / first
    for node in others:
        solution = solution + (cells - ridge * solution - gram @ solution.bfloat16()) / node
    return solution


class TorchDefault(torch.nn.Module):
    """Runs in bfloat16, with one QKV product a block and the position table resized once."""

    def __init__(
        self,
        extractor: mroi.Extractor,
        places: mroi.DeviceMap,
        frame_size: tuple[int, int],
        device: str,
    ) -> None:
        super().__init__()
        self.recipe = recipe = extractor.recipe
        self.grid = recipe.grids[0]
        location = extractor.network.location
        path = Path(location, DINOV2_SMALL.filename) if location else DINOV2_SMALL.fetch()
        tensors = load_file(path)
        table = tensors["embeddings.position_embeddings"].float()
        grid = table[:, 1:].unflatten(1, (37, 37)).permute(0, 3, 1, 2)
        grid = functional.interpolate(grid, self.grid, mode="bicubic")
        tensors["positions"] = torch.cat([table[:, :1], grid.flatten(2).mT], dim=1)
        for block in (f"encoder.layer.{index}" for index in range(12)):
            for kind in ("weight", "bias"):
                names = (
                    f"{block}.attention.attention.{x}.{kind}" for x in ("query", "key", "value")
                )
                tensors[f"{block}.qkv.{kind}"] = torch.cat([tensors.pop(name) for name in names])
        tensors["projection"] = torch.tensor(
            np.vstack(jax.tree.leaves(extractor.projection)).astype(np.float32)
        )
        self.resize = [
            area_matrix(old, new).to(device, torch.float16)
            for old, new in zip(frame_size, recipe.image_size, strict=True)
        ]
        tensors["bias"] = torch.tensor(np.asarray(extractor.position_bias)).flatten(0, 1)
        poolings = [torch.kron(*map(area_matrix, self.grid, x)) for x in recipe.global_grids]
        self.pooling = torch.cat([x - x.mean(0) for x in poolings]).to(device)
        self.mean, self.std = (
            torch.tensor(rgb, device=device) * 255 for rgb in (MEAN_RGB, STD_RGB)
        )
        self.weights = {name: value.to(device, torch.bfloat16) for name, value in tensors.items()}
        assert places.index is not None
        self.global_codes, self.landmark_codes = (
            torch.tensor(np.asarray(codes).view(np.int32), device=device)
            for codes in (places.index.codes, places.landmarks.landmark_codes)
        )
        self.global_signs = signs(self.global_codes)

    def forward(self, frames: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        descriptors = self.describe(frames)
        shortlist = self.search((self.pooling @ descriptors.float()).flatten(1) >= 0)
        scores = self.match(torch.where(descriptors >= 0, 1, -1).bfloat16(), shortlist)
        best_scores, best = scores.max(dim=1, keepdim=True)
        return shortlist.gather(1, best), best_scores

    def describe(self, frames: torch.Tensor) -> torch.Tensor:
        weights = self.weights
        pixels = self.resize[0] @ frames.permute(0, 3, 1, 2).half() @ self.resize[1].T
        pixels = ((pixels - self.mean[:, None, None]) / self.std[:, None, None]).bfloat16()
        patches = pixels.unflatten(3, (-1, CELL_PIXELS)).unflatten(2, (-1, CELL_PIXELS))
        patches = patches.permute(0, 2, 4, 1, 3, 5).flatten(3).flatten(1, 2)
        cells = self._linear("embeddings.patch_embeddings.projection", patches)
        class_token = weights["embeddings.cls_token"].expand(len(frames), -1, -1)
        tokens = torch.cat([class_token, cells], dim=1) + weights["positions"]
        (layer,) = self.recipe.layers
        for index in range(int(layer.removeprefix("block"))):
            tokens = self._block(f"encoder.layer.{index}", tokens)
        cells = tokens[:, 1:].float()
        cells = functional.normalize(cells - cells.mean(-1, keepdim=True), dim=-1)
        cells = (cells - cells.mean(1, keepdim=True)).bfloat16() @ weights["projection"]
        return functional.normalize(
            whiten(functional.normalize(cells - weights["bias"], dim=-1)), dim=-1
        )

    def search(self, bits: torch.Tensor) -> torch.Tensor:
        """One query reads the packed codes; a batch is quicker as a product of signs."""
        if len(bits) > 1:
            similarity = torch.where(bits, 1, -1).bfloat16() @ self.global_signs.T
        else:
            shifts = torch.arange(32, device=bits.device, dtype=torch.int32)
            words = (bits.view(-1, 32).int() << shifts).sum(-1, dtype=torch.int32)
            similarity = -popcount(self.global_codes ^ words).sum(-1, dtype=torch.int32)[None]
        return similarity.topk(self.recipe.shortlist, sorted=False).indices

    def match(self, queries: torch.Tensor, shortlist: torch.Tensor) -> torch.Tensor:
        (rows, columns), bits = self.grid, self.recipe.dimensions
        places = signs(self.landmark_codes[shortlist][:, :, : rows * columns]).flatten(1, 2)
        cells = (places @ queries.mT).view(*shortlist.shape, rows, columns, rows, columns)
        cells = functional.pad((cells / 2).short(), (1,) * 8)
        steps = range(windows.WINDOW)
        cells = reduce(torch.add, [cells[:, :, i : i + rows, :, i : i + rows] for i in steps])
        cells = reduce(torch.add, [cells[..., i : i + columns, :, i : i + columns] for i in steps])
        agreement = cells.flatten(4).flatten(2, 3)
        lag = agreement.amax(dim=3, keepdim=True) - agreement
        worth = (agreement - self.recipe.lag_penalty * lag).amax(dim=2)
        chance = windows.agreement_by_chance(bits)
        with_itself = (3 * rows - 2) * (3 * columns - 2) * bits / 2 - chance * rows * columns
        return (worth - chance).clamp(min=0).sum(-1) / with_itself

    def _block(self, block: str, tokens: torch.Tensor) -> torch.Tensor:
        qkv = self._linear(f"{block}.qkv", self._norm(f"{block}.norm1", tokens))
        heads = qkv.unflatten(-1, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        mixed = self._linear(f"{block}.attention.output.dense", attended)
        tokens = tokens + mixed * self.weights[f"{block}.layer_scale1.lambda1"]
        hidden = self._linear(f"{block}.mlp.fc1", self._norm(f"{block}.norm2", tokens))
        hidden = self._linear(f"{block}.mlp.fc2", functional.gelu(hidden))
        return tokens + hidden * self.weights[f"{block}.layer_scale2.lambda1"]

    def _linear(self, name: str, inputs: torch.Tensor) -> torch.Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return functional.linear(inputs, weight.flatten(1), bias)

    def _norm(self, name: str, tokens: torch.Tensor) -> torch.Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return functional.layer_norm(tokens, tokens.shape[-1:], weight, bias, eps=1e-6)
