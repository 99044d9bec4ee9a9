"""Gives frames their positions from a table: by name, by frame number, by time or line by line."""

import dataclasses
import itertools
from collections.abc import Hashable, Sequence
from pathlib import Path

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import Geographic, Local, Position, Utm, checked
from mroi_jax.frames.frame import Frame, require_one_route
from mroi_jax.frames.names import NameMatcher
from mroi_jax.frames.options import SourceOptions
from mroi_jax.frames.times import in_zone, parse_time, parse_zone, stamp_seconds, unix_seconds
from mroi_jax.positions.tables import Table, read_table
from mroi_jax.positions.tracks import Fix, Track, place_on_track

_SPELLINGS = {
    "name": [
        *("image", "image name", "image file", "image path", "img", "photo", "place"),
        *("file", "file name", "file path", "path", "source file"),
    ],
    "frame": ["frame number", "frame no", "frame index", "frame id"],
    "time": ["timestamp", "date time", "time utc", "utc", "seconds", "t"],
    "date": [],
    "latitude": ["lat", "gps latitude", "latitude deg"],
    "longitude": ["lon", "long", "lng", "gps longitude", "longitude deg"],
    "easting": ["utm east", "utm easting", "utm x"],
    "northing": ["utm north", "utm northing", "utm y"],
    "zone": ["utm zone", "zone number", "utm zone number"],
    "band": ["zone letter", "utm zone letter"],
    "x": ["tx", "pos x", "position x"],
    "y": ["ty", "pos y", "position y"],
    "z": ["tz", "pos z", "position z"],
    "qw": [],
}
# Without a header, the number of columns tells the format.
_HEADERLESS = {
    2: {"latitude": 0, "longitude": 1},  # St Lucia.
    8: {"time": 0, "x": 1, "y": 2, "z": 3, "qw": 7},  # TUM.
    12: {"x": 3, "y": 7, "z": 11},  # KITTI: the last column of [R|t].
}
_VIDEO_SLACK = 0.1
_POSE_REACH = 0.02  # Seconds. TUM's own tools pair an image with the nearest pose within this.

_SPREADSHEET_DAYS = (32_874, 73_051)  # The years 1990 to 2100.
_ROUNDED_SECONDS = 20  # Divides both a minute and the last digit of 1.71629E+09.

_Positions = list[Position | None]


def place_by_table(path: Path, frames: Sequence[Frame], options: SourceOptions) -> list[Frame]:
    """The frames with their positions, or without where the table does not cover them."""
    table = read_table(path, _SPELLINGS)
    if not table.columns:
        table = dataclasses.replace(table, columns=_HEADERLESS.get(table.width, {}))
    positions = _positions(table)
    filled = {column for column in table.columns if any(table.texts(column))}
    if filled & {"time", "date"} and not filled & {"name", "frame"}:
        return place_on_track(_track(table, positions, options), frames, options)
    if options.clock_offset:
        raise MroiError(f"the positions in {path} do not go by time; leave out --clock_offset")
    if "name" in filled:
        paired = _by_name(table, positions, frames)
    else:
        require_one_route(frames, f"{path}, which names no images,")
        numbers = [frame.number for frame in frames]
        paired = (
            _by_key(table, "frame", table.numbers("frame"), positions, numbers)
            if "frame" in filled
            else _by_line(table, positions, frames)
        )
    return [frame.placed(at, None, path.name) for frame, at in zip(frames, paired, strict=True)]


def _positions(table: Table) -> _Positions:
    for kind in (Geographic, Utm, Local):
        if set(kind._fields[:2]) <= set(table.columns):
            break
    else:
        raise MroiError(
            f"cannot tell the columns of {table.path}; give it a header with name, frame or time, "
            "and latitude and longitude, easting and northing, or x and y"
        )
    columns: list[Sequence] = [
        _zones(table) if axis == "zone" else table.numbers(axis)
        for axis in kind._fields
        if axis in table.columns
    ]
    positions: _Positions = []
    for row, *values in zip(table.rows, *columns, strict=True):
        # Loggers write zeros before their first fix.
        if values[:2] == [None, None] or (kind is Geographic and values == [0, 0]):
            positions.append(None)
        elif None in values:
            raise table.error(row, "a coordinate is missing; fill it in, or empty the others")
        else:
            positions.append(checked(kind(*values), table.where(row)))
    if not any(positions):
        raise MroiError(f"no row of {table.path} has a position; check that it is the right file")
    return positions


