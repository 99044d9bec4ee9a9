"""Every cell of a feature map is hashed, and 3x3 windows of cells match."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from mroi_jax.errors import MroiError
from mroi_jax.kernels.boxes import window_boxes
from mroi_jax.kernels.fusion import fuse_layers, l2_normalize
from mroi_jax.kernels.hashing import WORD_BITS, pack_signs
from mroi_jax.kernels.matching import mutual_nearest
from mroi_jax.kernels.projection import project
from mroi_jax.kernels.resize import Size
from mroi_jax.kernels.whitening import whiten
from mroi_jax.kernels.windows import WINDOW, agreement_score, best_partners, window_agreement
from mroi_jax.methods import encoding
from mroi_jax.methods.features import Features
from mroi_jax.methods.method import (
    MAX_REGIONS,
    Batch,
    BoxPairs,
    Method,
    NetworkFacts,
    Parameters,
    StoredFields,
    check_count,
)

_USUAL_BITS = 256


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cells(Method):
    """docs/recipes.md describes each step.

    Attributes:
        bits: The length of a cell's code.
        global_grids: The rows and columns of the coarse grids whose signs are the global code.
        lag_penalty: How much a window loses when another window suits its partner better.
        grids: The rows and columns of cells at each of the recipe's sizes. They are filled in.
    """

    name = "cells"
    follows_frame_shape = has_landmarks = True

    shortlist: int | None = 48
    bits: int = _USUAL_BITS
    global_grids: tuple[Size, ...] = ((5, 3), (5, 1))  # Whole rows survive a sideways shift.
    lag_penalty: int = 3
    grids: tuple[Size, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        encoding.check_bits(self.bits)
        encoding.check_global_grids(self.global_grids)
        check_count("lag_penalty", self.lag_penalty, 2**16, lowest=0)
        for rows, columns in self.grids:
            is_whole = type(rows) is type(columns) is int
            if not is_whole or min(rows, columns) < WINDOW or rows * columns > MAX_REGIONS:
                raise MroiError(
                    f"this image_size gives {rows}x{columns} cells; choose one that gives "
                    f"{WINDOW} or more a side, and at most {MAX_REGIONS:,} in all"
                )

    def with_grids(self, grids: tuple[Size, ...]) -> Self:
        return self.changed(grids=grids)

    def fitted_to(self, network: NetworkFacts) -> Self:
        channels = network.channels_of_maps()
        self._require_one_grid(network)
        # A narrow network still gets the usual length, which the matching needs to beat chance.
        if self.bits > (most := max(channels, _USUAL_BITS)):
            raise MroiError(
                f"these layers give {channels} values a region; choose at most {most} bits"
            )
        return self

    def make_parameters(self, network: NetworkFacts, given: Mapping[str, Any]) -> Parameters:
        shape = (network.channels_of_maps(), self.bits)
        matrix = given.get("projection")
        if matrix is None:
            # With so few inputs, Gaussian columns would repeat each other's information.
            matrix = encoding.dense_matrix(*shape, self.seed, orthonormal=self.bits <= shape[0])
        if matrix.shape != shape:
            raise MroiError(f"a projection of shape {matrix.shape} does not suit these settings")
        blocks = encoding.in_blocks(matrix, network.dtype)

        bias = given.get("position_bias")
        if bias is None and network.position_bias is not None:
            bias = network.position_bias @ np.concatenate(blocks).astype(np.float32)
        if bias is None:
            return {"projection": blocks}
        if bias.shape[2:] != (self.bits,) or not bias.size:
            raise MroiError(f"a position bias of shape {bias.shape} does not suit these settings")
        return {"projection": blocks, "position_bias": bias.astype(jnp.bfloat16).astype(np.float32)}

    def stored_parameters(self, parameters: Parameters) -> dict[str, np.ndarray]:
        """Both are kept, since a QR decomposition and a product round differently by machine."""
        return {
            name: np.concatenate(jax.tree.leaves(jax.device_get(blocks))).astype(jnp.bfloat16)
            for name, blocks in parameters.items()
        }

    def describe(self, parameters: Parameters, batch: Batch) -> Features:
        return self.describe_maps(parameters, batch.layers(), batch.frame_size)

    def describe_maps(
        self,
        parameters: Parameters,
        maps: encoding.Maps,
        frame_size: Size,
        is_scene: Bool[Array, "batch cells 1"] | None = None,
    ) -> Features:
        """Cells where `is_scene` is false leave no mark on the others, or on the global code."""
        matrix = parameters["projection"]
        images, rows, columns, _ = maps[0].shape
        cells = project(centred_cells(maps, is_scene), matrix)
        if (bias := parameters.get("position_bias")) is not None:
            cells -= encoding.bias_of_cells(bias, (rows, columns))
        if is_scene is not None:
            cells *= is_scene
        cells = l2_normalize(whiten(l2_normalize(cells), matrix[0].dtype))
        global_code = None
        if self.shortlist:
            fine = cells[..., : encoding.tile_bits(self.bits)].reshape(images, rows, columns, -1)
            global_code = encoding.pack_tiles(encoding.grid_tiles([fine], self.global_grids))
        if is_scene is not None:
            # Windows reach into them, so they need a code that differs from one place to the next.
            cells = jnp.where(is_scene, cells, cells[:, rows // 2 * columns + columns // 2, None])
        boxes = window_boxes((rows, columns), frame_size, window=1)
        return Features(
            global_code,
            landmark_codes=pack_signs(cells),
            descriptors=cells,
            boxes_xyxy=jnp.broadcast_to(boxes, (images, *boxes.shape)),
            grid=jnp.tile(jnp.array([[rows, columns]], jnp.uint16), (images, 1)),
        )

    @property
    def cell_count(self) -> int:
        """The cells of the largest grid. A map keeps room for so many of every place."""
        return max(map(math.prod, self.grids))

    @property
    def code_parts(self) -> tuple[int, ...]:
        return (encoding.tile_code_words(self.global_grids, self.bits),)

    @property
    def global_words(self) -> int:
        return sum(self.code_parts)

    def stored_fields(self) -> StoredFields:
        return {
            "landmark_codes": (jnp.uint32, (self.cell_count, self.bits // WORD_BITS)),
            "grid": (jnp.uint16, (2,)),
            "mask": (jnp.bool_, (1,)),  # An image's cells are masked all together, or not at all.
        }

    def stored_landmarks(self, features: Features) -> Features:
        kept: Any = super().stored_landmarks(features)
        spare = self.cell_count - kept.landmark_codes.shape[1]
        codes = jnp.pad(kept.landmark_codes, ((0, 0), (0, spare), (0, 0)))
        weights = None if kept.weights is None else jnp.pad(kept.weights, ((0, 0), (0, spare)))
        return Features(
            landmark_codes=codes, mask=kept.mask[:, :1], grid=kept.grid, weights=weights
        )

    def compare(self, query: Features, places: Features) -> Float[Array, " places"]:
        """Makes one pass for each grid that the places have, which in most maps is one."""
        assert places.mask is not None
        assert places.grid is not None
        grids = places.grid
        weights = None if query.weights is None else (query.weights, places.weights)

        def score_a_grid(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            waiting, scores = state
            grid = grids[waiting.argmax()]
            agreement = self._agreement(query, places, grid)
            found = agreement_score(
                agreement,
                query.grid,
                grid,
                bits=self.bits,
                lag_penalty=self.lag_penalty,
                weights=weights,
                doubt_border=True,
            )
            has_it = (grids == grid[None]).all(axis=1)
            return waiting & ~has_it, jnp.where(has_it, found, scores)

        start = (places.mask[:, 0], jnp.zeros(places.images))
        return jax.lax.while_loop(lambda state: state[0].any(), score_a_grid, start)[1]

    def pair_landmarks(self, query: Features, place: Features) -> BoxPairs:
        assert query.grid is not None
        assert place.grid is not None
        agreement = self._agreement(query, place, place.grid[0])
        partner, distance, mutual = (x[:, 0] for x in mutual_nearest(-agreement, agreement > 0))
        ours = _windows_around(jnp.arange(len(partner)), query.grid)
        return BoxPairs(ours, _windows_around(partner, place.grid[0]), distance, mutual)

    def best_partners(self, query: Features, places: Features) -> tuple[jax.Array, jax.Array]:
        """For places of one grid: what each query cell adds to a score, and its partner."""
        assert places.grid is not None
        agreement = self._agreement(query, places, places.grid[0])
        return best_partners(agreement, bits=self.bits, lag_penalty=self.lag_penalty)

    def _require_one_grid(self, network: NetworkFacts) -> None:
        if len({shape[:2] for shape in network.shapes.values()}) > 1:
            raise MroiError(
                f"the layers {', '.join(network.shapes)} differ in rows or columns, so their cells "
                "cannot be joined; choose layers of one size"
            )

    def _agreement(self, query: Features, places: Features, grid: jax.Array) -> jax.Array:
        codes = query.landmark_codes, places.landmark_codes
        widest = max(columns for _, columns in self.grids)
        return window_agreement(*codes, query.grid, grid, widest=widest)


def centred_cells(
    maps: encoding.Maps, is_scene: Bool[Array, "batch cells 1"] | None = None
) -> Float[Array, "batch cells fused"]:
    """The fused cells less their mean, which carries much of an image's lighting and season."""
    fused = fuse_layers(encoding.flat_cells(maps))
    return fused - fused.mean(axis=1, keepdims=True, where=is_scene)


def _windows_around(cells: jax.Array, grid: jax.Array) -> Float[Array, "cells 4"]:
    """The box of each cell's window, as shares of the image."""
    rows, columns = grid.astype(jnp.int32)
    row, column = jnp.divmod(cells, columns)
    edges = [(column - 1) / columns, (row - 1) / rows, (column + 2) / columns, (row + 2) / rows]
    return jnp.stack(edges, axis=1).clip(0, 1)
