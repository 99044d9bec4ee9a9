"""Assembles an extractor from a recipe and its weights."""

import contextlib
import dataclasses
import functools
import os
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mroi_jax.cache import remembered
from mroi_jax.errors import MroiError
from mroi_jax.extraction.extractor import Extractor
from mroi_jax.extraction.presets import get_recipe
from mroi_jax.extraction.recipes import Recipe, Size
from mroi_jax.kernels.projection import folded_length, gaussian_matrix, row_blocks
from mroi_jax.kernels.structured import StructuredProjection
from mroi_jax.networks.network import Network
from mroi_jax.networks.precision import Precision, network_dtype, operand_dtype
from mroi_jax.networks.scenes import SceneClassifier
from mroi_jax.pretrained.bing import Bing
from mroi_jax.pretrained.catalogue import NETWORKS
from mroi_jax.pretrained.downloads import downloads_folder
from mroi_jax.pretrained.position_bias import GRID, load_position_bias
from mroi_jax.pretrained.scenes import load_scene_classifier

_MAX_MATRIX_VALUES = 2**30  # Twice the paper's hyperplanes for conv3.


def load_extractor(
    recipe: str | Recipe = "default",
    *,
    weights: str | os.PathLike[str] | None = None,
    bing_model: str | os.PathLike[str] | Bing | None = None,
    scene_classifier: str | os.PathLike[str] | SceneClassifier | None = None,
    precision: Precision = "auto",
    projection: np.ndarray | None = None,
    position_bias: np.ndarray | None = None,
    **settings: Any,
) -> Extractor:
    """Loads a recipe's network and draws its projection.

    Args:
        recipe: A preset's name, or a `Recipe`.
        weights: Where the weights are. By default they are downloaded on first use.
        bing_model: The folder of BING's model, for a recipe that needs it. Likewise.
        scene_classifier: One from `train_scene_classifier`, or its folder. A map made with this
            extractor then searches only the kinds of scene that a query shows.
        precision: Of the matrix products. Codes made at any precision match each other.
        projection: For a recipe of cells, a matrix in place of the one that its seed draws.
        position_bias: Likewise, in place of the shipped one times that matrix.
        **settings: Fields of `Recipe` to change, such as `bits=128`.
    """
    recipe = get_recipe(recipe, **settings)
    dtype = operand_dtype(precision)
    classifier = scene_classifier
    if classifier is not None and not isinstance(classifier, SceneClassifier):
        classifier = load_scene_classifier(classifier)
    network, scene_network = _load_networks(recipe, weights, classifier, precision)
    structure = jax.tree.structure(network)
    fused = remembered((recipe, structure), functools.partial(_fused_values, recipe, network))
    if recipe.regions == "whole" and not recipe.bits:
        recipe = dataclasses.replace(recipe, floats=fused)
    if projection is not None and (
        recipe.regions != "cells" or projection.shape != (fused, recipe.dimensions)
    ):
        raise MroiError(f"a projection of shape {projection.shape} does not suit these settings")
    bing = None
    if recipe.regions == "bing":
        bing = bing_model if isinstance(bing_model, Bing) else Bing.load(bing_model)
    drawn = _projection(recipe, fused, projection, dtype)
    if recipe.regions == "cells":
        position_bias = _position_bias(recipe, drawn, position_bias)
    parts: Any = (drawn, bing, position_bias, classifier, scene_network)
    return jax.device_put(Extractor(recipe, network, *parts))


