"""Reads a table's UTM zones, in which an S may be a latitude band or the southern hemisphere."""

import re
from collections.abc import Sequence

from mroi_jax.frames.coordinates import BAND_S_NORTHINGS, latitude_bands
from mroi_jax.positions.columns import PositionTable
from mroi_jax.positions.degrees import hemisphere_sign

_ZONE = re.compile(r"0*([0-9]{1,2})(?:\.0)?([A-Z]|NORTH|SOUTH)?")


def read_zones(
    table: PositionTable, eastings: Sequence[float | None], northings: Sequence[float | None]
) -> list[str]:
    """Each row's zone as a number and a band, such as "56J". One that is wrong stays as written."""
    crs = table.crs if table.crs and table.crs.zone else None
    texts = [text.replace(" ", "").upper() for text in table.joined("zone", "band")]
    parts = [_parted(text or (str(crs.zone) if crs else "")) for text in texts]
    sides = table.joined("north_south")
    s_is_south: bool | None = None
    zones, hemispheres = [], {}
    for index, (number, letter) in enumerate(parts):
        row, side = table.rows[index], letter if len(letter) > 1 else sides[index]
        zones.append(number + letter)
        if not number or northings[index] is None or letter not in ("", "N", "S", "NORTH", "SOUTH"):
            continue
        if side:
            hemispheres[index] = hemisphere_sign(table, row, "latitude", side) < 0
        elif crs and letter != "N":
            hemispheres[index] = crs.is_southern
        elif letter == "S":
            if s_is_south is None:
                s_is_south = _s_is_south(table, index, parts, northings)
            if s_is_south:
                hemispheres[index] = True
    points = [(eastings[index] or 0, northings[index] or 0) for index in hemispheres]
    bands = latitude_bands(points, list(hemispheres.values()))
    for index, band in zip(hemispheres, bands, strict=True):
        zones[index] = parts[index][0] + band
    return zones


def _parted(zone: str) -> tuple[str, str]:
    found = _ZONE.fullmatch(zone)
    return (found[1], found[2] or "") if found else ("", zone)


def _s_is_south(
    table: PositionTable,
    first: int,
    parts: list[tuple[str, str]],
    northings: Sequence[float | None],
) -> bool:
    """Whether the table's letters are hemispheres. `first` is the index of a row with an S."""
    if {letter for number, letter in parts if number} - {"", "N", "S"}:
        return False
    low, high = BAND_S_NORTHINGS
    for (_, letter), northing in zip(parts, northings, strict=True):
        if letter == "S" and northing is not None and not low < northing < high:
            return True
    if "band" in table.columns and "band" in table.heading(table.columns["band"]).casefold():
        return False
    number = int(parts[first][0])
    raise table.error(
        table.rows[first],
        f"the S of zone {number}S may be the band from 32° to 40° north, or the southern "
        f"hemisphere; add --crs EPSG:{32600 + number} for the north, or EPSG:{32700 + number} "
        "for the south",
    )
