"""The recipes of boxes: from an image to its best place, and stage by stage."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import jax
import numpy as np
import torch

import mroi_jax as mroi
from experiments import common, runner
from experiments.benchmark import contenders, inputs
from experiments.benchmark.agreement import same_answers, same_places
from experiments.benchmark.contenders import OURS, Stages, peer
from experiments.benchmark.contest import SHORTCUTS, Claim, Contender, Contest
from experiments.peers.boxes import BINS, TorchBoxes, TorchHashedBoxes
from experiments.peers.hamming import quickest_search
from experiments.peers.opencv import opencv
from experiments.peers.style import Style
from mroi_jax.networks.network import Network
from mroi_jax.sources.listing import list_frames

_PLACES = 1000
_QUERIES = 2
_TARGETS = (2, 5)  # For floats, and hashed.

Proposer = Callable[[np.ndarray], np.ndarray]


class Setting:
    """A recipe's map of a few photos over and over, and as queries the frames that follow them."""

    def __init__(self, name: str, stack: contextlib.ExitStack, *, is_plain: bool = True) -> None:
        self.name, self.extractor = name, (inputs.load_plain if is_plain else inputs.load)(name)
        recipe = self.extractor.recipe
        self.count = 8 if runner.QUICK.value else _PLACES
        self.originals = 2 if recipe.crop_side or runner.QUICK.value else 10
        walk = list_frames(common.gardens("day_right"))
        step = len(walk) // self.originals
        features = common.describe_source(self.extractor, walk[::step])
        self._queries = common.read_frames(walk[1::step], recipe.image_size)
        self.file = stack.enter_context(inputs.place_map(self.extractor, features, self.count))

    def frames(self, count: int) -> np.ndarray:
        return self._queries[np.arange(1, count + 1) % self.originals]

    def boxes(self, frames: np.ndarray) -> np.ndarray:
        bing = self.extractor.parameters["bing_model"]
        return np.stack([np.asarray(bing(frame)) for frame in frames])

    @functools.cached_property
    def places(self) -> mroi.DeviceMap:
        return self.file.to_device()

    @functools.cached_property
    def models(self) -> dict[Style, TorchBoxes]:
        make: Callable[..., TorchBoxes] = TorchBoxes
        if self.places.index is not None:
            search = quickest_search(inputs.global_codes(self.places, self.count), inputs.device())
            make = functools.partial(TorchHashedBoxes, search=search)
        return {style: make(self.extractor, self.places, style) for style in inputs.peer_styles()}

    def batches(self) -> tuple[int, ...]:
        """A box recipe fills a CPU's caches with one image, and crops fill a GPU."""
        return (
            (1, inputs.batch()) if inputs.on_gpu() and not self.extractor.recipe.crop_side else (1,)
        )


def with_proposals(name: str) -> Iterator[Contest]:
    """`mroi-*` and its hashed form against the plain recipe, and then the stages."""
    with contextlib.ExitStack() as stack:
        plain, names = Setting(name, stack), (name, name.replace("mroi", "mroi-lsh"))
        if not inputs.on_gpu():  # `experiments.gpu` has that comparison.
            ours = {
                Setting(x, stack, is_plain=False): n for x, n in zip(names, _TARGETS, strict=True)
            }
            propose = stack.enter_context(_opencv_bing(plain.extractor.recipe.landmarks))
            yield _on_cpu(plain, ours, propose)
            if name.endswith("alexnet"):
                yield _proposals(plain, propose)
        yield from _whole(plain)
        yield from _stages(plain)


def with_boxes_given(name: str) -> Iterator[Contest]:
    with contextlib.ExitStack() as stack:
        yield from _whole(Setting(name, stack))


def _claim(setting: Setting, plain: Setting, target: float) -> Claim:
    """Even `mroi-*` takes shortcuts: int8, and a BING without work that cannot change the boxes."""
    headline = f"{inputs.label(setting.name)}, image to best place among {setting.count:,}"
    recalls = None if plain.name.endswith("vggm") else (setting.name, f"plain {plain.name}")
    return Claim(SHORTCUTS, target, headline, recalls)


def _against_plain(
    work: str, plain: Setting, ours: list[Contender], peers: list[Contender], items: int
) -> Contest:
    name, agreement = f"{OURS}, hashed", same_places(plain.originals, 0)
    ours = [ours[0], dataclasses.replace(ours[1], name=name, agreement=agreement)]
    title = f"{inputs.label(plain.name)}, {work} among {plain.count:,}"
    return Contest(title, ours, peers, same_answers(plain.originals, 0), items)


