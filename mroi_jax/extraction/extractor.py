"""The pipeline from frames to codes, as one pure function of a pytree."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Literal, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Real, UInt8

from mroi_jax.errors import MroiError
from mroi_jax.extraction.boxes import as_shares, grid_boxes, rescale, window_boxes
from mroi_jax.extraction.codes import Matrix, describe_boxes, describe_cells, describe_whole
from mroi_jax.extraction.features import Features
from mroi_jax.extraction.pooling import Pooled, pool_cells, pool_crops, pool_rois, pool_whole
from mroi_jax.extraction.recipes import MAX_REGIONS, Recipe, Size
from mroi_jax.kernels.bing import propose_boxes
from mroi_jax.kernels.blank import shows_something
from mroi_jax.kernels.resize import resize_area
from mroi_jax.kernels.sharding import mesh_of, on_every_device, split_by_batch
from mroi_jax.kernels.structured import StructuredProjection
from mroi_jax.networks.network import Network
from mroi_jax.networks.scenes import SceneClassifier
from mroi_jax.pretrained.bing import Bing

ChannelOrder = Literal["rgb", "bgr"]
Pixels = TypeVar("Pixels", jax.Array, np.ndarray)


@struct.dataclass
class Extractor:
    """A recipe with its weights. Pass it to `jit` as an argument; do not close over it.

    Attributes:
        projection: A matrix in blocks of rows, a structured projection, or no blocks for none.
            For boxes each block is kept transposed, which a CPU reads quicker; see `matrix`.
        position_bias: What a projected cell holds merely for being where it is.
        scene_network: The scene classifier's network, unless it can read a layer of `network`.
        mesh: The devices between which a batch is split, if `on` has named any.
    """

    recipe: Recipe = struct.field(pytree_node=False)
    network: Network
    projection: Matrix | StructuredProjection = struct.field(repr=False)
    bing: Bing | None = struct.field(pytree_node=False, default=None, repr=False)
    position_bias: Float[Array, "rows columns bits"] | None = struct.field(default=None, repr=False)
    scene_classifier: SceneClassifier | None = None
    scene_network: Network | None = None
    mesh: Mesh | None = struct.field(pytree_node=False, default=None, repr=False)

    def on(self, devices: Sequence[Any]) -> "Extractor":
        """A copy whose weights are on each of the devices, which then share every batch."""
        mesh = mesh_of(devices)
        return dataclasses.replace(on_every_device(mesh, self), mesh=mesh)

    @property
    def matrix(self) -> Matrix:
        """The projection's matrix in blocks of rows, for any recipe that has one."""
        blocks = jax.tree.leaves(self.projection)
        return [block.T for block in blocks] if self.recipe.has_boxes else blocks

    def __call__(
        self,
        images_rgb: UInt8[Array | np.ndarray, "*batch height width 3"],
        *,
        boxes_xyxy: Real[Array | np.ndarray, "*batch boxes 4"] | None = None,
        channel_order: ChannelOrder = "rgb",
    ) -> Features:
        """Describes frames of any size, each on its own. Compiles once for each input shape.

        Args:
            images_rgb: The frames. Pass `channel_order="bgr"` if they come from OpenCV.
            boxes_xyxy: For a box recipe, your own boxes in place of its proposals: inclusive, in
                the frames' pixels. They are clipped to the frame. A box that is empty or wholly
                outside, such as (-1, -1, -1, -1), is masked as padding.
        """
        # The checks come before `jit`, which has only an error of its own for a PIL image.
        _check_images(images_rgb)
        boxes = None if boxes_xyxy is None else self._checked_boxes(boxes_xyxy, images_rgb.shape)
        features: Features = self._extract(images_rgb, boxes, channel_order)
        return features

    @functools.partial(jax.jit, static_argnames="channel_order")
    def _extract(
        self, images_rgb: jax.Array, boxes_xyxy: jax.Array | None, channel_order: ChannelOrder
    ) -> Features:
        *batch, height, width, _ = images_rgb.shape
        frames = images_rgb.reshape(-1, height, width, 3)
        given = None if boxes_xyxy is None else boxes_xyxy.reshape(len(frames), -1, 4)

        def describe(extractor: Extractor, part: tuple[jax.Array, jax.Array | None]) -> Features:
            pixels = resize_area(part[0], self.recipe.size_for((height, width)))
            return extractor._describe(to_rgb(pixels, channel_order), part[1], (height, width))

        features = split_by_batch(self.mesh, describe, self, (frames, given))
        return jax.tree.map(lambda field: field.reshape(*batch, *field.shape[1:]), features)

    def pool(
        self, pixels: Float[Array, "batch height width 3"], boxes: jax.Array | None
    ) -> tuple[dict[str, jax.Array], Pooled]:
        """Runs the network on resized frames. Returns its layers, and the pooled regions."""
        recipe = self.recipe
        if boxes is not None and recipe.crop_side:
            return {}, pool_crops(recipe, self.network, pixels, boxes)
        if recipe.regions != "whole" and None in self.network.strides[: len(recipe.layers)]:
            raise MroiError(
                f"layer {recipe.layers[self.network.strides.index(None)]} is not a map of the "
                "image; choose convolutional --layers, or a crops or holistic recipe"
            )
        layers = self.network(pixels)
        maps = [layers[name] for name in recipe.layers]
        if recipe.regions == "whole":
            return layers, pool_whole(maps)
        if boxes is None:
            return layers, pool_cells(maps)
        return layers, pool_rois(recipe, self.network, maps, boxes)

    def _describe(self, pixels: jax.Array, given: jax.Array | None, frame_size: Size) -> Features:
        recipe = self.recipe
        boxes, mask = self._regions(pixels, given, frame_size)
        if recipe.regions == "bing":
            # Made to wait for the boxes, the network reuses BING's memory. Side by side they pass
            # the 32 MB that glibc recycles, and page faults then take a quarter of the time.
            assert boxes is not None
            pixels += 0 * boxes[:, :1, :1, None]
        layers, pooled = self.pool(pixels, boxes)
        maps = [layers[name] for name in recipe.layers if name in layers]
        if recipe.regions == "whole":
            features = describe_whole(recipe, pooled, self.projection)
        elif recipe.regions == "cells":
            features = describe_cells(recipe, maps, self.matrix, self.position_bias)
        else:
            features = describe_boxes(recipe, maps, pooled, mask, self.matrix)
        if boxes is not None:
            features = dataclasses.replace(
                features,
                boxes_xyxy=rescale(boxes, recipe.image_size, frame_size),
                relative_boxes=as_shares(boxes, recipe.image_size),
            )
        elif recipe.regions == "cells":
            cells = window_boxes((maps[0].shape[1], maps[0].shape[2]), frame_size, window=1)
            cells_xyxy = jnp.broadcast_to(cells, (len(pixels), *cells.shape))
            features = dataclasses.replace(features, boxes_xyxy=cells_xyxy)
        assert features.descriptors is not None
        mask = jnp.broadcast_to(
            mask & shows_something(pixels)[:, None], features.descriptors.shape[:2]
        )
        return dataclasses.replace(features, mask=mask, scenes=self._scenes(pixels, layers))

    def _scenes(self, pixels: jax.Array, layers: dict[str, jax.Array]) -> jax.Array | None:
        classifier = self.scene_classifier
        if classifier is None:
            return None
        if self.scene_network is not None:
            layers = self.scene_network(resize_area(pixels, classifier.image_size))
        return classifier(layers[classifier.layer])

    def _regions(
        self, pixels: jax.Array, given: jax.Array | None, frame_size: Size
    ) -> tuple[Float[Array, "batch regions 4"] | None, Bool[Array, "batch regions"]]:
        """The boxes in the resized image, if the recipe has any, and which regions exist."""
        recipe = self.recipe
        if given is not None:
            first, last = given[..., :2], given[..., 2:]
            exists = (first <= last) & (last >= 0) & (first < np.array([[frame_size[::-1]]]))
            boxes = jnp.nan_to_num(given.astype(jnp.float32))
            return rescale(boxes, frame_size, recipe.image_size), exists.all(axis=-1)
        if recipe.regions == "bing":
            propose = functools.partial(propose_boxes, self.bing, count=recipe.landmarks)
            boxes, exists = jax.vmap(propose)(jnp.round(pixels).astype(jnp.uint8))
            return boxes.astype(jnp.float32), exists
        if not recipe.has_boxes:
            return None, jnp.ones((len(pixels), 1), bool)
        exists = jnp.ones((len(pixels), recipe.landmarks), bool)
        grid = grid_boxes(recipe.landmarks, recipe.image_size)
        return jnp.broadcast_to(grid, (*exists.shape, 4)), exists

    def _checked_boxes(self, given: Any, images_shape: tuple[int, ...]) -> jax.Array:
        if not self.recipe.has_boxes:
            raise MroiError(f"{self.recipe.name} takes no boxes; use a recipe such as mroi-alexnet")
        expected = f"boxes_xyxy must be numbers of shape (batch, boxes, 4) for {images_shape}"
        try:
            boxes = jnp.asarray(given)
        except (TypeError, ValueError) as error:
            raise MroiError(f"{expected}; pad ragged lists with (-1, -1, -1, -1)") from error
        shape = boxes.shape
        if len(shape) < 2 or shape != (*images_shape[:-3], shape[-2], 4) or 0 in shape:
            raise MroiError(f"{expected}, not {shape}")
        if shape[-2] > MAX_REGIONS:
            raise MroiError(
                f"{shape[-2]:,} boxes an image are past the limit of {MAX_REGIONS:,}; keep the best"
            )
        return boxes


def _check_images(images: Any) -> None:
    expected = "images must be uint8 of shape (batch, height, width, 3)"
    if not isinstance(images, jax.Array | np.ndarray):
        raise MroiError(f"{expected}, not a {type(images).__name__}; convert with np.asarray")
    if images.dtype != np.uint8 or images.ndim < 3 or images.shape[-1] != 3 or not images.size:
        raise MroiError(f"{expected}, not {images.dtype} {images.shape}")


def to_rgb(images: Pixels, channel_order: ChannelOrder) -> Pixels:
    """Reverses the channels of images that come in OpenCV's order."""
    if channel_order not in ("rgb", "bgr"):
        raise MroiError(f"channel_order must be rgb or bgr, not {channel_order!r}")
    return images[..., ::-1] if channel_order == "bgr" else images
