"""Finds out which column of a table of positions is which, and what units it is in."""

import dataclasses
import re
from pathlib import Path

from mroi_jax.errors import MroiError
from mroi_jax.frames.options import SourceOptions
from mroi_jax.positions.crs import Crs, flagged_crs, is_crs_name, parse_crs
from mroi_jax.positions.tables import Table, by_spelling, named_columns, plain, read_cells
from mroi_jax.positions.units import Unit, parse_unit


def _spelt(stems: str, endings: str) -> list[str]:
    return [f"{stem} {ending}" for stem in stems.split() for ending in endings.split()]


_LATITUDE, _LONGITUDE = "lat latitude gps_latitude", "lon long lng longitude gps_longitude"
_SIDE = "ref dir direction hem hemi hemisphere ns ew"
_SPELLINGS = {
    "name": [
        *("image", "image name", "image file", "image path", "img", "photo", "place"),
        *("file", "file name", "file path", "path", "source file"),
    ],
    "frame": ["frame number", "frame no", "frame index", "frame id"],
    "time": ["timestamp", "date time", "time utc", "utc", "seconds", "t"],
    "date": [],
    "latitude": [*_LATITUDE.split(), "latitude deg", "y latitude"],
    "longitude": [*_LONGITUDE.split(), "longitude deg", "x longitude"],
    "latitude_minutes": _spelt(_LATITUDE, "min minutes"),
    "latitude_seconds": _spelt(_LATITUDE, "sec seconds"),
    "longitude_minutes": _spelt(_LONGITUDE, "min minutes"),
    "longitude_seconds": _spelt(_LONGITUDE, "sec seconds"),
    "north_south": ["n/s", "hemisphere", "hemispheres", *_spelt(_LATITUDE, _SIDE)],
    "east_west": ["e/w", *_spelt(_LONGITUDE, _SIDE)],
    "easting": ["utm east", "utm easting", "utm x", "x easting"],
    "northing": ["utm north", "utm northing", "utm y", "y northing"],
    "zone": ["utm zone", "zone number", "utm zone number"],
    "band": ["zone letter", "utm zone letter"],
    "unit": ["units", *_spelt("coord coordinate length position xy xyz", "unit units")],
    **{x: [f"t{x}", f"pos {x}", f"position {x}", f"p_RS_R_{x}"] for x in "xyz"},
    **{f"q{x}": [f"q_RS_{x}"] for x in "xyzw"},
    "heading": ["compass angle", "ca", "gps img direction", "camera heading"],
    "heading_ref": ["gps img direction ref"],
}
_KNOWN = by_spelling(_SPELLINGS)
# "Yaw" is measured in too many ways to be known by its name, so only a flag or a format sets it.
_CHOICES = (*_SPELLINGS, "yaw")
_FIRST_AXES = ("latitude", "easting", "x")
_EXTRAS = ("heading", "heading_ref", "unit", "qx", "qy", "qz")
UNIT_KINDS = {
    **dict.fromkeys(("x", "y", "easting", "northing"), ("length", "angle")),
    **dict.fromkeys(("latitude", "longitude", "heading", "yaw"), ("angle",)),
    "z": ("length",),
    "time": ("time",),
}

# Without a header, the number of columns tells the format. Each is a header for it.
_HEADERLESS = {
    2: "latitude longitude",  # St Lucia.
    8: "time x y z qx qy qz qw",  # TUM.
    12: "r00 r01 r02 x r10 r11 r12 y r20 r21 r22 z",  # KITTI odometry: [R|t], row by row.
    30: "latitude longitude - - - yaw(rad)",  # KITTI's OXTS packets.
}
_BRACKETS = re.compile(r"\(([^()]*)\)|\[([^\[\]]*)\]")
_SUFFIX = re.compile(r"(.+?)(?:[\s_/,-]+(?:in[\s_])?|(?<=[a-z])(?=[A-Z]|°))([^\W_]+|°\w?)")
# What else people put in the brackets of a header.
_REMARK = re.compile(
    r"\b(dec(imal)?|signed|d+\.d+|epsg:? ?\d+|utm|zone ?\d+[a-z]?|gps|(utc|gmt)([+-][\d:]+)?"
    r"|(wgs|grs|etrs|itrf|nad|gda|mga|nzgd|jgd|osgb|sirgas)([ -]?\d+)?|unix|posix|epoch|since|1970"
    r"|local|relative|elapsed|map|world|odom|frame|enu|true|clockwise|in(?= \w)"
    r"|north|east|south|west|up|forward|left|right|n/s|e/w|n|e|w)\b|[+,;]|\.(?!\d)"
)
_LONGEST_HEADING = 100


