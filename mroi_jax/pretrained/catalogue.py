"""The networks that a recipe can name."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.kernels.seqslam import PATCH
from mroi_jax.networks import patches
from mroi_jax.networks.dinov2 import CELL_PIXELS
from mroi_jax.networks.network import Network
from mroi_jax.pretrained.caffe import load_caffe
from mroi_jax.pretrained.dinov2 import DINOV2_SMALL_DIGEST, load_dinov2


class CatalogueEntry(NamedTuple):
    """How to load a network.

    Attributes:
        scene_layer: What a scene classifier reads by default.
        cell_pixels: The side of its cells, if they tile the image exactly.
        published_digest: That of the weights which it loads by default, if known.
    """

    load: Callable[..., Network]
    scene_layer: str | None = None
    cell_pixels: int | None = None
    published_digest: str | None = None


def _load_patches(
    weights: object,
    *,
    layers: tuple[str, ...],
    image_sizes: tuple[tuple[int, int], ...],
    dtype: np.dtype,
) -> Network:
    if weights is not None or layers != (patches.LAYER,):
        raise MroiError("seqslam has no network; leave out --weights and --layers")
    if any(side % PATCH for size in image_sizes for side in size):
        raise MroiError(f"seqslam's image_size must be multiples of {PATCH}, such as 32x64")
    return Network(patches.Patches(), params={}, strides=(1,), digest="none", location=None)


NETWORKS = {
    "dinov2-small": CatalogueEntry(load_dinov2, "block8", CELL_PIXELS, DINOV2_SMALL_DIGEST),
    "alexnet": CatalogueEntry(functools.partial(load_caffe, default="alexnet"), "pool5"),
    "vggm": CatalogueEntry(functools.partial(load_caffe, default="vggm"), "pool5"),
    "none": CatalogueEntry(_load_patches),
}
