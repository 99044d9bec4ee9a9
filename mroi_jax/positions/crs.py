"""Names of coordinate systems, as in the `--crs` flag and the first line of a geo.txt."""

import re
from typing import NamedTuple

from mroi_jax.errors import MroiError

# These are on WGS 84, or on a datum within about 2 m of it: ETRS89, NAD83, GDA94 or GDA2020.
_GEOGRAPHIC_CODES = frozenset({4326, 4979, 4258, 4269, 4283, 7844})
_UTM_CODES = (  # A code's hundreds, the zones that it has, and whether they are southern.
    (326, range(1, 61), False),
    (327, range(1, 61), True),
    (258, range(28, 39), False),
    (269, range(1, 24), False),
    (283, range(48, 59), True),
    (78, range(46, 60), True),
)
_HARMLESS_TERM = re.compile(
    r"\+(datum=(wgs84|nad83)|ellps=(wgs84|grs80)|units=m|no_defs|type=crs|towgs84=[0,]+)"
)
_ANY_CRS = re.compile(r"epsg ?:|\+proj=|wgs ?84 utm", re.IGNORECASE)


class Crs(NamedTuple):
    """A key of `SYSTEMS`, and for UTM the zone's number and its hemisphere."""

    system: str
    zone: int = 0
    is_southern: bool = False


def is_crs_name(text: str) -> bool:
    """Whether it starts as the name of a coordinate system does, be it a known one or not."""
    return bool(_ANY_CRS.match(text))


def parse_crs(text: str) -> Crs | None:
    """Reads "local", "EPSG:32756", "WGS84 UTM 56S" or a PROJ string. Other systems give None."""
    text = " ".join(text.casefold().split())
    if text in ("local", "wgs84"):
        return Crs(text)
    if found := re.fullmatch(r"epsg ?: ?([0-9]{4,5})(\+[0-9]+)?", text):  # Then one for heights.
        return _from_code(int(found[1]))
    if found := re.fullmatch(r"wgs ?84 utm ([0-9]{1,2}) ?([ns])", text):
        return _from_code(int(found[1]) + (32700 if found[2] == "s" else 32600))
    terms = " ".join(sorted(term for term in text.split() if not _HARMLESS_TERM.fullmatch(term)))
    if found := re.fullmatch(r"\+proj=utm (\+south )?\+zone=([0-9]{1,2})", terms):
        return _from_code(int(found[2]) + (32700 if found[1] else 32600))
    return Crs("wgs84") if terms in ("+proj=longlat", "+proj=latlong") else None


def flagged_crs(flag: str | None) -> Crs | None:
    """The system that `--crs` names, or None if the flag is not given."""
    crs = parse_crs(flag or "")
    if flag and not crs:
        raise MroiError(f"--crs is {flag!r}; give local, EPSG:4326, or a UTM zone as in EPSG:32756")
    return crs


def _from_code(code: int) -> Crs | None:
    for hundreds, zones, is_southern in _UTM_CODES:
        if code // 100 == hundreds and code % 100 in zones:
            return Crs("utm", code % 100, is_southern)
    return Crs("wgs84") if code in _GEOGRAPHIC_CODES else None
