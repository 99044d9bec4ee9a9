"""Makes a photo look as if it had been taken again: from nearby, in another light."""

import cv2
import numpy as np
from jaxtyping import UInt8

Pixels = UInt8[np.ndarray, "height width 3"]

_MOST_ZOOM = 1.6
_SHARE_IN_GREY = 0.4  # As from a night camera.


def other_view(pixels_rgb: Pixels, random: np.random.RandomState) -> Pixels:
    view = _relit(_warped(pixels_rgb, random).astype(np.float32) / 255, random)
    view = cv2.GaussianBlur(view, (0, 0), random.uniform(0.2, 1.5))
    noise = random.normal(0, random.uniform(0, 0.04), (*view.shape[:2], 1))
    return (255 * (view + noise).clip(0, 1)).astype(np.uint8)


def _warped(pixels: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """Zooms in, shifts, rolls a little, and moves each corner on its own."""
    size = np.array(pixels.shape[1::-1])
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * size / 2
    zoom, roll = random.uniform(1, _MOST_ZOOM), np.radians(random.normal(0, 5))
    turn = np.array([[np.cos(roll), np.sin(roll)], [-np.sin(roll), np.cos(roll)]])
    shift = random.uniform(-1, 1, 2) * size * (1.1 - 1 / zoom) / 2
    seen = (corners + random.normal(0, 0.05, (4, 2)) * size) @ turn / zoom + shift
    warp = cv2.getPerspectiveTransform(
        *((x + size / 2).astype(np.float32) for x in (seen, corners))
    )
    return cv2.warpPerspective(pixels, warp, size.tolist(), borderMode=cv2.BORDER_REFLECT)


def _relit(view: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """Changes the colours and the gamma, and lights some parts more than others."""
    if random.random() < _SHARE_IN_GREY:
        view = (view @ random.dirichlet(np.ones(3)))[..., None].repeat(3, axis=2)
    else:
        view = view * np.exp(random.normal(0, 0.15, 3))
    lamps = np.exp(random.normal(0, 0.4, (3, 4)))
    light = cv2.resize(lamps, view.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    return (view ** np.exp(random.normal(0, 0.4)) * light[..., None]).astype(np.float32)
