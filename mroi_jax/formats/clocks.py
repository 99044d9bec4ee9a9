"""Finds out when each frame was taken."""

import dataclasses
import datetime
import re
from collections.abc import Sequence

from mroi_jax.errors import MroiError
from mroi_jax.formats.image_file import ImageFile, by_traverse, require_one_route
from mroi_jax.formats.names import NameMatcher
from mroi_jax.formats.options import SourceOptions
from mroi_jax.formats.tables import read_table
from mroi_jax.formats.times import (
    in_zone,
    parse_time,
    parse_zone,
    stamp_seconds,
    stamp_time,
    unix_seconds,
)

# Seconds with a fraction, or a count from 1970 in seconds or a thousandth part of them.
_STAMP_NAME = re.compile(r"([0-9]{1,10}\.[0-9]+|1[0-9]{9}(?:[0-9]{3}){0,3})\.\w+")


def with_times(files: list[ImageFile], options: SourceOptions) -> list[ImageFile]:
    """Completes `time` from the start of each video, from stamps as names, and from the options."""
    zone = parse_zone(options.time_zone)
    files = [_with_own_time(file, zone) for file in files]
    if options.start_time is None:
        return files
    require_one_route(files, "--start_time")
    start = in_zone(parse_time(str(options.start_time), "--start_time"), zone)
    seconds = elapsed_seconds(files, "--start_time")
    return [
        dataclasses.replace(file, time=_after(start, elapsed))
        for file, elapsed in zip(files, seconds, strict=True)
    ]


def with_listed_stamps(files: Sequence[ImageFile]) -> list[ImageFile]:
    """Completes `seconds` from the list beside a folder: TUM's rgb.txt, or KITTI's times.txt."""
    stamps: dict[ImageFile, float | None] = {}
    for traverse in by_traverse(file for file in files if file.seconds is None):
        stamps |= _listed_stamps(traverse)
    return [_stamped(file, stamps.get(file)) for file in files]


def elapsed_seconds(traverse: Sequence[ImageFile], needed_by: str) -> list[float]:
    """The time of each frame after the first. `needed_by` starts the message if one has none."""
    if any(file.seconds is None for file in traverse):
        traverse = with_listed_stamps(traverse)
    seconds = [file.seconds for file in traverse if file.seconds is not None]
    if len(seconds) < len(traverse):
        for file in traverse:
            if file.time is None:
                raise MroiError(
                    f"{needed_by} needs the time of each frame, and {file.name} has none; "
                    "use a video, photos with EXIF, or time stamps as file names"
                )
        seconds = [unix_seconds(parse_time(str(file.time))) for file in traverse]
    return [second - seconds[0] for second in seconds]


def _with_own_time(file: ImageFile, zone: datetime.tzinfo | None) -> ImageFile:
    if (frame := file.video_frame) and frame.video.start:
        return dataclasses.replace(
            file, time=_after(in_zone(frame.video.start, zone), frame.seconds)
        )
    if file.time and zone:
        file = dataclasses.replace(file, time=in_zone(parse_time(file.time), zone).isoformat())
    stamp = None if frame else _STAMP_NAME.fullmatch(file.path.name)
    return _stamped(file, float(stamp[1])) if stamp else file


def _stamped(file: ImageFile, stamp: float | None) -> ImageFile:
    if stamp is None:
        return file
    seconds = stamp_seconds(stamp)
    time = stamp_time(seconds)
    return dataclasses.replace(file, seconds=seconds, time=time.isoformat() if time else file.time)


def _after(start: datetime.datetime, seconds: float) -> str | None:
    try:
        return (start + datetime.timedelta(seconds=seconds)).isoformat()
    except OverflowError:  # The stamps of a damaged video can be anything.
        return None


def _listed_stamps(traverse: list[ImageFile]) -> dict[ImageFile, float | None]:
    folder = traverse[0].traverse
    if folder.name == "rgb" and (listing := folder.with_suffix(".txt")).is_file():
        table = read_table(listing, {"timestamp": [], "filename": []})
        by_path = {str(file.path): file for file in traverse}
        matcher = NameMatcher(by_path, table.texts(-1))
        paths = [matcher.find(typed) for typed in table.texts(-1)]
        stamps = zip(paths, table.numbers(0), strict=True)
        return {by_path[path]: stamp for path, stamp in stamps if path}
    if folder.name.startswith("image_") and (listing := folder.with_name("times.txt")).is_file():
        by_frame: dict[int | None, float | None] = dict(enumerate(read_table(listing).numbers(0)))
        return {file: by_frame.get(file.frame) for file in traverse}
    return {}
