"""Make one map from several."""

import argparse
from pathlib import Path

from mroi_jax.cli.add import report_added
from mroi_jax.mapfile.merging import merge_maps


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", metavar="OUT", type=Path, help="the map to make")
    parser.add_argument("maps", metavar="MAP", type=Path, nargs="+", help="those to copy")
    parser.add_argument(
        "--prefix",
        metavar="NAME",
        action="append",
        default=[],
        help="start the last map's names with NAME/; given twice, those of the last two",
    )
    parser.add_argument(
        "--without_paths", action="store_true", help="leave out where images and weights lie"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an existing map")


def run(arguments: argparse.Namespace) -> int:
    result = merge_maps(
        arguments.out,
        arguments.maps,
        prefixes=arguments.prefix,
        without_paths=arguments.without_paths,
        overwrite=arguments.overwrite,
        progress=True,
    )
    report_added(arguments.out, result)
    return 0
