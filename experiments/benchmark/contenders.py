"""Makes contenders of our entry points and of PyTorch calls."""

import dataclasses
import functools
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import mroi_jax as mroi
from experiments import common
from experiments.benchmark import inputs
from experiments.benchmark.agreement import same_values
from experiments.benchmark.contest import Claim, Contender, Contest
from experiments.benchmark.limits import Cost
from experiments.benchmark.memory import cuda_megabytes, host_megabytes

OURS = "mroi_jax"


def jitted(claim: Claim, function: Callable[..., Any], *arguments: Any) -> Contender:
    """A pure function, with its inputs on the device."""
    return _ours(Contender(OURS, common.ready(function, *arguments), claim), function, arguments)


def on_device(claim: Claim, function: Callable[..., mroi.Ranking], *arguments: Any) -> Contender:
    """A jitted function, from arrays on the host to rows of (place, score) on the host."""

    def call() -> np.ndarray:
        ranking = function(*arguments)
        return np.hstack(jax.device_get([ranking.place_ids, ranking.scores]))

    return _ours(Contender(OURS, call, claim), function, arguments)


def one_by_one(
    claim: Claim, places: mroi.PlaceMap, images: Iterable[np.ndarray | Path]
) -> Contender:
    return Contender(OURS, lambda: [places.localize(image) for image in images], claim, _as_rows)


def batched(claim: Claim, places: mroi.PlaceMap, paths: Sequence[Path]) -> Contender:
    return Contender(OURS, lambda: [found for _, found in places.query(paths)], claim, _as_rows)


def peer(
    name: object, call: Callable[..., Any], *arguments: Any, layout: Callable = lambda x: x
) -> Contender:
    """`layout` turns the result into ours."""

    def waiting() -> Any:
        result = call(*arguments)
        if inputs.on_gpu():
            torch.cuda.synchronize()
        return result

    def as_array(result: Any) -> np.ndarray:
        result = layout(result)
        return result.float().cpu().numpy() if torch.is_tensor(result) else np.asarray(result)

    megabytes = cuda_megabytes if inputs.on_gpu() else host_megabytes
    return Contender(str(name), waiting, as_array=as_array, megabytes=megabytes)


class Stages:
    """Makes the contests of a pipeline's stages. Each peer's stage reads its own last result."""

    def __init__(self, title: str, models: Mapping[Any, Any], start: Any, items: int) -> None:
        self._title, self._models, self._items = title, models, items
        self._values = dict.fromkeys(models, start)

    def stage(
        self,
        name: str,
        ours: Callable[..., Any],
        arguments: tuple,
        theirs: Callable[[Any, Any], torch.Tensor],
        *,
        layout: Callable = lambda x: x,
        as_array: Callable[[Any], np.ndarray] = np.asarray,
        words: int = 0,
    ) -> Generator[Contest, None, Any]:
        """Yields the contest, and returns our result. `words` is for a stage that counts bits."""
        contender = dataclasses.replace(jitted(Claim(), ours, *arguments), as_array=as_array)
        calls = {
            x: functools.partial(theirs, self._models[x], self._values[x]) for x in self._models
        }
        # PyTorch counts the operations of plain attention only.
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            next(iter(calls.values()))()
        shapes = jax.tree.leaves((arguments, jax.eval_shape(ours, *arguments)))
        size = sum(x.size * x.dtype.itemsize for x in shapes)
        cost = Cost(0 if words else counter.get_total_flops(), words, size)
        peers = [peer(style, call, layout=layout) for style, call in calls.items()]
        yield Contest(f"{self._title}: {name}", [contender], peers, same_values, self._items, cost)
        self._values = {style: call() for style, call in calls.items()}
        return contender.call()


def _ours(contender: Contender, function: Callable[..., Any], arguments: tuple) -> Contender:
    """A card's peak cannot be reset, so there XLA's own plan gives the memory."""
    if not inputs.on_gpu():
        return contender
    return dataclasses.replace(
        contender, megabytes=lambda _: common.megabytes(function, *arguments, with_inputs=False)
    )


def _as_rows(answers: list[list[mroi.Match]]) -> np.ndarray:
    return np.array([[int(Path(best.place).name), best.score] for best, *_ in answers])
