"""The arguments that several commands share."""

import argparse
from pathlib import Path

from mroi_jax.extraction.presets import RECIPES


def add_map(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("map", metavar="MAP", type=Path, help="the map file")


def add_sources(parser: argparse.ArgumentParser, count: int | str = "+") -> None:
    parser.add_argument(
        "sources", metavar="SOURCE", nargs=count, help="an image, or a folder searched recursively"
    )


def add_recipe(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--recipe", metavar="NAME", default="default", help=", ".join(RECIPES))


def add_bing_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--bing_model", metavar="DIR", help="the folder of BING's trained model")


def add_weights(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--weights",
        metavar="PATH",
        help="a DINOv2 folder, a .caffemodel, a converted checkpoint, or a name in the catalogue",
    )


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number from 1")
    return int(text)
