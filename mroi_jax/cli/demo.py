"""Try the real pipeline on a synthetic street: no data needed."""

import argparse
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from mroi_jax.atomic import replacing
from mroi_jax.cli import arguments as shared
from mroi_jax.cli.console import say
from mroi_jax.errors import MroiError
from mroi_jax.evaluation.judging import evaluate
from mroi_jax.evaluation.pictures import draw_match
from mroi_jax.evaluation.street import FRAME_SIZE, Street
from mroi_jax.evaluation.summary import recall_lines
from mroi_jax.evaluation.truth.base import Verdict
from mroi_jax.frames.images import read_picture
from mroi_jax.place_map import PlaceMap
from mroi_jax.results.matches import Match

_PLACES = 40
_PAIRS_SHOWN = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_extractor(parser)
    parser.add_argument(
        "--output", metavar="FILE.png", type=Path, default="mroi_demo.png", help="the picture"
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.output.suffix.lower() != ".png":
        raise MroiError(f"--output {arguments.output} is not a PNG; end its name with .png")
    extractor = shared.extractor(arguments)
    with replacing(arguments.output) as draft, tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        say(f"Drawing {_PLACES} places by day, then by night from a shifted path...")
        _save_street(folder)
        say("Mapping the day and localizing the night...")
        with PlaceMap.create(folder / "street.mroi", extractor) as places:
            places.add(folder / "day")
            result = evaluate(places, folder / "night", tolerance=0)

        rows = []
        for outcome in result.outcomes[:: _PLACES // _PAIRS_SHOWN]:
            query, best = outcome.query, outcome.best
            assert best is not None  # A tolerance ignores no place.
            pair = [read_picture(folder / name, FRAME_SIZE) for name in (query, best.place)]
            caption = _caption(query, best, outcome.verdict)
            rows.append(draw_match(extractor, pair[0].pixels_rgb, pair[1].pixels_rgb, caption))
        Image.fromarray(np.vstack(rows)).save(draft, format="PNG")

    command = _own_command()
    print("This street is synthetic: its figures say that the pipeline runs, not how well.")
    print(*recall_lines(result), sep="\n")
    print(f"A picture of the matches is in {arguments.output}")
    print("\nNow with your own photos:")
    print(f"  {command} build places.mroi FOLDER_OF_KNOWN_PLACES{_flags(arguments)}")
    print(f"  {command} query places.mroi NEW_PHOTO_OR_FOLDER")
    return 0


def _save_street(folder: Path) -> None:
    street = Street(_PLACES)
    for traverse, frames in (("day", street.by_day()), ("night", street.by_night())):
        (folder / traverse).mkdir()
        for number, frame in enumerate(frames):
            Image.fromarray(frame).save(folder / traverse / f"{number:02}.jpg", quality=90)


def _caption(query: str, match: Match, verdict: Verdict) -> str:
    fate = f"{verdict}, {'' if match.accepted else 'not '}accepted"
    return f"Synthetic {query} matches {match.place}: {fate}, confidence {match.confidence:.2f}"


def _own_command() -> str:
    """The README's first command leaves `mroi` in an environment that is not on the PATH."""
    is_off_path = Path(sys.argv[0]).stem == "mroi" and not shutil.which("mroi")
    return shlex.quote(sys.argv[0]) if is_off_path else "mroi"


def _flags(arguments: argparse.Namespace) -> str:
    names = ("recipe", "network", "weights", "bing_model")
    given = {name: getattr(arguments, name) for name in names}
    return "".join(
        f" --{name} {shlex.quote(value)}"
        for name, value in given.items()
        if value not in (None, "default")
    )
