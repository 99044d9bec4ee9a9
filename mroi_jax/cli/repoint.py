"""Tell a map where its images are now."""

import argparse

from mroi_jax.cli import arguments as shared
from mroi_jax.cli.console import SINGLE_IMAGES, say
from mroi_jax.mapfile.repointing import repoint_map


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_map(parser)
    parser.add_argument(
        "sources", metavar="SOURCE", nargs="+", help="a folder or a video, or a folder above them"
    )
    parser.add_argument("--topic", metavar="NAME", help="of a bag's images, if it has several")


def run(arguments: argparse.Namespace) -> int:
    found = repoint_map(arguments.map, arguments.sources, topic=arguments.topic)
    for traverse, folder, images, places in found:
        say(f"{traverse or SINGLE_IMAGES}: {images:,} of {places:,} in {folder}")
    return 0
