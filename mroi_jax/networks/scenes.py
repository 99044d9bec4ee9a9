"""Says what kind of scene an image shows, from one layer of a network."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float

from mroi_jax.kernels.fusion import l2_normalize
from mroi_jax.kernels.products import product


@struct.dataclass
class SceneClassifier:
    """A kernel machine: a weighted sum of Gaussian kernels around training vectors, then softmax.

    Attributes:
        classes: Their names.
        network: A key of `pretrained.catalogue.NETWORKS`.
        layer: The layer that it reads, at `image_size`.
        weights_digest: Of the network that it was trained on, found at `weights_location`.
        centre: The mean of the training vectors.
        anchors: Some of those vectors, centred and of length 1.
    """

    classes: tuple[str, ...] = struct.field(pytree_node=False)
    network: str = struct.field(pytree_node=False)
    layer: str = struct.field(pytree_node=False)
    image_size: tuple[int, int] = struct.field(pytree_node=False)
    weights_digest: str = struct.field(pytree_node=False)
    weights_location: str | None = struct.field(pytree_node=False)
    centre: Float[Array | np.ndarray, "1 channels"] = struct.field(repr=False)
    anchors: Float[Array | np.ndarray, "anchors channels"] = struct.field(repr=False)
    coefficients: Float[Array | np.ndarray, "anchors classes"] = struct.field(repr=False)

    def __call__(
        self, layer: Float[Array, "batch rows columns channels"]
    ) -> Float[Array, "batch classes"]:
        """Each class's probability."""
        kernels = gaussian_kernel(l2_normalize(scene_vectors(layer) - self.centre), self.anchors)
        return jax.nn.softmax(product("ba,ac->bc", kernels, self.coefficients, jnp.float32))


def classes_of_places(
    probabilities: Float[np.ndarray, "images classes"], threshold: float
) -> Bool[np.ndarray, "images classes"]:
    """Every class above the threshold. The likeliest always counts, so that no place is lost."""
    return (probabilities > threshold) | _likeliest(probabilities)


def classes_to_search(
    probabilities: Float[np.ndarray, "images classes"], threshold: float, *, only_top: bool
) -> Bool[np.ndarray, "images classes"]:
    """A query that has none here, or only empty ones, searches everything."""
    likely = probabilities > threshold
    return likely & _likeliest(probabilities) if only_top else likely


def _likeliest(probabilities: np.ndarray) -> np.ndarray:
    return np.arange(probabilities.shape[1]) == probabilities.argmax(axis=1, keepdims=True)


def scene_vectors(
    layer: Float[Array, "batch rows columns channels"],
) -> Float[Array, "batch channels"]:
    """Averages the cells, since a scene's kind does not depend on where things are in the frame."""
    mean = l2_normalize(layer).mean(axis=(1, 2))
    return l2_normalize(jnp.sign(mean) * jnp.sqrt(abs(mean)))  # The root tames busy channels.


def gaussian_kernel(
    vectors: Float[Array | np.ndarray, "batch channels"],
    anchors: Float[Array | np.ndarray, "anchors channels"],
) -> Float[Array, "batch anchors"]:
    """`exp(-|x - y|^2 / 2)` for unit vectors. Centred ones lie about sqrt(2) apart on any layer."""
    return jnp.exp(product("bc,ac->ba", vectors, anchors, jnp.float32) - 1)
