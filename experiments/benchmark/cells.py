"""The recipes of cells: from JPEG files with and without shortcuts, and stage by stage."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import torch

import mroi_jax as mroi
from experiments import common
from experiments.benchmark import contenders, inputs
from experiments.benchmark.agreement import same_answers, same_places, same_values
from experiments.benchmark.contenders import OURS, Stages, peer
from experiments.benchmark.contest import EQUAL, SHORTCUTS, Claim, Contender, Contest
from experiments.peers import images
from experiments.peers.cells import TorchCells
from experiments.peers.export import export_cells, export_places
from experiments.peers.hamming import quickest_search
from mroi_jax.frames.images import read_picture
from mroi_jax.methods.method import Batch, Parameters

_QUERIES_ONE_BY_ONE = 8
_BATCHES = 4
_SMALL_MAP = 1000


class Peers:
    """The plain recipe in each style of PyTorch, with a copy of a map."""

    def __init__(self, extractor: mroi.Extractor, places: mroi.DeviceMap, count: int) -> None:
        exported = export_cells(extractor)
        self.models = {style: TorchCells(exported, style) for style in inputs.peer_styles()}
        codes = inputs.global_codes(places, count)
        self._search = quickest_search(codes, inputs.device())
        self.places = export_places(codes, places.landmarks, inputs.device())

    def answering(self, batches: Callable[[], Iterable[np.ndarray]]) -> list[Contender]:
        def answer(model: TorchCells) -> np.ndarray:
            return np.vstack([model.answer(x, self._search, self.places) for x in batches()])

        return [peer(style, answer, model) for style, model in self.models.items()]


def mapped(extractor: mroi.Extractor) -> mroi.Features:
    return common.describe_source(extractor, inputs.photos("day_right"))


def from_files(*, is_batched: bool) -> Iterator[Contest]:
    """With no shortcuts, ours decodes as the peer does and runs the whole recipe in bfloat16."""
    quick, plain, count = inputs.load("default"), inputs.load_plain("default"), inputs.large_map()
    size, features = plain.recipe.image_size, mapped(quick)
    queries = _BATCHES * inputs.batch() if is_batched else _QUERIES_ONE_BY_ONE
    paths = inputs.photos("night_right", queries)

    def batches() -> Iterator[np.ndarray]:
        if is_batched:
            return images.read_batches(paths, size, inputs.batch())
        return (images.read_frame(path, size)[None] for path in paths)

    def without_shortcuts() -> np.ndarray:
        rankings = [mroi.localize_frames(plain, exact, frames) for frames in batches()]
        return np.vstack([np.hstack([x.place_ids, x.scores]) for x in rankings])

    manner = "batched" if is_batched else "one at a time"
    work = f"`default`, JPEG to answer among {count:,}, {manner}"
    ask = contenders.batched if is_batched else contenders.one_by_one
    with inputs.place_map(plain, mapped(plain), count) as places:
        exact = places.to_device()
    with inputs.place_map(quick, features, count) as places:
        shortcuts = ask(Claim(SHORTCUTS, 2, work, ("default", "plain")), places, paths)
        equal = Claim(EQUAL, 1, f"{work}, no shortcuts", ("plain", "plain"))
        ours = [
            dataclasses.replace(shortcuts, agreement=same_places(features.images)),
            Contender(f"{OURS}, no shortcuts", without_shortcuts, equal),
        ]
        peers = Peers(plain, exact, count).answering(batches)
        yield Contest(work, ours, peers, same_answers(features.images), len(paths))
    if not is_batched:
        yield _decoding(paths, size)


def _decoding(paths: list[Path], size: tuple[int, int]) -> Contest:
    claim = Claim(SHORTCUTS, recalls=("default", "plain"))
    return Contest(
        "`default`: JPEG to resized frame",
        [Contender(OURS, lambda: [read_picture(x, size).pixels_rgb for x in paths], claim)],
        [Contender("OpenCV", lambda: [images.read_frame(path, size) for path in paths])],
        same_values,
        len(paths),
    )


def from_frames(name: str) -> Iterator[Contest]:
    """A GPU resizes its frames, and meets the large map. On a CPU `from_files` covers both."""
    extractor = inputs.load_plain(name)
    recipe, features = extractor.recipe, mapped(extractor)
    count = inputs.large_map() if inputs.on_gpu() else min(_SMALL_MAP, inputs.large_map())
    with inputs.place_map(extractor, features, count) as place_map:
        places = place_map.to_device()
    peers = Peers(extractor, places, count)
    for batch in (1, inputs.batch()) if name == "default" else (1,):
        paths = inputs.photos("night_right", batch)
        frames = common.read_frames(
            paths, inputs.FRAME_SIZE if inputs.on_gpu() else recipe.image_size
        )
        title = f"`{name}`, batch {batch}"
        yield Contest(
            f"{title}: frame to answer among {count:,}",
            [contenders.on_device(Claim(), mroi.localize_frames, extractor, places, frames)],
            peers.answering(functools.partial(list, [frames])),
            same_answers(features.images),
            batch,
        )
        if name == "default":
            resized = common.read_frames(paths, recipe.image_size)
            yield from _stages(title, extractor, places, peers, resized)


def _stages(
    title: str, extractor: mroi.Extractor, places: mroi.DeviceMap, peers: Peers, frames: np.ndarray
) -> Iterator[Contest]:
    recipe, batch = extractor.recipe, len(frames)
    assert isinstance(recipe.method, mroi.Cells)
    stages = Stages(title, peers.models, torch.from_numpy(frames).to(inputs.device()), batch)
    maps = yield from stages.stage(
        "network",
        functools.partial(_layers, recipe),
        (extractor.network, frames),
        lambda model, frames: model.network(frames),
        layout=lambda layers: layers.unflatten(2, recipe.grids[0]),
        as_array=np.stack,
    )
    features = yield from stages.stage(
        "projection, whitening and heads",
        functools.partial(_describe_maps, recipe),
        (maps, extractor.parameters),
        lambda model, layers: model.describe(layers),
        layout=lambda described: described[0],
        as_array=lambda features: np.asarray(features.descriptors),
    )
    queries = recipe.method.stored_landmarks(extractor(frames))
    assert places.index is not None
    shortlist = np.asarray(places.index.search(features.global_code, recipe.shortlist or 1)[1])
    ids = torch.tensor(shortlist, device=inputs.device())
    candidates, weights = peers.places.landmarks[ids], peers.places.weights[ids]
    yield from stages.stage(
        f"matching {recipe.shortlist} places",
        functools.partial(_score_each, recipe),
        (queries, places.landmarks[shortlist]),
        lambda model, described: model.scores(*described[:2], candidates, weights),
        words=candidates.numel() * recipe.method.cell_count,
    )


def _layers(recipe: mroi.Recipe, network: mroi.Network, frames: jax.Array) -> list[jax.Array]:
    layers = network(frames.astype(np.float32))
    return [layers[name] for name in recipe.layers]


def _describe_maps(
    recipe: mroi.Recipe, maps: list[jax.Array], parameters: Parameters
) -> mroi.Features:
    """The method without the network: a stand-in for that returns the maps as they are."""
    given = mroi.Network(lambda layers, _: layers, dict(zip(recipe.layers, maps, strict=True)))
    frames = jnp.zeros((len(maps[0]), 1, 1, 3))
    batch = Batch(frames, recipe.image_size, None, given, recipe.layers)
    return dataclasses.replace(recipe.method.describe(parameters, batch), boxes_xyxy=None)


def _score_each(
    recipe: mroi.Recipe, queries: mroi.Features, candidates: mroi.Features
) -> jax.Array:
    step = queries.images if inputs.on_gpu() else None
    return jax.lax.map(
        lambda pair: recipe.method.score(*pair), (queries, candidates), batch_size=step
    )
