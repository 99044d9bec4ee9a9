"""What the experiments share: flags, data, timing in turns, and tables."""

import dataclasses
import importlib.metadata
import os
import platform
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from absl import app, flags, logging

import mroi_jax as mroi
from mroi_jax.extraction.batching import batch_size, encode, joined
from mroi_jax.formats.images import read_picture
from mroi_jax.formats.sources import list_images

DATA = flags.DEFINE_string(
    "data",
    os.path.join(os.environ.get("MROI_TEST_DATA", "../shared"), "data"),
    "The folder that holds gardens_point/ and the other data sets.",
)
WEIGHTS = flags.DEFINE_string("weights", None, "A folder with DINOv2-small; by default, the hub.")
CAFFE_WEIGHTS = {
    name: flags.DEFINE_string(name, None, f"Weights for *-{name}; by default, the published ones.")
    for name in ("alexnet", "vggm")
}
BING_MODEL = flags.DEFINE_string("bing_model", None, "BING's folder; by default, a download.")
NETWORKS = flags.DEFINE_list("networks", list(CAFFE_WEIGHTS), "The Caffe networks to run.")
RECIPE = flags.DEFINE_string("recipe", "default", "For the experiments that run one recipe.")

# As (map, queries).
GARDENS_PAIRS = (
    ("day_right", "day_left"),
    ("day_right", "night_right"),
    ("day_left", "night_right"),
)


def load(name: str, **options: Any) -> mroi.Extractor:
    """A recipe's extractor, with the weights that the flags name."""
    weights = CAFFE_WEIGHTS.get(mroi.get_recipe(name).network, WEIGHTS).value
    return mroi.load_extractor(name, weights=weights, bing_model=BING_MODEL.value, **options)


def gardens(traverse: str) -> Path:
    return Path(DATA.value, "gardens_point", traverse)


def read_frames(folder: Path, size: tuple[int, int]) -> np.ndarray:
    return np.stack([read_picture(file.path, size).pixels_rgb for file in list_images(folder)])


def describe(extractor: mroi.Extractor, frames: np.ndarray) -> mroi.Features:
    """The codes of any number of resized frames, on the host."""
    size = batch_size(extractor.recipe)
    starts = range(0, len(frames), size)
    batches = [encode(extractor, list(frames[start : start + size])) for start in starts]
    return take(joined(batches), slice(len(frames)))


def take(features: mroi.Features, indices: Any) -> mroi.Features:
    return jax.tree.map(lambda field: field[indices], features)


@dataclasses.dataclass(frozen=True)
class Timing:
    """The median of repeated calls and their quartiles, in milliseconds."""

    median: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.median:.3g} ({self.low:.3g} to {self.high:.3g})"


def time_in_turns(
    calls: Mapping[str, Callable[[], object]], *, turns: int, repeats: int = 1, per: int = 1
) -> dict[str, Timing]:
    """Times calls that wait for their own results, divided by `per` items a call.

    They take turns, so that a machine's changes of pace touch all alike. Each turn starts with an
    untimed call if it has `repeats`: the last contender's threads may still be spinning.
    """
    times: dict[str, list[float]] = {name: [] for name in calls}
    for turn in range(turns):
        for name, call in calls.items():
            if turn == 0 or repeats > 1:
                call()
            for _ in range(repeats):
                start = time.perf_counter()
                call()
                times[name].append((time.perf_counter() - start) * 1000 / per)
    return {name: Timing(*np.percentile(values, [50, 25, 75])) for name, values in times.items()}


def megabytes(function: Callable[..., object], *inputs: object) -> float:
    """What XLA allots to a call: its inputs, weights included, its results and scratch space."""
    memory = jax.jit(function).lower(*inputs).compile().memory_analysis()
    assert memory is not None
    sizes = memory.argument_size_in_bytes, memory.output_size_in_bytes, memory.temp_size_in_bytes
    return float(sum(sizes)) / 1e6


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints Markdown, as docs/results.md holds it."""
    print()
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)


def verdict(is_met: bool | np.bool_) -> str:
    return "met" if is_met else "MISSED"


def run(main: Callable[[], None], *packages: str) -> None:
    """Parses the flags, names the machine and the versions, and calls `main`."""

    def with_preamble(argv: list[str]) -> None:
        if argv[1:]:
            raise app.UsageError(f"unexpected argument {argv[1]}")
        versions = [f"{name} {importlib.metadata.version(name)}" for name in ("jax", *packages)]
        device = f"{jax.devices()[0].device_kind}, {os.cpu_count()} cores"
        print(device, f"Python {platform.python_version()}", *versions, sep=", ")
        for name, flag in CAFFE_WEIGHTS.items():
            if flag.value:
                print(f"*-{name} uses {Path(flag.value).name}")
        main()

    flags.override_value(logging.VERBOSITY, logging.WARNING)
    app.run(with_preamble)
