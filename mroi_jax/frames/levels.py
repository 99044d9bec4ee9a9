"""Brings deep pixels down to 8 bits: a photo by its depth, and a thermal frame by its range."""

import cv2
import numpy as np
from jaxtyping import UInt8

# A thermal camera counts from far below the coldest thing in view, so its darkest pixels have more
# than this share of the level of its brightest. A photo's shadows are far darker, even in haze.
_THERMAL_FLOOR = 0.7
_BLOCK = 8  # Pixels. The mean of such a square keeps an eighth of any noise, and most of a scene.
_SCENE_SHARE = 0.4


def to_bytes(deep: np.ndarray) -> UInt8[np.ndarray, "height width *channels"]:
    """Scales integer pixels, grey or in colour, to the levels from 0 to 255."""
    # Cameras fill 10, 12, 14 or 16 bits. The percentile keeps hot pixels from hiding which.
    bits = max(int(np.percentile(deep, 99.9)).bit_length(), 8)
    if bits > 8 and (levels := _thermal_range(deep)):
        low, high = levels
        gain = min(255 / (high - low), 1)  # More would turn the sensor's noise into detail.
        stretched = (deep.astype(np.float32) - (low + high) / 2) * gain + 128
        return stretched.clip(0, 255).astype(np.uint8)
    return (deep >> (bits + bits % 2 - 8)).clip(0, 255).astype(np.uint8)


def _thermal_range(deep: np.ndarray) -> tuple[float, float] | None:
    """The levels to show as black and as white, if this is a grey scene in a narrow, high band."""
    sample = np.atleast_3d(deep)[::3, ::3]
    low, most, high = np.percentile(sample, [1, 90, 99]).tolist()
    if low <= _THERMAL_FLOOR * high:  # A fire or an engine may lie far above the rest.
        high = most
    if not _THERMAL_FLOOR * high < low < high or (sample != sample[..., :1]).any():
        return None
    grey = np.atleast_3d(deep)[..., 0].astype(np.float32).clip(low, high)
    height, width = (max(side // _BLOCK, 1) for side in grey.shape)
    blocks = cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)
    return (low, high) if blocks.std() > _SCENE_SHARE * grey.std() else None
