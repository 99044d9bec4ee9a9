"""Finds out when each frame was taken."""

import dataclasses
from collections.abc import Sequence

from mroi_jax.errors import MroiError
from mroi_jax.frames.frame import Frame, by_traverse, require_one_route
from mroi_jax.frames.names import NameMatcher
from mroi_jax.frames.options import SourceOptions
from mroi_jax.frames.times import (
    in_zone,
    parse_time,
    parse_zone,
    stamp_seconds,
    stamp_time,
    time_after,
    unix_seconds,
)
from mroi_jax.positions.tables import read_bytes, read_table


def with_times(frames: list[Frame], options: SourceOptions) -> list[Frame]:
    """Applies `time_zone` and `start_time` to the times that the sources gave."""
    if zone := parse_zone(options.time_zone):
        frames = [
            dataclasses.replace(x, time=in_zone(parse_time(str(x.time)), zone).isoformat())
            if x.time
            else x
            for x in frames
        ]
    if options.start_time is None:
        return frames
    require_one_route(frames, "--start_time")
    start = in_zone(parse_time(str(options.start_time), "--start_time"), zone)
    seconds = elapsed_seconds(frames, "--start_time")
    return [
        dataclasses.replace(frame, time=time_after(start, elapsed))
        for frame, elapsed in zip(frames, seconds, strict=True)
    ]


def with_listed_stamps(frames: Sequence[Frame]) -> list[Frame]:
    """Completes `seconds` from the list beside a folder: TUM's rgb.txt, or KITTI's times.txt."""
    stamps: dict[Frame, float | None] = {}
    for traverse in by_traverse(frame for frame in frames if frame.seconds is None):
        stamps |= _listed_stamps(traverse)
    return [with_stamp(frame, stamps.get(frame)) for frame in frames]


def with_kitti_raw_times(traverse: list[Frame]) -> list[Frame]:
    """Times the images of a `data` folder by the timestamps.txt beside it, whose line n is frame n.

    Other data sets use that name too, so a file of another form is left alone.
    """
    folder = traverse[0].folder if traverse else None
    if folder is None or not folder.name.startswith("data"):
        return traverse
    listing = folder.with_name("timestamps.txt")
    if not listing.is_file() or not all(x.path and x.path.stem.isdecimal() for x in traverse):
        return traverse
    try:
        lines = read_bytes(listing).decode("utf-8-sig").splitlines()
        times = {n: parse_time(line) for n, line in enumerate(lines) if line.strip()}
    except ValueError:
        return traverse
    start = min(map(unix_seconds, times.values()), default=0)
    return [
        dataclasses.replace(x, time=time.isoformat(), seconds=unix_seconds(time) - start)
        if x.path and (time := times.get(int(x.path.stem)))
        else x
        for x in traverse
    ]


def elapsed_seconds(traverse: Sequence[Frame], needed_by: str) -> list[float]:
    """The time of each frame after the first. `needed_by` starts the message if one has none."""
    if any(frame.seconds is None for frame in traverse):
        traverse = with_listed_stamps(traverse)
    seconds = [frame.seconds for frame in traverse if frame.seconds is not None]
    if len(seconds) < len(traverse):
        for frame in traverse:
            if frame.time is None:
                raise MroiError(
                    f"{needed_by} needs the time of each frame, and {frame.name} has none; "
                    "use a video, photos with EXIF, or time stamps as file names"
                )
        seconds = [unix_seconds(parse_time(str(frame.time))) for frame in traverse]
    return [second - seconds[0] for second in seconds]


def with_stamp(frame: Frame, stamp: float | None) -> Frame:
    """Sets `seconds`, and `time` too if the stamp counts from 1970."""
    if stamp is None:
        return frame
    seconds = stamp_seconds(stamp)
    time = stamp_time(seconds)
    return dataclasses.replace(
        frame, seconds=seconds, time=time.isoformat() if time else frame.time
    )


def _listed_stamps(traverse: list[Frame]) -> dict[Frame, float | None]:
    folder = traverse[0].folder
    if folder is None:
        return {}
    if folder.name == "rgb" and (listing := folder.with_suffix(".txt")).is_file():
        table = read_table(listing, {"timestamp": [], "filename": []})
        by_path = {str(frame.path): frame for frame in traverse}
        matcher = NameMatcher(by_path, table.texts(-1))
        paths = [matcher.find(typed) for typed in table.texts(-1)]
        stamps = zip(paths, table.numbers(0), strict=True)
        return {by_path[path]: stamp for path, stamp in stamps if path}
    if folder.name.startswith("image_") and (listing := folder.with_name("times.txt")).is_file():
        by_frame: dict[int | None, float | None] = dict(enumerate(read_table(listing).numbers(0)))
        return {frame: by_frame.get(frame.number) for frame in traverse}
    return {}
