"""Reads frames from lines of text: each a path, or a JSON object with a path and a position."""

import itertools
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import SYSTEMS, Position, checked
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.names import stored_name
from mroi_jax.sources.live import faulty_frame

MAX_LINE_BYTES = 2**16

_EXAMPLE = '{"path": "a.jpg", "latitude": 48.1, "longitude": 11.5}'


def read_path_lines(stream: BinaryIO) -> Iterator[Frame]:
    """One frame for each line that is not blank, read only when the frame is asked for.

    A faulty line gives an unreadable frame, so that it gets an answer like any other.
    """
    for number in itertools.count(1):
        if not (line := stream.readline(MAX_LINE_BYTES + 1)):
            return
        try:
            if len(line) > MAX_LINE_BYTES:
                while line and not line.endswith(b"\n"):
                    line = stream.readline(MAX_LINE_BYTES)
                raise MroiError(f"it passes the limit of {MAX_LINE_BYTES:,} bytes; send one path")
            if not (text := os.fsdecode(line).removeprefix("\ufeff").strip()):
                continue
            frame = _frame(text)
        except MroiError as error:
            frame = faulty_frame(f"line {number}", error)
        yield frame


def _frame(text: str) -> Frame:
    if not (text.startswith("{") and text.endswith("}")):  # A file may be named {1234}.jpg.
        path = text[1:-1] if text.startswith('"') and text.endswith('"') else text
        return Frame(stored_name(path), Path(path))
    fields = _fields(text, float)
    if not isinstance(path := fields.pop("path", None), str) or not path:
        raise MroiError(f"it has no path; write it as in {_EXAMPLE}")
    name = fields.pop("name", path)
    # A float would round a name that is a stamp in nanoseconds.
    name = stored_name(_fields(text, str)["name"] if isinstance(name, float) else name)
    try:
        return Frame(name, Path(path), position=_position(fields))
    except MroiError as error:
        return faulty_frame(name, error)


def _fields(text: str, number: type) -> dict[str, Any]:
    """Those that are not null, by their keys in lower case, with numbers of this type."""
    try:
        fields = json.loads(text, parse_int=number, parse_float=number)
    except (ValueError, RecursionError) as error:
        raise MroiError(f"it is not JSON; write it as in {_EXAMPLE}") from error
    return {key.lower(): value for key, value in fields.items() if value is not None}


def _position(fields: dict[str, Any]) -> Position | None:
    """Unknown keys without a position are refused, since they may be meant as one."""
    if not fields:
        return None
    for kind in SYSTEMS.values():
        types = kind.__annotations__
        own = {key: value for key, value in fields.items() if key in types}
        is_complete = set(kind._fields[:2]) <= set(own)
        if is_complete and all(isinstance(value, types[key]) for key, value in own.items()):
            return checked(kind(**own))
    raise MroiError(
        f"{json.dumps(fields):.80} is no position; give numbers for latitude and longitude, for "
        "easting and northing with any zone, or for x and y with any z"
    )
