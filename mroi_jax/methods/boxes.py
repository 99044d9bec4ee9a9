"""Hou et al. (2017): boxes are pooled from several layers, and matched as landmarks."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from mroi_jax.errors import MroiError
from mroi_jax.kernels.bing import propose_boxes
from mroi_jax.kernels.box_scores import shape_score, shift_score
from mroi_jax.kernels.boxes import as_shares, grid_boxes, rescale
from mroi_jax.kernels.copies import rows_of, unfused
from mroi_jax.kernels.crops import crop_and_resize
from mroi_jax.kernels.fusion import fuse_layers, l2_normalize
from mroi_jax.kernels.hamming import hamming_distances
from mroi_jax.kernels.hashing import WORD_BITS, pack_signs
from mroi_jax.kernels.int8 import rough_cosines, unit_levels
from mroi_jax.kernels.matching import LandmarkPairs, mutual_nearest
from mroi_jax.kernels.moments import second_moments
from mroi_jax.kernels.products import product
from mroi_jax.kernels.projection import fold, folded_length, project
from mroi_jax.kernels.resize import Size
from mroi_jax.kernels.roi import roi_max_pool
from mroi_jax.methods import encoding
from mroi_jax.methods.features import Features
from mroi_jax.methods.method import (
    MAX_DIMENSIONS,
    MAX_REGIONS,
    Batch,
    BoxPairs,
    Method,
    NetworkFacts,
    Parameters,
    StoredFields,
    check_choice,
    check_count,
)
from mroi_jax.networks.precision import multiplies_int8
from mroi_jax.pretrained.bing import Bing

Pooled = list[Float[Array, "batch boxes _values"]]  # One array a layer.

_BINS = 6
_MAX_CROP_SIDE = 1024
_CROPS_IN_CACHE = 4  # On CPU, a larger batch is only slower.
_FEWEST_TO_ROUND = 400  # Among fewer places, scoring the best again costs more than int8 saves.
# How many pairs of boxes are compared at once. A CPU is quickest on what fits in its cache.
_PAIRS_A_STEP = {"cpu": 2**19, "default": 2**26}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Boxes(Method):
    """A box is described by `floats` or by `bits`. docs/recipes.md has the formulas.

    Attributes:
        regions: Where the boxes come from: BING's proposals, or a fixed grid.
        landmarks: How many boxes.
        crop_side: If set, each box is cut out at this size and run through the network.
            Otherwise the network runs once, and the boxes are RoI-pooled.
        crops_at_once: How many crops go through the network together. A CPU takes at most 4.
        hyperplanes: "structured" sums a box's values into buckets before the Gaussian matrix.
        global_grids: The rows and columns of the coarse grids whose hash is the global code.
        moments: Whether the global code also holds the second moments of the layers' cells, which
            find a place from another viewpoint.
    """

    name = "boxes"
    takes_boxes = has_landmarks = True

    regions: Literal["bing", "grid"] = "bing"
    landmarks: int = 100
    crop_side: int | None = None
    crops_at_once: int = 100
    bits: int | None = None
    floats: int | None = None
    hyperplanes: Literal["dense", "structured"] = "dense"
    global_grids: tuple[Size, ...] = ((4, 4),)
    moments: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.regions not in ("bing", "grid"):
            raise MroiError("this recipe describes boxes; choose the regions bing or grid")
        check_choice("hyperplanes", self.hyperplanes, encoding.HYPERPLANES)
        encoding.check_global_grids(self.global_grids)
        encoding.check_bits(self.bits, optional=True)
        check_count("floats", self.floats, MAX_DIMENSIONS, optional=self.bits is not None)
        check_count("landmarks", self.landmarks, MAX_REGIONS)
        check_count("crop_side", self.crop_side, _MAX_CROP_SIDE, optional=True)
        check_count("crops_at_once", self.crops_at_once, MAX_REGIONS)
        if self.bits and self.floats:
            raise MroiError("this recipe is not hashed; --bits suits default and the lsh recipes")
        if self.shortlist and (self.crop_side or not self.bits):
            raise MroiError("a shortlist needs bits, and a network that sees the whole image")

    @property
    def dimensions(self) -> int:
        """The number of values that the projection gives."""
        return self.bits or self.floats or 0

    def input_size(self, image_size: Size) -> Size:
        return (self.crop_side, self.crop_side) if self.crop_side else image_size

    def batch_size(self) -> int:
        """One image's boxes fill a CPU's caches, and its crops fill a GPU."""
        return 1 if self.crop_side or jax.default_backend() == "cpu" else 16

    def make_parameters(self, network: NetworkFacts, given: Mapping[str, Any]) -> Parameters:
        inputs = network.length if self.crop_side else _BINS**2 * network.channels_of_maps()
        if self.hyperplanes == "structured":
            inputs = folded_length(inputs, self.dimensions)
        parameters: Parameters = {}
        if self.regions == "bing":
            parameters["bing_model"] = Bing.of(given.get("bing_model"))
        matrix = encoding.dense_matrix(inputs, self.dimensions, self.seed)
        # Each block is kept transposed, which a CPU reads quicker.
        return parameters | {"projection": [x.T for x in encoding.in_blocks(matrix, network.dtype)]}

    def stored_parameters(self, parameters: Parameters) -> dict[str, np.ndarray]:
        return {"bing_model": parameters["bing_model"].to_array()} if self.regions == "bing" else {}

    def describe(self, parameters: Parameters, batch: Batch) -> Features:
        boxes, mask = self._boxes(parameters, batch)
        pixels, size = batch.pixels, (batch.pixels.shape[1], batch.pixels.shape[2])
        if self.regions == "bing":
            # Made to wait for the boxes, the network reuses BING's memory. Side by side they pass
            # the 32 MB that glibc recycles, and page faults then take a quarter of the time.
            pixels += 0 * boxes[:, :1, :1, None]
        if self.crop_side:
            maps, pooled = [], self.pool_crops(batch, pixels, boxes)
        else:
            maps = batch.layers(pixels)
            strides = [
                batch.network.stride(name, size, layer.shape[1:])
                for name, layer in zip(batch.layer_names, maps, strict=True)
            ]
            pooled = self.pool_rois(maps, strides, size, boxes)
        return dataclasses.replace(
            self.encode(parameters, maps, pooled, mask),
            mask=mask,
            boxes_xyxy=rescale(boxes, size, batch.frame_size),
            relative_boxes=as_shares(boxes, size),
        )

    def _boxes(
        self, parameters: Parameters, batch: Batch
    ) -> tuple[Float[Array, "batch boxes 4"], Bool[Array, "batch boxes"]]:
        """The boxes in the resized images, and which of them are not padding."""
        images, height, width, _ = batch.pixels.shape
        if (given := batch.boxes_xyxy) is not None:
            first, last = given[..., :2], given[..., 2:]
            is_inside = (last >= 0) & (first < np.array([[batch.frame_size[::-1]]]))
            boxes = jnp.nan_to_num(given.astype(jnp.float32))
            exists = ((first <= last) & is_inside).all(axis=-1)
            return rescale(boxes, batch.frame_size, (height, width)), exists
        if self.regions == "bing":
            model = parameters["bing_model"]
            propose = functools.partial(propose_boxes, model, count=self.landmarks)
            boxes, exists = jax.vmap(propose)(jnp.round(batch.pixels).astype(jnp.uint8))
            return boxes.astype(jnp.float32), exists
        exists = jnp.ones((images, self.landmarks), bool)
        grid = grid_boxes(self.landmarks, (height, width))
        return jnp.broadcast_to(grid, (*exists.shape, 4)), exists

    def pool_rois(
        self, maps: encoding.Maps, strides: list[Any], image_size: Size, boxes: jax.Array
    ) -> Pooled:
        """RoI-pools boxes that lie inside the image, flattened as (row, column, channel)."""
        pooled = []
        for layer, stride in zip(maps, strides, strict=True):
            whole = tuple(round((side - 1) / stride + 1e-6) + 1 for side in image_size)
            bins = unfused(
                functools.partial(roi_max_pool, layer, boxes, 1 / stride, _BINS, largest_box=whole)
            )
            if self.bits:
                bins = unfused(functools.partial(_centred, bins))
            pooled.append(bins.reshape(*boxes.shape[:2], -1))
        return pooled

    def pool_crops(self, batch: Batch, pixels: jax.Array, boxes: jax.Array) -> Pooled:
        """Runs the network on each box's own pixels, one image at a time."""

        def describe_image(at_once: int, image: jax.Array, boxes: jax.Array) -> list[jax.Array]:
            def describe_some(some: jax.Array) -> list[jax.Array]:
                crops = jax.vmap(lambda box: crop_and_resize(image, box, self.crop_side))(some)
                return [layer.reshape(len(some), -1) for layer in batch.layers(crops)]

            at_once = min(at_once, self.crops_at_once, len(boxes))
            groups = jnp.pad(boxes, [(0, -len(boxes) % at_once), (0, 0)]).reshape(-1, at_once, 4)
            layers = jax.lax.map(describe_some, groups)
            return [layer.reshape(-1, layer.shape[-1])[: len(boxes)] for layer in layers]

        def describe(at_once: int) -> list[jax.Array]:
            return jax.lax.map(lambda pair: describe_image(at_once, *pair), (pixels, boxes))

        return jax.lax.platform_dependent(
            cpu=lambda: describe(_CROPS_IN_CACHE), default=lambda: describe(self.crops_at_once)
        )

    def encode(
        self, parameters: Parameters, maps: encoding.Maps, pooled: Pooled, mask: jax.Array
    ) -> Features:
        """Fuses and projects the pooled boxes, and hashes them if the method has `bits`."""
        matrix = [block.T for block in parameters["projection"]]
        if self.hyperplanes == "structured":
            length = sum(map(len, matrix))
            fused = unfused(lambda: fold(list(map(l2_normalize, pooled)), length, self.seed))
        else:
            fused = fuse_layers(pooled)
        projected = project(fused, matrix)
        if not self.bits:
            return Features(descriptors=l2_normalize(projected))
        # Left in, the image's mean box would give all boxes the same signs.
        count = mask.sum(axis=1)[:, None, None]
        weights = jnp.where(count > 1, mask[..., None] / count, 0)  # A lone box would vanish.
        projected -= (projected * weights).sum(axis=1, keepdims=True)
        global_code = self._global_code(maps, matrix[0]) if self.shortlist else None
        return Features(global_code, pack_signs(projected), descriptors=l2_normalize(projected))

    def _global_code(self, maps: encoding.Maps, matrix: jax.Array) -> jax.Array:
        """A corner of a random matrix is one too, so the global code needs none of its own."""
        units = list(map(l2_normalize, encoding.flat_cells(maps)))
        layers = [cells.reshape(layer.shape) for cells, layer in zip(units, maps, strict=True)]
        tiles = encoding.grid_tiles(layers, self.global_grids)
        code = encoding.pack_tiles(
            project(tiles, matrix[: tiles.shape[-1], : encoding.tile_bits(self.dimensions)])
        )
        if not self.moments:
            return code
        corner = matrix[: units[-1].shape[-1], : encoding.MOMENT_VALUES]
        moments = second_moments(l2_normalize(project(units[-1], corner)), matrix.dtype)
        return jnp.concatenate([code, encoding.pack_moments(moments)], axis=1)

    @property
    def code_parts(self) -> tuple[int, ...]:
        grid = encoding.tile_code_words(self.global_grids, self.dimensions)
        return (grid, encoding.MOMENT_WORDS) if self.moments else (grid,)

    @property
    def global_words(self) -> int:
        return sum(self.code_parts)

    def stored_fields(self) -> StoredFields:
        count = self.landmarks
        shared: StoredFields = {
            "relative_boxes": (jnp.float16, (count, 4)),
            "mask": (jnp.bool_, (count,)),
        }
        if self.bits:
            return {"landmark_codes": (jnp.uint32, (count, self.bits // WORD_BITS)), **shared}
        return {"descriptors": (jnp.bfloat16, (count, self.dimensions)), **shared}

    def compare(self, query: Features, places: Features) -> Float[Array, " places"]:
        assert query.mask is not None
        assert places.mask is not None
        landmarks = jnp.sqrt(query.mask.sum() * places.mask.sum(axis=-1))
        forms = {
            platform: functools.partial(self._summed_pairs, query, places, pairs)
            for platform, pairs in _PAIRS_A_STEP.items()
        }
        return jax.lax.platform_dependent(**forms) / jnp.maximum(landmarks, 1)

    def score_candidates(
        self, queries: Features, candidates: Features, distances: Float[Array, "batch ranks"]
    ) -> Float[Array, "batch ranks"]:
        scores = super().score_candidates(queries, candidates, distances)
        if not self.shortlist:
            return scores
        # Unlike cells, boxes cover the image unevenly, so the global code has something to add.
        # The factor is 1 for equal codes, and 1/3 for unrelated ones.
        scores *= jnp.maximum(1 - 4 / 3 * distances / (self.code_parts[0] * WORD_BITS), 0)
        # The root evens out the levels of day and night scores, which one threshold must serve.
        return jnp.sqrt(scores)

    def scans_roughly(self, places: int) -> bool:
        """In int8, floats take half the time and half the memory."""
        return not self.bits and places >= _FEWEST_TO_ROUND and multiplies_int8()

    def rough(self, places: Features) -> Features:
        return dataclasses.replace(places, descriptors=unit_levels(places.descriptors))

    def pair_landmarks(self, query: Features, place: Features) -> BoxPairs:
        assert query.relative_boxes is not None
        assert place.relative_boxes is not None
        partner, distance, mutual = (x[:, 0] for x in self._pairs(query, place))
        return BoxPairs(query.relative_boxes, place.relative_boxes[0, partner], distance, mutual)

    def _summed_pairs(
        self, query: Features, places: Features, pairs_a_step: int
    ) -> Float[Array, " places"]:
        """Takes the places in equal steps, the last of which may overlap the one before."""
        assert query.mask is not None
        assert places.mask is not None
        steps = min(-(-query.mask.size * places.mask.size // pairs_a_step), places.images)

        def score(some: Features) -> jax.Array:
            summed = shift_score if self.bits else shape_score
            return summed(self._pairs(query, some), query.relative_boxes, some.relative_boxes)

        if steps <= 1:
            return score(places)
        size = -(-places.images // steps)

        def score_a_step(step: jax.Array, scores: jax.Array) -> jax.Array:
            some = jax.tree.map(lambda field: rows_of(field, step * size, size), places)
            return jax.lax.dynamic_update_slice(scores, score(some), [step * size])

        return jax.lax.fori_loop(0, steps, score_a_step, jnp.zeros(places.images, jnp.float32))

    def _pairs(self, query: Features, places: Features) -> LandmarkPairs:
        """Mutual nearest boxes by cosine distance, or by the estimate of it that the bits give."""
        assert query.mask is not None
        assert places.mask is not None
        if query.landmark_codes is not None and places.landmark_codes is not None:
            others = places.landmark_codes.swapaxes(0, 1).reshape(-1, self.dimensions // WORD_BITS)
            distances = hamming_distances(query.landmark_codes, others).astype(jnp.int16)
            distances = distances.reshape(len(distances), -1, len(places.mask))
            pairs = mutual_nearest(distances, query.mask[:, None, None] & places.mask.T[None])
            angles = pairs.distance * (jnp.pi / self.dimensions)  # P(a bit differs) = angle / pi.
            return pairs._replace(distance=1 - jnp.cos(angles))

        assert query.descriptors is not None
        assert places.descriptors is not None
        others = places.descriptors.reshape(-1, self.dimensions)
        if others.dtype == jnp.int8:
            cosines = rough_cosines(query.descriptors, others)
        else:
            cosines = product("qd,od->qo", query.descriptors, others, others.dtype)
        distances = 1 - cosines.reshape(len(cosines), *places.mask.shape)
        return mutual_nearest(distances, query.mask[:, None, None] & places.mask[None], axis=2)


def _centred(bins: Float[Array, "batch boxes rows columns channels"]) -> jax.Array:
    """What is left is where in the box each channel fires, which outlasts a change of light."""
    mean = unfused(lambda: bins.mean(axis=(2, 3), keepdims=True, dtype=jnp.float32))
    return (bins - mean).astype(bins.dtype)
