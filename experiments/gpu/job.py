"""One job of `experiments.gpu`, which starts it. Each yields when it is ready to be timed."""

import contextlib
import dataclasses
import functools
import json
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from absl import flags

import mroi_jax as mroi
from experiments import common, recall, runner
from experiments.benchmark import boxes, cells, contenders, inputs, report
from experiments.benchmark.agreement import same_answers
from experiments.benchmark.contest import Claim, Contender, Contest, check, measure
from experiments.gpu import bundle, kernels

_JOB = flags.DEFINE_string("job", None, "As in `experiments.gpu --jobs`.", required=True)

_MILLION_MS, _EXTRACTION_MS, _EXTRACTION_MB, _RATIO = 1.5, 0.2, 240, 2


def _bundle() -> Path:
    return Path(os.environ["MROI_TEST_DATA"])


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


def recalls() -> Iterator[None]:
    expected = json.loads((_bundle() / "recall.json").read_text())
    pairs = [" / ".join(pair) for pair in common.GARDENS_PAIRS]
    rows: list[list[Any]] = [
        [f"`{name}`, {pair}", there, here]
        for name in (["default"] if runner.QUICK.value else expected)
        for pair, there, here in zip(
            pairs, expected[name], recall.gardens_recall(common.load(name)), strict=True
        )
    ]
    with mroi.PlaceMap.open(_bundle() / "map.mroi", weights=common.WEIGHTS.value) as places:
        result = mroi.evaluate(places, common.gardens("day_left"), tolerance=recall.TOLERANCE)
    rows.append([f"The bundle's map, {pairs[0]}", rows[0][1], result.recall_percent[1]])
    runner.table(
        ["Recall@1", "The bundle's device", "This device", "Within 1 point"],
        ([*row, runner.verdict(abs(row[1] - row[2]) <= 1)] for row in rows),
    )
    yield


def million() -> Iterator[None]:
    extractor, count = common.load("default"), 1000 if runner.QUICK.value else 1_000_000
    places = synthetic_map(cells.mapped(extractor), count)
    frame = common.read_frames(inputs.photos("day_left", 1), inputs.FRAME_SIZE)
    answer = _from_host(Claim(), extractor, places, frame).call
    answer()
    yield
    _time(f"`default`, frame to answer among {count:,}", answer, 1, _MILLION_MS)


def extraction() -> Iterator[None]:
    """From frames on the host to features on the card."""
    extractor = common.load("mroi-alexnet")
    frames = common.read_frames(inputs.photos("day_left", inputs.batch()), inputs.FRAME_SIZE)
    jax.block_until_ready(extractor(frames[:1]))
    held = common.megabytes(mroi.Extractor.__call__, extractor, frames[:1])
    verdict = f"{_EXTRACTION_MB}: {runner.verdict(held <= _EXTRACTION_MB)}"
    runner.say(f"`mroi-alexnet` holds {held:.0f} MB at batch 1, with its weights; {verdict}")
    if memory := jax.local_devices()[0].memory_stats():
        runner.say(
            f"With the compiler's trials, the peak is {memory['peak_bytes_in_use'] / 1e6:.0f} MB"
        )

    def describe() -> object:
        return jax.block_until_ready(extractor(frames))

    describe()
    yield
    _time(
        f"`mroi-alexnet`, an image in a batch of {len(frames)}",
        describe,
        len(frames),
        _EXTRACTION_MS,
    )


def _time(work: str, call: Callable[[], object], items: int, most_ms: float) -> None:
    (time,) = common.time_in_turns({work: call}, turns=5, seconds=0.1, per=items).values()
    runner.say(f"{work}: {time} ms; {most_ms}: {runner.verdict(time.median <= most_ms)}")
    kernels.save_profile(call)


def race(name: str, batch: int) -> Iterator[None]:
    batch = min(batch, inputs.batch())
    contest = (_of_boxes if mroi.get_recipe(name).method.takes_boxes else _of_cells)(name, batch)
    try:
        check(contest)
    except Exception:
        # There will be no ratio, but our own profile is still worth the card's time.
        yield
        kernels.save_profile(contest.ours[0].call)
        raise
    torch.cuda.empty_cache()  # Other jobs may still need the room.
    yield
    report.write_ratios([measure(contest)])
    kernels.save_profile(contest.ours[0].call)
    kernels.save_profile(contest.peers[-1].call, "_peer")


def _from_host(claim: Claim, *arguments: Any) -> Contender:
    """Its memory is left out, since measuring that would compile it again."""
    contender = contenders.on_device(claim, mroi.localize_from_host, *arguments)
    return dataclasses.replace(contender, megabytes=lambda _: np.nan)


def _of_cells(name: str, batch: int) -> Contest:
    extractor, count = inputs.load_plain(name), inputs.large_map()
    features = cells.mapped(extractor)
    places = synthetic_map(features, count)
    frames = common.read_frames(inputs.photos("night_right", batch), inputs.FRAME_SIZE)
    work = f"`{name}` among {count:,}, batch {batch}"
    claim = Claim(target=_RATIO, headline=work)
    return Contest(
        work,
        [_from_host(claim, extractor, places, frames)],
        cells.Peers(extractor, places, count).answering(lambda: [frames]),
        same_answers(features.images),
        batch,
    )


def _of_boxes(name: str, batch: int) -> Contest:
    """No peer has BING for a GPU, so PyTorch gets its boxes for nothing."""
    with contextlib.ExitStack() as stack:
        setting = boxes.Setting(name, stack)
        frames = setting.frames(batch)
        arguments, given = (setting.extractor, setting.places, frames), setting.boxes(frames)
    work = f"{inputs.label(name)} among {setting.count:,}, batch {batch}"
    return Contest(
        work,
        [_from_host(Claim(target=_RATIO, headline=work), *arguments)],
        [contenders.peer(style, x.answer, frames, given) for style, x in setting.models.items()],
        same_answers(setting.originals, 0),
        batch,
    )


@torch.inference_mode()
def main() -> None:
    bundle.use(_bundle())
    name, _, batch = _JOB.value.partition("@")
    others = {"recall": recalls, "million": million, "extraction": extraction}
    for _ in race(name, int(batch)) if batch else others[name]():
        print("Ready", file=sys.__stdout__, flush=True)
        sys.stdin.readline()


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        runner.run(main, "torch", obeys=lambda: [runner.QUICK])
