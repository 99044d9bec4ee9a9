"""The baseline of the suite: plain VLAD over DINOv2-small's last layer, searched exactly."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

import mroi_jax as mroi
from mroi_jax.extraction.loading import load_network
from mroi_jax.frames.images import resize_array
from mroi_jax.sources.reading import read_batches

CLUSTERS = 32
_KMEANS_STEPS = 20
_IMAGES_FOR_VOCABULARY = 400
_BATCH = 8


class Vlad:
    """Its vocabulary is fitted on each map, as AnyLoc's is. Frames take the default's sizes."""

    def __init__(self, weights: str | None, clusters: int = CLUSTERS) -> None:
        self._recipe, self._clusters = mroi.get_recipe(), clusters
        self._network = load_network(
            "dinov2-small", weights, self._recipe.sizes, "auto", ("final",)
        )

    def best_places(
        self, mapped: Sequence[mroi.Frame], queries: Sequence[mroi.Frame], rotations: int
    ) -> np.ndarray:
        table, *turned = self.descriptors(mapped, queries, rotations)
        return np.max([asked @ table.T for asked in turned], axis=0).argmax(axis=1)

    def descriptors(
        self, mapped: Sequence[mroi.Frame], queries: Sequence[mroi.Frame], rotations: int = 1
    ) -> list[np.ndarray]:
        """A table for the map, and then one for the queries at each quarter turn."""
        places = self._cells(mapped, turns=0)
        sample = np.concatenate(places[:: -(-len(places) // _IMAGES_FOR_VOCABULARY)])
        centres = _vocabulary(sample.astype(np.float32), self._clusters)

        def describe(images: list[np.ndarray]) -> np.ndarray:
            return np.stack([_vlad(cells, centres) for cells in images])

        turned = (describe(self._cells(queries, turns)) for turns in range(rotations))
        return [describe(places), *turned]

    def _cells(self, frames: Sequence[mroi.Frame], turns: int) -> list[np.ndarray]:
        size_for = self._recipe.size_for
        found = []
        for batch in read_batches(frames, (lambda own: own) if turns else size_for, _BATCH):
            images = [picture.pixels_rgb for _, picture in batch]
            images = [resize_array(np.rot90(image, turns), size_for) for image in images]
            found += [np.asarray(_unit_cells(self._network, image)) for image in images]
        return found


@jax.jit
def _unit_cells(network: mroi.Network, image: jax.Array) -> jax.Array:
    cells = network(image[None].astype(jnp.float32))["final"]
    return mroi.l2_normalize(cells.reshape(-1, cells.shape[-1])).astype(jnp.float16)


def _members(cells: jax.Array, centres: jax.Array) -> jax.Array:
    return jax.nn.one_hot((cells @ mroi.l2_normalize(centres).T).argmax(axis=1), len(centres))


@jax.jit(static_argnames="clusters")
def _vocabulary(cells: jax.Array, clusters: int) -> jax.Array:
    """k-means by cosine."""

    def step(_: int, centres: jax.Array) -> jax.Array:
        members = _members(cells, centres)
        return members.T @ cells / members.sum(axis=0).clip(min=1)[:, None]

    first = cells[np.random.RandomState(0).permutation(len(cells))[:clusters]]
    return jax.lax.fori_loop(0, _KMEANS_STEPS, step, first)


@jax.jit
def _vlad(cells: jax.Array, centres: jax.Array) -> jax.Array:
    """Sums each cluster's residuals, and normalises each sum and then the whole."""
    cells = cells.astype(jnp.float32)
    members = _members(cells, centres)
    residuals = members.T @ cells - members.sum(axis=0)[:, None] * centres
    return mroi.l2_normalize(mroi.l2_normalize(residuals).ravel())
