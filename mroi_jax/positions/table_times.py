"""Reads the time in each row of a table."""

import contextlib
import datetime
import itertools
import re
import statistics
from collections.abc import Sequence

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import Position
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.times import (
    DAY,
    in_zone,
    parse_time,
    parse_zone,
    stamp_seconds,
    stamp_time,
    unix_seconds,
)
from mroi_jax.positions.clocks import with_listed_stamps
from mroi_jax.positions.columns import PositionTable

_SPREADSHEET_DAYS = (32_874, 73_051)  # The years 1990 to 2100.
_LARGEST_STAMP = 1e20  # Nanoseconds from 1970 to the year 5000.
_ROUNDED_SECONDS = 20  # Divides both a minute and the last digit of 1.71629E+09.
_NAMED_ZONE = re.compile(r"(?:utc|gmt)(?: ?[-+\N{MINUS SIGN}\N{EN DASH}] ?[\d:]+)?")
_SORTABLE_TIME = re.compile(r"\d{4}([-:/])\d\d\1\d\d[ T]\d\d:.*|1\d{9}(\d{3}){0,3}(\.\d+)?")
_SHORTEST_STEP_IN_MS = 5  # From one row to the next, at 200 rows a second.
_FAR_LONGER = 100  # Times the frames' duration. Milliseconds that count as seconds make it 1,000.

_Seconds = list[float | None]


def read_seconds(table: PositionTable, time_zone: str | None) -> tuple[_Seconds, bool]:
    """Each row's seconds from 1970 or from the start, and whether their zone is known."""
    texts = table.joined("date", "time")
    if any(":" in text or "T" in text for text in texts):
        zone = _stated_zone(table) or parse_zone(time_zone)
        times = [
            in_zone(parse_time(text, table.where(row)), zone) if text else None
            for row, text in zip(table.rows, texts, strict=True)
        ]
        zoned = [time.tzinfo is not None for time in times if time]
        if any(zoned) != all(zoned):
            raise MroiError(f"only some times in {table.path} have a zone; add --time_zone")
        return [unix_seconds(time) if time else None for time in times], all(zoned)
    stamps = table.numbers("time" if "time" in table.columns else "date")
    size = unit.size if (unit := table.unit("time")) else 1
    if any(abs(stamp) > _LARGEST_STAMP for stamp in stamps if stamp):
        raise MroiError(f"a time in {table.path} is out of range; correct it")
    return [None if stamp is None else stamp_seconds(stamp * size) for stamp in stamps], True


def _stated_zone(table: PositionTable) -> datetime.tzinfo | None:
    """The zone in a header such as "time_utc" or "Time (UTC+2)"."""
    said = " ".join(
        f"{table.heading(table.columns[column])} {table.notes.get(column, '')}"
        for column in ("time", "date")
        if column in table.columns
    )
    names = _NAMED_ZONE.findall(said.casefold())
    return parse_zone(max(names, key=len).replace("gmt", "utc").replace(" ", "")) if names else None


def check_not_finer_than_seconds(
    table: PositionTable, seconds: _Seconds, frames: Sequence[Frame]
) -> None:
    """Taken for seconds, the milliseconds of a log would put all frames at its very start."""
    known = sorted({moment for moment in seconds if moment is not None})
    if len(known) < 2:
        return
    step = statistics.median(after - before for before, after in itertools.pairwise(known))
    if step < _SHORTEST_STEP_IN_MS or (stamp_time(statistics.median(known)) and step < DAY):
        return
    with contextlib.suppress(MroiError):  # Beside dates, the header may spell out their form.
        if table.unit("time"):
            return
    played = [x.seconds for x in with_listed_stamps(frames) if x.seconds is not None]
    duration = max(played, default=0) - min(played, default=0)
    if 0 < _FAR_LONGER * duration < step * (len(known) - 1):
        raise MroiError(
            f"the times in {table.path} run to {known[-1]:g}, and the frames last {duration:g} s; "
            "give their unit with --units time=ms, or else us, ns or s"
        )


def check_rows_follow_time(table: PositionTable) -> None:
    """Rows that are to pair line by line may have been sorted, as with the newest first."""
    if table.chosen & {"name", "time"}:
        return
    for index in table.spare_columns():
        cells = table.texts(index)
        if all(map(_SORTABLE_TIME.fullmatch, cells)):
            falls = sum(after < before for before, after in itertools.pairwise(cells))
            if 10 * falls > len(cells):
                label = table.label(index)
                raise MroiError(
                    f"the times in column {label} of {table.path} do not rise; pair by them with "
                    f"--columns time={label}, or keep the rows' order with --columns time="
                )


def check_spreadsheet_times(
    table: PositionTable, seconds: _Seconds, positions: Sequence[Position | None]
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
