"""Reads the time stamps that recorders use as file names."""

import itertools
import math
import re
import statistics
from collections.abc import Sequence

from mroi_jax.errors import MroiError

_STAMP_NAMES = (
    re.compile(r"([0-9]{1,10})\.([0-9]+)\.\w+"),  # Seconds with a fraction.
    re.compile(r"(1[0-9]{9}(?:[0-9]{3}){0,3})()\.\w+"),  # From 1970, in seconds to nanoseconds.
    re.compile(r"(?:[^@]*[^@0-9])?(1[0-9]{9})\.([0-9]+)(?:[^0-9].*)?\.\w+"),  # With words around.
)
_WHOLE_NAME = re.compile(r"([0-9]{1,9})\.\w+")
_UNIT_DIGITS = (3, 6, 9)  # Of milli-, micro- and nanoseconds.
_FLOAT_DIGITS = 7  # A float that holds a date has no more than these after its point.
_CLEARLY_STEADIER = 4


def stamps_in(file_names: Sequence[str]) -> list[float | None]:
    """The stamp in each name of one folder, where it has one.

    "7.5" may be a decimal, or 7 seconds and 5 nanoseconds that were printed without padding.
    The other names settle which, and if they do not, this raises.
    """
    found = {
        name: (match[1], match[2])
        for name in file_names
        if (match := next(filter(None, (form.fullmatch(name) for form in _STAMP_NAMES)), None))
    }
    stamps = {name: float(f"{whole}.{fraction}") for name, (whole, fraction) in found.items()}
    split = {name: parts for name, parts in found.items() if parts[1]}
    if digits := _digits_of_counts(split):
        stamps |= {name: _counted(*parts, digits) for name, parts in split.items()}
    if 2 * len(split) > len(file_names):  # Some programs print 7.0 as 7.
        stamps |= {x: float(whole[1]) for x in file_names if (whole := _WHOLE_NAME.fullmatch(x))}
    return [stamps.get(name) for name in file_names]


def _digits_of_counts(stamps: dict[str, tuple[str, str]]) -> int | None:
    """How many digits the fractions should have been padded to, or None if they are decimals."""
    fractions = {fraction for _, fraction in stamps.values()}
    widths = set(map(len, fractions))
    if len(widths) < 2 or max(widths) > _UNIT_DIGITS[-1]:
        return None
    digits = next(digits for digits in _UNIT_DIGITS if digits >= max(widths))
    # No count starts with a zero, and a decimal that is printed without padding ends with none.
    if any(fraction[0] == "0" for fraction in fractions - {"0"}):
        return None
    if any(fraction[-1] == "0" for fraction in fractions - {"0"}):
        return digits
    if max(widths) < digits and max(widths) <= _FLOAT_DIGITS:
        return None
    as_decimals = _unsteadiness([float(".".join(parts)) for parts in stamps.values()])
    as_counts = _unsteadiness([_counted(*parts, digits) for parts in stamps.values()])
    if _CLEARLY_STEADIER * as_decimals < as_counts:
        return None
    if _CLEARLY_STEADIER * as_counts < as_decimals:
        return digits
    name = min(stamps, key=lambda name: len(stamps[name][1]))
    fraction = stamps[name][1]
    raise MroiError(
        f"the time stamp in {name} may end in .{fraction.ljust(digits, '0')} or in "
        f".{fraction.zfill(digits)}; rename the images so that all have {digits} decimals"
    )


def _counted(whole: str, fraction: str, digits: int) -> float:
    return float(f"{whole}.{fraction.zfill(digits)}")


def _unsteadiness(stamps: list[float]) -> float:
    """How much the steps differ, which for a camera's frames is little. One step tells nothing."""
    steps = [after - before for before, after in itertools.pairwise(sorted(stamps))]
    return statistics.pstdev(steps) if len(steps) > 1 else math.inf
