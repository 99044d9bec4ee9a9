"""Reads the positions that DJI's drones write as subtitles, in a file or inside the video."""

import contextlib
import datetime
import itertools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import Geographic
from mroi_jax.positions.camera_tracks import camera_track
from mroi_jax.positions.tracks import Fix, Track

MAX_SRT_BYTES = 128 * 2**20  # Two hours at 60 cues a second.
MAX_CUES = 1_000_000
MAX_CUE_BYTES = 2_000  # The rest of a cue is not searched. DJI's longest have about 600.

_DEGREES = rb"\s*([+-]?\d{1,3}\.\d{3,17})\s*"
# [latitude: 41.424724] [longitude: 2.234156]. Some models write "longtitude".
_LABELLED = re.compile(
    rb"\[\s*latitude\s*:%b\][\s,]*\[\s*longt?itude\s*:%b\]" % (_DEGREES, _DEGREES), re.IGNORECASE
)
# GPS (8.2090, 47.4692, 18) ends with a count of satellites, and GPS(36.6146,-6.1120,0.0M) with a
# height. The first has the longitude first, the second the latitude.
_BRACKETED = re.compile(
    rb"\b(?:GPS|RTK)\s*\(%b,%b,\s*(?:(\d+)|[+-]?[\d.]+\s*(M)?)\s*\)" % (_DEGREES, _DEGREES),
    re.IGNORECASE,
)
_POSITION_FIELD = re.compile(rb"\[\s*latitude\s*:|\b(?:GPS|RTK)\s*\(", re.IGNORECASE)
# The gimbal's yaw: [gb_yaw: 110.4 gb_pitch: ...], or the last of G.PRY (-24.4°, 0.0°, 110.4°).
_YAW = re.compile(rb"(?:gb_yaw\s*:|G\.PRY\s*\([^,()]*,[^,()]*,)\s*([+-]?\d{1,3}(?:\.\d+)?)")
_DATE = re.compile(rb"(20\d\d)[-.](\d\d?)[-.](\d\d?) (\d\d?):(\d\d):(\d\d)")


class Cue(NamedTuple):
    """A subtitle's text, and when it appears, in seconds after the first frame."""

    seconds: float
    text: bytes


class FlightLog(NamedTuple):
    """The fixes by playing time, and what the drone's clock said at the start, in local time."""

    fixes: list[Fix]
    local_start: datetime.datetime | None


def read_srt_track(path: Path) -> Track:
    """For a file that the user names, and that must therefore hold positions."""
    if not (fixes := read_srt(path).fixes):
        raise MroiError(f"{path} holds no positions as DJI writes them; give the flight's own .SRT")
    return camera_track(path, fixes)


def read_srt(path: Path) -> FlightLog:
    """The log in a SubRip file. It is empty for ordinary subtitles."""
    import av

    try:
        if path.stat().st_size > MAX_SRT_BYTES:
            raise MroiError(
                f"{path} is larger than the limit of {MAX_SRT_BYTES >> 20} MB; split the video"
            )
        with av.open(f"file:{path}", format="srt") as container:
            packets = (packet for packet in container.demux() if packet.size)
            cues = (Cue(float((x.pts or 0) * (x.time_base or 0)), bytes(x)) for x in packets)
            return read_cues(cues, path)
    except (av.FFmpegError, OSError) as error:
        raise MroiError(
            f"cannot read the subtitles {path} ({error.strerror}); mend them, or move them away"
        ) from error


def read_cues(cues: Iterable[Cue], path: Path) -> FlightLog:
    """The log in the subtitles that came from `path`. A cue without a position is passed over."""
    cues = [
        Cue(seconds, text[:MAX_CUE_BYTES].replace("\N{NO-BREAK SPACE}".encode(), b" "))
        for seconds, text in itertools.islice(cues, MAX_CUES + 1)
    ]
    if len(cues) > MAX_CUES:
        raise MroiError(f"{path} has more than the limit of {MAX_CUES:,} subtitles; split it")
    # A film may quote a position, but not in most of its lines.
    if 2 * sum(bool(_POSITION_FIELD.search(cue.text)) for cue in cues) <= len(cues):
        return FlightLog([], None)
    fixes = [
        Fix(cue.seconds, position, _heading(cue.text))
        for cue, position in _positions(cues, path)
        if any(position) and abs(position.latitude) <= 90 and abs(position.longitude) <= 180
    ]
    return FlightLog(fixes, _local_start(cues[0]))


def _positions(cues: list[Cue], path: Path) -> list[tuple[Cue, Geographic]]:
    matches = [(cue, _LABELLED.search(cue.text) or _BRACKETED.search(cue.text)) for cue in cues]
    found = [
        (cue, match) for cue, match in matches if match and (float(match[1]) or float(match[2]))
    ]
    if not found:
        return []
    north, east = (1, 2) if _is_latitude_first([match for _, match in found], path) else (2, 1)
    return [(cue, Geographic(float(match[north]), float(match[east]))) for cue, match in found]


def _is_latitude_first(matches: list[re.Match[bytes]], path: Path) -> bool:
    """By most of the cues, so that a damaged one cannot turn the others round."""

    def mostly(votes: Iterable[object]) -> bool:
        return 2 * sum(map(bool, votes)) > len(matches)

    if mostly(match.re is _LABELLED for match in matches):
        return True
    bracketed = [match for match in matches if match.re is _BRACKETED]
    if mostly(abs(float(match[1])) > 90 for match in bracketed):
        return False
    if mostly(abs(float(match[2])) > 90 or match[4] for match in bracketed):
        return True
    if mostly(match[3] for match in bracketed):
        return False
    raise MroiError(
        f"{path} does not show whether latitude or longitude comes first in "
        f"{matches[0][0].decode()!r}; give --positions, or --ignore_exif to take none"
    )


def _heading(text: bytes) -> float | None:
    return float(yaw[1]) % 360 if (yaw := _YAW.search(text)) else None


def _local_start(first: Cue) -> datetime.datetime | None:
    if date := _DATE.search(first.text):
        year, month, day, hour, minute, second = map(int, date.groups())
        with contextlib.suppress(ValueError, OverflowError):
            shown = datetime.datetime(year, month, day, hour, minute, second)
            return shown - datetime.timedelta(seconds=first.seconds)
    return None
