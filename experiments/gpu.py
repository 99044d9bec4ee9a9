"""Checks and times the recipes on a GPU, beside PyTorch at its best.

python -m experiments.gpu --bundle FOLDER          (a folder from experiments.gpu_bundle)

Set XLA_PYTHON_CLIENT_PREALLOCATE=false, so that JAX leaves PyTorch some of the card.
"""

import functools
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from absl import flags

import mroi_jax as mroi
from experiments import common, random_caffe, recall, runner
from experiments.gpu_bundle import BUNDLE
from experiments.torch_default import TorchDefault
from experiments.torch_mroi import TorchMroi

_PLACES = flags.DEFINE_integer("places", 100_000, "The map for the comparison with PyTorch.")
_MOST_PLACES = flags.DEFINE_integer("most_places", 1_000_000, "The largest map.")
_TORCH_MODE = flags.DEFINE_string("torch_mode", "reduce-overhead", "The mode of torch.compile.")
_PARTS = flags.DEFINE_list("parts", "recall,default,alexnet,vggm", "What to run.")
_BATCH = flags.DEFINE_integer("batch", 64, "The larger batch.")

FRAME_SIZE = (360, 640)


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


def compare(title: str, calls: dict[str, Callable[[], Any]]) -> None:
    """Times calls that return scores. The first is ours; those of the peer start with PyTorch."""
    seconds, scores = {}, {}
    for name, call in calls.items():
        start = time.perf_counter()
        scores[name] = np.ravel(call())
        seconds[name] = time.perf_counter() - start
    ours = next(iter(calls))
    if (gap := max(np.median(abs(found - scores[ours])) for found in scores.values())) > 0.02:
        raise RuntimeError(f"{title}: the scores differ by {gap:.3f}")
    times = common.time_in_turns(calls, turns=5, repeats=10)
    rows = ([name, times[name], f"{seconds[name]:.0f}"] for name in calls)
    runner.table([title, "ms", "First call, s"], rows)
    best = min(time.median for name, time in times.items() if name.startswith("PyTorch"))
    ratio = best / times[ours].median
    print(f"\n{ratio:.2f} times PyTorch's best; target 2: {runner.verdict(ratio >= 2)}")


def torch_device() -> str:
    return "cuda" if jax.default_backend() == "gpu" else "cpu"


def compare_default(extractor: mroi.Extractor, places: mroi.DeviceMap, frames: np.ndarray) -> None:
    model = TorchDefault(extractor, places, FRAME_SIZE, torch_device())
    compiled = torch.compile(model, mode=_TORCH_MODE.value, fullgraph=True, dynamic=False)

    @torch.inference_mode()
    def peer(model: torch.nn.Module) -> np.ndarray:
        return [
            field.cpu().numpy() for field in model(torch.from_numpy(frames).to(torch_device()))
        ][1]

    calls: dict[str, Callable[[], Any]] = {
        "Ours": lambda: answer(extractor, places, frames)[1],
        "PyTorch, compiled": functools.partial(peer, compiled),
        "PyTorch, eager": functools.partial(peer, model),
    }
    compare(f"default, batch {len(frames)}, {_PLACES.value:,} places", calls)


def compare_mroi(extractor: mroi.Extractor, mapped: np.ndarray, frames: np.ndarray) -> None:
    """PyTorch has no BING for a GPU, so it gets the boxes for nothing while ours finds them."""
    recipe, device = extractor.recipe, torch_device()
    features = common.describe(extractor, mapped)[np.arange(1000) % len(mapped)]
    places = mroi.DeviceMap.from_features(recipe, features)
    shares = np.asarray(features.relative_boxes, np.float32)
    peer_places = (
        torch.tensor(np.asarray(features.descriptors, np.float32)).to(device, torch.bfloat16),
        torch.tensor(shares[..., 2:] - shares[..., :2]).to(device),
    )
    assert extractor.bing is not None
    boxes = torch.tensor(np.asarray(jax.vmap(extractor.bing)(frames))).to(device, torch.float16)

    @torch.inference_mode()
    def peer(model: TorchMroi) -> np.ndarray:
        return (
            model.localize(torch.from_numpy(frames).to(device), boxes, *peer_places)
            .cpu()
            .numpy()[:, 0]
        )

    calls: dict[str, Callable[[], Any]] = {
        "Ours, with BING": lambda: answer(extractor, places, frames)[1],
        "PyTorch, compiled": functools.partial(
            peer, TorchMroi(extractor, device, _TORCH_MODE.value)
        ),
        "PyTorch, eager": functools.partial(peer, TorchMroi(extractor, device, None)),
    }
    compare(f"{recipe.name}, batch {len(frames)}, 1,000 places", calls)
    if len(frames) == 1:
        memory = common.megabytes(mroi.Extractor.__call__, extractor, frames)
        print(f"XLA allots {memory:.0f} MB to extraction")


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


def main() -> None:
    bundle = Path(BUNDLE.value)
    flags.override_value(common.DATA, str(bundle))
    extractor = mroi.load_extractor(weights=bundle)
    mapped, frames = (
        common.read_frames(common.gardens(name), FRAME_SIZE) for name in common.GARDENS_PAIRS[0]
    )
    batches = (frames[:1], frames[: _BATCH.value])
    if "recall" in _PARTS.value:
        check_recall(extractor, bundle)
    if "default" in _PARTS.value:
        real = common.describe(extractor, mapped)
        time_largest_map(extractor, synthetic_map(real, _MOST_PLACES.value), frames[:1])
        for batch in batches:
            compare_default(extractor, synthetic_map(real, _PLACES.value), batch)
    with tempfile.TemporaryDirectory() as folder:
        weights = {"alexnet": bundle / "alexnet.caffemodel", "vggm": Path(folder, "vggm")}
        if "vggm" in _PARTS.value:
            print("\nVGG-M has random weights.")
            weights["vggm"].write_bytes(random_caffe.encode(random_caffe.published("vggm")))
        for network in [name for name in weights if name in _PARTS.value]:
            boxed = mroi.load_extractor(
                f"mroi-{network}", weights=weights[network], bing_model=bundle
            )
            for batch in batches:
                compare_mroi(boxed, mapped[: _BATCH.value], batch)


if __name__ == "__main__":
    runner.run(main, "torch")
