"""The benchmark's parts by name, and the file that each one leaves."""

import dataclasses
import functools
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from absl import app, flags

from experiments import runner
from experiments.benchmark import anyloc, boxes, cells, hamming, inputs, recalls, start, whole
from experiments.benchmark.contest import Contest, check, measure
from experiments.benchmark.limits import measure_limits

_CHECK_ONLY = flags.DEFINE_bool(
    "check_only", False, "Check the outputs and fill the compilers' caches, but time nothing."
)

PEERS = ("torch", "faiss-cpu", "transformers")

TIMED: dict[str, Callable[[], Iterable[Contest]]] = {
    "default": functools.partial(cells.from_files, is_batched=False),
    "default-batched": functools.partial(cells.from_files, is_batched=True),
    "default-stages": functools.partial(cells.from_frames, "default"),
    "accurate": functools.partial(cells.from_frames, "accurate"),
    "anyloc": anyloc.contests,
    **{
        f"{family}-{network}": functools.partial(contests, f"{family}-{network}")
        for family, contests in (
            ("mroi", boxes.with_proposals),
            ("mroi-lsh", boxes.with_boxes_given),
            ("fast-rcnn", boxes.with_boxes_given),
            ("crops", boxes.with_boxes_given),
        )
        for network in ("alexnet", "vggm")
    },
    "lsh-conv3": whole.hashed,
    "holistic-conv3": whole.as_floats,
    "hamming": hamming.contests,
    "start": start.contests,
}
UNTIMED: dict[str, Callable[[], dict[str, list[float]]]] = {
    "recall-default": recalls.of_default,
    "recall-anyloc": anyloc.recalls,
    "recall-mroi": recalls.of_mroi,
    "recall-lsh-conv3": whole.recalls,
}
PARTS = [*TIMED, *UNTIMED]
_NEED_FAISS_OR_THE_HUB = ("anyloc", "recall-anyloc", "start")


def for_this_device() -> list[str]:
    return [x for x in PARTS if not (inputs.on_gpu() and x in _NEED_FAISS_OR_THE_HUB)]


@torch.inference_mode()
def run(names: Sequence[str]) -> None:
    if unknown := [name for name in names if name not in PARTS]:
        raise app.UsageError(f"unknown part {unknown[0]}; choose from {', '.join(PARTS)}")
    limits = functools.cache(measure_limits)
    for name in names:
        facts: dict[str, Any] = {"machine": runner.machine(*PEERS), "contests": [], "recalls": {}}
        if name in UNTIMED:
            facts["recalls"] = UNTIMED[name]()
        elif _CHECK_ONLY.value:
            for contest in _contests(name):
                check(contest)
            continue
        else:
            facts["limits"] = dataclasses.asdict(limits())
            facts["contests"] = [measure(contest, limits()) for contest in _contests(name)]
        _file(name).parent.mkdir(exist_ok=True)
        _file(name).write_text(json.dumps(facts, indent=1), encoding="utf-8")


def load() -> dict[str, dict[str, Any]]:
    """What this run and earlier ones have left in `--output`."""
    files = {name: _file(name) for name in PARTS if _file(name).exists()}
    return {name: json.loads(file.read_text(encoding="utf-8")) for name, file in files.items()}


def _contests(name: str) -> Iterator[Contest]:
    torch.compiler.reset()  # Past eight programs a function, it would stop compiling.
    for contest in TIMED[name]():
        print(contest.work, file=sys.stderr)
        yield contest


def _file(name: str) -> Path:
    return runner.path("_quick" if runner.QUICK.value else "_parts") / f"{name}.json"
