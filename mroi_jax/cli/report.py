"""The --report flag of `query` and `eval`."""

import argparse
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from mroi_jax.cli.console import say
from mroi_jax.place_map import PlaceMap

if TYPE_CHECKING:
    from mroi_jax.report.reporting import Report

_NOT_SETTINGS = ("run", "report", "output", "json")


def add_report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--report", metavar="FILE.html", type=Path, help="also write a page of plots and pictures"
    )


@contextlib.contextmanager
def requested_report(arguments: argparse.Namespace, places: PlaceMap) -> Iterator["Report | None"]:
    """Yields None without the flag. The page lists every other flag that has a value."""
    if (path := arguments.report) is None:
        yield None
        return
    from mroi_jax.report.reporting import reporting  # A plain query starts sooner without it.

    settings = {
        name: ", ".join(map(str, value)) if isinstance(value, list) else value
        for name, value in vars(arguments).items()
        if name not in _NOT_SETTINGS and value is not None and value is not False
    }
    with reporting(places, path, settings) as report:
        yield report
    say(f"The report is in {path}")
