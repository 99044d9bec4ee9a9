"""Set several methods side by side on one map and its queries."""

import argparse
from pathlib import Path
from typing import Any

from mroi_jax.cli import devices
from mroi_jax.cli.arguments import add_searching
from mroi_jax.cli.console import LeftOut, printable, say
from mroi_jax.cli.evaluate import add_ground_truth
from mroi_jax.cli.found import say_found
from mroi_jax.cli.source_flags import SOURCE_OPTIONS, source_options
from mroi_jax.comparison.comparing import compare
from mroi_jax.comparison.tables import to_text
from mroi_jax.sources.listing import Listing

_SIDES = ("map_", "query_")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name, meaning in (("MAP_SOURCE", "known places"), ("QUERY_SOURCE", "queries")):
        parser.add_argument(
            "sources", metavar=name, action="append", help=f"a folder, video or bag of {meaning}"
        )
    parser.add_argument(
        "--method",
        action="append",
        required=True,
        help="RECIPE, NAME=RECIPE,SETTING=VALUE,... or NAME=MAP.npy,QUERIES.npy; repeat it",
    )
    parser.add_argument(
        "--weights", metavar="PATH", action="append", help="for the recipes that they suit"
    )
    parser.add_argument("--bing_model", metavar="DIR", help="for the recipes that use BING")
    add_ground_truth(parser)
    add_searching(parser)
    parser.add_argument("--output", metavar="DIR", type=Path, help="for the tables and the plots")
    parser.add_argument("--no_cache", action="store_true", help="neither keep nor reuse features")
    group = parser.add_argument_group(
        "positions, and which frames to keep",
        "Each is for both sources. For one, write it as in --map_positions or --query_every_nth.",
    )
    for side in ("", *_SIDES):
        flags: dict[str, dict[str, Any]] = {
            name: {"type": kind, "metavar": metavar, "help": meaning}
            for name, (kind, metavar, meaning) in SOURCE_OPTIONS.items()
        }
        flags["ignore_exif"] = {"action": "store_true", "help": "take no positions from the files"}
        for name, form in flags.items():
            shown = form | {"help": argparse.SUPPRESS} if side else form
            group.add_argument(f"--{side}{name}", **shown, default=None)


def run(arguments: argparse.Namespace) -> int:
    left_out = LeftOut()
    map_source, query_source = arguments.sources
    map_options, query_options = (_options_for(side, arguments) for side in _SIDES)
    comparison = compare(
        map_source,
        query_source,
        arguments.method,
        tolerance=arguments.tolerance,
        radius=arguments.radius,
        angle=arguments.angle,
        ground_truth=arguments.ground_truth,
        sequence=arguments.sequence,
        rotations=arguments.rotations,
        within=arguments.within,
        weights=arguments.weights,
        bing_model=arguments.bing_model,
        map_options=map_options,
        query_options=query_options,
        output=arguments.output,
        cache=not arguments.no_cache,
        devices=devices.several(),
        on_listed=_say_found,
        on_method=lambda name: say(f"Running {name}."),
        on_unreadable=left_out,
        progress=True,
    )
    if reused := [
        f"{x.reused_frames:,} for {n}" for n, x in comparison.methods.items() if x.reused_frames
    ]:
        say(f"Frames whose features came from the cache: {', '.join(reused)}.")
    print("\n".join(map(printable, to_text(comparison))))
    return left_out.exit_status


def _options_for(side: str, arguments: argparse.Namespace) -> dict[str, Any]:
    """A flag for one side wins over the same flag for both."""
    given = vars(arguments)
    own = {
        x.removeprefix(side): given[x] for x in given if x.startswith(side) and given[x] is not None
    }
    return source_options(argparse.Namespace(**given | own))


def _say_found(places: Listing, queries: Listing) -> None:
    for title, listing in (("The map:", places), ("The queries:", queries)):
        say(title)
        say_found(listing)
