"""Units of length, angle and time, as headers and the `--units` flag write them."""

import math
import re
from typing import NamedTuple

_SIZES: dict[str, dict[str, float]] = {
    "length": {
        "m metre metres meter meters": 1,
        "mm millimetre millimetres millimeter millimeters": 1e-3,
        "cm centimetre centimetres centimeter centimeters": 1e-2,
        "dm": 0.1,
        "km kilometre kilometres kilometer kilometers": 1e3,
        "in inch inches": 0.0254,
        "ft foot feet": 0.3048,
        "ftus usft": 1200 / 3937,  # The US survey foot.
        "yd yard yards": 0.9144,
        "mi mile miles": 1609.344,
    },
    "angle": {
        "deg degs degree degrees ° º dd dms": 1,
        "rad rads radian radians": 180 / math.pi,
        "e7 dege7": 1e-7,
        "semicircles": 180 / 2**31,
    },
    "time": {
        "s sec secs second seconds": 1,
        "ms msec millis millisecond milliseconds": 1e-3,
        "us μs usec micros microsecond microseconds": 1e-6,
        "ns nsec nanos nanosecond nanoseconds": 1e-9,
        "min minute minutes": 60,
        "h hr hour hours": 3600,
    },
}
_MULTIPLE = re.compile(r"(\d+(?:\.\d+)?(?:e-?\d{1,2})?)? ?(\D\S*)")


class Unit(NamedTuple):
    """A "length", an "angle" or a "time", and its size in metres, degrees or seconds."""

    kind: str
    size: float


_UNITS = {
    word: Unit(kind, size)
    for kind, sizes in _SIZES.items()
    for words, size in sizes.items()
    for word in words.split()
}


def parse_unit(text: str) -> Unit | None:
    """The unit in "mm" or in a multiple such as "0.05 m", or None if there is no such unit."""
    found = _MULTIPLE.fullmatch(text.strip().casefold())
    if not found or found[2] not in _UNITS or not (multiple := float(found[1] or 1)):
        return None
    kind, size = _UNITS[found[2]]
    return Unit(kind, multiple * size)
