"""The device, images, extractors and maps that the contests run on."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from absl import flags

import mroi_jax as mroi
from experiments import common, random_caffe, runner
from experiments.peers.style import Style, styles
from experiments.synthetic import open_synthetic_map
from mroi_jax.mapfile.store import Store

_PLACES = flags.DEFINE_integer("places", 100_000, "The size of the large maps.")
_BATCH = flags.DEFINE_integer("batch", None, "The larger batch: 8 on a CPU and 64 on a GPU.")

FRAME_SIZE = (360, 640)


def on_gpu() -> bool:
    return jax.default_backend() == "gpu"


def device() -> str:
    return "cuda" if on_gpu() else "cpu"


def peer_styles() -> list[Style]:
    return [x for x in styles(device()) if not (x.is_compiled and runner.QUICK.value)]


def batch() -> int:
    return _BATCH.value or (2 if runner.QUICK.value else 64 if on_gpu() else 8)


def large_map() -> int:
    return runner.unless_quick(_PLACES, 300)


def photos(traverse: str, count: int | None = None) -> list[Path]:
    """Photos spread evenly along a traverse of Gardens Point: by default, those that are mapped."""
    paths = common.image_paths(common.gardens(traverse))
    paths = paths[:: 25 if runner.QUICK.value else 1]
    return paths if count is None else [paths[i * len(paths) // count] for i in range(count)]


def load(recipe: str, **settings: Any) -> mroi.Extractor:
    """VGG-M always gets random weights, which take as long as trained ones."""
    if mroi.get_recipe(recipe).network != "vggm":
        return common.load(recipe, **settings)
    with tempfile.NamedTemporaryFile(suffix=".caffemodel") as file:
        Path(file.name).write_bytes(random_caffe.encode(random_caffe.published("vggm")))
        return common.load(recipe, weights=file.name, **settings)


def load_plain(recipe: str) -> mroi.Extractor:
    """With the peers' precision, whatever we would choose on this device."""
    return load(recipe, precision="bfloat16")


def label(recipe: str) -> str:
    return f"`{recipe}`" + (" (random weights)" if recipe.endswith("vggm") else "")


@contextlib.contextmanager
def map_file(extractor: mroi.Extractor, features: mroi.Features, count: int) -> Iterator[Path]:
    """A synthetic map, whose place `i` is image `i % features.images`."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "synthetic.mroi")
        open_synthetic_map(path, extractor, features, count).close()
        yield path


@contextlib.contextmanager
def place_map(
    extractor: mroi.Extractor, features: mroi.Features, count: int
) -> Iterator[mroi.PlaceMap]:
    with map_file(extractor, features, count) as path, mroi.PlaceMap(Store(path), extractor) as x:
        yield x


def global_codes(places: mroi.DeviceMap, count: int) -> np.ndarray:
    """Without the spare rows."""
    if not isinstance(places.index, mroi.HammingIndex):
        raise mroi.MroiError("a map this large is not searched exactly; choose fewer --places")
    return np.asarray(places.index.codes)[:count]
