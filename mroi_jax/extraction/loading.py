"""Assembles an extractor from a recipe and its weights."""

import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.extraction.extractor import Extractor
from mroi_jax.extraction.presets import get_recipe
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.kernels.projection import gaussian_matrix, row_blocks
from mroi_jax.networks.network import Network
from mroi_jax.networks.precision import Precision, operand_dtype
from mroi_jax.pretrained.bing import Bing
from mroi_jax.pretrained.catalogue import NETWORKS


def load_extractor(
    recipe: str | Recipe = "default",
    *,
    weights: str | os.PathLike[str] | None = None,
    bing_model: str | os.PathLike[str] | Bing | None = None,
    precision: Precision = "auto",
    projection: np.ndarray | None = None,
    **settings: Any,
) -> Extractor:
    """Loads a recipe's network and draws its projection.

    Args:
        recipe: A preset's name, or a `Recipe`.
        weights: Where the weights are. By default they are downloaded on first use.
        bing_model: The folder of BING's model, for a recipe that needs it. Likewise.
        precision: Of the matrix products. Codes made at either precision match each other.
        projection: For a recipe of cells, a matrix in place of the one that its seed draws.
        **settings: Fields of `Recipe` to change, such as `bits=128`.
    """
    recipe = get_recipe(recipe, **settings)
    dtype = operand_dtype(precision)
    network = NETWORKS[recipe.network].load(
        weights, layers=recipe.layers, image_size=recipe.image_size, dtype=dtype
    )
    fused = _fused_values(recipe, network)
    if projection is None:
        projection = _draw_projection(recipe, fused)
    elif recipe.regions != "cells" or projection.shape != (fused, recipe.dimensions):
        raise MroiError(f"a projection of shape {projection.shape} does not suit these settings")
    # Rounded at either precision, so that a map's matrix is exactly the one in use.
    rounded = projection.astype(jnp.bfloat16, copy=False).astype(dtype, copy=False)
    bing = None
    if recipe.regions == "bing":
        bing = bing_model if isinstance(bing_model, Bing) else Bing.load(bing_model)
    return Extractor(recipe, network, jax.device_put(row_blocks(rounded)), bing)


def _fused_values(recipe: Recipe, network: Network) -> int:
    """Traces the network, which also finds an image size that it cannot take."""
    frame = jax.ShapeDtypeStruct((1, *recipe.image_size, 3), jnp.float32)
    box = None if recipe.regions == "cells" else jax.ShapeDtypeStruct((1, 1, 4), jnp.float32)
    unfinished = Extractor(recipe, network, projection=[])
    _, pooled = jax.eval_shape(Extractor.pool, unfinished, frame, box)
    return sum(layer.shape[-1] for layer in pooled)


def _draw_projection(recipe: Recipe, fused: int) -> np.ndarray:
    # With so few inputs, Gaussian columns would repeat each other's information.
    orthonormal = recipe.regions == "cells"
    if orthonormal and recipe.dimensions > fused:
        raise MroiError(f"these layers give {fused} values a region; choose at most {fused} bits")
    return gaussian_matrix(fused, recipe.dimensions, seed=recipe.seed, orthonormal=orthonormal)
