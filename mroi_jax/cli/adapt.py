"""Fit the recipe's small learned heads to your own recordings."""

import argparse
import shlex

from mroi_jax.cli import arguments as shared
from mroi_jax.cli.console import LeftOut, say
from mroi_jax.cli.found import found_sources
from mroi_jax.cli.source_flags import add_sources, source_options
from mroi_jax.training.adapting import RADIUS, adapt_extractor


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", metavar="OUT", help="the folder to write, for --weights")
    add_sources(parser)
    shared.add_recipe(parser)
    shared.add_weights(parser)
    parser.add_argument(
        "--radius",
        metavar="METRES",
        type=float,
        default=RADIUS,
        help=f"frames this near show the same place (by default {RADIUS:g})",
    )
    parser.add_argument("--from_scratch", action="store_true", help="ignore the shipped heads")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier result")


def run(arguments: argparse.Namespace) -> int:
    left_out = LeftOut()
    result = adapt_extractor(
        arguments.out,
        found_sources(arguments),
        arguments.recipe,
        network=arguments.network,
        weights=arguments.weights,
        radius=arguments.radius,
        from_scratch=arguments.from_scratch,
        overwrite=arguments.overwrite,
        on_unreadable=left_out,
        progress=True,
        **source_options(arguments),
    )
    print(
        f"Recall@1 on {result.queries:,} held-out queries: "
        f"{result.recall_before:.1%} before, {result.recall_after:.1%} after"
    )
    if not result.saved:
        say(
            "mroi: the new heads are worse, so nothing was saved; keep the old ones, or record more"
        )
        return 1
    print(f"Saved. Build a map with --weights {shlex.quote(arguments.out)}")
    return left_out.exit_status
