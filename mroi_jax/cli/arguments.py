"""The arguments that several commands share."""

import argparse
import contextlib
from pathlib import Path
from typing import Any

from mroi_jax.cli import devices
from mroi_jax.cli.output import FORMATS
from mroi_jax.cli.source_flags import source_options
from mroi_jax.errors import MroiError
from mroi_jax.extraction.extractor import Extractor
from mroi_jax.extraction.loading import load_extractor
from mroi_jax.extraction.presets import RECIPES
from mroi_jax.place_map import PlaceMap
from mroi_jax.pretrained.catalogue import NETWORKS
from mroi_jax.search.confidence import FALSE_ACCEPTS
from mroi_jax.search.rotations import ROTATIONS


def add_map(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("map", metavar="MAP", type=Path, help="the map file")


def add_moved_weights(parser: argparse.ArgumentParser) -> None:
    add_weights(parser)
    add_scene_weights(parser)


def add_scene_weights(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scene_weights", metavar="PATH", help="a scene classifier's, if they moved"
    )


def open_map(arguments: argparse.Namespace, path: str | None = None) -> PlaceMap:
    return PlaceMap.open(
        path or arguments.map,
        weights=arguments.weights,
        scene_weights=arguments.scene_weights,
        devices=devices.several(),
    )


def require_places(places: PlaceMap, path: str | Path) -> None:
    if not len(places):
        raise MroiError(f"{path} holds no places; add some with `mroi add`")


def add_recipe(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--recipe", metavar="NAME", default="default", help=", ".join(RECIPES))
    parser.add_argument(
        "--network", metavar="NAME", help=f"in place of the recipe's: {', '.join(NETWORKS)}"
    )


def add_extractor(parser: argparse.ArgumentParser) -> None:
    add_recipe(parser)
    add_weights(parser)
    parser.add_argument("--bing_model", metavar="DIR", help="the folder of BING's trained model")


def extractor(arguments: argparse.Namespace) -> Extractor:
    loaded = load_extractor(
        arguments.recipe,
        network=arguments.network,
        weights=arguments.weights,
        bing_model=arguments.bing_model,
    )
    return loaded.on(several) if (several := devices.several()) else loaded


def add_false_accepts(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--false_accepts",
        metavar="RATE",
        type=_share,
        default=FALSE_ACCEPTS,
        help=f"the share of new places that may be accepted (by default {FALSE_ACCEPTS})",
    )


def add_answering(parser: argparse.ArgumentParser) -> None:
    add_searching(parser)
    add_false_accepts(parser)


def add_searching(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--sequence", action="store_true", help="use each frame's predecessors")
    parser.add_argument(
        "--rotations", type=int, choices=ROTATIONS, default=1, help="4 tries each quarter turn"
    )
    parser.add_argument(
        "--within", metavar="METRES", type=float, help="search only this near each query's position"
    )


def answering(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keywords of `PlaceMap.query` that the flags set."""
    names = ("sequence", "false_accepts", "rotations", "within")
    chosen = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    return chosen | source_options(arguments)


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", metavar="FILE", type=Path, help="instead of the screen")
    parser.add_argument(
        "--format", choices=FORMATS, help="by default the suffix of --output, or else csv"
    )


def add_weights(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--weights",
        metavar="PATH",
        help="safetensors or their folder, a .caffemodel or its name, a checkpoint, an extractor",
    )


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number from 1")
    return int(text)


def count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text} is not a whole number from 0")
    return int(text)


def _share(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (share := float(text.removesuffix("%")) / (100 if "%" in text else 1)) < 1:
            return share
    raise argparse.ArgumentTypeError(f"{text} is not a share between 0 and 1, such as 0.01 or 1%")
