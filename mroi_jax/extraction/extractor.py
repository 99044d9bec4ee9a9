"""`Extractor`: a network and a method, as one pure function from frames to features."""

import dataclasses
import functools
import hashlib
from collections.abc import Sequence
from typing import Any, Literal, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.sharding import Mesh
from jaxtyping import Array, Real, UInt8

from mroi_jax.errors import MroiError
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.kernels.blank import shows_something
from mroi_jax.kernels.featureless import is_featureless
from mroi_jax.kernels.resize import Size, resize_area
from mroi_jax.kernels.sharding import mesh_of, on_every_device, split_by_batch
from mroi_jax.kernels.transfers import uploaded
from mroi_jax.methods.features import Features
from mroi_jax.methods.method import MAX_REGIONS, Batch, Parameters
from mroi_jax.networks.network import Network
from mroi_jax.networks.scenes import SceneClassifier

ChannelOrder = Literal["rgb", "bgr"]
Pixels = TypeVar("Pixels", jax.Array, np.ndarray)


@struct.dataclass
class Extractor:
    """A recipe with its weights. Pass it to `jit` as an argument; do not close over it.

    Attributes:
        parameters: The method's own arrays by name, such as its "projection".
        scene_network: The scene classifier's network, unless it can read a layer of `network`.
        mesh: The devices between which a batch is split, if `on` has named any.
    """

    recipe: Recipe = struct.field(pytree_node=False)
    network: Network
    parameters: Parameters = struct.field(repr=False)
    scene_classifier: SceneClassifier | None = None
    scene_network: Network | None = None
    mesh: Mesh | None = struct.field(pytree_node=False, default=None, repr=False)

    def on(self, devices: Sequence[Any]) -> "Extractor":
        """A copy whose weights are on each of the devices, which then share every batch."""
        mesh = mesh_of(devices)
        return dataclasses.replace(on_every_device(mesh, self), mesh=mesh)

    def drawn_digest(self) -> str:
        """A SHA-256 of the parameters that a map does not store, but draws again from the seed."""
        digest, stored = hashlib.sha256(), self.recipe.method.stored_parameters(self.parameters)
        drawn = {name: value for name, value in self.parameters.items() if name not in stored}
        for part in map(np.asarray, jax.tree.leaves(drawn)):
            values = part if part.dtype == np.int32 else part.astype(jnp.bfloat16, copy=False)
            digest.update(values.ravel().view(np.uint8).data)
        return digest.hexdigest()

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
        features: Features = self._extract(uploaded(images_rgb, self.mesh), boxes, channel_order)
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

    def _describe(self, pixels: jax.Array, boxes: jax.Array | None, frame_size: Size) -> Features:
        batch = Batch(pixels, frame_size, boxes, self.network, self.recipe.layers)
        features = self.recipe.method.describe(self.parameters, batch)
        assert features.descriptors is not None
        mask = jnp.broadcast_to(shows_something(pixels)[:, None], features.descriptors.shape[:2])
        if features.mask is not None:
            mask &= features.mask
        scenes = self._scenes(pixels, batch.outputs)
        return dataclasses.replace(
            features, mask=mask, scenes=scenes, is_featureless=is_featureless(pixels)
        )

    def _scenes(self, pixels: jax.Array, layers: dict[str, jax.Array]) -> jax.Array | None:
        classifier = self.scene_classifier
        if classifier is None:
            return None
        if self.scene_network is not None:
            layers = self.scene_network(resize_area(pixels, classifier.image_size))
        return classifier(layers[classifier.layer])

    def _checked_boxes(self, given: Any, images_shape: tuple[int, ...]) -> jax.Array:
        if not self.recipe.method.takes_boxes:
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


def check_extractor(extractor: object) -> None:
    """Refuses what a caller may pass in its place, such as a recipe's name or a `Network`."""
    if not isinstance(extractor, Extractor):
        raise MroiError(f"extractor must come from load_extractor, and not be {extractor!r:.40}")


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
