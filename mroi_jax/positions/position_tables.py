"""Gives frames their positions from a table: by name, by frame number, by time or line by line."""

import dataclasses
import datetime
import itertools
import re
from collections.abc import Hashable, Sequence
from pathlib import Path

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import Position
from mroi_jax.frames.frame import Frame, require_one_route
from mroi_jax.frames.options import SourceOptions
from mroi_jax.frames.times import in_zone, parse_time, parse_zone, stamp_seconds, unix_seconds
from mroi_jax.positions.clocks import with_listed_stamps
from mroi_jax.positions.colmap import is_colmap_model, read_colmap_model
from mroi_jax.positions.columns import PositionTable, parse_units, read_position_table
from mroi_jax.positions.crs import flagged_crs
from mroi_jax.positions.headings import read_headings
from mroi_jax.positions.oxts import read_oxts
from mroi_jax.positions.row_names import frame_keys, row_keys, with_naming_column
from mroi_jax.positions.table_coordinates import read_positions
from mroi_jax.positions.tracks import Fix, Track, place_on_track

_VIDEO_SLACK = 0.1
_POSE_REACH = 0.02  # Seconds. TUM's own tools pair an image with the nearest pose within this.

_SPREADSHEET_DAYS = (32_874, 73_051)  # The years 1990 to 2100.
_LARGEST_STAMP = 1e20  # Nanoseconds from 1970 to the year 5000.
_ROUNDED_SECONDS = 20  # Divides both a minute and the last digit of 1.71629E+09.
_NAMED_ZONE = re.compile(r"(?:utc|gmt)(?: ?([+-])([01]?[0-9])(?::?([0-5][0-9]))?)?")

_Positions = list[Position | None]
_RowIndices = Sequence[int | None]  # For each frame, the index of its row, if it has one.


def place_by_table(path: Path, frames: Sequence[Frame], options: SourceOptions) -> list[Frame]:
    """The frames with their positions, or without where the table does not cover them."""
    table = _read(path, frames, options)
    positions = read_positions(table, frames if options.read_exif else [])
    headings = read_headings(table, positions)
    is_timed = table.has("time") or table.has("date")
    if not _is_keyed(table) and not (is_timed and _have_times(frames)):
        table = with_naming_column(table, frames)
    if is_timed and not _is_keyed(table):
        if placed := _by_time(table, positions, headings, frames, options):
            return placed
        table = with_naming_column(table, frames)
    if options.clock_offset:
        raise MroiError(f"the positions in {path} do not go by time; leave out --clock_offset")
    if table.has("name"):
        keys = row_keys(table, table.columns["name"], frames)
        indices = _by_key(table, "name", keys, positions, frame_keys(frames))
    else:
        require_one_route(frames, f"{path}, which names no images,")
        numbers = [frame.number for frame in frames]
        indices = (
            _by_key(table, "frame", table.numbers("frame"), positions, numbers)
            if table.has("frame")
            else _by_line(table, frames)
        )
    return [
        frame.placed(None, None, path.name)
        if index is None
        else frame.placed(positions[index], headings[index], path.name)
        for frame, index in zip(frames, indices, strict=True)
    ]


def _read(path: Path, frames: Sequence[Frame], options: SourceOptions) -> PositionTable:
    if path.is_dir():
        return read_oxts(path, frames)
    if is_colmap_model(path):
        units, crs = parse_units(options.units), flagged_crs(options.crs)
        return dataclasses.replace(read_colmap_model(path), units=units, crs=crs)
    return read_position_table(path, options)


def _is_keyed(table: PositionTable) -> bool:
    return table.has("name") or table.has("frame")


def _have_times(frames: Sequence[Frame]) -> bool:
    def any_timed(frames: Sequence[Frame]) -> bool:
        return any(frame.time or frame.seconds is not None for frame in frames)

    return any_timed(frames) or any_timed(with_listed_stamps(frames))


def _by_time(
    table: PositionTable,
    positions: _Positions,
    headings: list[float | None],
    frames: Sequence[Frame],
    options: SourceOptions,
) -> list[Frame] | None:
    """The placed frames, or None for a log with a row for each frame, on a clock of its own.

    Only a time such as "time_ms" may be on such a clock. One that is called "time" never is.
    """
    may_go_by_line = (
        len(table.rows) == len(frames) and table.is_suffixed("time") and not options.clock_offset
    )
    try:
        placed = place_on_track(_track(table, positions, headings, options), frames, options)
    except MroiError:
        if may_go_by_line:
            return None
        raise
    return None if may_go_by_line and not all(frame.position for frame in placed) else placed


