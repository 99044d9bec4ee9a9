"""The project's test routes as codes, each described once a run, and a quick way to rank them."""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import jax
import numpy as np
from absl import flags

import mroi_jax as mroi
from experiments import common
from experiments.heads import london
from experiments.overlays import OVERLAYS
from mroi_jax.extraction.batching import joined
from mroi_jax.frames.images import resize_array
from mroi_jax.search.chance import chance_in_map
from mroi_jax.sources.listing import list_frames
from mroi_jax.training.head_inputs import in_steps

NORDLAND_FRAMES = flags.DEFINE_integer("nordland_frames", None, "Only so many of them.")
NORDLAND_START = flags.DEFINE_integer("nordland_start", 0, "The first of Nordland's frames.")
LONDON_STEP = flags.DEFINE_integer("london_step", 1, "Take every nth of London's queries.")
SCENES_STEP = flags.DEFINE_integer("scenes_step", 1, "Take every nth photo of the scenes.")

NORDLAND_FLAGS = (NORDLAND_FRAMES, NORDLAND_START)

DENSE_FRAMES, DENSE_VIEWS = 30, 8
_FOLDERS = {
    "indoors": "rtabmap_loop/images",
    "dash camera": "video",
    "scenes": "scenes",
    "tower": "tower_floors",
}
_SIZE_TO_ALTER = (360, 640)
_QUERIES_A_CALL = 8


class Traverses:
    """By name: those of `frames_of`, summer, winter, dense, and the like of "day_left+circle"."""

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
        if name in ("summer", "winter"):
            return self.of_frames(nordland(name))
        if name == "dense":
            frames = common.read_frames(frames_of("day_right")[:DENSE_FRAMES], _SIZE_TO_ALTER)
            return joined([self.of_frames(_walking_on(frame)) for frame in frames])
        traverse, _, overlay = name.partition("+")
        if overlay:
            # On every second frame, and for day_right, which is the map, on its first half.
            files = frames_of(traverse)[: 100 if traverse == "day_right" else None : 2]
            frames = common.read_frames(files, _SIZE_TO_ALTER)
            return self.of_frames(list(map(OVERLAYS[overlay], frames)))
        return common.describe_source(self.extractor, frames_of(name))


def nordland(season: str) -> np.ndarray:
    """The grey thumbnails that the flags keep."""
    grey = np.load(Path(common.DATA.value, "nordland_64x32", f"{season}.npz"))["grey"]
    return grey[NORDLAND_START.value :][: NORDLAND_FRAMES.value]


def frames_of(name: str) -> list[mroi.Frame]:
    """A traverse of Gardens Point, a name in `_FOLDERS`, a part of London, or "inputs/..."."""
    data = Path(common.DATA.value)
    if name == "london queries":
        return london("query")[:: LONDON_STEP.value]
    if name == "london's west":
        frames = london("ref")
        east = np.array([getattr(frame.position, "easting", np.nan) for frame in frames])
        return list(itertools.compress(frames, east < np.median(east)))
    if name.startswith("inputs/"):
        return list_frames(data.parent / name)
    files = list_frames(data / _FOLDERS[name] if name in _FOLDERS else common.gardens(name))
    return files[:: SCENES_STEP.value if name == "scenes" else 1]


def _walking_on(frame: np.ndarray) -> list[np.ndarray]:
    """Stands in for a video's frames between two of Gardens Point's: a slow zoom, with shake."""
    random, (height, width) = np.random.RandomState(frame.sum() % 2**32), frame.shape[:2]
    views = []
    for step in range(DENSE_VIEWS):
        move = cv2.getRotationMatrix2D((width / 2, height / 2), random.randn(), 1.03 + 0.015 * step)
        move[:, 2] = move[:, 2] + random.normal(0, 4, 2)
        views.append(cv2.warpAffine(frame, move, (width, height), borderMode=cv2.BORDER_REFLECT))
    return views


def padded_map(recipe: mroi.Recipe, places: mroi.Features) -> mroi.DeviceMap:
    """With blank places after the last, so that maps of many sizes compile little."""
    count = places.images
    spare = (1 << 2 * -(-(count - 1).bit_length() // 2)) - count if count < 1024 else 0
    padded = jax.tree.map(lambda x: np.pad(x, [(0, spare)] + [(0, 0)] * (x.ndim - 1)), places)
    on_device = mroi.DeviceMap.from_features(recipe, padded)
    index = on_device.index and dataclasses.replace(on_device.index, count=count)
    chance = chance_in_map(recipe, count, places.__getitem__)
    return dataclasses.replace(on_device, index=index, chance=chance)


def in_calls(function: Callable[[Any], Any], rows: Any, length: int = _QUERIES_A_CALL) -> Any:
    """Calls `function` on a pytree's rows, in batches of one length, and joins the results."""
    indices = np.arange(len(jax.tree.leaves(rows)[0]))
    return in_steps(lambda some: function(jax.tree.map(lambda x: x[some], rows)), indices, length)


def best_places(recipe: mroi.Recipe, places: mroi.Features, queries: mroi.Features) -> mroi.Ranking:
    rank = functools.partial(mroi.rank_places, recipe, padded_map(recipe, places))
    return jax.tree.map(lambda field: field[:, 0], in_calls(rank, queries))


def percent_within(place_ids: np.ndarray, tolerance: int) -> float:
    """Recall@1, where query i shows place i."""
    return round(100 * float(np.mean(abs(place_ids - np.arange(len(place_ids))) <= tolerance)), 1)
