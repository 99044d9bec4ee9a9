"""Converts a frame that FFmpeg has decoded to RGB."""

from typing import TYPE_CHECKING

import cv2
import numpy as np
from jaxtyping import UInt8

from mroi_jax.frames.levels import to_bytes

if TYPE_CHECKING:
    import av
    from av.video.reformatter import VideoReformatter

# Raw thermal frames come in these, and FFmpeg would keep only their top 8 bits.
_DEEP_GREY = ("gray14", "gray16")


def rgb_pixels(
    frame: "av.VideoFrame", width: int, height: int, reformatter: "VideoReformatter"
) -> UInt8[np.ndarray, "height width 3"]:
    """At the given size. Deep grey is scaled as it is in an image file."""
    is_deep = frame.format.name.startswith(_DEEP_GREY)
    wanted = "gray16le" if is_deep else "rgb24"
    pixels = reformatter.reformat(frame, width, height, wanted, interpolation="AREA").to_ndarray()
    return cv2.cvtColor(to_bytes(pixels), cv2.COLOR_GRAY2RGB) if is_deep else pixels