@dataclasses.dataclass(frozen=True)
class PositionTable(Table):
    """A table whose columns are named as in the manual.

    Attributes:
        notes: What the header says beside each column's name, in lower case: "mm", or "°w".
        chosen: The columns that the user set, or ruled out, with `--columns`.
        units: The units that the user gave, for a column or for a kind of unit.
        crs: The coordinate system, if the user or the file states it.
    """

    notes: dict[str, str] = dataclasses.field(default_factory=dict)
    chosen: frozenset[str] = frozenset()
    units: dict[str, Unit] = dataclasses.field(default_factory=dict)
    crs: Crs | None = None

    def has(self, column: str) -> bool:
        """Whether the column is there, and is not empty."""
        return column in self.columns and any(row.cells[self.columns[column]] for row in self.rows)

    def unit(self, column: str) -> Unit | None:
        """The column's unit, or None if none is stated. One that is not known is an error."""
        kinds = UNIT_KINDS[column]
        # An angle's unit is meant for x and y only in a table that has no other angle.
        has_angles = not self.columns.keys().isdisjoint(("heading", "yaw"))
        for key in (column, *(kinds[:1] if has_angles else kinds)):
            if key in self.units:
                return self.units[key]
        remarks_removed = _REMARK.sub(" ", self.notes.get(column, "").replace("_", " "))
        words = list(dict.fromkeys(remarks_removed.replace("°", " ° ").split()))
        if column == "latitude" and words[-1:] == ["s"]:  # South, not seconds.
            words.pop()
        if not words:
            return None
        if (unit := parse_unit(" ".join(words))) and unit.kind in kinds:
            return unit
        example = {"length": "mm or 0.05m", "angle": "deg or rad", "time": "s or ms"}[kinds[0]]
        raise self.error(
            self.header,
            f"{self.notes[column]!r} is not a known unit for the {column}; "
            f"give it with --units, such as {example}",
        )

    def is_suffixed(self, column: str) -> bool:
        """Whether the column is known only through a suffix, as time_ms is."""
        heading = self.heading(self.columns[column]) if column in self.columns else ""
        return bool(heading) and plain(heading) not in _KNOWN and column not in self.chosen

    def spare_columns(self) -> list[int]:
        """The indices of the columns that have no meaning yet."""
        return sorted(set(range(self.width)) - set(self.columns.values()))

    def label(self, index: int) -> str:
        """What to call a column in `--columns`: its name if that is easy to type, or its number."""
        heading = self.heading(index)
        is_plain = heading.isidentifier() and self.header.cells.count(heading) == 1
        return heading if is_plain else str(index + 1)


def read_position_table(path: Path, options: SourceOptions) -> PositionTable:
    """Names the columns by the flags first, and then by the header or the format."""
    choices = _choices(options.columns or "")
    typed = {plain(label): name for name, label in choices.items() if re.search(r"\D", label)}
    table = read_cells(
        path, lambda cell: typed.get(plain(cell)) or _meaning(cell)[0], has_figures=True
    )
    crs = flagged_crs(options.crs) or _titled_crs(table)
    chosen = {name: _index(table, label) for name, label in choices.items() if label}
    if table.header.cells:
        cells = table.header.cells
        meanings = [_meaning(cell) for cell in cells]
        # A column that is spelt exactly comes before one with a suffix, as x before x_mm.
        exact = {_KNOWN.get(plain(cell)) for cell in cells}
        names = [
            None if name in exact and plain(cell) not in _KNOWN else name
            for cell, (name, _) in zip(cells, meanings, strict=True)
        ]
    else:
        cells = _implied_header(table, crs, is_described=not chosen.keys().isdisjoint(_FIRST_AXES))
        meanings = [_meaning(cell) for cell in cells]
        names = [cell.partition("(")[0] for cell in cells]
    names = [
        None if name in (*choices, "-") or index in chosen.values() else name
        for index, name in enumerate(names)
    ]
    # Positions can do without these, so two that compete are both passed over.
    extras = (*_EXTRAS, "time", "date") if "name" in (*names, *chosen) else _EXTRAS
    names = [None if name in extras and names.count(name) > 1 else name for name in names]
    columns = named_columns(table, names, "choose one with --columns") | chosen
    notes = {name: meanings[index][1] for name, index in columns.items() if index < len(meanings)}
    return PositionTable(
        **vars(dataclasses.replace(table, columns=columns)),
        notes=notes,
        chosen=frozenset(choices),
        units=parse_units(options.units),
        crs=crs,
    )