def _by_key(
    table: PositionTable,
    column: str,
    keys: Sequence[Hashable],
    positions: _Positions,
    wanted: Sequence[Hashable],
) -> _RowIndices:
    """Pairs each of the frames' keys, in `wanted`, with the row that has it among `keys`."""
    found: dict[Hashable, int] = {}
    for index, (row, key, position) in enumerate(zip(table.rows, keys, positions, strict=True)):
        if key is not None and position and positions[found.setdefault(key, index)] != position:
            cell = row.cells[table.columns[column]]
            raise table.error(row, f"{cell} has another position on an earlier line; keep one")
    if found.keys().isdisjoint(wanted):
        raise MroiError(
            f"the positions in {table.path} are for other frames: it has the {column} "
            f"{table.texts(column)[0]!r}, and the source {wanted[0]}; give the source's own"
        )
    return [found.get(key) for key in wanted]


def _by_line(table: PositionTable, frames: Sequence[Frame]) -> _RowIndices:
    if len(table.rows) == len(frames):
        return range(len(frames))
    mismatch = f"{len(table.rows)} lines for the {len(frames)} frames of {frames[0].traverse}"
    # A log often stops a little before or after its video. Any other mismatch may shift it.
    numbers = [frame.number or 0 for frame in frames]
    slack = _VIDEO_SLACK * len(frames) if frames[0].is_in_recording else 0
    if numbers[0] != 0 or abs(len(table.rows) - numbers[-1] - 1) > slack:
        raise MroiError(
            f"{table.path} has {mismatch}; give one line a frame, "
            "or a name, frame or time column, which --columns can point out"
        )
    for row, following in itertools.pairwise(table.rows):
        if following.line > row.line + 1:
            raise table.error(
                row, f"the gap below may stand for a frame, with {mismatch}; write nan there"
            )
    return [number if number < len(table.rows) else None for number in numbers]


def _track(
    table: PositionTable,
    positions: _Positions,
    headings: list[float | None],
    options: SourceOptions,
) -> Track:
    texts = table.joined("date", "time")
    has_zone = True
    if any(":" in text or "T" in text for text in texts):
        zone = _stated_zone(table) or parse_zone(options.time_zone)
        times = [
            in_zone(parse_time(text, table.where(row)), zone) if text else None
            for row, text in zip(table.rows, texts, strict=True)
        ]
        zoned = [time.tzinfo is not None for time in times if time]
        if any(zoned) != (has_zone := all(zoned)):
            raise MroiError(f"only some times in {table.path} have a zone; add --time_zone")
        seconds = [unix_seconds(time) if time else None for time in times]
    else:
        stamps = table.numbers("time" if "time" in table.columns else "date")
        size = unit.size if (unit := table.unit("time")) else 1
        if any(abs(stamp) > _LARGEST_STAMP for stamp in stamps if stamp):
            raise MroiError(f"a time in {table.path} is out of range; correct it")
        seconds = [None if stamp is None else stamp_seconds(stamp * size) for stamp in stamps]
    _check_spreadsheet_times(table, seconds, positions)
    segments: list[list[Fix]] = [[]]
    for moment, position, heading in zip(seconds, positions, headings, strict=True):
        if moment is not None and position:
            segments[-1].append(Fix(moment, position, heading))
        else:
            segments.append([])
    if "qw" in table.columns:  # Motion capture drops out without saying so: never bridge a gap.
        poses = [[fix] for segment in segments for fix in segment]
        return Track(table.path, poses, reach=_POSE_REACH, has_zone=has_zone)
    if table.path.is_dir():  # KITTI's first image is a few milliseconds from its first packet.
        return Track(table.path, segments, reach=_POSE_REACH, has_zone=has_zone)
    return Track(table.path, segments, has_zone=has_zone)


def _stated_zone(table: PositionTable) -> datetime.tzinfo | None:
    """The zone in a header such as "time_utc" or "Time (UTC+2)"."""
    indices = [table.columns[column] for column in ("time", "date") if column in table.columns]
    if not (found := _NAMED_ZONE.search(" ".join(map(table.heading, indices)).casefold())):
        return None
    sign, hours, minutes = found.groups("0")
    offset = datetime.timedelta(hours=int(hours), minutes=int(minutes))
    return datetime.timezone(-offset if sign == "-" else offset)


def _check_spreadsheet_times(
    table: PositionTable, seconds: Sequence[float | None], positions: _Positions
) -> None:
    """A spreadsheet saves a time as it shows it: as a number of days, or without its seconds."""
    known = [moment for moment in seconds if moment is not None]
    cure = "format the column as yyyy-mm-dd hh:mm:ss, and save it again"
    first_day, last_day = _SPREADSHEET_DAYS
    if known and first_day < min(known) <= max(known) < min(min(known) + 1, last_day):
        raise MroiError(f"the times in {table.path} seem to count days, not seconds; {cure}")
    if all(moment % _ROUNDED_SECONDS == 0 for moment in known):
        at: dict[float, Position] = {}
        for row, moment, position in zip(table.rows, seconds, positions, strict=True):
            if moment is not None and position and at.setdefault(moment, position) != position:
                raise table.error(row, f"a time repeats, as if its seconds were lost; {cure}")
