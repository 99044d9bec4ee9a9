"""The networks that a recipe can name."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from flax import linen as nn

from mroi_jax.networks.caffe import CaffeNet
from mroi_jax.networks.dinov2 import CELL_PIXELS, Dinov2
from mroi_jax.networks.network import Network
from mroi_jax.networks.patches import Patches, load_patches
from mroi_jax.pretrained.caffe import load_caffe
from mroi_jax.pretrained.dinov2 import DINOV2_SMALL_DIGEST, load_dinov2
from mroi_jax.pretrained.heads import load_heads
from mroi_jax.pretrained.position_bias import load_position_bias

CUSTOM = "custom"  # Stands in a recipe for a `Network` of the user's own.


class CatalogueEntry(NamedTuple):
    """How to load a network, and what has been measured for it.

    Attributes:
        load: Takes the user's `weights` or None, and the keywords `layers`, `image_sizes`, `dtype`.
        module: The class of the module that it loads. A saved extractor records its fields.
        scene_layer: What a scene classifier reads by default.
        cell_pixels: The side of its cells, if they must tile the image exactly.
        published_digest: That of the weights which it loads by default, if known.
        position_bias: For given layers, what their cells hold merely for being where they are.
        heads: For a given layer, the heads that were fitted to read it, or None.
    """

    load: Callable[..., Network]
    module: type[nn.Module]
    scene_layer: str | None = None
    cell_pixels: int | None = None
    published_digest: str | None = None
    position_bias: Callable[[tuple[str, ...]], np.ndarray] | None = None
    heads: Callable[[str], dict[str, np.ndarray] | None] | None = None


NETWORKS = {
    "dinov2-small": CatalogueEntry(
        load_dinov2,
        Dinov2,
        "block8",
        CELL_PIXELS,
        DINOV2_SMALL_DIGEST,
        load_position_bias,
        load_heads,
    ),
    "alexnet": CatalogueEntry(functools.partial(load_caffe, default="alexnet"), CaffeNet, "pool5"),
    "vggm": CatalogueEntry(functools.partial(load_caffe, default="vggm"), CaffeNet, "pool5"),
    "patches": CatalogueEntry(load_patches, Patches),
}
