"""The default method: `Cells`, guided by small learned heads on a deeper layer of the network.

The heads give a global code that ignores where things are in the frame, and a weight for each
cell, so that buildings count for more than sky, road and traffic.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, UInt8

from mroi_jax.errors import MroiError
from mroi_jax.kernels.fusion import l2_normalize
from mroi_jax.kernels.moments import moment_count, second_moments
from mroi_jax.kernels.products import product
from mroi_jax.kernels.surround import inside_surround
from mroi_jax.kernels.windows import HEAVIEST
from mroi_jax.methods import encoding
from mroi_jax.methods.cells import Cells
from mroi_jax.methods.features import Features
from mroi_jax.methods.method import Batch, NetworkFacts, Parameters, StoredFields
from mroi_jax.pretrained.heads import BIAS_GRID

MOMENT_VALUES = encoding.MOMENT_VALUES
HEAD_OUTPUTS = MOMENT_VALUES + 2  # Then the cell's weight in the moments, and that in matching.

_WEIGHT_GAIN = 8  # A unit cell times a column of the heads is too small to swing a sigmoid.
_MOMENTS_IN_SCORE = 2
# Weights are trained with the power 0.5. Flatter ones lose nothing on the scenes that they were
# trained on, and do less harm on others, such as fields and railways.
_FLATTENING = 0.6


@dataclasses.dataclass(frozen=True, kw_only=True)
class WeightedCells(Cells):
    """The heads read the recipe's last layer. The others are matched, or it too if it is alone.

    docs/recipes.md describes each step.
    """

    name = "weighted-cells"

    shortlist: int | None = 40
    bits: int = 224  # With 256, a record would spill into another page of the map file.
    lag_penalty: int = 5

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.shortlist:
            raise MroiError("weighted cells need their global code; give a shortlist")

    def fitted_to(self, network: NetworkFacts) -> Self:
        network.channels_of_maps()
        self._require_one_grid(network)
        return super().fitted_to(_matched_layers(network))

    def make_parameters(self, network: NetworkFacts, given: Mapping[str, Any]) -> Parameters:
        channels = list(network.shapes.values())[-1][-1]
        heads = seeded_heads(channels, self.seed)
        shapes = {name: array.shape for name, array in heads.items()}
        heads |= network.heads or {}
        heads |= {name: given[name] for name in heads if name in given}
        for name, array in heads.items():
            if array.shape != shapes[name]:
                raise MroiError(f"{name} of shape {array.shape} do not suit these settings")
        rounded = {x: array.astype(jnp.bfloat16).astype(np.float32) for x, array in heads.items()}
        return super().make_parameters(_matched_layers(network), given) | rounded

    def describe(self, parameters: Parameters, batch: Batch) -> Features:
        return self.with_heads(parameters, *self.describe_without_heads(parameters, batch))

    def describe_without_heads(
        self, parameters: Parameters, batch: Batch
    ) -> tuple[Features, Float[Array, "batch rows columns channels"]]:
        """What the heads do not change, such as the grid's part of the code, and their input.

        The weights so far are 0 in a surround, and 1 elsewhere.
        """
        *matched, guide = batch.layers()
        (cells,) = encoding.flat_cells([guide])
        is_scene = inside_surround(batch.pixels, guide.shape[1:3])
        maps = matched or [guide]
        features = self.describe_maps(parameters, maps, batch.frame_size, is_scene[..., None])
        features = dataclasses.replace(features, weights=is_scene.astype(jnp.uint8))
        return features, l2_normalize(cells).reshape(guide.shape)

    def with_heads(self, parameters: Parameters, features: Features, guide: jax.Array) -> Features:
        """Completes what `describe_without_heads` gave."""
        assert features.global_code is not None
        assert features.weights is not None
        dtype = parameters["projection"][0].dtype
        outputs = head_outputs(parameters, guide, dtype)
        outputs *= features.weights[..., None]  # A cell of zeros adds nothing to the moments.
        code = encoding.pack_moments(weighted_moments(outputs, dtype))
        return dataclasses.replace(
            features,
            global_code=jnp.concatenate([code, features.global_code], axis=1),
            weights=weight_levels(matching_weights(outputs) ** _FLATTENING * features.weights),
        )

    @property
    def code_parts(self) -> tuple[int, ...]:
        """The moments find a place from another viewpoint, and the grid in another season."""
        return encoding.MOMENT_WORDS, *super().code_parts

    def stored_fields(self) -> StoredFields:
        return super().stored_fields() | {"weights": (jnp.uint8, (self.cell_count,))}

    def score_candidates(
        self, queries: Features, candidates: Features, distances: Float[Array, "batch ranks"]
    ) -> Float[Array, "batch ranks"]:
        """`sqrt(matching * exp(2 (s - 1)))`, where `s` is the cosine between the moments' signs."""
        similarity = 1 - 2 * distances / moment_count(MOMENT_VALUES)
        matching = super().score_candidates(queries, candidates, distances)
        return jnp.sqrt(matching * jnp.exp(_MOMENTS_IN_SCORE * (similarity - 1)))


def seeded_heads(channels: int, seed: int) -> dict[str, np.ndarray]:
    """For a network that has no fitted ones: a random projection, and equal weights."""
    is_wide = channels >= MOMENT_VALUES
    projection = encoding.dense_matrix(channels, MOMENT_VALUES, seed, orthonormal=is_wide)
    return {
        "heads": np.pad(projection.astype(np.float32), ((0, 0), (0, 2))),
        "head_bias": np.zeros((*BIAS_GRID, HEAD_OUTPUTS), np.float32),
    }


def head_outputs(
    parameters: Parameters, guide: Float[Array, "batch rows columns channels"], dtype: DTypeLike
) -> Float[Array, "batch cells outputs"]:
    """One linear layer, less a bias that depends on the cell's position."""
    images, rows, columns, channels = guide.shape
    outputs = product(
        "bnc,co->bno", guide.reshape(images, -1, channels), parameters["heads"], dtype
    )
    return outputs - encoding.bias_of_cells(parameters["head_bias"], (rows, columns))


def weighted_moments(
    outputs: Float[Array, "batch cells outputs"], dtype: DTypeLike
) -> Float[Array, "batch pairs"]:
    weights = 2 * jax.nn.sigmoid(_WEIGHT_GAIN * outputs[..., MOMENT_VALUES, None])
    return second_moments(l2_normalize(outputs[..., :MOMENT_VALUES]) * weights, dtype)


def matching_weights(outputs: Float[Array, "*batch outputs"]) -> Float[Array, " *batch"]:
    """From 0 to 1. A pair of cells counts by the product of two, so each is a square root."""
    return jnp.exp(jax.nn.log_sigmoid(_WEIGHT_GAIN * outputs[..., -1]) / 2)


def weight_levels(weights: Float[Array, " *batch"]) -> UInt8[Array, " *batch"]:
    return jnp.round(weights * HEAVIEST).clip(min=1).astype(jnp.uint8)


def _matched_layers(network: NetworkFacts) -> NetworkFacts:
    names = list(network.shapes)[:-1] or list(network.shapes)
    shapes = {name: network.shapes[name] for name in names}
    bias = network.position_bias
    if bias is not None:
        bias = bias[..., : sum(shape[-1] for shape in shapes.values())]
    return network._replace(shapes=shapes, position_bias=bias)
