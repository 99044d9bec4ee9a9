"""The time and the position in a photo's EXIF tags."""

import datetime
import math

from PIL import ExifTags, Image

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


def _degrees(parts: tuple[float, float, float], side: str) -> float:
    degrees, minutes, seconds = map(float, parts)
    sign = {"N": 1, "E": 1, "S": -1, "W": -1}[side[:1]]
    return sign * (degrees + minutes / 60 + seconds / 3600)
