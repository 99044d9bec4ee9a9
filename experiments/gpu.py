"""Checks and times the recipes on a GPU, beside PyTorch at its best.

python -m experiments.gpu --bundle FILE.zip          (from experiments.gpu_bundle)

Set XLA_PYTHON_CLIENT_PREALLOCATE=false, so that JAX leaves PyTorch some of the card.
"""

import functools
import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from absl import flags

import mroi_jax as mroi
from experiments import common, recall, runner
from experiments.benchmark import parts, report
from experiments.benchmark.inputs import FRAME_SIZE, batch, photos
from experiments.gpu_bundle import BUNDLE

_MOST_PLACES = flags.DEFINE_integer("most_places", 1_000_000, "The largest map.")
_OWN_PARTS = ("extraction", "recall", "largest")
_PARTS = flags.DEFINE_list(
    "parts",
    [*_OWN_PARTS, "default-stages", "mroi-alexnet", "mroi-vggm"],
    f"What to run: {', '.join(_OWN_PARTS)}, and any parts of experiments.benchmark.",
)


@functools.partial(jax.jit, static_argnames="count")
def synthetic_map(real: mroi.Features, count: int) -> mroi.DeviceMap:
    """The real places, then copies with an eighth of their bits flipped: all near misses."""
    ids = jnp.arange(count)
    originals = real.images

    def grown(field: jax.Array) -> jax.Array:
        copies = field[ids % originals]
        if field.dtype != jnp.uint32:
            return copies
        noise = [jax.random.bits(jax.random.key(seed), copies.shape) for seed in range(3)]
        return (copies ^ functools.reduce(jnp.bitwise_and, noise)).at[:originals].set(field)

    return mroi.DeviceMap.from_features(mroi.get_recipe(), jax.tree.map(grown, real))


def check_recall(extractor: mroi.Extractor, bundle: Path) -> None:
    expected = json.loads((bundle / "recall.json").read_text())
    found = recall.gardens_recall(extractor)
    names = [" / ".join(pair) for pair in common.GARDENS_PAIRS]
    with mroi.PlaceMap.open(bundle / "map.mroi", weights=bundle) as places:
        result = mroi.evaluate(places, common.gardens("day_left"), tolerance=recall.TOLERANCE)
    rows = [*zip(names, expected, found, strict=True)]
    rows.append((f"{names[0]}, the bundle's map", expected[0], result.recall_percent[1]))
    runner.table(
        ["Recall@1", "The bundle's device", "This device", "Within 1 point"],
        ([*row, runner.verdict(abs(row[1] - row[2]) <= 1)] for row in rows),
    )


def answer(
    extractor: mroi.Extractor, places: mroi.DeviceMap, frames: np.ndarray
) -> list[np.ndarray]:
    """From frames in host memory to the best places and scores in host memory."""
    ranking = mroi.localize_frames(extractor, places, frames)
    return jax.device_get([ranking.place_ids, ranking.scores])


def time_largest_map(extractor: mroi.Extractor, places: mroi.DeviceMap, frame: np.ndarray) -> None:
    index = places.index
    assert index is not None
    codes = index.codes
    query = codes[:1]
    copy = jax.jit(jnp.invert)

    def queued(call: Callable[[], object]) -> Callable[[], object]:
        """Ten calls with one wait, which times the device and not the trip to it."""
        return lambda: jax.block_until_ready([call() for _ in range(10)])

    kernels = {
        "search": queued(lambda: index.search(query, 10)),
        "distances": queued(lambda: mroi.hamming_distances(query, codes)),
        "copy": queued(lambda: copy(codes)),
    }
    times = common.time_in_turns(kernels, turns=5, repeats=5, per=10)
    whole = {"whole": functools.partial(answer, extractor, places, frame)}
    times |= common.time_in_turns(whole, turns=5, repeats=50)
    bandwidth = 2 * codes.nbytes / times["copy"].median  # A copy reads and writes.
    share = {name: codes.nbytes / times[name].median / bandwidth for name in kernels}
    runner.table(
        [f"{len(codes):,} places", "ms", "Result"],
        [
            [
                "Frame to answer",
                times["whole"],
                f"2 ms: {runner.verdict(times['whole'].median <= 2)}",
            ],
            ["Copying the global codes", times["copy"], f"{bandwidth / 1e9:.2f} TB/s"],
            [
                "Hamming distances, one query",
                times["distances"],
                f"{share['distances']:.0%} of that",
            ],
            [
                "Top-10 search, one query",
                times["search"],
                f"{share['search']:.0%} of that; 70%: {runner.verdict(share['search'] >= 0.7)}",
            ],
        ],
    )


def time_extraction(frames: np.ndarray) -> None:
    """It must come first, since a card's peak memory cannot be reset."""
    extractor = common.load("mroi-alexnet")
    jax.block_until_ready(extractor(frames[:1]))
    if memory := jax.local_devices()[0].memory_stats():
        peak = memory["peak_bytes_in_use"] / 1e6
        runner.say(f"`mroi-alexnet` peaks at {peak:.0f} MB; 240: {runner.verdict(peak <= 240)}")
    call = {"batch": common.ready(mroi.Extractor.__call__, extractor, frames)}
    (time,) = common.time_in_turns(call, turns=5, repeats=3, per=len(frames)).values()
    verdict = runner.verdict(time.median <= 1)
    runner.say(f"`mroi-alexnet` at batch {len(frames)}: {time} ms an image; 1 ms: {verdict}")


def run_parts(bundle: Path) -> None:
    for flag in (common.DATA, common.WEIGHTS, common.BING_MODEL):
        flags.override_value(flag, str(bundle))
    flags.override_value(common.CAFFE_WEIGHTS["alexnet"], str(bundle / "alexnet"))
    if "extraction" in _PARTS.value:
        time_extraction(common.read_frames(photos("day_left", batch()), FRAME_SIZE))
    extractor = common.load("default")
    if "recall" in _PARTS.value:
        check_recall(extractor, bundle)
    if "largest" in _PARTS.value:
        mapped, frames = (
            common.read_frames(common.gardens(name), FRAME_SIZE) for name in common.GARDENS_PAIRS[0]
        )
        places = synthetic_map(common.describe(extractor, mapped), _MOST_PLACES.value)
        time_largest_map(extractor, places, frames[:1])
    parts.run([name for name in _PARTS.value if name not in _OWN_PARTS])
    report.write(parts.load())


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        shutil.unpack_archive(BUNDLE.value, folder, "zip")
        run_parts(Path(folder))


if __name__ == "__main__":
    runner.run(main, *parts.PEERS)
