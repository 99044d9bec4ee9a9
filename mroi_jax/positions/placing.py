"""Gives listed frames their times and positions, from wherever the options say."""

import dataclasses
import datetime
import functools
import re
from collections.abc import Callable
from pathlib import Path

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import common_system
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.options import SourceOptions
from mroi_jax.frames.times import parse_time
from mroi_jax.positions.clocks import with_times
from mroi_jax.positions.position_tables import place_by_table
from mroi_jax.positions.srt import read_srt_track
from mroi_jax.positions.track_files import first_bytes
from mroi_jax.positions.tracks import Track, place_on_track

_BYTES_SEARCHED = 2**16
_FRAMES_TRIED = 1000
# How the content of each format shows itself, and the suffixes that it usually has.
_FORMATS = {
    "fit": (rb"(?s)\A.{8}\.FIT", (".fit",)),
    "xml": (rb"<(\w+:)?(gpx|TrainingCenterDatabase)[\s>]", (".gpx", ".tcx", ".xml")),
    "nmea": (rb"\$[A-Z]{2}(RMC|GGA|GLL|GNS|GSA|GSV),", (".nmea", ".nma")),
    "srt": (rb"\d\d:\d\d:\d\d,\d+ --> \d", (".srt",)),
}

_Placer = Callable[[list[Frame], SourceOptions], list[Frame]]


def place_frames(frames: list[Frame], options: SourceOptions) -> list[Frame]:
    """Returns the frames with `time` and `position` where known, all in one coordinate system."""
    frames = with_times(frames, options)
    if options.positions is not None:
        path = Path(options.positions)
        track = read_track(path)
        if (track or path.is_dir()) and (options.columns or options.units or options.crs):
            raise MroiError(f"{path} is no table; leave out --columns, --units and --crs")
        place: _Placer = (
            functools.partial(place_on_track, track)
            if track
            else functools.partial(place_by_table, path)
        )
        if _are_stamps_true_utc(place, frames, options):
            frames = [_as_utc(frame) if frame.may_be_utc else frame for frame in frames]
        frames = place(frames, options)
    # A recording that carries a track was placed on it, offset and all, when it was listed.
    elif options.clock_offset and not any(x.is_in_recording and x.position for x in frames):
        raise MroiError("--clock_offset shifts the frames along a track; add --positions")
    common_system(frame.position for frame in frames)
    return frames


def _are_stamps_true_utc(place: _Placer, frames: list[Frame], options: SourceOptions) -> bool:
    """Whether the track shows that `--time_zone` was not meant for the videos.

    They are judged together, since one that the track misses may fit it in the wrong zone.
    """

    def is_covered(some: list[Frame], time_zone: str | None) -> bool:
        try:
            place(some, dataclasses.replace(options, time_zone=time_zone))
        except MroiError:
            return False
        return True

    doubtful = [frame for frame in frames if frame.may_be_utc and frame.time]
    as_local = doubtful[:: max(len(doubtful) // _FRAMES_TRIED, 1)]
    as_utc = list(map(_as_utc, as_local))
    if not doubtful or not is_covered(as_utc, options.time_zone):
        return False
    if not is_covered(as_local, options.time_zone):
        return True
    if is_covered(as_utc, None):  # The track needs no zone, so it was given for the videos.
        return False
    raise MroiError(
        f"the stamp of {doubtful[0].folder} fits {options.positions} both as UTC and as "
        f"local time; give --start_time {as_utc[0].time} or {as_local[0].time}"
    )


def _as_utc(frame: Frame) -> Frame:
    time = frame.time and parse_time(str(frame.time)).replace(tzinfo=datetime.UTC).isoformat()
    return dataclasses.replace(frame, time=time, may_be_utc=False)


def read_track(path: Path) -> Track | None:
    """The track in a GPX, TCX, FIT, NMEA or SRT file, whatever its suffix, or else None."""
    # A reader that needs a library is imported here, which spares other sources the wait.
    match _format_of(path):
        case "fit":
            from mroi_jax.positions.fit import read_fit

            return read_fit(path)
        case "xml":
            from mroi_jax.positions.gpx import read_gpx

            return read_gpx(path)
        case "nmea":
            from mroi_jax.positions.nmea import read_nmea

            return read_nmea(path)
        case "srt":
            return read_srt_track(path)
    return None


def _format_of(path: Path) -> str | None:
    start = first_bytes(path, _BYTES_SEARCHED)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    # A table may quote a receiver's sentences in a column.
    search = re.match if suffix in (".csv", ".tsv") else re.search
    by_content = (name for name, (sign, _) in _FORMATS.items() if search(sign, start))
    by_suffix = (name for name, (_, suffixes) in _FORMATS.items() if suffix in suffixes)
    return next(by_content, None) or next(by_suffix, None)
