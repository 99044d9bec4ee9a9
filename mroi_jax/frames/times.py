"""Dates, time zones and time stamps, as people and loggers write them."""

import contextlib
import datetime
import re
import zoneinfo

from mroi_jax.errors import MroiError

Time = str | datetime.datetime | float  # As a caller may give it. Listed frames have text.

# A smaller stamp counts from the start of a recording, a larger one from 1970.
FIRST_UNIX_STAMP = 5e8
DAY = 86_400  # Seconds.

_EXAMPLE = "2024-05-31T14:03:20+02:00"
_LONGEST_TIME = 64
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([+-])([01]?[0-9]|2[0-3])(?::?([0-5][0-9]))?", re.IGNORECASE)


def parse_time(text: str, where: str = "") -> datetime.datetime:
    """A date with a time of day, and a zone if it has one. An error starts with `where`."""
    start = f"{where}: " if where else ""
    readings: set[datetime.datetime] = set()
    if len(text) <= _LONGEST_TIME and re.search(r"\d[:T]\d", text):
        with contextlib.suppress(ValueError, ArithmeticError):
            readings = _readings(text.strip())
    if len({reading.year for reading in readings}) != 1:
        raise MroiError(f"{start}{text[:40]!r} is not a date and time; write it as {_EXAMPLE}")
    if len(readings) > 1:
        raise MroiError(f"{start}day and month may swap in {text!r}; write it as {_EXAMPLE}")
    return readings.pop()


def parse_zone(text: str | None) -> datetime.tzinfo | None:
    """The zone of an offset ("-08:00", "-8", "UTC+5:30") or of a name ("Europe/Berlin")."""
    if text is None:
        return None
    typed = re.sub("[\N{MINUS SIGN}\N{EN DASH}]", "-", text.strip())
    if typed.upper() in ("Z", "UTC"):
        return datetime.UTC
    if found := _OFFSET.fullmatch(typed):
        sign, hours, minutes = found.groups("0")
        offset = datetime.timedelta(hours=int(hours), minutes=int(minutes))
        return datetime.timezone(-offset if sign == "-" else offset)
    try:
        return zoneinfo.ZoneInfo(typed)
    except (KeyError, ValueError, OSError) as error:
        raise MroiError(
            f"{text!r} is not a time zone; write an offset such as +02:00, or Europe/Berlin"
        ) from error


def in_zone(time: datetime.datetime, zone: datetime.tzinfo | None) -> datetime.datetime:
    """Gives the zone to a time that has none."""
    return time if time.tzinfo else time.replace(tzinfo=zone)


def time_after(start: datetime.datetime, seconds: float) -> str | None:
    """In ISO 8601. It is None past the calendar's end, where a damaged video's stamps may lead."""
    try:
        return (start + datetime.timedelta(seconds=seconds)).isoformat()
    except OverflowError:
        return None


def unix_seconds(time: datetime.datetime) -> float:
    """Takes a time without a zone as UTC, never as this computer's local time."""
    return in_zone(time, datetime.UTC).timestamp()


def stamp_seconds(stamp: float) -> float:
    """A stamp in seconds, though it may count milli-, micro- or nanoseconds from 1970."""
    while stamp >= 1000 * FIRST_UNIX_STAMP:
        stamp /= 1000
    return stamp


def stamp_time(seconds: float) -> datetime.datetime | None:
    """The UTC time of a stamp, or None if it does not count from 1970."""
    is_unix = FIRST_UNIX_STAMP <= seconds < 10 * FIRST_UNIX_STAMP
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC) if is_unix else None


def _readings(text: str) -> set[datetime.datetime]:
    with contextlib.suppress(ValueError):
        return {datetime.datetime.fromisoformat(text)}
    import dateutil.parser

    # dateutil takes EXIF's date for a time of day, and reverses the sign in "UTC+2".
    text = re.sub(r"^(\d{4}):(\d\d):", r"\1-\2-", re.sub(r"(UTC|GMT)(?=[+-])", "", text))
    is_year_first = bool(re.match(r"\d{4}", text))
    is_dotted = bool(re.match(r"\d\d?\.", text))  # Nobody who writes dots puts the month first.
    orders = [False] if is_year_first else [True] if is_dotted else [False, True]
    # It also fills what is missing from a default, which two defaults bring to light.
    return {
        dateutil.parser.parse(
            text, default=datetime.datetime(year, 1, 1), dayfirst=order, tzinfos=_fixed_zone
        )
        for order in orders
        for year in (2000, 2004)
    }


def _fixed_zone(name: str | None, offset: int | None) -> datetime.tzinfo | None:
    if name and offset is None:
        raise ValueError(f"{name} may stand for several zones")
    return None if offset is None else datetime.timezone(datetime.timedelta(seconds=offset))
