"""Make a map from images."""

import argparse
import re

from mroi_jax.cli import arguments as shared
from mroi_jax.cli.add import report_added
from mroi_jax.cli.console import LeftOut
from mroi_jax.extraction.presets import get_recipe
from mroi_jax.mapping.building import build_map


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_map(parser)
    shared.add_sources(parser)
    shared.add_recipe(parser)
    shared.add_weights(parser)
    parser.add_argument("--overwrite", action="store_true", help="replace an existing map")
    parser.add_argument("--layers", metavar="L,...", type=_layers, help="such as block9,block12")
    parser.add_argument("--bits", metavar="N", type=shared.positive, help="of a region's code")
    parser.add_argument("--image_size", metavar="HxW", type=_size, help="such as 224x308")
    parser.add_argument("--landmarks", metavar="N", type=shared.positive, help="boxes an image")
    parser.add_argument("--regions", choices=["bing", "grid"], help="where the boxes come from")


def run(arguments: argparse.Namespace) -> int:
    settings = {
        name: getattr(arguments, name)
        for name in ("layers", "bits", "image_size", "landmarks", "regions")
    }
    changed = {name: value for name, value in settings.items() if value is not None}
    left_out = LeftOut()
    result = build_map(
        arguments.map,
        arguments.sources,
        get_recipe(arguments.recipe, **changed),
        weights=arguments.weights,
        bing_model=arguments.bing_model,
        overwrite=arguments.overwrite,
        on_unreadable=left_out,
        progress=True,
    )
    report_added(arguments.map, result)
    return left_out.exit_status


def _layers(text: str) -> tuple[str, ...]:
    return tuple(text.replace(",", " ").split())


def _size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*(\d+)\s*[xX]\s*(\d+)\s*", text)):
        raise argparse.ArgumentTypeError(f"{text} is not a height and width such as 224x308")
    return int(match[1]), int(match[2])
