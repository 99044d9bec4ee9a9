"""The recipes of a whole layer: hashed, against dense and structured hyperplanes, and as floats."""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np
import torch

import mroi_jax as mroi
from experiments import common, recall
from experiments.benchmark import contenders, inputs
from experiments.benchmark.agreement import same_answers
from experiments.benchmark.contenders import Stages, peer
from experiments.benchmark.contest import SHORTCUTS, Claim, Contender, Contest
from experiments.peers.hamming import Search, quickest_search
from experiments.peers.style import Style
from experiments.peers.whole import Dense, Structured, TorchWhole
from experiments.traverses import percent_within

_QUERIES = 4
_FLOAT_PLACES = 1000
_DENSE = "lsh-conv3, dense hyperplanes"


def hashed() -> Iterator[Contest]:
    extractor, count = inputs.load_plain("lsh-conv3"), inputs.large_map()
    mapped, frames = _frames(extractor)
    features, styles = common.describe(extractor, mapped), inputs.peer_styles()
    projection = extractor.parameters["projection"]

    def search_among(features: mroi.Features) -> Search:
        with inputs.place_map(extractor, features, count) as places:
            return quickest_search(inputs.global_codes(places.to_device(), count), inputs.device())

    def answer(model: TorchWhole, search: Search) -> np.ndarray:
        return np.vstack([model.answer(frame[None], search) for frame in frames])

    def contest(
        work: str, ours: Contender, models: dict[Style, TorchWhole], search: Search
    ) -> Contest:
        peers = [peer(style, answer, model, search) for style, model in models.items()]
        return Contest(work, [ours], peers, same_answers(len(mapped)), len(frames))

    with inputs.place_map(inputs.load("lsh-conv3"), features, count) as places:
        work = f"`lsh-conv3`, image to answer among {count:,}"
        planes = _hyperplanes(extractor)
        dense = {style: TorchWhole(extractor, Dense(planes, style), style) for style in styles}
        codes = np.asarray(mroi.pack_signs(_projected(dense[styles[1]], mapped).numpy()))
        search = search_among(dataclasses.replace(features, global_code=codes))  # type: ignore[arg-type]
        ours = contenders.one_by_one(
            Claim(SHORTCUTS, 5, work, ("lsh-conv3", _DENSE)), places, frames
        )
        yield contest(f"{work}, the peer with dense hyperplanes", ours, dense, search)
    with inputs.place_map(extractor, features, count) as places:
        ours = contenders.one_by_one(Claim(), places, frames)
        models = {x: TorchWhole(extractor, Structured(projection, x), x) for x in styles}
        yield contest(f"{work}, both structured", ours, models, search_among(features))

    start = torch.from_numpy(frames[:1]).to(inputs.device())
    stages = Stages("`lsh-conv3`, batch 1", models, start, 1)
    vectors = yield from stages.stage(
        "network",
        lambda network, frames: network(frames.astype(np.float32))["conv3"].reshape(1, -1),
        (extractor.network, frames[:1]),
        lambda model, frames: model.network(frames),
    )
    yield from stages.stage(
        "structured projection",
        mroi.StructuredProjection.__call__,
        (projection, vectors),
        lambda model, vectors: model.project(vectors),
    )


def as_floats() -> Iterator[Contest]:
    extractor, count = inputs.load_plain("holistic-conv3"), min(_FLOAT_PLACES, inputs.large_map())
    mapped, frames = _frames(extractor)

    def answer(model: TorchWhole, table: torch.Tensor) -> np.ndarray:
        return np.vstack([model.answer_by_floats(frame[None], table) for frame in frames])

    with inputs.place_map(extractor, common.describe(extractor, mapped), count) as places:
        table = np.asarray(places.to_device().landmarks.descriptors)[:, 0]
        peers = [
            peer(x, answer, TorchWhole(extractor, torch.nn.Identity(), x), x.tensor(table))
            for x in inputs.peer_styles()
        ]
        yield Contest(
            f"`holistic-conv3`, image to answer among {count:,}",
            [contenders.one_by_one(Claim(), places, frames)],
            peers,
            same_answers(len(mapped)),
            len(frames),
        )


def recalls() -> dict[str, list[float]]:
    extractor, style = inputs.load_plain("lsh-conv3"), Style(device=inputs.device())
    model = TorchWhole(extractor, Dense(_hyperplanes(extractor), style), style)

    @functools.cache
    def signs(traverse: str) -> torch.Tensor:
        frames = common.read_frames(common.gardens(traverse), extractor.recipe.image_size)
        return _projected(model, frames).sign()

    best = [
        (signs(queries) @ signs(mapped).T).argmax(1) for mapped, queries in common.GARDENS_PAIRS
    ]
    return {
        "lsh-conv3": recall.gardens_recall(inputs.load("lsh-conv3")),
        _DENSE: [percent_within(place_ids.numpy(), recall.TOLERANCE) for place_ids in best],
    }


def _frames(extractor: mroi.Extractor) -> tuple[np.ndarray, np.ndarray]:
    """The map's, and as queries some of the same, shifted by a few pixels."""
    mapped = common.read_frames(inputs.photos("day_right"), extractor.recipe.image_size)
    return mapped, np.roll(mapped[:: len(mapped) // _QUERIES], 4, axis=2)


def _hyperplanes(extractor: mroi.Extractor) -> torch.Tensor:
    projection = extractor.parameters["projection"]
    shape = projection.outputs, projection.inputs
    return torch.randn(shape, generator=torch.Generator().manual_seed(0), dtype=torch.bfloat16)


def _projected(model: TorchWhole, frames: np.ndarray) -> torch.Tensor:
    return model.describe(frames).float().cpu()