def _meaning(cell: str) -> tuple[str | None, str]:
    """The column that a cell of the header names, if any, and what it says besides."""
    if len(cell) > _LONGEST_HEADING:
        return None, ""
    name = _KNOWN.get(plain(cell))
    note = "; ".join(map("".join, _BRACKETS.findall(cell))).casefold()
    if found := _SUFFIX.fullmatch(_BRACKETS.sub("", cell).strip()):
        stem, suffix = _KNOWN.get(plain(found[1])), found[2].casefold()
        unit = parse_unit(suffix)
        is_side = stem in ("latitude", "longitude") and suffix.lstrip("°") in ("n", "s", "e", "w")
        if is_side or (unit and unit.kind in UNIT_KINDS.get(stem or "", ())):
            return name or stem, f"{note} {suffix}".strip()
        if unit and not name:  # Such a column may yet be chosen with --columns.
            return None, note or suffix
    return name, note


def _implied_header(table: Table, crs: Crs | None, *, is_described: bool) -> list[str]:
    """The header of the format that a table without one is in.

    If the flags say where its coordinates are, it `is_described`, and its width tells nothing.
    """
    titles = _titles(table)
    if any(map(is_crs_name, titles)):  # OpenDroneMap's geo.txt.
        return ["name", "x", "y", "z", "heading"][: table.width]
    may_be_header = any(sum(map(bool, row.cells)) >= table.width - 1 for row in table.title[-1:])
    if may_be_header and not is_described:
        return []
    if table.width in (3, 4) and re.search(r"[^\W\deE]", table.rows[0].cells[0]):
        # COLMAP's list has the latitude first, though x is the longitude everywhere else.
        is_doubtful = crs is not None and crs.system == "wgs84"
        return ["name"] if is_doubtful else ["name", "x", "y", "z"][: table.width]
    return [] if is_described else _HEADERLESS.get(table.width, "").split()


def _titles(table: Table) -> list[str]:
    return [" ".join(row.cells).strip() for row in table.title]


def _titled_crs(table: Table) -> Crs | None:
    name = next(filter(is_crs_name, _titles(table)), "")
    if name and not parse_crs(name) and not table.header.cells:
        raise MroiError(
            f"{table.path} is in {name[:80]!r}, which is neither degrees nor UTM on WGS 84; "
            "convert it, or take it as a plane with --crs local, and --units if not in metres"
        )
    return parse_crs(name)


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _choices(text: str) -> dict[str, str]:
    """The items of `--columns`. An empty label says that the table has no such column."""
    choices = {}
    for item in _items(text):
        name, equals, label = item.partition("=")
        name = _KNOWN.get(plain(name), plain(name))
        if not equals or name not in _CHOICES:
            raise MroiError(
                f"--columns has {item!r}; write items such as name=key or latitude=3, "
                f"each starting with one of {', '.join(_CHOICES)}"
            )
        choices[name] = label.strip()
    return choices


def _index(table: Table, label: str) -> int:
    """The column with this heading, or with this number from 1."""
    if label in map(str, range(1, table.width + 1)):
        return int(label) - 1
    for spell in (str, plain):
        fits = [n for n, cell in enumerate(table.header.cells) if spell(cell) == spell(label)]
        if len(fits) == 1:
            return fits[0]
    raise MroiError(
        f"cannot tell which column of {table.path} is {label!r}; "
        f"give --columns its name in the header, or its number from 1 to {table.width}"
    )


def parse_units(text: str | None) -> dict[str, Unit]:
    """The items of `--units`, by their column or else by their kind."""
    units = {}
    for item in _items(text or ""):
        name, _, word = item.rpartition("=")
        column, unit = _KNOWN.get(plain(name), plain(name)), parse_unit(word)
        if not unit or (column and unit.kind not in UNIT_KINDS.get(column, ())):
            raise MroiError(
                f"--units has {item!r}; write items such as mm, 0.05m, rad, ms or heading=rad"
            )
        units[column or unit.kind] = unit
    return units
