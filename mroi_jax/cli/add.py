"""Add images to a map."""

import argparse
import contextlib
from pathlib import Path

from mroi_jax.cli import arguments as shared
from mroi_jax.cli import devices
from mroi_jax.cli.console import LeftOut, count_lines, counted, say
from mroi_jax.cli.found import found_sources
from mroi_jax.cli.source_flags import add_descriptors, add_sources, source_options
from mroi_jax.errors import MroiError
from mroi_jax.mapfile.database import looks_like_map
from mroi_jax.mapfile.places import Added
from mroi_jax.mapfile.store import Store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_map(parser)
    add_sources(parser)
    add_descriptors(parser)
    shared.add_moved_weights(parser)
    parser.add_argument("--prefix", metavar="NAME", default="", help="start each name with NAME/")
    devices.add_processes(parser)


def run(arguments: argparse.Namespace) -> int:
    for source in arguments.sources:
        if looks_like_map(Path(source)):
            raise MroiError(
                f"{source} is a map, and `add` takes images; join maps with "
                f"`mroi merge {arguments.map} {arguments.map} {source} --overwrite`"
            )
    left_out = LeftOut()
    with shared.open_map(arguments) as places:
        result = places.add(
            found_sources(arguments),
            prefix=arguments.prefix,
            on_unreadable=left_out,
            progress=True,
            **source_options(arguments),
        )
    report_added(arguments.map, result)
    return left_out.exit_status


def report_added(path: Path, result: Added) -> None:
    if devices.is_silent():
        return
    skipped = f" and skipped {result.skipped:,} already there" if result.skipped else ""
    report_contents(f"Added {counted(result.added, 'place')}{skipped}", path)
    if result.blank:
        say(f"Blank, and so never matched: {counted(result.blank, 'new place')}.")
    if result.moved:
        say(f"Gave {counted(result.moved, 'place')} a new position.")
    if result.unplaced:
        say(f"Took the old position from {counted(result.unplaced, 'place')} that got no new one.")


def report_contents(change: str, path: Path) -> None:
    with contextlib.closing(Store(path)) as store:
        say(f"{change}. {path} now holds {store.count():,}:")
        for line in count_lines((x.label, x.places) for x in store.traverses()):
            say(line)
