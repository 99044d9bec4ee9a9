"""The names of places: what they say, and which one a name typed in a table means."""

import collections
import contextlib
import math
import os
import re
import unicodedata
from collections.abc import Callable, Iterable

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import Position, Utm, checked

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".gif"}
    | {".avif", ".heic", ".heif", ".hif"}
)
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mts", ".m2ts", ".ts", ".mpg", ".mpeg"}
    | {".3gp", ".wmv"}
)
BAG_SUFFIXES = frozenset({".bag", ".db3", ".mcap"})
RECORDING_SUFFIXES = VIDEO_SUFFIXES | BAG_SUFFIXES

_LONGEST_PATH = 4096
_HEADING_FIELD = 9

_Parts = tuple[str, ...]
_FRAME_NAME = re.compile(r"(.*(\.\w+))#([0-9]{1,18})", re.DOTALL)
_UTM_NAME = re.compile(r"@(-?\d+\.?\d*)@(-?\d+\.?\d*)@(?:0*(\d+)@([A-Za-z])@)?")


def joined_name(*pieces: str) -> str:
    """The pieces with single slashes between. Bytes that are not UTF-8 are escaped."""
    parts = [part for part in "/".join(pieces).split("/") if part not in ("", ".")]
    return os.fsencode("/".join(parts)).decode(errors="backslashreplace")


def stored_name(name: object) -> str:
    """Checks a name that a caller gave. Bytes that are not UTF-8 are escaped, as in a file's."""
    if isinstance(name, str) and name:
        with contextlib.suppress(UnicodeEncodeError):
            return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    raise MroiError(f"a place's name must be text, such as 'walk/17', not {name!r}")


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts 2 before 10, whatever the letter case."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def split_frame_name(name: str) -> tuple[str, int] | None:
    """("clip.mp4", 17) for "clip.mp4#17", and None for the name of an image."""
    found = _FRAME_NAME.fullmatch(name) if "#" in name else None
    return (found[1], int(found[3])) if found and found[2].lower() in RECORDING_SUFFIXES else None


def traverse_of(name: str) -> str:
    """The video or the folder in a place's name, which names its traverse."""
    frame = split_frame_name(name)
    return frame[0] if frame else name.rpartition("/")[0]


def name_in_traverse(name: str) -> str:
    """The rest of a place's name: its image's file name, or "#17" for a frame of a video."""
    return name[len(traverse_of(name)) :].removeprefix("/")


def utm_position(file_name: str) -> Position | None:
    """The position in a file name such as "@0500123.45@6958000.10@56@J@...", if it is one."""
    if not (found := _UTM_NAME.match(file_name)):
        return None
    easting, northing, number, band = found.groups("")
    return checked(Utm(float(easting), float(northing), number + band.upper()), file_name)


def utm_heading(file_name: str) -> float | None:
    """The heading in an @utm@ name, if that field is filled."""
    with contextlib.suppress(IndexError, ValueError):
        if math.isfinite(heading := float(file_name.split("@")[_HEADING_FIELD])):
            return heading % 360
    return None


class NameMatcher:
    """Finds the name that a person meant by a path, however much of it they typed.

    `C:\\walks\\day\\7.jpg`, `./day/7.jpg`, `7.JPG` and `7` all find `day/7.jpg`; `night/7.jpg`
    does not. The closest spelling wins. `asked` is all that `find` will be given, which spares an
    index of the names that nobody means.
    """

    def __init__(self, names: Iterable[str], asked: Iterable[str]) -> None:
        self._asked = {x for typed in asked for x in (_last(typed), _last(_folded(typed)))}
        self._names = dict.fromkeys(names)
        self._endings: dict[Callable[[str], str], dict[_Parts, list[str]]] = {}

    def find(self, typed: str, where: str = "") -> str | None:
        """The one name meant, or None. If several fit, raises an error that starts with `where`."""
        if typed in self._names:
            return typed
        if len(typed) > _LONGEST_PATH:  # The search grows with the square of its parts.
            return None
        for spell in (str, _folded, _folded_stem, _stem_as_number):
            fits = self._fits(_parts(typed if spell is str else _folded(typed)), spell)
            if len(fits) > 1:
                raise MroiError(
                    f"{where}{': ' if where else ''}{typed} may be {fits[0]} or {fits[1]}; "
                    "write the name in full"
                )
            if fits:
                return fits[0]
        return None

    def _fits(self, typed: _Parts, spell: Callable[[str], str]) -> list[str]:
        """The names that end with all that was typed, or else the longest that it ends with."""
        if spell not in self._endings:
            self._endings[spell] = collections.defaultdict(list)
            for name in self._names:
                if _last(spelt := spell(name)) in self._asked:
                    parts = ("/", *_parts(spelt))  # The mark tells a whole name from an ending.
                    for start in range(len(parts)):
                        self._endings[spell][parts[start:]].append(name)
        wholes = [("/", *typed[start:]) for start in range(len(typed))]
        keys = [*wholes[:1], typed, *wholes[1:]]
        return next(filter(None, map(self._endings[spell].get, keys)), [])


def _parts(path: str) -> _Parts:
    return tuple(part for part in path.replace("\\", "/").split("/") if part not in ("", "."))


def _last(path: str) -> _Parts:
    return _parts(path)[-1:]


def _folded(name: str) -> str:
    """macOS stores accents apart, and editors swap one kind of space for another."""
    return unicodedata.normalize("NFKC", name).casefold()


def _folded_stem(name: str) -> str:
    return re.sub(r"\.\w+$", "", _folded(name))


def _stem_as_number(name: str) -> str:
    """A spreadsheet saves 007 as 7."""
    return re.sub(r"(?<![^/])0+(?=[0-9]+$)", "", _folded_stem(name))
