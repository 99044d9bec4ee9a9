"""The extractor for descriptors that the user's own model has made, which runs no network."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.extraction.batching import as_stored, full_batch
from mroi_jax.extraction.extractor import Extractor
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.frames.descriptors import in_float32
from mroi_jax.frames.frame import Frame
from mroi_jax.kernels.sharding import split_by_batch
from mroi_jax.kernels.transfers import uploaded
from mroi_jax.methods.features import Features
from mroi_jax.methods.vectors import GivenVectors
from mroi_jax.networks.network import Network
from mroi_jax.pretrained.catalogue import CUSTOM
from mroi_jax.programs import kept_jit

_SIZE_OF_PICTURES = (224, 224)  # What a stream's pixels are kept at, for a report to show.


def descriptor_extractor(length: int, *, bits: int | None = None, **settings: Any) -> Extractor:
    """An extractor that takes vectors of `length` values in place of images.

    Args:
        bits: Keeps only so many bits of each vector, at most 8,192.
        **settings: Others of `Vectors` to change, such as `shortlist`.
    """
    method = GivenVectors(floats=length, bits=bits, **settings)
    return without_network(
        Recipe(
            name=method.name,
            network=CUSTOM,
            image_size=_SIZE_OF_PICTURES,
            layers=("output",),
            method=method,
        )
    )


def without_network(recipe: Recipe) -> Extractor:
    """The extractor of a recipe whose method is `GivenVectors`."""
    assert isinstance(recipe.method, GivenVectors)
    network = Network.loaded(_no_network, None, {}, digest="none", location=None)
    return jax.device_put(Extractor(recipe, network, recipe.method.drawn_parameters()))


def takes_descriptors(recipe: Recipe) -> bool:
    return isinstance(recipe.method, GivenVectors)


def extractor_for_frames(frames: Sequence[Frame], **settings: Any) -> Extractor | None:
    """One for the length of their descriptors, or None if they have none."""
    vector = frames[0].vector if frames else None
    return None if vector is None else descriptor_extractor(np.size(vector), **settings)


def require_suitable(recipe: Recipe, vector: Any, name: str, turns: Sequence[int] = (0,)) -> None:
    """Refuses a frame whose descriptor, or lack of one, does not suit the recipe."""
    if not takes_descriptors(recipe):
        if vector is not None:
            raise MroiError(
                f"{name} comes with a descriptor, but the recipe {recipe.name} describes images "
                "itself; leave out --descriptors, or build a map with them (in Python, with "
                "descriptor_extractor)"
            )
    elif vector is None:
        raise MroiError(
            f"the map holds descriptors from another model, and {name} has none; pass "
            f"--descriptors with {recipe.floats:,} values an image from that model"
        )
    elif np.size(vector) != recipe.floats:
        raise MroiError(
            f"the descriptor of {name} has {np.size(vector):,} values, but the map's have a "
            f"length of {recipe.floats:,}; use the model that made the map's"
        )
    elif len(turns) > 1:
        raise MroiError("a descriptor cannot be turned as an image can; leave out --rotations")


def encode_vectors(extractor: Extractor, vectors: Sequence[Any], *, alone: bool) -> Features:
    """Up to a batch of vectors as a map keeps them. Unless `alone`, it pads the batch."""
    rows = np.zeros((1 if alone else full_batch(extractor), extractor.recipe.floats), np.float32)
    for row, vector in zip(rows, vectors, strict=False):
        row[:] = in_float32(vector)
    return _codes_of_vectors(extractor, uploaded(rows, extractor.mesh))


@kept_jit
def _codes_of_vectors(extractor: Extractor, vectors: jax.Array | np.ndarray) -> Features:
    def describe(own: Extractor, some: Any) -> Features:
        method = own.recipe.method
        assert isinstance(method, GivenVectors)
        features: Features = as_stored(own.recipe, method.of_vectors(own.parameters, some))
        return features

    return split_by_batch(extractor.mesh, describe, extractor, vectors)


def _no_network(images: jax.Array) -> jax.Array:
    raise MroiError("this extractor takes descriptors, and has no network; give it vectors")
