"""The time, the position and the heading in a photo's EXIF tags."""

import datetime
import math
from typing import Any

from PIL import ExifTags, Image
from PIL.TiffImagePlugin import IFDRational

from mroi_jax.frames.coordinates import Geographic


def time_taken(exif: Image.Exif) -> str | None:
    """ISO 8601 local time, with its offset from UTC if the camera recorded one."""
    tags = exif.get_ifd(ExifTags.IFD.Exif)
    if not (stamp := tags.get(ExifTags.Base.DateTimeOriginal)):
        return None
    fraction = str(tags.get(ExifTags.Base.SubsecTimeOriginal, "")).strip(" \0")
    fraction = f".{fraction}" if fraction.isdecimal() else ""
    offset = str(tags.get(ExifTags.Base.OffsetTimeOriginal, "")).strip(" :\0")
    text = str(stamp).strip(" \0").replace(":", "-", 2) + fraction + offset
    try:
        return datetime.datetime.fromisoformat(text).isoformat()
    except ValueError:  # Cameras whose clock was never set write zeros or blanks.
        return None


def gps_position(exif: Image.Exif) -> Geographic | None:
    """None without a fix, for which cameras leave tags out, or write 0/0 or zeros."""
    tags = exif.get_ifd(ExifTags.IFD.GPSInfo)
    try:
        latitude = _degrees(tags[ExifTags.GPS.GPSLatitude], tags[ExifTags.GPS.GPSLatitudeRef])
        longitude = _degrees(tags[ExifTags.GPS.GPSLongitude], tags[ExifTags.GPS.GPSLongitudeRef])
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        return None
    has_fix = math.isfinite(latitude + longitude) and (latitude, longitude) != (0, 0)
    return Geographic(latitude, longitude) if has_fix else None


def gps_heading(exif: Image.Exif) -> float | None:
    """Which way the camera looked, in degrees clockwise from true north.

    A magnetic heading gives None, since it may be tens of degrees from the true one.
    """
    tags = exif.get_ifd(ExifTags.IFD.GPSInfo)
    try:
        heading = float(tags[ExifTags.GPS.GPSImgDirection])
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        return None
    is_true = _letter(tags.get(ExifTags.GPS.GPSImgDirectionRef, "T")) == "T"
    return heading % 360 if is_true and 0 <= heading <= 360 else None


def _degrees(value: Any, side: object) -> float:
    """Writers that put the fraction in the minutes or the degrees omit the rest, or write 0/0."""
    degrees, minutes, seconds = (*value, 0, 0)[:3] if isinstance(value, tuple) else (value, 0, 0)
    if isinstance(seconds, IFDRational) and seconds.numerator == 0:
        seconds = 0
    # Some writers use signed numbers, with the right letter or with N and E throughout.
    parts = [float(part) for part in (degrees, minutes, seconds)]
    sign = {"N": 1, "E": 1, "S": -1, "W": -1}[_letter(side)]
    size = sum(abs(part) / 60**place for place, part in enumerate(parts))
    return -size if min(parts) < 0 else sign * size


def _letter(tag: object) -> str:
    text = tag.decode("latin-1") if isinstance(tag, bytes) else str(tag)
    return text.strip()[:1].upper()
