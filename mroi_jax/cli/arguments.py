"""The arguments that several commands share."""

import argparse
import contextlib
from pathlib import Path
from typing import Any

from mroi_jax.cli import devices
from mroi_jax.errors import MroiError
from mroi_jax.extraction.extractor import Extractor
from mroi_jax.extraction.loading import load_extractor
from mroi_jax.extraction.presets import RECIPES
from mroi_jax.place_map import PlaceMap
from mroi_jax.search.confidence import FALSE_ACCEPTS
from mroi_jax.search.rotations import ROTATIONS

_SOURCE_OPTIONS: dict[str, tuple[type, str, str]] = {
    "positions": (str, "FILE", "a CSV table, a GPX track, or KITTI or TUM poses"),
    "clock_offset": (float, "SECONDS", "to add to the camera's clock to get the track's"),
    "start_time": (str, "TIME", "of the first frame, such as 2026-05-01T14:30:00+02:00"),
    "time_zone": (str, "ZONE", "of times that carry none, such as +02:00 or Europe/Berlin"),
    "first_frame": (int, "N", "drop the frames before this one"),
    "last_frame": (int, "N", "drop the frames after this one"),
    "every_nth": (int, "N", "keep one frame in N"),
    "every_seconds": (float, "SECONDS", "keep one frame in this time"),
    "every_metres": (float, "METRES", "keep one frame in this distance"),
    "sample": (int, "N", "keep N frames, evenly spaced"),
}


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


def add_sources(parser: argparse.ArgumentParser, count: int | str = "+") -> None:
    parser.add_argument(
        "sources", metavar="SOURCE", nargs=count, help="an image, a video, or a folder"
    )
    group = parser.add_argument_group("positions, and which frames to keep")
    for name, (kind, metavar, meaning) in _SOURCE_OPTIONS.items():
        group.add_argument(f"--{name}", type=kind, metavar=metavar, help=meaning)
    group.add_argument("--ignore_exif", action="store_true", help="take no positions from photos")


def source_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The fields of `SourceOptions` that the flags set."""
    options = {name: getattr(arguments, name) for name in _SOURCE_OPTIONS}
    options["read_exif"] = False if arguments.ignore_exif else None
    return {name: value for name, value in options.items() if value is not None}


def add_recipe(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--recipe", metavar="NAME", default="default", help=", ".join(RECIPES))


def add_extractor(parser: argparse.ArgumentParser) -> None:
    add_recipe(parser)
    add_weights(parser)
    parser.add_argument("--bing_model", metavar="DIR", help="the folder of BING's trained model")


def extractor(arguments: argparse.Namespace) -> Extractor:
    loaded = load_extractor(
        arguments.recipe, weights=arguments.weights, bing_model=arguments.bing_model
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
    parser.add_argument("--sequence", action="store_true", help="use each frame's predecessors")
    parser.add_argument(
        "--rotations", type=int, choices=ROTATIONS, default=1, help="4 tries each quarter turn"
    )
    add_false_accepts(parser)


def answering(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keywords of `PlaceMap.query` that the flags set."""
    chosen = {name: getattr(arguments, name) for name in ("sequence", "false_accepts", "rotations")}
    return chosen | source_options(arguments)


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", metavar="FILE", type=Path, help="a .csv or a .geojson")


def add_weights(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--weights",
        metavar="PATH",
        help="a DINOv2 folder, a .caffemodel, a checkpoint, a saved extractor, or a catalogue name",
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
