"""The public functions that no command stands for, called in this process."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import mroi_jax as mroi
from experiments import common
from experiments.sweep.inputs import PHOTO_SIZES, Inputs
from experiments.sweep.measuring import Case, Cost, function, program

_GRID = (11, 20)
_CELLS, _WORDS = 220, 8


def _floats(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).random(shape, np.float32)


def _words(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**32, size=shape, dtype=np.uint32)


def _photo(pixels: int) -> np.ndarray:
    return np.random.default_rng(0).integers(256, size=(*PHOTO_SIZES[pixels], 3), dtype=np.uint8)


def _boxes(count: int) -> np.ndarray:
    return np.sort(_floats(count, 2, 2) * np.array([[[639, 359]]], "f"), axis=1).reshape(count, 4)


def place_map(inputs: Inputs) -> Iterator[Case]:
    frame, names = inputs.frame, (f"live/{number}" for number in itertools.count())
    sizes, unit = inputs.counts(1_000_000, steps=5, least=100), "synthetic places"

    def on_map(start: Callable[[mroi.PlaceMap], Callable[[], object]], size: int) -> Cost:
        with mroi.PlaceMap.open(inputs.map(size), weights=common.WEIGHTS.value) as opened:
            return function(start(opened))

    def grow_and_follow(places: mroi.PlaceMap) -> Callable[[], object]:
        camera = places.sequence()
        return lambda: (places.add_image(frame, next(names)), camera.localize(frame))

    calls: dict[str, tuple[Callable[[mroi.PlaceMap], Callable[[], object]], int]] = {
        "PlaceMap.localize": (lambda places: lambda: places.localize(frame), 1),
        "PlaceMap.add_image": (lambda places: lambda: places.add_image(frame, next(names)), 0),
        "add_image, then SequenceLocalizer.localize": (grow_and_follow, 1),
    }
    for name, (start, power) in calls.items():
        yield Case(name, unit, sizes, functools.partial(on_map, start), power, power)

    def localize_photo(pixels: int) -> Cost:
        photo = _photo(pixels)
        return on_map(lambda places: lambda: places.localize(photo), sizes[0])

    def localize_on_device(size: int) -> Cost:
        features = inputs.features[np.arange(size) % inputs.features.images]
        places = mroi.DeviceMap.from_features(inputs.extractor.recipe, features)
        return program(mroi.localize_frames, inputs.extractor, places, frame[None])

    yield Case("PlaceMap.localize, an array", "pixels", list(PHOTO_SIZES), localize_photo)
    yield Case("localize_frames", "places", inputs.counts(10_000), localize_on_device)


def kernels(inputs: Inputs) -> Iterator[Case]:
    def described(vectors: Any, matrix: Any, hyperplanes: Any) -> Any:
        return mroi.sign_lsh(mroi.project(mroi.fuse_layers([vectors] * 2), matrix), hyperplanes)

    def box_scores(distances: Any, own: Any, others: Any) -> Any:
        pairs = mroi.mutual_nearest(distances)
        return mroi.shape_score(pairs, own, others), mroi.shift_score(pairs, own, others)

    def cell_scores(query: Any, places: Any) -> Any:
        agreement = mroi.window_agreement(query, places, _GRID, _GRID, widest=max(_GRID))
        return mroi.agreement_score(agreement, _GRID, _GRID, bits=32 * _WORDS, lag_penalty=3)

    def search(codes: Any, query: Any) -> Any:
        return mroi.HammingIndex(codes).search(query, 10)

    boxes, codes = [10, 100, 1000], inputs.counts(1_000_000, steps=4, least=100)
    matrices = _floats(4096, 1024), _floats(1024, 1024)
    yield Case(
        "resize_area",
        "pixels",
        list(PHOTO_SIZES),
        lambda n: program(functools.partial(mroi.resize_area, size=(154, 280)), _photo(n)),
    )
    yield Case(
        "roi_max_pool",
        "boxes",
        boxes,
        lambda n: program(mroi.roi_max_pool, _floats(22, 39, 384), _boxes(n)),
    )
    yield Case(
        "fuse_layers, project, sign_lsh",
        "boxes",
        boxes,
        lambda n: program(described, _floats(n, 2048), *matrices),
    )
    yield Case(
        "mutual_nearest, shape_score, shift_score",
        "boxes",
        boxes,
        lambda n: program(box_scores, _floats(n, n, 8), _boxes(n), np.stack([_boxes(n)] * 8)),
        time_power=2,
        memory_power=2,
    )
    yield Case(
        "StructuredProjection",
        "values",
        [10_000, 100_000, 1_000_000],
        lambda n: program(
            mroi.StructuredProjection.__call__, mroi.StructuredProjection.draw(n, 8192), _floats(n)
        ),
    )
    yield Case(
        "whiten", "images", [1, 10, 100], lambda n: program(mroi.whiten, _floats(n, _CELLS, 256))
    )
    yield Case(
        "window_agreement, agreement_score",
        "places",
        [4, 40, 400],
        lambda n: program(cell_scores, _words(_CELLS, _WORDS), _words(n, _CELLS, _WORDS)),
    )
    yield Case(
        "hamming_distances",
        "codes",
        codes,
        lambda n: program(mroi.hamming_distances, _words(1, 128), _words(n, 128)),
    )
    yield Case(
        "HammingIndex.search",
        "codes",
        codes,
        lambda n: program(search, _words(n, 128), _words(1, 128)),
    )


def metrics(inputs: Inputs) -> Iterator[Case]:
    def curves(count: int) -> Cost:
        second, best = np.sort(_floats(2, count), axis=0)
        is_right = best > _floats(3, count)[2]
        return function(
            lambda: (
                mroi.precision_recall(best, is_right, definition="right_matches").estimates(),
                mroi.ratio_test(best_scores=best, second_scores=second, is_right=is_right),
                mroi.recall_at(2 - is_right, 1),
            )
        )

    def matrix(count: int) -> Cost:
        scores, right = _floats(count, 1000), np.eye(count, 1000, dtype=bool)
        return function(
            lambda: mroi.ScoreMatrix(rows="queries", scores=scores, right=right).recall_at(1)
        )

    def by_radius(count: int) -> Cost:
        places = [mroi.Place(str(n), b"", position=mroi.Local(n, 0)) for n in range(count)]
        answers = [(x.name, [mroi.Match(x.name, 1, 1, accepted=True)]) for x in places]
        truth = functools.partial(mroi.choose_ground_truth, queries=places, places=places)
        return function(lambda: mroi.judge_answers(answers, truth()))

    counts = inputs.counts(10_000, least=10)
    yield Case("precision_recall, ratio_test, recall_at", "queries", counts, curves)
    yield Case("ScoreMatrix, 1,000 places", "queries", counts, matrix)
    yield Case("choose_ground_truth, judge_answers", "queries and places", counts, by_radius)
