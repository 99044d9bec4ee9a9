"""Take places, or whole traverses, out of a map."""

import argparse

from mroi_jax.cli import arguments as shared
from mroi_jax.cli.add import report_contents
from mroi_jax.cli.console import counted
from mroi_jax.mapfile.removing import remove_places


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_map(parser)
    parser.add_argument(
        "places", metavar="PLACE", nargs="+", help="such as day/7.jpg, or day for all of that one"
    )


def run(arguments: argparse.Namespace) -> int:
    removed = remove_places(arguments.map, arguments.places)
    report_contents(f"Removed {counted(removed, 'place')}", arguments.map)
    return 0
