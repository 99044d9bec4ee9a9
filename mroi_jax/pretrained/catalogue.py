"""The networks that a recipe can name."""

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from flax import linen as nn

from mroi_jax.networks.caffe import CaffeNet
from mroi_jax.networks.dinov2 import CELL_PIXELS, CLASS_TOKEN, FINAL, Dinov2
from mroi_jax.networks.megaloc import DESCRIPTOR, MegaLoc
from mroi_jax.networks.network import Network
from mroi_jax.networks.patches import Patches, load_patches
from mroi_jax.pretrained.caffe import load_caffe
from mroi_jax.pretrained.dinov2 import VARIANTS, load_dinov2
from mroi_jax.pretrained.heads import load_heads
from mroi_jax.pretrained.megaloc import load_megaloc
from mroi_jax.pretrained.position_bias import load_position_bias
from mroi_jax.pretrained.published import PUBLISHED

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
        equivalents: For a layer that a preset names, the one that this network uses in its place.
    """

    load: Callable[..., Network]
    module: type[nn.Module]
    scene_layer: str | None = None
    cell_pixels: int | None = None
    published_digest: str | None = None
    position_bias: Callable[[tuple[str, ...]], np.ndarray] | None = None
    heads: Callable[[str], dict[str, np.ndarray] | None] | None = None
    equivalents: Mapping[str, str] = {}


# The presets name layers of DINOv2-small, of AlexNet or of MegaLoc. These do the same jobs.
_IN_DINOV2 = {
    "conv3": "block8",
    "conv4": "block10",
    "conv5": FINAL,
    "pool5": CLASS_TOKEN,
    DESCRIPTOR: CLASS_TOKEN,
}
_IN_DINOV2_LARGE = _IN_DINOV2 | {  # It is twice as deep.
    "conv3": "block16",
    "conv4": "block20",
    "attention8": "attention16",
    "block8": "block16",
    "attention11": "attention22",
}
_IN_CAFFE = {
    "attention8": "conv3",
    "block8": "conv3",
    "attention11": "conv4",
    FINAL: "conv5",
    DESCRIPTOR: "pool5",
}


def _dinov2(name: str, equivalents: dict[str, str]) -> CatalogueEntry:
    return CatalogueEntry(
        functools.partial(load_dinov2, name=name),
        Dinov2,
        scene_layer=equivalents["conv3"],
        cell_pixels=CELL_PIXELS,
        published_digest=VARIANTS[name].digest,
        equivalents=equivalents,
    )


def _caffe(name: str) -> CatalogueEntry:
    load = functools.partial(load_caffe, default=name)
    return CatalogueEntry(load, CaffeNet, scene_layer="pool5", equivalents=_IN_CAFFE)


NETWORKS = {
    "dinov2-small": _dinov2("dinov2-small", _IN_DINOV2)._replace(
        position_bias=load_position_bias, heads=load_heads
    ),
    "dinov2-base": _dinov2("dinov2-base", _IN_DINOV2),
    "dinov2-large": _dinov2("dinov2-large", _IN_DINOV2_LARGE),
    "megaloc": CatalogueEntry(
        load_megaloc,
        MegaLoc,
        scene_layer="block8",
        cell_pixels=CELL_PIXELS,
        equivalents=_IN_DINOV2 | {DESCRIPTOR: DESCRIPTOR},
    ),
    **{name: _caffe(name) for name in PUBLISHED},
    "patches": CatalogueEntry(load_patches, Patches),
}
