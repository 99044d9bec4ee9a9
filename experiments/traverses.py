"""The project's test routes as codes, each described once a run, and a quick way to rank them."""

import dataclasses
import functools
from pathlib import Path

import cv2
import jax
import numpy as np
from absl import flags

import mroi_jax as mroi
from experiments import common
from mroi_jax.extraction.batching import joined
from mroi_jax.frames.images import resize_array
from mroi_jax.sources.listing import list_frames

_NORDLAND_FRAMES = flags.DEFINE_integer("nordland_frames", None, "Only so many, from the start.")
_SCENES_STEP = flags.DEFINE_integer("scenes_step", 1, "Take every nth photo of the scenes.")

DENSE_VIEWS = 8
_FOLDERS = {"indoors": "rtabmap_loop/images", "dash camera": "video", "scenes": "scenes"}
_QUERIES_A_CALL = 8


class Traverses:
    """By name: Gardens Point's three, summer, winter, indoors, dash camera, scenes and dense."""

    def __init__(self, extractor: mroi.Extractor) -> None:
        self.extractor = extractor
        self._described = functools.cache(self._describe)

    def __getitem__(self, name: str) -> mroi.Features:
        return self._described(name)

    def of_frames(self, frames: np.ndarray | list[np.ndarray]) -> mroi.Features:
        size_for = self.extractor.recipe.size_for
        return common.describe(
            self.extractor, np.stack([resize_array(x, size_for) for x in frames])
        )

    def _describe(self, name: str) -> mroi.Features:
        data = Path(common.DATA.value)
        if name in ("summer", "winter"):
            grey = np.load(data / "nordland_64x32" / f"{name}.npz")["grey"]
            return self.of_frames(grey[: _NORDLAND_FRAMES.value])
        if name == "dense":
            frames = common.read_frames(list_frames(common.gardens("day_right"))[:100], (360, 640))
            return joined([self.of_frames(_walking_on(frame)) for frame in frames])
        files = list_frames(data / _FOLDERS[name] if name in _FOLDERS else common.gardens(name))
        step = _SCENES_STEP.value if name == "scenes" else 1
        return common.describe_source(self.extractor, files[::step])


def _walking_on(frame: np.ndarray) -> list[np.ndarray]:
    """Stands in for a video's frames between two of Gardens Point's: a slow zoom, with shake."""
    random, (height, width) = np.random.RandomState(frame.sum() % 2**32), frame.shape[:2]
    views = []
    for step in range(DENSE_VIEWS):
        move = cv2.getRotationMatrix2D((width / 2, height / 2), random.randn(), 1.03 + 0.015 * step)
        move[:, 2] = move[:, 2] + random.normal(0, 4, 2)
        views.append(cv2.warpAffine(frame, move, (width, height), borderMode=cv2.BORDER_REFLECT))
    return views


def best_places(recipe: mroi.Recipe, places: mroi.Features, queries: mroi.Features) -> mroi.Ranking:
    """Each query's best place. Both sides are padded, so that maps of many sizes compile little."""
    count = places.images
    spare = (1 << 2 * -(-(count - 1).bit_length() // 2)) - count if count < 1024 else 0
    padded = jax.tree.map(lambda x: np.pad(x, [(0, spare)] + [(0, 0)] * (x.ndim - 1)), places)
    on_device = mroi.DeviceMap.from_features(recipe, padded)
    if on_device.index is not None:
        index = dataclasses.replace(on_device.index, count=count)
        on_device = dataclasses.replace(on_device, index=index)
    rows = np.arange(queries.images + -queries.images % _QUERIES_A_CALL) % queries.images
    batches = rows.reshape(-1, _QUERIES_A_CALL)
    ranking = joined([mroi.rank_places(recipe, on_device, queries[batch]) for batch in batches])
    return jax.tree.map(lambda field: field[: queries.images, 0], ranking)


def percent_within(place_ids: np.ndarray, tolerance: int) -> float:
    """Recall@1, where query i shows place i."""
    return round(100 * float(np.mean(abs(place_ids - np.arange(len(place_ids))) <= tolerance)), 1)
