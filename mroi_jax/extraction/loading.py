"""Assembles an extractor from a recipe and its weights."""

import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.extraction.extractor import Extractor
from mroi_jax.extraction.recipes import Recipe, get_recipe
from mroi_jax.kernels.projection import gaussian_matrix
from mroi_jax.networks.network import Network
from mroi_jax.networks.precision import Precision, operand_dtype
from mroi_jax.pretrained.catalogue import NETWORKS


def load_extractor(
    recipe: str | Recipe = "default",
    *,
    weights: str | os.PathLike[str] | None = None,
    precision: Precision = "auto",
    projection: np.ndarray | None = None,
    **settings: Any,
) -> Extractor:
    """Loads a recipe's network and draws its projection.

    Args:
        recipe: A preset's name, or a `Recipe`.
        weights: Where the weights are. By default they are downloaded on first use.
        precision: Of the matrix products. Codes made at either precision match each other.
        projection: A matrix to use in place of the one that the recipe's seed draws.
        **settings: Fields of `Recipe` to change, such as `bits=128`.
    """
    recipe = get_recipe(recipe, **settings)
    dtype = operand_dtype(precision)
    network = NETWORKS[recipe.network].load(
        weights, layers=recipe.layers, image_size=recipe.image_size, dtype=dtype
    )
    if projection is None:
        projection = _draw_projection(recipe, network)
    # Rounded at either precision, so that the matrix in a map file is exactly the one in use.
    rounded = projection.astype(jnp.bfloat16).astype(dtype)
    return Extractor(recipe, network, jax.device_put(rounded))


def _draw_projection(recipe: Recipe, network: Network) -> np.ndarray:
    frame = jax.ShapeDtypeStruct((1, *recipe.image_size, 3), jnp.float32)
    layers = jax.eval_shape(Network.__call__, network, frame)
    fused = sum(layers[name].shape[-1] for name in recipe.layers)
    if recipe.bits > fused:
        raise MroiError(f"these layers give {fused} values a region; choose at most {fused} bits")
    return gaussian_matrix(fused, recipe.bits, seed=recipe.seed, orthonormal=True)
