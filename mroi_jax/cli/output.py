"""Sends results to the screen or to a file, in the format that was asked for."""

import argparse
import contextlib
import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from mroi_jax.atomic import replacing
from mroi_jax.cli.console import say
from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import Position, system_of
from mroi_jax.frames.names import IMAGE_SUFFIXES, RECORDING_SUFFIXES
from mroi_jax.mapfile.database import looks_like_map
from mroi_jax.results.geojson import check_on_globe, write_geojson
from mroi_jax.results.json_lines import write_json_lines
from mroi_jax.results.matches import NO_MATCH, Answer, Answers, write_matches
from mroi_jax.search.acceptance import REFUSALS, Doubt

FORMATS = ("csv", "jsonl", "geojson")  # Each is also its file's suffix.


def check_output(arguments: argparse.Namespace) -> None:
    """Refuses, before any work, an --output that cannot be what the user meant."""
    paths: list[Any] = [getattr(arguments, name, None) for name in ("output", "positions")]
    # A table of positions looks like one of results, so only the flags can tell them apart.
    if all(path and os.path.exists(path) for path in paths) and os.path.samefile(*paths):
        raise MroiError(f"--output would replace the positions in {paths[0]}; name a new file")
    if "format" in arguments:
        format_for(arguments.output, arguments.format)


def format_for(
    path: Path | None, asked: str | None = None, formats: Sequence[str] = FORMATS
) -> str:
    """The format that was asked for, or else that of the suffix, or else the first of `formats`."""
    if path is None or _is_stream(path):
        suffix = path.suffix.lower()[1:] if path else ""
        return asked or (suffix if suffix in formats else formats[0])
    is_input = path.suffix.lower() in {*IMAGE_SUFFIXES, *RECORDING_SUFFIXES, ".gpx"}
    if path.is_dir() or is_input or looks_like_map(path):
        raise MroiError(f"{path} is a folder, an image, a video, a track or a map; name a new file")
    suffix, fitting = path.suffix.lower()[1:], [asked] if asked else formats
    if suffix and suffix not in fitting:
        endings = " or ".join(f".{name}" for name in fitting)
        raise MroiError(f"{path} would not hold what its suffix says; end its name with {endings}")
    return suffix or fitting[0]


def shows_progress(path: Path | None) -> bool:
    """Rows that scroll past are their own progress, and a bar would break into them."""
    return path is not None or not sys.stdout.isatty()


def write_answers(
    answers: Answers,
    path: Path | None,
    example: Position | None,
    *,
    format: str | None = None,
    least_rows: int = 0,
    is_live: bool = False,
    with_traverse: bool = False,
) -> None:
    """Writes each answer as it comes.

    Args:
        example: Any of the places' positions.
        least_rows: An answer with fewer matches is filled up with empty rows.
        is_live: The file is written in place, so it holds all answers however the source ends.
    """
    format = format_for(path, format)
    if format == "geojson":
        check_on_globe(example)
    with opened(path, in_place=is_live) as stream:
        if is_live and path and not _is_stream(path):
            answers = iter(answers)  # A camera that never opens must not cost the earlier results.
            answers = itertools.chain(list(itertools.islice(answers, 1)), answers)
            stream.truncate(0)
        answers = _flushing(_saying_if_unmeasured(answers), least_rows, stream)
        if format == "geojson":
            queries = write_geojson(answers, stream, with_traverse=with_traverse)
        else:
            write = write_matches if format == "csv" else write_json_lines
            system = system_of(example) if example else None
            queries = write(answers, stream, system, with_traverse=with_traverse)
        if not queries and not is_live:
            raise SystemExit(1)  # Each failure has been named. Earlier results are kept.


def _flushing(answers: Answers, least_rows: int, stream: TextIO) -> Iterator[Answer]:
    """Sends off each answer before the next is asked for, since a program may wait for it."""
    stream.flush()
    for name, matches in answers:
        yield name, matches + [NO_MATCH] * (least_rows - len(matches))
        stream.flush()


def _saying_if_unmeasured(answers: Answers) -> Iterator[Answer]:
    """Without this, a map that can accept nothing would look like a camera that is lost."""
    reason, is_said = REFUSALS[Doubt.UNMEASURED], False
    for name, matches in answers:
        if not is_said and matches and matches[0].refusal == reason:
            say(f"{name} cannot be accepted: {reason}.")
            is_said = True
        yield name, matches


@contextlib.contextmanager
def opened(path: Path | None, *, in_place: bool = False) -> Iterator[TextIO]:
    """The screen, or a text file. Unless `in_place`, it is replaced only if the block succeeds."""
    if path is None:
        yield sys.stdout
        return
    with (
        contextlib.nullcontext(path) if in_place or _is_stream(path) else replacing(path) as draft,
        draft.open("a", encoding="utf-8", newline="") as stream,
    ):
        yield stream


def _is_stream(path: Path) -> bool:
    """A pipe or a device, such as /dev/stdout, must be written to and not replaced."""
    is_special = path.exists() and not (path.is_file() or path.is_dir())
    return is_special or str(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
