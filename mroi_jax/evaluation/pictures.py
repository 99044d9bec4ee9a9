"""Draws a query beside a place, with their matched landmarks."""

import cv2
import jax
import numpy as np

from mroi_jax.extraction.batching import encode
from mroi_jax.extraction.extractor import Extractor, window_boxes
from mroi_jax.formats.images import resize_array
from mroi_jax.mapping.ranking import match_landmarks

_COLOURS = ((255, 70, 70), (70, 230, 70), (255, 220, 0), (0, 220, 255), (255, 110, 255))
_CAPTION_HEIGHT = 30


def draw_match(
    extractor: Extractor, query_rgb: np.ndarray, place_rgb: np.ndarray, caption: str
) -> np.ndarray:
    """Boxes the best landmark pairs in matching colours. Both images must have one height."""
    recipe = extractor.recipe
    images = [query_rgb.copy(), place_rgb.copy()]
    features = encode(extractor, [resize_array(image, recipe.image_size) for image in images])
    features = jax.device_get(features)
    query, place = (jax.tree.map(lambda field, i=i: field[i], features) for i in range(2))
    partner, distance, mutual = np.asarray(match_landmarks(recipe, query, place))[..., 0]
    boxes = [window_boxes(recipe.grid, image.shape[:2], recipe.window) for image in images]

    shown: list[int] = []
    for landmark in np.argsort(distance):
        # Neighbouring landmarks overlap, and would hide each other.
        if mutual[landmark] and not any(_overlap(*boxes[0][[landmark, other]]) for other in shown):
            shown.append(landmark)
    for landmark, colour in zip(shown, _COLOURS, strict=False):
        for image, box in zip(
            images, (boxes[0][landmark], boxes[1][int(partner[landmark])]), strict=True
        ):
            left, top, right, bottom = box.astype(int).tolist()
            cv2.rectangle(image, (left, top), (right, bottom), colour, 2)

    pair = np.pad(np.hstack(images), ((_CAPTION_HEIGHT, 0), (0, 0), (0, 0)), constant_values=255)
    cv2.putText(pair, caption, (8, 21), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 0, 0), 1, cv2.LINE_AA)
    return pair


def _overlap(first: np.ndarray, second: np.ndarray) -> bool:
    return bool((first[:2] <= second[2:]).all() and (second[:2] <= first[2:]).all())
