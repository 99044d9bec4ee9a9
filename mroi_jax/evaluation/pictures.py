"""Draws a query beside a place, with their matched landmarks."""

import cv2
import jax
import numpy as np

from mroi_jax.extraction.batching import encode
from mroi_jax.extraction.extractor import Extractor
from mroi_jax.frames.images import resize_array
from mroi_jax.methods.features import Features
from mroi_jax.methods.method import BoxPairs, Method

_COLOURS = (
    (255, 70, 70), (70, 230, 70), (255, 220, 0), (0, 220, 255), (255, 110, 255),
    (255, 150, 0), (70, 110, 255), (255, 255, 255), (160, 80, 220), (0, 150, 120),
)  # fmt: skip
_MOST_OVERLAP = 0.25  # Of two boxes' union. Closer ones would hide each other.
_CAPTION_HEIGHT = 30


def draw_match(
    extractor: Extractor, query_rgb: np.ndarray, place_rgb: np.ndarray, caption: str
) -> np.ndarray:
    """Boxes the best landmark pairs in matching colours. Both images must have one height."""
    images = [query_rgb.copy(), place_rgb.copy()]
    if extractor.recipe.method.has_landmarks:
        _draw_landmarks(extractor, images)
    if not caption:
        return np.hstack(images)
    pair = np.pad(np.hstack(images), ((_CAPTION_HEIGHT, 0), (0, 0), (0, 0)), constant_values=255)
    cv2.putText(pair, caption, (8, 21), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 0, 0), 1, cv2.LINE_AA)
    return pair


def _draw_landmarks(extractor: Extractor, images: list[np.ndarray]) -> None:
    recipe = extractor.recipe
    frames = [resize_array(image, recipe.size_for) for image in images]
    query, place = (jax.device_get(encode(extractor, [frame], alone=True)) for frame in frames)
    pairs = jax.device_get(_pair_landmarks(recipe.method, query[0], place))
    boxes = [_in_pixels(*side) for side in zip(pairs[:2], images, strict=True)]

    shown: list[int] = []
    for pair in sorted(np.flatnonzero(pairs.is_mutual).tolist(), key=pairs.distance.__getitem__):
        overlaps = (_overlap(*boxes[0][[pair, other]]) for other in shown)
        if max(overlaps, default=0) <= _MOST_OVERLAP:
            shown.append(pair)
    for pair, colour in zip(shown, _COLOURS, strict=False):
        for image, own_boxes in zip(images, boxes, strict=True):
            left, top, right, bottom = own_boxes[pair].astype(int).tolist()
            cv2.rectangle(image, (left, top), (right, bottom), colour, 2)


@jax.jit(static_argnames="method")
def _pair_landmarks(method: Method, query: Features, place: Features) -> BoxPairs:
    return method.pair_landmarks(query, place)


def _in_pixels(relative_boxes: np.ndarray, image: np.ndarray) -> np.ndarray:
    height, width = image.shape[:2]
    return relative_boxes * np.array([width - 1, height - 1] * 2)


def _overlap(first: np.ndarray, second: np.ndarray) -> float:
    shared = (np.minimum(first, second)[2:] - np.maximum(first, second)[:2]).clip(min=0).prod()
    areas = sum((box[2:] - box[:2]).prod() for box in (first, second))
    return float(shared / max(areas - shared, 1))
