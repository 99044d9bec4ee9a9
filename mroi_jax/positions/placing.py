"""Gives listed frames their times and positions, from wherever the options say."""

from pathlib import Path

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import common_system
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.options import SourceOptions
from mroi_jax.positions.clocks import with_times
from mroi_jax.positions.position_tables import place_by_table
from mroi_jax.positions.tracks import place_on_track


def place_frames(frames: list[Frame], options: SourceOptions) -> list[Frame]:
    """Returns the frames with `time` and `position` where known, all in one coordinate system."""
    frames = with_times(frames, options)
    if options.positions is not None:
        path = Path(options.positions)
        if path.suffix.lower() in (".gpx", ".xml"):
            from mroi_jax.positions.gpx import read_gpx  # Spares other sources the XML parser.

            frames = place_on_track(read_gpx(path), frames, options)
        else:
            frames = place_by_table(path, frames, options)
    elif options.clock_offset:
        raise MroiError("--clock_offset shifts the frames along a track; add --positions")
    common_system(frame.position for frame in frames)
    return frames
