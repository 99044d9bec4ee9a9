"""Finds the frame that each row of a table names, and the column that names them."""

import dataclasses
import itertools
import re
from collections.abc import Sequence

from mroi_jax.errors import MroiError
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.names import IMAGE_SUFFIXES, NameMatcher
from mroi_jax.positions.columns import PositionTable
from mroi_jax.positions.tables import plain

_NAME_HEADING = re.compile(
    r".*(name|key|label|uuid)|(image|img|photo|picture|pic|file|camera|pano)?(id)?"
)
_WHOLE = re.compile(r"[0-9]{1,20}(\.0)?")  # pandas writes 7.0 in a column that has a gap.
# Numbers, dates and times of day, with or without a short unit.
_MEASURE = re.compile(r"[\W\d]*\d([\d\WTZe]*[^\d\s]{0,4})?")


def frame_keys(frames: Sequence[Frame]) -> list[str]:
    """The full path of each frame, by which a row finds it."""
    return [
        f"{x.folder}#{x.number}" if x.is_in_recording else str(x.path or x.name) for x in frames
    ]


def row_keys(table: PositionTable, column: int, frames: Sequence[Frame]) -> list[str | None]:
    """The key of the frame that each cell of the column names, if any."""
    cells = table.texts(column)
    if all(_WHOLE.fullmatch(cell) for cell in cells if cell) and _stems(frames).isdisjoint(cells):
        cells = [cell.removesuffix(".0") for cell in cells]
    return keys_named(list(zip(cells, map(table.where, table.rows), strict=True)), frames)


def keys_named(typed: Sequence[tuple[str, str]], frames: Sequence[Frame]) -> list[str | None]:
    """The key of the frame that each name means, if any. Each comes with where it was typed."""
    paths, cells = frame_keys(frames), [cell for cell, _ in typed]
    path_of = {frame.name: path for frame, path in zip(frames, paths, strict=True)}
    by_path, by_name = (NameMatcher(names, cells) for names in (paths, path_of))
    keys = [by_path.find(*cell) for cell in typed]
    # A path from another computer agrees only as far as the name. It yields to one that agrees
    # all the way, so that summer/rgb/0.png never stands in for winter/rgb/0.png.
    taken = set(keys)
    for index, cell in enumerate(typed):
        if keys[index] is None and (name := by_name.find(*cell)) and path_of[name] not in taken:
            keys[index] = path_of[name]
    return keys


def with_sure_names(table: PositionTable, frames: Sequence[Frame]) -> PositionTable:
    """A column of texts that names all the frames, or one in every row, pairs them best.

    So it comes before times and frame numbers, and before a "name" column that names none.
    """
    stems = _stems(frames)
    if not stems or table.chosen & {"name", "frame", "time"}:
        return table
    if table.has("name") and not stems.isdisjoint(map(_stem, table.texts("name"))):
        return table
    needed = min(len(table.rows), len(frames))
    for index in table.spare_columns():
        cells = [cell for cell in table.texts(index) if cell]
        # Numbers may fit by chance. Stems come first, since they are far quicker than paths.
        if (
            len(set(cells)) == len(cells)
            and not all(map(_WHOLE.fullmatch, cells))
            and not stems.isdisjoint(map(_stem, cells))
            and len(set(row_keys(table, index, frames)) - {None}) == needed
        ):
            return dataclasses.replace(table, columns=table.columns | {"name": index})
    return table


