"""Copies what an extractor has drawn or fitted, so that a peer's codes match its codes."""

import math
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch
from safetensors.torch import load_file

import mroi_jax as mroi
from experiments.peers import dinov2
from mroi_jax.kernels import whitening, windows
from mroi_jax.kernels.projection import fold
from mroi_jax.methods.encoding import tile_bits
from mroi_jax.pretrained.dinov2 import DINOV2_SMALL

# Leaving out the last block's MLP is one of our shortcuts.
PLAIN_DEFAULT: dict[str, Any] = {"layers": ("block8",)}


def projection_matrix(extractor: mroi.Extractor) -> np.ndarray:
    """Recipes of boxes keep each block of it transposed."""
    blocks, is_transposed = extractor.parameters["projection"], extractor.recipe.method.takes_boxes
    return np.vstack([block.T if is_transposed else block for block in blocks]).astype(np.float32)


def folding_signs(extractor: mroi.Extractor, sizes: list[int]) -> list[torch.Tensor]:
    """The sign that `fold` gives each value of each layer, which is the gradient of its sum."""
    length = sum(block.shape[1] for block in extractor.parameters["projection"])
    seed = extractor.recipe.seed
    gradient = jax.jit(jax.grad(lambda parts: fold(parts, length, seed).sum()))
    return [torch.tensor(np.asarray(x)) for x in gradient([np.ones(n, np.float32) for n in sizes])]


def export_cells(extractor: mroi.Extractor) -> dict[str, Any]:
    """A recipe of cells as tensors and plain values, which `torch.save` can store."""
    recipe, location = extractor.recipe, extractor.network.location
    grid, last = recipe.grids[0], recipe.layers[-1]
    path = Path(location, DINOV2_SMALL.filename) if location else DINOV2_SMALL.fetch()
    depth = 12 if last == "final" else int(last.removeprefix("block"))
    bias = jax.image.resize(
        np.asarray(extractor.parameters["position_bias"]),
        (*grid, recipe.bits),
        "linear",
        antialias=False,
    )
    fields = ("image_size", "layers", "global_grids", "shortlist", "lag_penalty")
    settings = {name: getattr(recipe, name) for name in fields} | {
        "global_bits_a_cell": tile_bits(recipe.bits),
        "grid": grid,
        "depth": depth,
        "ridge": whitening.RIDGE_A_CELL * math.prod(grid),
        "nodes": whitening.NODES,
        "chance": windows.agreement_by_chance(recipe.bits),
    }
    return {
        "settings": settings,
        "network": dinov2.prepare(load_file(path), grid, depth),
        "projection": torch.tensor(projection_matrix(extractor)).T.contiguous(),
        "position_bias": torch.tensor(np.asarray(bias)).flatten(0, 1),
    }
