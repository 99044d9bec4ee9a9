"""The pipeline from frames to codes, as one pure function of a pytree."""

import functools
from collections.abc import Sequence
from typing import Literal, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, UInt8

from mroi_jax.errors import MroiError
from mroi_jax.extraction.features import Features
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.kernels.fusion import fuse_layers
from mroi_jax.kernels.hashing import pack_signs
from mroi_jax.kernels.projection import project
from mroi_jax.kernels.resize import resize_area
from mroi_jax.networks.network import Network

ChannelOrder = Literal["rgb", "bgr"]
Pixels = TypeVar("Pixels", jax.Array, np.ndarray)

# In a thumbnail this small, sensor noise averages out.
_THUMBNAIL_SIZE = (20, 32)
_DETAIL_GREY_LEVELS = 1.0
_LEAST_SHARE_OF_DETAIL = 0.1


@struct.dataclass
class Extractor:
    """A recipe with its weights. Pass it to `jit` as an argument; do not close over it."""

    recipe: Recipe = struct.field(pytree_node=False)
    network: Network
    projection: Float[Array, "fused bits"] = struct.field(repr=False)

    @functools.partial(jax.jit, static_argnames="channel_order")
    def __call__(
        self,
        images_rgb: UInt8[Array | np.ndarray, "*batch height width 3"],
        *,
        channel_order: ChannelOrder = "rgb",
    ) -> Features:
        """Describes frames of any size, each on its own. Compiles once for each input shape.

        Pass `channel_order="bgr"` for frames that come from OpenCV.
        """
        if images_rgb.dtype != np.uint8 or images_rgb.ndim < 3 or images_rgb.shape[-1] != 3:
            raise MroiError(
                "images must be uint8 of shape (batch, height, width, 3), "
                f"not {images_rgb.dtype} {images_rgb.shape}"
            )
        *batch, height, width, _ = images_rgb.shape
        if 0 in images_rgb.shape:
            raise MroiError(f"images of shape {images_rgb.shape} hold no pixels")
        pixels = resize_area(images_rgb.reshape(-1, height, width, 3), self.recipe.image_size)
        features = self._describe(to_rgb(pixels, channel_order), (height, width))
        return jax.tree.map(lambda field: field.reshape(*batch, *field.shape[1:]), features)

    def _describe(
        self, pixels: Float[Array, "batch height width 3"], frame_size: tuple[int, int]
    ) -> Features:
        recipe, batch = self.recipe, len(pixels)
        layers = self.network(pixels)
        fused = fuse_layers(_cells([layers[name] for name in recipe.layers]))
        # The image's mean region carries much of its lighting and season.
        descriptors = project(fused - fused.mean(axis=1, keepdims=True), self.projection)
        # Projecting is linear, so the global code needs no matrix of its own.
        coarse = resize_area(descriptors.reshape(batch, *recipe.grid, -1), recipe.global_grid)
        boxes = window_boxes(recipe.grid, frame_size, window=1)
        return Features(
            global_code=pack_signs(coarse.reshape(batch, -1)),
            landmark_codes=pack_signs(descriptors),
            mask=jnp.broadcast_to(_shows_something(pixels)[:, None], (batch, recipe.regions)),
            descriptors=descriptors,
            boxes_xyxy=jnp.broadcast_to(boxes, (batch, *boxes.shape)),
        )


def to_rgb(images: Pixels, channel_order: ChannelOrder) -> Pixels:
    """Reverses the channels of images that come in OpenCV's order."""
    if channel_order not in ("rgb", "bgr"):
        raise MroiError(f"channel_order must be rgb or bgr, not {channel_order!r}")
    return images[..., ::-1] if channel_order == "bgr" else images


def window_boxes(
    grid: tuple[int, int], frame_size: tuple[int, int], window: int
) -> Float[np.ndarray, "windows 4"]:
    """The inclusive xyxy boxes, in a frame, of every window of cells, row by row."""
    rows, columns = np.indices((grid[0] - window + 1, grid[1] - window + 1)).reshape(2, -1)
    corners = np.stack([columns, rows], axis=-1)
    cell = np.divide(frame_size, grid)[::-1]
    starts = corners * cell
    stops = np.maximum((corners + window) * cell - 1, starts)
    return np.concatenate([starts, stops], axis=-1).astype(np.float32)


def _cells(
    layers: Sequence[Float[Array, "batch rows columns _channels"]],
) -> list[Float[Array, "batch regions _channels"]]:
    """Makes each cell a region, centred over its channels."""
    regions = [layer.reshape(len(layer), -1, layer.shape[-1]) for layer in layers]
    return [cells - cells.mean(axis=-1, keepdims=True) for cells in regions]


def _shows_something(pixels: Float[Array, "batch height width 3"]) -> Bool[Array, " batch"]:
    """A network gives all blank frames the same pattern, so unmasked they would match well.

    Detail is a pixel's difference from its neighbours' mean. Vignetting has none, and a time
    stamp covers too little of the frame.
    """
    small = resize_area(pixels, _THUMBNAIL_SIZE)
    around = small[:, :-2, 1:-1] + small[:, 2:, 1:-1] + small[:, 1:-1, :-2] + small[:, 1:-1, 2:]
    has_detail = abs(small[:, 1:-1, 1:-1] - around / 4).max(axis=-1) >= _DETAIL_GREY_LEVELS
    return has_detail.mean(axis=(1, 2)) >= _LEAST_SHARE_OF_DETAIL
