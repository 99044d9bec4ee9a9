"""Gives listed files their times and positions, from wherever the options say."""

import dataclasses
from pathlib import Path

from mroi_jax.formats.clocks import with_times
from mroi_jax.formats.image_file import ImageFile
from mroi_jax.formats.images import read_tags
from mroi_jax.formats.options import SourceOptions
from mroi_jax.formats.position_tables import positions_from_table
from mroi_jax.formats.positions import checked, common_frame
from mroi_jax.formats.tracks import positions_on_track


def place_files(files: list[ImageFile], options: SourceOptions) -> list[ImageFile]:
    """Returns the files with `time` and `position` where known, all in one coordinate frame."""
    needs = (options.positions, options.start_time, options.every_seconds, options.every_metres)
    if options.read_exif or any(needs):
        files = [_with_tags(file, with_position=options.positions is None) for file in files]
    files = with_times(files, options)
    if options.positions is not None:
        path = Path(options.positions)
        if path.suffix.lower() in (".gpx", ".xml"):
            from mroi_jax.formats.gpx import read_gpx  # Spares other sources the XML parser.

            positions = positions_on_track(read_gpx(path), files, options.clock_offset)
        else:
            positions = positions_from_table(path, files, options)
        files = [
            dataclasses.replace(file, position=position)
            for file, position in zip(files, positions, strict=True)
        ]
    common_frame(file.position for file in files)
    return files


def _with_tags(file: ImageFile, *, with_position: bool) -> ImageFile:
    if file.video_frame or file.position:  # Data sets with @utm@ names are huge, and need no EXIF.
        return file
    fix, time = read_tags(file.path)
    position = checked(fix, f"the EXIF of {file.path}") if fix and with_position else None
    return dataclasses.replace(file, position=position, time=time) if position or time else file
