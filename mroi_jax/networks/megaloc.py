"""MegaLoc (Berton and Masone 2025): DINOv2's cells, gathered into one vector an image.

The gathering is SALAD's (Izquierdo and Civera 2024), and a linear layer shortens its result.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float

from mroi_jax.kernels.fusion import l2_normalize
from mroi_jax.kernels.products import product
from mroi_jax.networks.dinov2 import CLASS_TOKEN, FINAL, Dinov2, Linear

DESCRIPTOR = "descriptor"
_SINKHORN_ROUNDS = 3


class Aggregator(nn.Module):
    """Shares the cells out among clusters, and sums each cluster's features.

    Attributes:
        scene: The hidden and the output width of the network that reads the class token.
        features: The widths of the network that gives each cell's feature.
        scores: The widths of the network that gives each cell a score for each cluster.
        outputs: The length of the descriptor.
        dtype: The precision of the operands of the linear layers.
    """

    scene: tuple[int, ...]
    features: tuple[int, ...]
    scores: tuple[int, ...]
    outputs: int
    dtype: np.dtype

    @nn.compact
    def __call__(
        self, cells: Float[Array, "batch cells width"], class_token: Float[Array, "batch width"]
    ) -> Float[Array, "batch outputs"]:
        def branch(name: str, inputs: jax.Array) -> jax.Array:
            hidden, outputs = getattr(self, name)
            rows = inputs.reshape(-1, inputs.shape[-1])
            rows = nn.relu(Linear(hidden, self.dtype, name=f"{name}1")(rows))
            rows = Linear(outputs, self.dtype, name=f"{name}2")(rows)
            return rows.reshape(*inputs.shape[:-1], outputs)

        dust_bin = self.param("dust_bin", nn.initializers.ones, (1,))
        masses = cluster_masses(branch("scores", cells), dust_bin[0])
        sums = product("bnc,bnf->bcf", masses, branch("features", cells), jnp.float32)
        clusters = l2_normalize(sums).swapaxes(1, 2).reshape(len(cells), -1)
        scene = l2_normalize(branch("scene", class_token))
        return l2_normalize(self._shortened(l2_normalize(jnp.hstack([scene, clusters]))))

    def _shortened(self, vectors: Float[Array, "batch values"]) -> Float[Array, "batch outputs"]:
        """The last layer holds most of the weights. A CPU reads them quickest as rows."""
        shape = (self.outputs, vectors.shape[1])
        rows = self.param("output_rows", nn.initializers.lecun_normal(), shape, self.dtype)
        bias = self.param("output_bias", nn.initializers.zeros, (self.outputs,))
        # For a product with a lone vector, XLA on CPU would first convert the rows to float32.
        is_lone = len(vectors) == 1 and self.dtype != jnp.float32
        padded = jnp.pad(vectors, ((0, int(is_lone)), (0, 0)))
        return product("ov,bv->ob", rows, padded, self.dtype).T[: len(vectors)] + bias[None]


def cluster_masses(
    scores: Float[Array, "batch cells clusters"], dust_bin: Float[Array, ""]
) -> Float[Array, "batch cells clusters"]:
    """How much of each cell goes to each cluster, by Sinkhorn's algorithm in logarithms.

    Each cell gives a mass of 1, and each cluster takes about 1. A dust bin takes the rest.
    """
    _, cells, clusters = scores.shape
    logs = jnp.pad(scores, ((0, 0), (0, 0), (0, 1)), constant_values=dust_bin)
    log_targets = np.array([[[0] * clusters + [math.log(cells - clusters)]]], np.float32)
    for _ in range(_SINKHORN_ROUNDS):
        logs = nn.log_softmax(nn.log_softmax(logs, axis=1) + log_targets, axis=2)
    return jnp.exp(logs[..., :clusters])


class MegaLoc(nn.Module):
    """Returns the named layers: "descriptor", or any that `backbone` returns."""

    layers: tuple[str, ...]
    backbone: Dinov2
    aggregator: Aggregator

    def __call__(
        self, images_rgb: Float[Array, "batch height width 3"]
    ) -> dict[str, Float[Array, "batch ..."]]:
        outputs = self.backbone(images_rgb)
        if DESCRIPTOR in self.layers:
            cells = outputs[FINAL].reshape(len(images_rgb), -1, self.backbone.width)
            outputs[DESCRIPTOR] = self.aggregator(cells, outputs[CLASS_TOKEN])
        return {name: outputs[name] for name in self.layers}
