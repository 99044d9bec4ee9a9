"""Decodes the `Image` and `CompressedImage` messages of ROS."""

import re
from typing import Any

import cv2
import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.frames.decoding import MAX_PIXELS, Pixels, decode
from mroi_jax.frames.images import Picture, Target, content_picture, resize_array
from mroi_jax.frames.levels import to_bytes

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")

# OpenCV's names of four letters start at the top left pixel, as those of ROS do.
_MOSAICS = {
    "bayer_rggb": cv2.COLOR_BayerRGGB2RGB,
    "bayer_bggr": cv2.COLOR_BayerBGGR2RGB,
    "bayer_gbrg": cv2.COLOR_BayerGBRG2RGB,
    "bayer_grbg": cv2.COLOR_BayerGRBG2RGB,
}
# The values that a pixel has, and OpenCV's conversion of them to RGB.
_LAYOUTS = {
    "mono": (1, None),
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    **{name: (1, conversion) for name, conversion in _MOSAICS.items()},
}
# By encoding: the bytes of a value, and then the same.
_ENCODINGS = {
    **{f"{name}{bits}": (bits // 8, *x) for name, x in _LAYOUTS.items() for bits in (8, 16)},
    **{
        f"{bits}uc{_LAYOUTS[name][0]}": (bits // 8, *_LAYOUTS[name])
        for name in ("mono", "bgr", "bgra")  # OpenCV's own types have its order of colours.
        for bits in (8, 16)
    },
    **dict.fromkeys(("yuv422", "uyvy"), (1, 2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (1, 2, cv2.COLOR_YUV2RGB_YUY2)),
    "nv12": (1, 1, cv2.COLOR_YUV2RGB_NV12),
    "nv21": (1, 1, cv2.COLOR_YUV2RGB_NV21),
}
# The format ends with the encoding that was compressed, if that differs from the camera's.
_COMPRESSED_MOSAIC = re.compile(r"(bayer_[rgb]{4})\d+; *\w+( compressed *(bayer\w+)?)? *")


def message_picture(fields: Any, target: Target, digest: bytes) -> Picture:
    """Decodes and resizes an image message."""
    if hasattr(fields, "encoding"):
        pixels = _raw_pixels(fields)
    elif mosaic := _COMPRESSED_MOSAIC.fullmatch(fields.format):
        pixels = decode(fields.data.tobytes(), lambda whole: whole).pixels
        if pixels.ndim == 2 and mosaic[1] in _MOSAICS:
            pixels = cv2.cvtColor(pixels, _MOSAICS[mosaic[1]])
    else:
        return content_picture(fields.data.tobytes(), target, digest)
    return Picture(resize_array(pixels, target), digest, (pixels.shape[0], pixels.shape[1]))


def encoding_of(fields: Any) -> str:
    return str(fields.encoding if hasattr(fields, "encoding") else fields.format)


def _raw_pixels(fields: Any) -> Pixels:
    if (encoding := fields.encoding.lower()) not in _ENCODINGS:
        raise MroiError("it is not grey, colour, Bayer or YUV of 8 or 16 bits")
    value_bytes, channels, conversion = _ENCODINGS[encoding]
    height, width = fields.height, fields.width
    if not 0 < height * width <= MAX_PIXELS:
        raise MroiError(f"it has no pixels, or more than the limit of {MAX_PIXELS:,}")
    row_bytes = width * channels * value_bytes
    step = max(fields.step, row_bytes)  # Rows may be padded. Some drivers leave the step unset.
    # Rows of colour follow those of brightness. Drivers differ in whether the height counts them.
    if encoding.startswith("nv") and len(fields.data) > height * step:
        height += height // 2
    if len(fields.data) < height * step:
        raise MroiError("its pixels are cut off")
    rows = fields.data[: height * step].reshape(height, step)[:, :row_bytes]
    stored = np.ascontiguousarray(rows).view(f"{'>' if fields.is_bigendian else '<'}u{value_bytes}")
    shape = (height, width, channels) if channels > 1 else (height, width)
    pixels = stored.astype(f"=u{value_bytes}", copy=False).reshape(shape)
    if conversion is not None:
        pixels = cv2.cvtColor(pixels, conversion)
    return to_bytes(pixels) if value_bytes > 1 else pixels
