"""Gives frames their positions from a table: by name, by frame number, by time or line by line."""

import dataclasses
import itertools
from collections.abc import Hashable, Sequence
from pathlib import Path

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import Position
from mroi_jax.frames.frame import Frame, require_one_route
from mroi_jax.frames.options import SourceOptions
from mroi_jax.positions.clocks import with_listed_stamps
from mroi_jax.positions.colmap import is_colmap_model, read_colmap_model
from mroi_jax.positions.columns import PositionTable, parse_units, read_position_table
from mroi_jax.positions.crs import flagged_crs
from mroi_jax.positions.headings import read_headings
from mroi_jax.positions.oxts import read_oxts
from mroi_jax.positions.row_names import frame_keys, row_keys, with_naming_column, with_sure_names
from mroi_jax.positions.table_coordinates import read_positions
from mroi_jax.positions.table_times import (
    check_not_finer_than_seconds,
    check_rows_follow_time,
    check_spreadsheet_times,
    read_seconds,
)
from mroi_jax.positions.table_units import with_units_of_cells
from mroi_jax.positions.tracks import Fix, Track, place_on_track

_VIDEO_SLACK = 0.1
_POSE_REACH = 0.02  # Seconds. TUM's own tools pair an image with the nearest pose within this.

_Positions = list[Position | None]
_RowIndices = Sequence[int | None]  # For each frame, the index of its row, if it has one.


def place_by_table(path: Path, frames: Sequence[Frame], options: SourceOptions) -> list[Frame]:
    """The frames with their positions, or without where the table does not cover them."""
    table = _read(path, frames, options)
    positions = read_positions(table, frames if options.read_exif else [])
    headings = read_headings(table, positions)
    if not options.clock_offset:
        table = with_sure_names(table, frames)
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
    return with_units_of_cells(read_position_table(path, options))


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
        placed = place_on_track(
            _track(table, positions, headings, frames, options), frames, options
        )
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
            f"{table.texts(column)[0]!r}, and the source {wanted[0]}; give the source's own, "
            f"or choose another column with --columns {column}=COLUMN"
        )
    return [found.get(key) for key in wanted]


def _by_line(table: PositionTable, frames: Sequence[Frame]) -> _RowIndices:
    check_rows_follow_time(table)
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
    frames: Sequence[Frame],
    options: SourceOptions,
) -> Track:
    seconds, has_zone = read_seconds(table, options.time_zone)
    check_spreadsheet_times(table, seconds, positions)
    check_not_finer_than_seconds(table, seconds, frames)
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
