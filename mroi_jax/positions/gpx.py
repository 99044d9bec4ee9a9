"""Reads the track in a GPX file."""

import io
from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import Geographic, checked
from mroi_jax.frames.times import parse_time, unix_seconds
from mroi_jax.positions.tables import read_bytes
from mroi_jax.positions.tracks import Fix, Track

MAX_NESTING = 32
MAX_TAGS = 8_000_000  # More than the largest file holds, if each point has a time.


def read_gpx(path: Path) -> Track:
    """The timed points of each segment. Waypoints and planned routes are no part of a track."""
    content = read_bytes(path).lstrip()
    if content.count(b"<") > MAX_TAGS:
        raise MroiError(f"{path} has more than the limit of {MAX_TAGS:,} tags; split it")
    segments: list[list[Fix]] = [[]]
    depth = points = 0
    try:
        for event, element in ElementTree.iterparse(io.BytesIO(content), ("start", "end")):
            depth += 1 if event == "start" else -1
            if depth > MAX_NESTING:
                raise MroiError(f"{path} nests deeper than {MAX_NESTING} levels; export it again")
            tag = element.tag.rpartition("}")[2]  # GPX 1.0 and 1.1 differ in their namespace.
            if (event, tag) == ("start", "trkseg"):
                segments.append([])
            elif (event, tag) == ("end", "trkpt"):
                points += 1
                if fix := _fix(element, f"{path}, point {points}"):
                    segments[-1].append(fix)
                element.clear()
    except MroiError:
        raise
    except DefusedXmlException as error:
        raise MroiError(
            f"{path} declares XML entities, which GPX never needs; remove them"
        ) from error
    except (ElementTree.ParseError, LookupError, ValueError) as error:  # Two are about encodings.
        raise MroiError(f"{path} is not whole XML ({error}); export it again") from error
    return Track(path, segments)


def _fix(point: Element, where: str) -> Fix | None:
    if not (time := point.findtext("{*}time", "").strip()):
        return None
    try:
        position = Geographic(float(point.attrib["lat"]), float(point.attrib["lon"]))
    except (KeyError, ValueError) as error:
        raise MroiError(f"{where}: lat and lon must be numbers such as 12.5; correct it") from error
    if position == (0, 0):  # What a logger writes before its first fix.
        return None
    return Fix(unix_seconds(parse_time(time, where)), checked(position, where))
