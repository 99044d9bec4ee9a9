"""Make a map from images."""

import argparse
import functools
import re
import shutil
from pathlib import Path
from typing import get_args

from mroi_jax.building import build_map
from mroi_jax.cli import arguments as shared
from mroi_jax.cli import devices
from mroi_jax.cli.add import report_added
from mroi_jax.cli.console import LeftOut, say
from mroi_jax.cli.descriptors import refuse_network_flags
from mroi_jax.cli.found import found_sources
from mroi_jax.cli.source_flags import add_descriptors, add_sources, source_options
from mroi_jax.errors import MroiError
from mroi_jax.extraction.given import extractor_for_frames
from mroi_jax.extraction.loading import choose_recipe
from mroi_jax.extraction.recipes import SceneSearch
from mroi_jax.methods.encoding import HYPERPLANES

_SETTINGS = ("network", "layers", "bits", "image_size", "landmarks", "regions", "hyperplanes")
_SCENE_SETTINGS = ("scene_threshold", "scene_search")
_LONG_BUILD = 100  # Places.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_map(parser)
    add_sources(parser)
    add_descriptors(parser)
    shared.add_extractor(parser)
    parser.add_argument("--overwrite", action="store_true", help="replace an existing map")
    parser.add_argument("--layers", metavar="L,...", type=_layers, help="such as block9,block12")
    parser.add_argument(
        "--bits",
        metavar="N",
        type=shared.positive,
        help="of a region's code, or to keep of each descriptor",
    )
    parser.add_argument("--image_size", metavar="HxW", type=_size, help="such as 224x308")
    parser.add_argument("--landmarks", metavar="N", type=shared.positive, help="boxes an image")
    parser.add_argument("--regions", choices=["bing", "grid"], help="where the boxes come from")
    parser.add_argument("--hyperplanes", choices=HYPERPLANES, help="for boxes and whole layers")
    parser.add_argument("--scene_classifier", metavar="PATH", help="from `mroi train`")
    parser.add_argument("--scene_threshold", metavar="P", type=float, help="by default 0.1")
    parser.add_argument("--scene_search", choices=get_args(SceneSearch), help="a query's classes")
    devices.add_processes(parser)


def run(arguments: argparse.Namespace) -> int:
    settings = {name: getattr(arguments, name) for name in (*_SETTINGS, *_SCENE_SETTINGS)}
    changed = {name: value for name, value in settings.items() if value is not None}
    if changed.keys() & _SCENE_SETTINGS and not arguments.scene_classifier:
        raise MroiError("--scene_threshold and --scene_search need --scene_classifier")
    refuse_network_flags(arguments, [name for name in changed if name != "bits"])
    left_out = LeftOut()
    if arguments.descriptors is not None:
        changed.clear()  # --bits is then for the descriptors, and not for the default recipe.
    recipe = choose_recipe(arguments.recipe, arguments.weights, **changed)
    listing = found_sources(arguments)
    extractor = extractor_for_frames(listing.frames, bits=arguments.bits)
    result = build_map(
        arguments.map,
        listing,
        "default" if extractor else recipe,
        extractor=extractor,
        weights=arguments.weights,
        bing_model=arguments.bing_model,
        scene_classifier=arguments.scene_classifier,
        overwrite=arguments.overwrite,
        devices=devices.several(),
        on_unreadable=left_out,
        on_estimate=functools.partial(_say_size, arguments.map),
        progress=True,
        **source_options(arguments),
    )
    report_added(arguments.map, result)
    return left_out.exit_status


def _say_size(path: Path, places: int, size: int) -> None:
    if places >= _LONG_BUILD:
        free = shutil.disk_usage(path.resolve().parent).free
        lack = f", but its disk has only {free / 1e6:,.1f} MB free" if size > free else ""
        say(f"{places:,} places will make a map of about {size / 1e6:,.1f} MB{lack}.")


def _layers(text: str) -> tuple[str, ...]:
    return tuple(text.replace(",", " ").split())


def _size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*(\d+)\s*[xX]\s*(\d+)\s*", text)):
        raise argparse.ArgumentTypeError(f"{text} is not a height and width such as 224x308")
    return int(match[1]), int(match[2])
