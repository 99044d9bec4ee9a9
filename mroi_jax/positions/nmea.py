"""Reads the track in a log of NMEA 0183 sentences, as GPS receivers send them."""

import contextlib
import datetime
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pynmea2

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import Geographic, Position, checked
from mroi_jax.frames.times import DAY
from mroi_jax.positions.track_files import track_bytes
from mroi_jax.positions.tracks import Fix, Track

MAX_SENTENCES = 3_000_000

_SLOWEST_WITH_COURSE = 1.0  # Knots. The course of a receiver that stands is noise.
_FIRST_DAY = datetime.date(1970, 1, 1)


def read_nmea(path: Path) -> Track:
    """The fixes of the RMC sentences, which carry their date, or else those of GGA, GLL and GNS.

    Sentences that are damaged, or that say that there is no fix, are passed over.
    """
    content = track_bytes(path)
    if content.count(b"$") > MAX_SENTENCES:
        raise MroiError(f"{path} has more than the limit of {MAX_SENTENCES:,} sentences; split it")
    fixes, has_date = _fixes(content, b"RMC")
    if not fixes:
        fixes, has_date = _fixes(content, b"GGA|GLL|GNS|ZDA")
    if not fixes:
        raise MroiError(
            f"{path} has no RMC, GGA, GLL or GNS sentence with a fix and a right checksum; "
            "give the log as the receiver wrote it"
        )
    return Track(path, [fixes], has_date=has_date)


def _fixes(content: bytes, kinds: bytes) -> tuple[list[Fix], bool]:
    """Also tells whether any sentence had a date. Those without one take the nearest day."""
    fixes: list[Fix] = []
    latest, has_date = None, False
    for sentence in _sentences(content, kinds):
        # pynmea2 hands over a field that it cannot convert as text, and an empty one as None.
        with contextlib.suppress(AttributeError, TypeError, ValueError, OverflowError):
            time = sentence.timestamp
            seconds = 3600 * time.hour + 60 * time.minute + time.second + time.microsecond / 1e6
            undated = seconds if latest is None else latest + math.remainder(seconds - latest, DAY)
            if sentence.sentence_type in ("RMC", "ZDA"):
                latest = (sentence.datestamp - _FIRST_DAY).days * DAY + seconds
                if not has_date:
                    fixes = [x._replace(seconds=x.seconds + latest - undated) for x in fixes]
                has_date = True
            else:
                latest = undated
            if position := _position(sentence):
                fixes.append(Fix(latest, position, _course(sentence)))
    return fixes, has_date


def _sentences(content: bytes, kinds: bytes) -> Iterator[Any]:
    """Loggers put their own stamps around the sentences, and receivers binary messages between."""
    start = rb"\$[A-Z]{2}(?:%b),[\w.,+-]{0,200}" % kinds
    checked_sentence = re.compile(start + rb"\*[0-9A-Fa-f]{2}")
    # In a log with checksums, a sentence without one was cut off.
    pattern = checked_sentence if checked_sentence.search(content) else re.compile(start)
    for found in pattern.finditer(content):
        with contextlib.suppress(pynmea2.ParseError):
            yield pynmea2.parse(found[0].decode())


def _position(sentence: Any) -> Position | None:
    match sentence.sentence_type:
        # Its `is_valid` also refuses the navigational status V, which good u-blox fixes carry.
        case "RMC":
            has_fix = sentence.status == "A" and sentence.mode_indicator != "N"
        case "GNS":
            has_fix = bool(sentence.mode_indicator.strip("N"))
        case "GGA" | "GLL":
            has_fix = sentence.is_valid
        case _:
            has_fix = False
    if not has_fix or sentence.lat_dir not in ("N", "S") or sentence.lon_dir not in ("E", "W"):
        return None
    position = Geographic(sentence.latitude, sentence.longitude)
    return checked(position) if sentence.lat and sentence.lon and position != (0, 0) else None


def _course(sentence: Any) -> float | None:
    match getattr(sentence, "spd_over_grnd", None), getattr(sentence, "true_course", None):
        case float(speed), float(course) if speed >= _SLOWEST_WITH_COURSE and 0 <= course <= 360:
            return course % 360
    return None
