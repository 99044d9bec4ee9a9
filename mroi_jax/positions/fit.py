"""Reads the track in a FIT file, as watches and bicycle computers write it."""

from collections.abc import Iterator
from pathlib import Path

import fitdecode

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import Geographic, checked
from mroi_jax.positions.track_files import track_bytes
from mroi_jax.positions.tracks import Fix, Track

MAX_FIT_BYTES = 32 * 2**20
MAX_MESSAGES = 1_000_000

_SEMICIRCLE = 180 / 2**31  # Degrees.
_FIELDS = ("timestamp", "position_lat", "position_long")


def read_fit(path: Path) -> Track:
    """The records that have a date and a position. Pauses are left to show as gaps."""
    fixes = []
    for number, (stamp, north, east) in enumerate(_records(path), start=1):
        # A smaller stamp counts from when the device was switched on.
        if stamp >= fitdecode.FIT_DATETIME_MIN and (north or east):
            position = Geographic(north * _SEMICIRCLE, east * _SEMICIRCLE)
            seconds = fitdecode.FIT_UTC_REFERENCE + stamp
            fixes.append(Fix(seconds, checked(position, f"{path}, point {number}")))
    return Track(path, [fixes])


def _records(path: Path) -> Iterator[list[int]]:
    reader = fitdecode.FitReader(
        track_bytes(path, MAX_FIT_BYTES),
        processor=None,  # Raw values are enough, and far quicker.
        check_crc=fitdecode.CrcCheck.RAISE,
        error_handling=fitdecode.ErrorHandling.IGNORE,  # Devices misdeclare fields of their own.
    )
    try:
        for count, message in enumerate(reader):
            if count > MAX_MESSAGES:
                break
            if isinstance(message, fitdecode.FitDataMessage) and message.name == "record":
                values = [message.get_raw_value(field, fallback=None) for field in _FIELDS]
                if all(isinstance(value, int) for value in values):
                    yield values
        else:
            return
    except Exception as error:  # fitdecode reports damage with errors of many types.
        cause = str(error) or type(error).__name__
        raise MroiError(f"{path} is not a whole FIT file ({cause}); export it again") from error
    raise MroiError(f"{path} has more than the limit of {MAX_MESSAGES:,} messages; split it")