def _on_cpu(plain: Setting, targets: dict[Setting, int], propose: Proposer) -> Contest:
    frames = plain.frames(_QUERIES)

    def answer(model: TorchBoxes) -> np.ndarray:
        return np.vstack([model.answer(frame[None], propose(frame)[None]) for frame in frames])

    ours = [
        contenders.one_by_one(_claim(setting, plain, target), setting.file, frames)
        for setting, target in targets.items()
    ]
    peers = [peer(f"OpenCV and {style}", answer, model) for style, model in plain.models.items()]
    return _against_plain("image to best place", plain, ours, peers, len(frames))


def _proposals(setting: Setting, propose: Proposer) -> Contest:
    frames = setting.frames(_QUERIES)
    return Contest(
        "BING, 640x360",
        [Contender(OURS, functools.partial(setting.boxes, frames), Claim(SHORTCUTS, 5))],
        [Contender("OpenCV", lambda: list(map(propose, frames)))],
        lambda found, expected: (found == expected).all(axis=-1).mean() >= 0.99,
        len(frames),
    )


@jax.jit
def _rank(
    extractor: mroi.Extractor, places: mroi.DeviceMap, frames: jax.Array, boxes: jax.Array
) -> mroi.Ranking:
    return mroi.rank_places(extractor.recipe, places, extractor(frames, boxes_xyxy=boxes))


def _whole(setting: Setting) -> Iterator[Contest]:
    for batch in setting.batches():
        frames = setting.frames(batch)
        boxes = setting.boxes(frames)
        yield Contest(
            f"{inputs.label(setting.name)}, batch {batch}: "
            f"image and boxes to best place among {setting.count:,}",
            [
                contenders.on_device(
                    Claim(), _rank, setting.extractor, setting.places, frames, boxes
                )
            ],
            [peer(style, model.answer, frames, boxes) for style, model in setting.models.items()],
            same_answers(setting.originals, 0),
            batch,
            is_slow=bool(setting.extractor.recipe.crop_side),
        )


def _stages(setting: Setting) -> Iterator[Contest]:
    extractor, frames = setting.extractor, setting.frames(1)
    recipe, boxes = extractor.recipe, setting.boxes(frames)
    method = recipe.method
    assert isinstance(method, mroi.Boxes)

    def joined(layers: list[jax.Array], *shape: int) -> np.ndarray:
        return np.concatenate([np.reshape(x, (*shape, -1)) for x in layers], axis=-1)

    def network(network: Network, frames: jax.Array) -> list[jax.Array]:
        layers = network(frames.astype(np.float32))
        return [layers[name] for name in recipe.layers]

    start, corners = (torch.tensor(x).to(inputs.device()) for x in (frames, np.float32(boxes)))
    stages = Stages(f"{inputs.label(setting.name)}, batch 1", setting.models, start, 1)
    maps = yield from stages.stage(
        "network",
        network,
        (extractor.network, frames),
        lambda model, frames: model.network(frames),
        layout=lambda maps: maps.permute(0, 2, 3, 1),
        as_array=lambda maps: joined(maps, *maps[0].shape[:3]),
    )
    pooled = yield from stages.stage(
        "RoI pooling",
        functools.partial(common.pool_rois, extractor),
        (maps, boxes.astype(np.float32)),
        lambda model, maps: model.pool(maps, corners),
        layout=lambda pooled: pooled.permute(0, 2, 3, 1),
        as_array=lambda pooled: joined(pooled, recipe.landmarks, BINS, BINS),
    )
    yield from stages.stage(
        "fusion and projection",
        lambda pooled, mask, parameters: method.encode(parameters, [], pooled, mask).descriptors,
        (pooled, np.ones(boxes.shape[:2], bool), extractor.parameters),
        lambda model, pooled: model.project(pooled),
        layout=lambda descriptors: descriptors[None],
    )
    shares = next(iter(setting.models.values())).as_shares(corners)
    yield from stages.stage(
        f"matching {setting.count:,} places",
        method.score_all,
        (method.stored_landmarks(extractor(frames)), setting.places.landmarks),
        lambda model, descriptors: model.match(descriptors[None], shares),
    )


@contextlib.contextmanager
def _opencv_bing(count: int) -> Iterator[Proposer]:
    """The trip between the processes adds under 1 ms."""
    if not common.BING_MODEL.value:
        raise mroi.MroiError("OpenCV's BING needs its whole model; pass --bing_model")
    model = Path(common.BING_MODEL.value)
    with opencv() as call:
        yield lambda frame_rgb: call("bing", cv2.cvtColor(frame_rgb, cv2.COLOR_RGB2BGR), model)[
            :count
        ]