def _load_networks(
    recipe: Recipe,
    weights: str | os.PathLike[str] | None,
    classifier: SceneClassifier | None,
    precision: Precision,
) -> tuple[Network, Network | None]:
    """The recipe's network, and a second one if the classifier cannot read a layer of the first."""
    load = functools.partial(_load_network, recipe.network, weights, recipe.sizes, precision)
    if classifier is None:
        return load(recipe.layers), None
    if recipe.image_size == classifier.image_size and not recipe.crop_side:
        with contextlib.suppress(MroiError):  # Weights that are not its own may lack its layer.
            shared = load(tuple(dict.fromkeys((*recipe.layers, classifier.layer))))
            if shared.digest == classifier.weights_digest:
                return shared, None
    network = load(recipe.layers)
    if network.digest != classifier.weights_digest:
        weights = classifier.weights_location
    cure = "put them back, or for a map pass --scene_weights"
    try:
        second = _load_network(
            classifier.network, weights, (classifier.image_size,), precision, (classifier.layer,)
        )
    except MroiError as error:
        cause = str(error).partition(";")[0]
        raise MroiError(f"the scene classifier's weights fail ({cause}); {cure}") from error
    if second.digest != classifier.weights_digest:
        raise MroiError(f"the scene classifier's weights, {weights}, have changed; {cure}")
    return network, second


def _load_network(
    name: str,
    weights: str | os.PathLike[str] | None,
    sizes: tuple[Size, ...],
    precision: Precision,
    layers: tuple[str, ...],
) -> Network:
    dtype = network_dtype(precision)
    load = functools.partial(
        NETWORKS[name].load, weights, layers=layers, image_sizes=sizes, dtype=dtype
    )
    # The hub's copy needs no watching, since a checksum fixes its content.
    is_own = weights is not None and os.path.exists(weights)
    source = Path(weights or "").absolute() if is_own else downloads_folder()
    key = (name, weights, source, sizes, dtype, operand_dtype(precision), layers)
    return remembered(key, load, reads=[source])


def _fused_values(recipe: Recipe, network: Network) -> int:
    """Traces the network, which also finds an image size that it cannot take."""
    frame = jax.ShapeDtypeStruct((1, *recipe.image_size, 3), jnp.float32)
    box = jax.ShapeDtypeStruct((1, 1, 4), jnp.float32) if recipe.has_boxes else None
    unfinished = Extractor(recipe, network, projection=[])
    _, pooled = jax.eval_shape(Extractor.pool, unfinished, frame, box)
    return sum(layer.shape[-1] for layer in pooled)


def _projection(recipe: Recipe, fused: int, matrix: np.ndarray | None, dtype: np.dtype) -> Any:
    if recipe.regions == "whole" and not recipe.bits:
        return []
    if recipe.hyperplanes == "structured":
        if recipe.regions == "whole":
            return StructuredProjection.draw(fused, recipe.dimensions, seed=recipe.seed)
        fused = folded_length(fused, recipe.dimensions)
    # With so few inputs, Gaussian columns would repeat each other's information.
    orthonormal = recipe.regions == "cells"
    if orthonormal and recipe.dimensions > fused:
        raise MroiError(f"these layers give {fused} values a region; choose at most {fused} bits")
    if fused * recipe.dimensions > _MAX_MATRIX_VALUES:
        raise MroiError(
            f"a matrix of {fused:,} x {recipe.dimensions:,} values is too large; "
            "choose fewer layers or bits, a smaller image, or structured hyperplanes"
        )
    if matrix is None:
        matrix = gaussian_matrix(
            fused, recipe.dimensions, seed=recipe.seed, orthonormal=orthonormal, dtype=jnp.bfloat16
        )
    # Rounded at either precision, so that a map's matrix is exactly the one in use.
    blocks = row_blocks(matrix.astype(jnp.bfloat16, copy=False).astype(dtype, copy=False))
    return [block.T for block in blocks] if recipe.has_boxes else blocks


def _position_bias(recipe: Recipe, matrix: list[np.ndarray], given: np.ndarray | None) -> Any:
    if given is None:
        given = load_position_bias(recipe.layers) @ np.concatenate(matrix).astype(np.float32)
    if given.shape != (*GRID, recipe.dimensions):
        raise MroiError(f"a position bias of shape {given.shape} does not suit these settings")
    return given.astype(jnp.bfloat16).astype(np.float32)  # As a map stores it.