def with_naming_column(table: PositionTable, frames: Sequence[Frame]) -> PositionTable:
    """Looks among the spare columns for one that names the frames, and calls it name or frame.

    A column that could name them, but does not clearly do so, is an error.
    """
    if "name" in table.chosen:
        return table
    # Each is a column's role and its index. Texts are better evidence than numbers, which may fit
    # by chance.
    texts: list[tuple[str, int]] = []
    numbers: list[tuple[str, int]] = []
    doubts: list[tuple[str, int]] = []
    for index in table.spare_columns():
        cells = [cell for cell in table.texts(index) if cell]
        if 2 * len(set(cells)) <= len(cells):
            continue
        if all(map(_WHOLE.fullmatch, cells)):
            sure, (column, is_sure) = numbers, _judge_numbers(table, index, frames)
        else:
            sure, (column, is_sure) = texts, _judge_texts(table, index, cells, frames)
        if column:
            (sure if is_sure else doubts).append((column, index))
    found = texts or numbers
    if len(found) == 1 or len({tuple(row_keys(table, x, frames)) for _, x in texts}) == 1:
        return dataclasses.replace(table, columns=table.columns | dict(found[:1]))
    if found or doubts:
        column, index = (found or doubts)[0]
        label = table.label(index)
        raise MroiError(
            f"column {label} of {table.path} may name the frames: it has "
            f"{next(filter(None, table.texts(index)))[:80]!r}, and the source {frames[0].name}; "
            f"check that they belong together, and add --columns {column}={label}, "
            "or --columns name= to pair the rows with the frames in order"
        )
    return table


def _judge_texts(
    table: PositionTable, index: int, cells: list[str], frames: Sequence[Frame]
) -> tuple[str | None, bool]:
    """The column that these cells could be, if any, and whether they surely are."""
    has_files = any(map(_is_image, cells))
    is_measure = not has_files and all(len(x) < 40 and _MEASURE.fullmatch(x) for x in cells)
    if is_measure and _stems(frames).isdisjoint(map(_stem, cells)):
        return "name" if _has_name_heading(table, index) else None, False
    named = set(row_keys(table, index, frames)) - {None}
    if 2 * len(named) > min(len(cells), len(frames)):
        return "name", True
    if named or has_files:
        return "name", False
    # No cell names a frame as it stands, but the images may have been renamed. That is harmless
    # if the numbers in both run alike, and unlikely if only the images have numbers.
    numbers = list(map(_last_number, cells))
    own = [_last_number(frame.path.stem if frame.path else frame.name) for frame in frames]
    if None not in own and (numbers == own or not any(numbers)):
        return None, False
    are_unique = len(set(cells)) == len(cells)
    has_codes = all(numbers) and (set(numbers) <= set(own) or not any(" " in x for x in cells))
    could_name = are_unique and (has_codes or _has_name_heading(table, index))
    return "name" if could_name else None, False


def _judge_numbers(
    table: PositionTable, index: int, frames: Sequence[Frame]
) -> tuple[str | None, bool]:
    """The column that whole numbers could be, if they do not just count lines, and how surely."""
    numbers = [int(cell.removesuffix(".0")) if cell else None for cell in table.texts(index)]
    if None in numbers or len(set(numbers)) < len(numbers):
        return None, False
    column, own = "frame", [frame.number for frame in frames]
    if all(frame.path and frame.path.stem.isdecimal() for frame in frames):
        column, own = "name", [int(frame.path.stem) for frame in frames if frame.path]
    if numbers[: len(own)] == own[: len(numbers)]:  # Pairing by line gives the same.
        return None, False
    counts_lines = all(a is not None and a + 1 == b for a, b in itertools.pairwise(numbers))
    if set(numbers) == set(own):
        return column, not counts_lines
    if counts_lines and numbers[0] in (0, 1):
        return None, False
    shared = len(set(numbers) & set(own))
    could_name = 2 * shared > min(len(numbers), len(own)) or _has_name_heading(table, index)
    return column if could_name else None, False


def _stems(frames: Sequence[Frame]) -> set[str]:
    return {frame.path.stem.casefold() for frame in frames if frame.path}


def _stem(cell: str) -> str:
    name = cell.replace("\\", "/").rpartition("/")[2].casefold()
    return name.rpartition(".")[0] if _is_image(name) else name


def _is_image(cell: str) -> bool:
    return cell[cell.rfind(".") :].lower() in IMAGE_SUFFIXES


def _last_number(text: str) -> str | None:
    digits = re.findall("[0-9]+", text)
    return (digits[-1].lstrip("0") or "0") if digits else None


def _has_name_heading(table: PositionTable, index: int) -> bool:
    heading = plain(table.heading(index))
    return bool(heading and _NAME_HEADING.fullmatch(heading))
