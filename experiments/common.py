"""What the experiments share: flags for data and weights, features, and timing in turns."""

import dataclasses
import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from absl import flags

import mroi_jax as mroi
from mroi_jax.extraction.batching import encode, full_batch, joined
from mroi_jax.extraction.describing import describe_frames
from mroi_jax.frames.coordinates import to_metres
from mroi_jax.pretrained.data_sets import fetch_gardens_point
from mroi_jax.sources.listing import Sources, list_frames
from mroi_jax.sources.reading import read_batches

DATA = flags.DEFINE_string(
    "data",
    os.path.join(os.environ.get("MROI_TEST_DATA", "../shared"), "data"),
    "The folder that holds gardens_point/ and the other data sets.",
)
WEIGHTS = flags.DEFINE_string("weights", None, "DINOv2-small or MegaLoc; by default, the hub's.")
CAFFE_WEIGHTS = {
    name: flags.DEFINE_string(name, None, f"Weights for *-{name}; by default, the published ones.")
    for name in ("alexnet", "vggm")
}
BING_MODEL = flags.DEFINE_string("bing_model", None, "BING's folder; by default, a download.")
NETWORKS = flags.DEFINE_list("networks", list(CAFFE_WEIGHTS), "The Caffe networks to run.")
RECIPE = flags.DEFINE_string("recipe", "default", "For the experiments that run one recipe.")

_WEIGHTS_OF_NETWORKS = CAFFE_WEIGHTS | {"dinov2-small": WEIGHTS, "megaloc": WEIGHTS}

LONDON_METRES = 25  # A place this near is right.

# As (map, queries).
GARDENS_PAIRS = (
    ("day_right", "day_left"),
    ("day_right", "night_right"),
    ("day_left", "night_right"),
)


def load(name: str, **options: Any) -> mroi.Extractor:
    """A recipe's extractor, with the weights that the flags name."""
    options = {"weights": weights_for(name), "bing_model": BING_MODEL.value} | options
    return mroi.load_extractor(name, **options)


def weights_for(recipe: str) -> str | None:
    flag = _WEIGHTS_OF_NETWORKS.get(mroi.get_recipe(recipe).network)
    return None if flag is None else flag.value


def flags_for(*recipes: str) -> list[flags.FlagHolder[Any]]:
    """The flags that take effect when `load` loads these recipes."""
    chosen = list(map(mroi.get_recipe, recipes))
    found = [
        flag for name, flag in _WEIGHTS_OF_NETWORKS.items() if name in {x.network for x in chosen}
    ]
    return found + [BING_MODEL] * any(getattr(x, "regions", None) == "bing" for x in chosen)


def recipe_flags() -> list[flags.FlagHolder[Any]]:
    """--recipe, and the flags for the weights of the one that it names."""
    return [RECIPE, *flags_for(RECIPE.value)]


def gardens(traverse: str) -> Path:
    """A traverse of Gardens Point: from --data, or else downloaded."""
    folder = Path(DATA.value, "gardens_point")
    return (folder if folder.is_dir() or DATA.present else fetch_gardens_point()) / traverse


def metres_between(queries: Sequence[mroi.Frame], mapped: Sequence[mroi.Frame]) -> np.ndarray:
    positions: Any = [frame.position for frame in (*queries, *mapped)]
    ours, theirs = np.split(to_metres(positions), [len(queries)])
    return np.linalg.norm(ours[:, None] - theirs[None], axis=-1)


def image_paths(sources: Sources) -> list[Path]:
    """The image files in the sources, in order. A video's frames have none."""
    return [frame.path for frame in list_frames(sources) if frame.path]


def read_frames(sources: Sources, size: tuple[int, int]) -> np.ndarray:
    batches = read_batches(list_frames(sources), size, batch_size=16)
    return np.stack([picture.pixels_rgb for batch in batches for _, picture in batch])


def describe(extractor: mroi.Extractor, frames: np.ndarray) -> mroi.Features:
    """The codes of any number of resized frames, on the host."""
    size = full_batch(extractor)
    starts = range(0, len(frames), size)
    batches = [encode(extractor, list(frames[start : start + size])) for start in starts]
    return joined(batches)[: len(frames)]


def describe_source(extractor: mroi.Extractor, source: Sources) -> mroi.Features:
    """The same for files, each at the size that suits its shape."""
    files = list_frames(source)
    batches = describe_frames(extractor, files, on_unreadable=None, progress=False)
    return joined([batch.features for batch in batches])[: len(files)]


def pool_rois(
    extractor: mroi.Extractor, maps: list[jax.Array], boxes: jax.Array
) -> list[jax.Array]:
    """That step of a box recipe alone."""
    recipe = extractor.recipe
    assert isinstance(recipe.method, mroi.Boxes)
    strides = [
        extractor.network.stride(name, recipe.image_size, layer.shape[1:])
        for name, layer in zip(recipe.layers, maps, strict=True)
    ]
    return recipe.method.pool_rois(maps, strides, recipe.image_size, boxes)


@dataclasses.dataclass(frozen=True)
class Timing:
    """The median of repeated calls and their quartiles, in milliseconds."""

    median: float
    low: float
    high: float

    def __str__(self) -> str:
        values = dataclasses.astuple(self)
        return "{} ({} to {})".format(*(f"{x:,.0f}" if x >= 100 else f"{x:.3g}" for x in values))


def time_in_turns(
    calls: Mapping[str, Callable[[], object]],
    *,
    turns: int,
    repeats: int = 1,
    seconds: float = 0,
    per: int = 1,
) -> dict[str, Timing]:
    """Times calls that wait for their own results, divided by `per` items a call.

    They take turns, so that a machine's changes of pace touch all alike. A turn lasts for `repeats`
    calls and `seconds`, at least. If it has several calls it starts with an untimed one: the last
    contender's threads may still be spinning, and its data fills the caches.
    """
    times: dict[str, list[float]] = {name: [] for name in calls}
    for turn in range(turns):
        for name, call in calls.items():
            if turn == 0 or repeats > 1 or times[name][-1] < seconds:
                call()
            spent: list[float] = []
            while len(spent) < repeats or sum(spent) < seconds:
                start = time.perf_counter()
                call()
                spent.append(time.perf_counter() - start)
            times[name] += spent
    return {x: Timing(*np.percentile(times[x], [50, 25, 75]) * 1000 / per) for x in calls}


def ready(function: Callable[..., object], *inputs: object) -> Callable[[], object]:
    """A jitted call to time, with its inputs on the device."""
    compiled, inputs = jax.jit(function), jax.device_put(inputs)
    return lambda: jax.block_until_ready(compiled(*inputs))


def megabytes(function: Callable[..., object], *inputs: object, with_inputs: bool = True) -> float:
    """What XLA allots to a call: its inputs, weights included, its results and scratch space."""
    # Wrapped in a second `jit`, a function would be compiled again.
    jitted: Any = function if isinstance(function, jax.stages.Wrapped) else jax.jit(function)
    memory = jitted.lower(*inputs).compile().memory_analysis()
    assert memory is not None
    held = memory.argument_size_in_bytes if with_inputs else 0
    return float(held + memory.output_size_in_bytes + memory.temp_size_in_bytes) / 1e6