def _zones(table: Table) -> list[str]:
    return [zone.replace(" ", "").upper().lstrip("0") for zone in _joined(table, "zone", "band")]


def _joined(table: Table, *columns: str) -> list[str]:
    """Each row's cells in those of the columns that the table has, as one text."""
    present = [table.texts(column) for column in columns if column in table.columns]
    return [" ".join(cells).strip() for cells in zip(*present, strict=True)]


def _by_name(table: Table, positions: _Positions, frames: Sequence[Frame]) -> _Positions:
    paths = [
        f"{x.folder}#{x.number}" if x.is_in_recording else str(x.path or x.name) for x in frames
    ]
    path_of = {frame.name: path for frame, path in zip(frames, paths, strict=True)}
    by_path, by_name = (NameMatcher(names, table.texts("name")) for names in (paths, path_of))
    typed = list(zip(table.texts("name"), map(table.where, table.rows), strict=True))
    keys = [by_path.find(*cell) for cell in typed]
    # A path from another computer agrees only as far as the name. It yields to one that agrees
    # all the way, so that summer/rgb/0.png never stands in for winter/rgb/0.png.
    taken = set(keys)
    for index, cell in enumerate(typed):
        if keys[index] is None and (name := by_name.find(*cell)) and path_of[name] not in taken:
            keys[index] = path_of[name]
    return _by_key(table, "name", keys, positions, paths)


def _by_key(
    table: Table,
    column: str,
    row_keys: Sequence[Hashable],
    positions: _Positions,
    frame_keys: Sequence[Hashable],
) -> _Positions:
    found: dict[Hashable, Position] = {}
    for row, key, position in zip(table.rows, row_keys, positions, strict=True):
        if key is not None and position and found.setdefault(key, position) != position:
            cell = row.cells[table.columns[column]]
            raise table.error(row, f"{cell} has another position on an earlier line; keep one")
    if found.keys().isdisjoint(frame_keys):
        raise MroiError(
            f"the positions in {table.path} are for other frames: it has the {column} "
            f"{table.texts(column)[0]!r}, and the source {frame_keys[0]}; give the source's own"
        )
    return [found.get(key) for key in frame_keys]


def _by_line(table: Table, positions: _Positions, frames: Sequence[Frame]) -> _Positions:
    if len(positions) == len(frames):
        return positions
    mismatch = f"{len(positions)} lines for the {len(frames)} frames of {frames[0].traverse}"
    # A log often stops a little before or after its video. Any other mismatch may shift it.
    numbers = [frame.number or 0 for frame in frames]
    slack = _VIDEO_SLACK * len(frames) if frames[0].is_in_recording else 0
    if numbers[0] != 0 or abs(len(positions) - numbers[-1] - 1) > slack:
        raise MroiError(
            f"{table.path} has {mismatch}; give one line a frame, or add a frame or time column"
        )
    for row, following in itertools.pairwise(table.rows):
        if following.line > row.line + 1:
            raise table.error(
                row, f"the gap below may stand for a frame, with {mismatch}; write nan there"
            )
    return [positions[number] if number < len(positions) else None for number in numbers]


def _track(table: Table, positions: _Positions, options: SourceOptions) -> Track:
    texts = _joined(table, "date", "time")
    has_zone = True
    if any(":" in text or "T" in text for text in texts):
        zone = parse_zone(options.time_zone)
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
        seconds = [None if stamp is None else stamp_seconds(stamp) for stamp in stamps]
    _check_spreadsheet_times(table, seconds, positions)
    segments: list[list[Fix]] = [[]]
    for moment, position in zip(seconds, positions, strict=True):
        if moment is not None and position:
            segments[-1].append(Fix(moment, position))
        else:
            segments.append([])
    if "qw" in table.columns:  # Motion capture drops out without saying so: never bridge a gap.
        poses = [[fix] for segment in segments for fix in segment]
        return Track(table.path, poses, _POSE_REACH, has_zone)
    return Track(table.path, segments, has_zone=has_zone)


def _check_spreadsheet_times(
    table: Table, seconds: Sequence[float | None], positions: _Positions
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
