"""Checks and times the default recipe on a GPU, beside PyTorch at its best.

python -m experiments.gpu --bundle FOLDER          (a folder from experiments.gpu_bundle)

Set XLA_PYTHON_CLIENT_PREALLOCATE=false, so that JAX leaves PyTorch some of the card.
"""

import functools
import json
import time
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import torch
from absl import flags

import mroi_jax as mroi
from experiments import common, recall
from experiments.gpu_bundle import BUNDLE
from experiments.torch_default import TorchDefault

_PLACES = flags.DEFINE_integer("places", 100_000, "The map for the comparison with PyTorch.")
_MOST_PLACES = flags.DEFINE_integer("most_places", 1_000_000, "The largest map.")
_TORCH_MODE = flags.DEFINE_string("torch_mode", "reduce-overhead", "The mode of torch.compile.")

FRAME_SIZE = (360, 640)


@functools.partial(jax.jit, static_argnames="count")
def synthetic_map(real: mroi.Features, count: int) -> mroi.DeviceMap:
    """The real places, then copies with an eighth of their bits flipped: all near misses."""
    ids = jnp.arange(count)
    originals = len(jax.tree.leaves(real)[0])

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
        result = mroi.evaluate_by_frame(places, common.gardens("day_left"), recall.TOLERANCE)
    rows = [*zip(names, expected, found, strict=True)]
    rows.append((f"{names[0]}, the bundle's map", expected[0], result.recall_percent[1]))
    common.print_table(
        ["Recall@1", "The bundle's device", "This device", "Within 1 point"],
        ([*row, common.verdict(abs(row[1] - row[2]) <= 1)] for row in rows),
    )


def answer(
    extractor: mroi.Extractor, places: mroi.DeviceMap, frames: np.ndarray
) -> list[np.ndarray]:
    """From frames in host memory to the best places and scores in host memory."""
    ranking = mroi.localize_frames(extractor, places, frames)
    return jax.device_get([ranking.place_ids, ranking.scores])


def compare(extractor: mroi.Extractor, places: mroi.DeviceMap, frames: np.ndarray) -> list[object]:
    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    model = TorchDefault(extractor, places, FRAME_SIZE, device)
    compiled = torch.compile(model, mode=_TORCH_MODE.value, fullgraph=True, dynamic=False)

    @torch.inference_mode()
    def peer(model: torch.nn.Module) -> list[np.ndarray]:
        return [field.cpu().numpy() for field in model(torch.from_numpy(frames).to(device))]

    calls = {
        "ours": functools.partial(answer, extractor, places, frames),
        "compiled": functools.partial(peer, compiled),
        "eager": functools.partial(peer, model),
    }
    seconds, scores = {}, {}
    for name, call in calls.items():
        start = time.perf_counter()
        scores[name] = call()[1]
        seconds[name] = time.perf_counter() - start
    if (gap := np.median(abs(scores["ours"] - scores["compiled"]))) > 0.02:
        raise RuntimeError(f"PyTorch's scores differ from ours by {gap:.3f}")
    times = common.time_in_turns(calls, turns=5, repeats=30)
    ratio = min(times["compiled"].median, times["eager"].median) / times["ours"].median
    return [
        len(frames),
        *times.values(),
        f"{ratio:.2f}: {common.verdict(ratio >= 2)}",
        f"{seconds['ours']:.0f} / {seconds['compiled']:.0f}",
    ]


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
    common.print_table(
        [f"{len(codes):,} places", "ms", "Result"],
        [
            [
                "Frame to answer",
                times["whole"],
                f"2 ms: {common.verdict(times['whole'].median <= 2)}",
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
                f"{share['search']:.0%} of that; 70%: {common.verdict(share['search'] >= 0.7)}",
            ],
        ],
    )


def main() -> None:
    bundle = Path(BUNDLE.value)
    flags.override_value(common.DATA, str(bundle))
    extractor = mroi.load_extractor(weights=bundle)
    check_recall(extractor, bundle)

    mapped = common.read_frames(common.gardens("day_right"), extractor.recipe.image_size)
    real = common.describe(extractor, mapped)
    frames = common.read_frames(common.gardens("day_left"), FRAME_SIZE)
    time_largest_map(extractor, synthetic_map(real, _MOST_PLACES.value), frames[:1])
    places = synthetic_map(real, _PLACES.value)
    common.print_table(
        [
            "Batch",
            "Ours, ms",
            "Compiled PyTorch",
            "Eager PyTorch",
            "Ratio; target 2",
            "First call, s",
        ],
        [compare(extractor, places, frames[:batch]) for batch in (1, 64)],
    )


if __name__ == "__main__":
    common.run(main, "torch")
