"""Reads what a video's header says about when it was filmed, as each kind of camera means it."""

import contextlib
import dataclasses
import datetime
import functools
import math
import re
from pathlib import Path

from mroi_jax.errors import MroiError
from mroi_jax.frames.times import parse_time, unix_seconds
from mroi_jax.sources.video_index import open_video

_EARLIEST_YEAR = 1990  # A clock that was never set says 1904, 1970 or 1980.
_ANDROID_TAG = re.compile(r"com\.(\w+\.)?android\.")
# A phone misses its rate by up to half in poor light, so only a larger gap shows slow motion.
_TIME_LAPSE_BELOW, _SLOW_MOTION_ABOVE = 0.75, 3.0
# GOPR0042 goes on in GP010042. Later models go from GH010042 to GH020042, or GX with HEVC.
_CHAPTER_NAME = re.compile(r"(?:GOPR|(G[PHXLS])(\d\d))(\d{4})", re.IGNORECASE)
_SAME_STAMP = 2  # Seconds.
_STAMPS_EACH_CHAPTER = re.compile(r"HD[2-7]\.")  # The firmware of GoPros up to the HERO7.
_TIME_IN_NAME = re.compile(r"20\d{6}[_-]?(\d\d)(\d\d)(\d\d)")  # DJI_20240531140320_0001_D.MP4
_TIMECODE = re.compile(r"(\d\d):(\d\d):(\d\d)")


@dataclasses.dataclass(frozen=True)
class Header:
    """The facts about time in one file.

    Attributes:
        stamp: Its date and time.
        stamps_end: Whether the stamp marks the end of the recording, and not its start.
        may_be_local: Whether the stamp claims UTC, from a camera that may know no zone.
        capture_rate: The frames taken each second, if they are not played at that rate.
        duration: How many seconds it plays.
        frames: How many frames it has.
        local_times: The local seconds after midnight at its start, by its timecode or its name.
        firmware: A GoPro's version.
    """

    stamp: datetime.datetime | None
    stamps_end: bool
    may_be_local: bool
    capture_rate: float | None
    duration: float
    frames: float
    local_times: tuple[int, ...]
    firmware: str

    def filmed_seconds(self, capture_rate: float | None) -> float:
        """How long the camera ran. The file's own capture rate comes before the one given."""
        rate = self.capture_rate or capture_rate
        return self.frames / rate if rate else self.duration


def read_header(path: Path) -> Header:
    with open_video(path) as (container, stream):
        # FFmpeg joins the values of a tag that comes twice with a semicolon.
        tags = {
            key.lower(): value.partition(";")[0]
            for key, value in {**stream.metadata, **container.metadata}.items()
        }
        duration = float((stream.duration or 0) * (stream.time_base or 0))
        duration = duration or (container.duration or 0) / 1e6
        play_rate = float(stream.average_rate or stream.guessed_rate or 0)
    # An iPhone rewrites creation_time on export, but keeps its own tag.
    apple_stamp = tags.get("com.apple.quicktime.creationdate")
    stamp = _stamp(apple_stamp or tags.get("creation_time", ""))
    handler = tags.get("handler_name", "")
    is_android = handler == "VideoHandle" or any(map(_ANDROID_TAG.match, tags))
    is_apple = "Core Media" in handler or any(key.startswith("com.apple.") for key in tags)
    claims_utc = stamp is not None and stamp.utcoffset() == datetime.timedelta(0)
    clocks = (_TIMECODE.match(tags.get("timecode", "")), _TIME_IN_NAME.search(path.stem))
    return Header(
        stamp=stamp,
        stamps_end=is_android and not apple_stamp,
        may_be_local=claims_utc and not (is_android or is_apple),
        capture_rate=_capture_rate(tags.get("com.android.capture.fps", ""), play_rate),
        duration=duration,
        frames=duration * play_rate,
        local_times=tuple(3600 * int(x[1]) + 60 * int(x[2]) + int(x[3]) for x in clocks if x),
        firmware=tags.get("firmware", ""),
    )


def stamped_start(
    path: Path, header: Header, capture_rate: float | None
) -> datetime.datetime | None:
    """When the first frame was taken, by the camera's clock, if that can be known."""
    shift: float | None
    if header.stamps_end:
        shift = -header.filmed_seconds(capture_rate)
    else:
        shift = _seconds_of_earlier_chapters(path, header, capture_rate)
    if header.stamp is None or shift is None:
        return None
    try:
        return header.stamp + datetime.timedelta(seconds=shift)
    except OverflowError:
        return None


def _stamp(text: str) -> datetime.datetime | None:
    with contextlib.suppress(MroiError):
        stamp = parse_time(text)
        return stamp if stamp.year >= _EARLIEST_YEAR else None
    return None


def _capture_rate(text: str, play_rate: float) -> float | None:
    """Android gives ordinary videos the tag too. Their own stamps are more exact."""
    with contextlib.suppress(ValueError):
        rate = float(text)
        is_as_played = _TIME_LAPSE_BELOW * play_rate <= rate <= _SLOW_MOTION_ABOVE * play_rate
        if play_rate and 0 < rate < math.inf and not is_as_played:
            return rate
    return None


def _seconds_of_earlier_chapters(
    path: Path, header: Header, capture_rate: float | None
) -> float | None:
    """A GoPro splits a recording into files, and newer models give them all the first's stamp.

    The result is None if the stamp may be that of a chapter which is not in the folder.
    """
    recording, number = _chapter(path)
    if number <= 1 or header.stamp is None:
        return 0.0
    others = _other_chapters(path)
    if others:
        stamps = [unix_seconds(other.stamp) for other in others.values() if other.stamp]
        slack = min(_SAME_STAMP, header.duration / 2)
        is_shared = any(abs(stamp - unix_seconds(header.stamp)) <= slack for stamp in stamps)
    else:
        is_shared = not (recording.startswith("GP") or _STAMPS_EACH_CHAPTER.match(header.firmware))
    if not is_shared:
        return 0.0
    if not all(earlier in others for earlier in range(1, number)):
        return None
    return sum(others[earlier].filmed_seconds(capture_rate) for earlier in range(1, number))


def _other_chapters(path: Path) -> dict[int, Header]:
    """The headers of the recording's other readable files in the same folder, by number."""
    recording, number = _chapter(path)
    headers = {}
    with contextlib.suppress(OSError):
        for other in sorted(path.parent.iterdir()):
            other_recording, other_number = _chapter(other)
            if other_recording == recording and other_number != number:
                with contextlib.suppress(MroiError, OSError):
                    headers[other_number] = _remembered_header(other, other.stat().st_ctime_ns)
    return headers


@functools.lru_cache(maxsize=100)
def _remembered_header(path: Path, _changed: int) -> Header:
    """Each chapter asks for all the others, and to open one takes a while."""
    return read_header(path)


def _chapter(path: Path) -> tuple[str, int]:
    """What the chapters of a recording have in common, and this one's number, from 1."""
    if not (name := _CHAPTER_NAME.fullmatch(path.stem)):
        return "", 1
    series = (name[1] or "GP").upper()
    return f"{series}{name[3]}{path.suffix.upper()}", int(name[2] or 0) + (series == "GP")
