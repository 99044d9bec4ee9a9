"""Gives listed frames their times and positions, from wherever the options say."""

import re
from pathlib import Path

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import common_system
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.options import SourceOptions
from mroi_jax.positions.clocks import with_times
from mroi_jax.positions.position_tables import place_by_table
from mroi_jax.positions.srt import read_srt_track
from mroi_jax.positions.track_files import first_bytes
from mroi_jax.positions.tracks import Track, place_on_track

_BYTES_SEARCHED = 2**16
# How the content of each format shows itself, and the suffixes that it usually has.
_FORMATS = {
    "fit": (rb"(?s)\A.{8}\.FIT", (".fit",)),
    "xml": (rb"<(\w+:)?(gpx|TrainingCenterDatabase)[\s>]", (".gpx", ".tcx", ".xml")),
    "nmea": (rb"\$[A-Z]{2}(RMC|GGA|GLL|GNS|GSA|GSV),", (".nmea", ".nma")),
    "srt": (rb"\d\d:\d\d:\d\d,\d+ --> \d", (".srt",)),
}


def place_frames(frames: list[Frame], options: SourceOptions) -> list[Frame]:
    """Returns the frames with `time` and `position` where known, all in one coordinate system."""
    frames = with_times(frames, options)
    if options.positions is not None:
        path = Path(options.positions)
        track = read_track(path)
        if (track or path.is_dir()) and (options.columns or options.units or options.crs):
            raise MroiError(f"{path} is no table; leave out --columns, --units and --crs")
        frames = (
            place_on_track(track, frames, options)
            if track
            else place_by_table(path, frames, options)
        )
    # A recording that carries a track was placed on it, offset and all, when it was listed.
    elif options.clock_offset and not any(x.is_in_recording and x.position for x in frames):
        raise MroiError("--clock_offset shifts the frames along a track; add --positions")
    common_system(frame.position for frame in frames)
    return frames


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
