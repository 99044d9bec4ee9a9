"""Copies what an extractor has drawn or fitted, so that a peer's codes match its codes."""

from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch
from safetensors.torch import load_file

import mroi_jax as mroi
from experiments.peers import dinov2
from experiments.peers.cells import Places
from experiments.peers.hamming import as_words
from mroi_jax.kernels import windows
from mroi_jax.kernels.projection import fold
from mroi_jax.methods.encoding import tile_bits
from mroi_jax.pretrained.dinov2 import DINOV2_SMALL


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
    """A recipe of weighted cells as tensors and plain values, which `torch.save` can store."""
    recipe, location = extractor.recipe, extractor.network.location
    method, grid = recipe.method, recipe.grids[0]
    assert isinstance(method, mroi.WeightedCells)
    path = Path(location, DINOV2_SMALL.filename) if location else DINOV2_SMALL.fetch()

    def on_the_grid(name: str) -> torch.Tensor:
        bias = np.asarray(extractor.parameters[name])
        resized = jax.image.resize(bias, (*grid, bias.shape[2]), "linear", antialias=False)
        return torch.tensor(np.asarray(resized)).flatten(0, 1)

    fields = ("image_size", "layers", "global_grids", "shortlist", "lag_penalty")
    settings = {name: getattr(recipe, name) for name in fields} | {
        "tile_bits": tile_bits(recipe.bits),
        "code_parts": method.code_parts,
        "grid": grid,
        "chance": windows.agreement_by_chance(recipe.bits),
    }
    return {
        "settings": settings,
        "network": dinov2.prepare(load_file(path), grid, dinov2.depth_of(recipe.layers[-1])),
        "projection": torch.tensor(projection_matrix(extractor)).T.contiguous(),
        "position_bias": on_the_grid("position_bias"),
        "heads": torch.tensor(np.asarray(extractor.parameters["heads"], np.float32)).T.contiguous(),
        "head_bias": on_the_grid("head_bias"),
    }


def export_places(codes: Any, landmarks: mroi.Features, device: str = "cpu") -> Places:
    """From the global codes, and the landmarks as a map stores them."""
    weights = torch.tensor(np.asarray(landmarks.weights), device=device)
    return Places(as_words(codes, device), as_words(landmarks.landmark_codes, device), weights)
