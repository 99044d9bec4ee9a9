"""Sends results to the screen, or to a file that is replaced only once they are all there."""

import argparse
import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from mroi_jax.atomic import replacing
from mroi_jax.cli.console import say
from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import Position, system_of
from mroi_jax.frames.names import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from mroi_jax.mapfile.database import looks_like_map
from mroi_jax.results.geojson import check_on_globe, write_geojson
from mroi_jax.results.matches import Answer, Answers, write_matches
from mroi_jax.search.acceptance import REFUSALS, Doubt


def check_output(arguments: argparse.Namespace) -> None:
    """A table of positions looks like one of results, so only the flags can tell them apart."""
    paths: list[Any] = [getattr(arguments, name, None) for name in ("output", "positions")]
    if all(path and os.path.exists(path) for path in paths) and os.path.samefile(*paths):
        raise MroiError(f"--output would replace the positions in {paths[0]}; name a new file")


def shows_progress(path: Path | None) -> bool:
    """Rows that scroll past are their own progress, and a bar would break into them."""
    return path is not None or not sys.stdout.isatty()


def write_answers(
    answers: Answers, path: Path | None, example: Position | None, *, with_traverse: bool = False
) -> None:
    """Writes CSV, or GeoJSON if `path` ends so. `example` is any of the places' positions."""
    answers = _saying_if_unmeasured(answers)
    is_geojson = path is not None and path.suffix.lower() == ".geojson"
    if is_geojson:
        check_on_globe(example)
    with opened(path) as stream:
        if is_geojson:
            queries = write_geojson(answers, stream, with_traverse=with_traverse)
        else:
            system = system_of(example) if example else None
            queries = write_matches(answers, stream, system, with_traverse=with_traverse)
        if not queries:
            raise SystemExit(1)  # Each failure has been named. Earlier results are kept.


def _saying_if_unmeasured(answers: Answers) -> Iterator[Answer]:
    """Without this, a map that can accept nothing would look like a camera that is lost."""
    reason, is_said = REFUSALS[Doubt.UNMEASURED], False
    for name, matches in answers:
        if not is_said and matches and matches[0].refusal == reason:
            say(f"{name} cannot be accepted: {reason}.")
            is_said = True
        yield name, matches


@contextlib.contextmanager
def opened(path: Path | None) -> Iterator[TextIO]:
    if path is None:
        yield sys.stdout
        return
    is_input = path.suffix.lower() in {*IMAGE_SUFFIXES, *VIDEO_SUFFIXES, ".gpx"}
    if path.is_dir() or is_input or looks_like_map(path):
        raise MroiError(f"{path} is a folder, an image, a video, a track or a map; name a new file")
    # A pipe or a device, such as /dev/stdout, must be written to and not replaced.
    is_stream = str(path).startswith(("/dev/std", "/dev/fd/")) or (
        path.exists() and not path.is_file()
    )
    with (
        contextlib.nullcontext(path) if is_stream else replacing(path) as draft,
        draft.open("a", encoding="utf-8", newline="") as stream,
    ):
        yield stream
