"""Say which place each image shows, as CSV."""

import argparse
import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from mroi_jax.atomic import replacing
from mroi_jax.cli import arguments as shared
from mroi_jax.cli.console import LeftOut
from mroi_jax.errors import MroiError
from mroi_jax.formats.results import write_matches
from mroi_jax.formats.sources import IMAGE_SUFFIXES
from mroi_jax.mapping.database import looks_like_map
from mroi_jax.mapping.place_map import PlaceMap


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_map(parser)
    shared.add_sources(parser)
    shared.add_weights(parser)
    parser.add_argument(
        "--top_k", metavar="K", type=shared.positive, default=1, help="places to list for a query"
    )
    parser.add_argument("--output", metavar="FILE.csv", type=Path, help="instead of the screen")


def run(arguments: argparse.Namespace) -> int:
    left_out = LeftOut()
    # Rows that scroll past are their own progress, and a bar would break into them.
    progress = arguments.output is not None or not sys.stdout.isatty()
    with PlaceMap.open(arguments.map, weights=arguments.weights) as places:
        if not len(places):
            raise MroiError(f"{arguments.map} holds no places; add some with `mroi add`")
        answers = places.query(
            arguments.sources, arguments.top_k, on_unreadable=left_out, progress=progress
        )
        with _opened(arguments.output) as stream:
            if not write_matches(answers, stream):
                raise SystemExit(1)  # Each failure has been named. Earlier results are kept.
    return left_out.exit_status


@contextlib.contextmanager
def _opened(path: Path | None) -> Iterator[TextIO]:
    if path is None:
        yield sys.stdout
        return
    if path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES or looks_like_map(path):
        raise MroiError(f"--output {path} is a folder, an image or a map; name a CSV file")
    # A pipe or a device, such as /dev/stdout, must be written to and not replaced.
    is_stream = str(path).startswith(("/dev/std", "/dev/fd/")) or (
        path.exists() and not path.is_file()
    )
    with (
        contextlib.nullcontext(path) if is_stream else replacing(path) as draft,
        draft.open("a", encoding="utf-8", newline="") as stream,
    ):
        yield stream
