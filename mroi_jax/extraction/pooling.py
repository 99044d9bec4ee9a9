"""The ways to get one vector a layer for each region."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mroi_jax.extraction.recipes import Recipe
from mroi_jax.kernels.copies import unfused
from mroi_jax.kernels.crops import crop_and_resize
from mroi_jax.kernels.roi import roi_max_pool
from mroi_jax.networks.network import Network

Maps = Sequence[Float[Array, "batch _rows _columns _channels"]]
Pooled = list[Float[Array, "batch regions _values"]]

_CROPS_IN_CACHE = 4  # On CPU, a larger batch is only slower.


def pool_cells(maps: Maps) -> Pooled:
    """Makes each cell a region, centred over its channels."""
    layers = [x.reshape(len(x), -1, x.shape[-1]).astype(jnp.float32) for x in maps]
    return [cells - cells.mean(axis=-1, keepdims=True) for cells in layers]


def pool_whole(maps: Maps) -> Pooled:
    """Makes all of each layer one region, flattened as (row, column, channel)."""
    return [layer.reshape(len(layer), 1, -1) for layer in maps]


def pool_rois(
    recipe: Recipe, network: Network, maps: Maps, boxes: Float[Array, "batch regions 4"]
) -> Pooled:
    """RoI-pools boxes that lie inside the image, flattened as (row, column, channel)."""
    pooled = []
    for feature_map, stride in zip(maps, network.strides, strict=False):
        assert stride is not None
        whole_image = tuple(round((side - 1) / stride + 1e-6) + 1 for side in recipe.image_size)
        bins = unfused(
            functools.partial(roi_max_pool, feature_map, boxes, 1 / stride, largest_box=whole_image)
        )
        if recipe.bits:
            bins = unfused(functools.partial(_centred, bins))
        pooled.append(bins.reshape(*boxes.shape[:2], -1))
    return pooled


def _centred(bins: Float[Array, "batch boxes rows columns channels"]) -> jax.Array:
    """What is left is where in the box each channel fires, which outlasts a change of light."""
    mean = unfused(lambda: bins.mean(axis=(2, 3), keepdims=True, dtype=jnp.float32))
    return (bins - mean).astype(bins.dtype)


def pool_crops(
    recipe: Recipe,
    network: Network,
    pixels: Float[Array, "batch height width 3"],
    boxes: Float[Array, "batch regions 4"],
) -> Pooled:
    """Runs the network on each box's own pixels, one image at a time."""

    def describe_image(at_once: int, image: jax.Array, boxes: jax.Array) -> list[jax.Array]:
        def describe_some(some: jax.Array) -> list[jax.Array]:
            crops = jax.vmap(lambda box: crop_and_resize(image, box, recipe.crop_side))(some)
            layers = network(crops)
            return [layers[name].reshape(len(some), -1) for name in recipe.layers]

        at_once = min(at_once, recipe.crops_at_once, len(boxes))
        groups = jnp.pad(boxes, [(0, -len(boxes) % at_once), (0, 0)]).reshape(-1, at_once, 4)
        layers = jax.lax.map(describe_some, groups)
        return [layer.reshape(-1, layer.shape[-1])[: len(boxes)] for layer in layers]

    def describe(at_once: int) -> list[jax.Array]:
        return jax.lax.map(lambda pair: describe_image(at_once, *pair), (pixels, boxes))

    return jax.lax.platform_dependent(
        cpu=lambda: describe(_CROPS_IN_CACHE), default=lambda: describe(recipe.crops_at_once)
    )
