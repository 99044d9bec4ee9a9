"""Reads the track in a GPX file, or in Garmin's TCX, which differs only in its tags."""

import contextlib
import io
from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import Geographic, checked
from mroi_jax.frames.times import parse_time, unix_seconds
from mroi_jax.positions.track_files import track_bytes
from mroi_jax.positions.tracks import Fix, Track

MAX_NESTING = 32
MAX_TAGS = 8_000_000  # More than the largest file holds, if each point has a time.


def read_gpx(path: Path) -> Track:
    """The timed points of each segment. Waypoints and planned routes are no part of a track.

    The laps of a TCX activity follow on without a break, so together they are one segment.
    """
    content = track_bytes(path).lstrip()
    if content.count(b"<") > MAX_TAGS:
        raise MroiError(f"{path} has more than the limit of {MAX_TAGS:,} tags; split it")
    segments: list[list[Fix]] = [[]]
    depth = points = 0
    try:
        for event, element in ElementTree.iterparse(io.BytesIO(content), ("start", "end")):
            depth += 1 if event == "start" else -1
            if depth > MAX_NESTING:
                raise MroiError(f"{path} nests deeper than {MAX_NESTING} levels; export it again")
            tag = element.tag.rpartition("}")[2]  # Each version has a namespace of its own.
            if event == "start" and tag in ("trkseg", "Activity"):
                segments.append([])
            elif event == "end" and tag in ("trkpt", "Trackpoint"):
                points += 1
                read_point = _gpx_fix if tag == "trkpt" else _tcx_fix
                if fix := read_point(element, f"{path}, point {points}"):
                    segments[-1].append(fix)
                element.clear()
    except MroiError:
        raise
    except DefusedXmlException as error:
        raise MroiError(
            f"{path} declares XML entities, which a track never needs; remove them"
        ) from error
    except (ElementTree.ParseError, LookupError, ValueError) as error:  # Two are about encodings.
        raise MroiError(f"{path} is not whole XML ({error}); export it again") from error
    return Track(path, segments)


def _gpx_fix(point: Element, where: str) -> Fix | None:
    if point.findtext("{*}fix", "").strip() == "none":
        return None
    fix = _fix(point.findtext("{*}time", ""), point.get("lat", ""), point.get("lon", ""), where)
    # GPX 1.0 has the course in the point, and 1.1 in an extension.
    with contextlib.suppress(ValueError):
        if fix and 0 <= (course := float(point.findtext(".//{*}course", ""))) <= 360:
            return fix._replace(heading=course % 360)
    return fix


def _tcx_fix(point: Element, where: str) -> Fix | None:
    if (position := point.find("{*}Position")) is None:  # It may hold only a heart rate.
        return None
    latitude = position.findtext("{*}LatitudeDegrees", "")
    longitude = position.findtext("{*}LongitudeDegrees", "")
    return _fix(point.findtext("{*}Time", ""), latitude, longitude, where)


def _fix(time: str, latitude: str, longitude: str, where: str) -> Fix | None:
    if not time.strip():
        return None
    try:
        position = Geographic(float(latitude), float(longitude))
    except ValueError as error:
        raise MroiError(
            f"{where}: latitude and longitude must be numbers such as 12.5; correct it"
        ) from error
    if position == (0, 0):  # What a logger writes before its first fix.
        return None
    return Fix(unix_seconds(parse_time(time.strip(), where)), checked(position, where))
