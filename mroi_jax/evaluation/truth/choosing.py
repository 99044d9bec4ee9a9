"""Picks the ground truth that a user's options ask for. It never guesses one."""

import collections
import itertools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from mroi_jax.errors import MroiError
from mroi_jax.evaluation.truth.archives import read_archive
from mroi_jax.evaluation.truth.base import GroundTruth
from mroi_jax.evaluation.truth.bitmap import LoopBitmap
from mroi_jax.evaluation.truth.frames import FrameTolerance
from mroi_jax.evaluation.truth.indices import Image, Images
from mroi_jax.evaluation.truth.radius import DEFAULT_RADIUS, Radius
from mroi_jax.evaluation.truth.table import read_pair_table
from mroi_jax.evaluation.truth.vpr_bench import read_vpr_bench
from mroi_jax.frames.coordinates import Position


def choose_ground_truth(
    *,
    queries: Images,
    places: Iterable[Image],
    tolerance: int | None = None,
    radius: float | None = None,
    ground_truth: str | os.PathLike[str] | None = None,
) -> GroundTruth:
    """Follows the one option given, or else takes 25 m if both sides have positions.

    Args:
        queries: Every file listed, readable or not, so that none loses its index.
        places: The map's places, or the listed files of a walk that is searched for loops. They are
            gone through once, and only what the rule needs is kept.
    """
    if sum(option is not None for option in (tolerance, radius, ground_truth)) > 1:
        raise MroiError("two rules were given; pass one of --tolerance, --radius, --ground_truth")
    places = iter(places)
    if (first := next(places, None)) is None:
        raise MroiError("the map has no places; add some before evaluating it")
    places = itertools.chain([first], places)
    for name, uses in collections.Counter(_names(queries)).items():
        if uses > 1:
            raise MroiError(f"{uses} queries are named {name}; pass a folder that holds them all")
    if ground_truth is not None:
        return _read(Path(ground_truth), queries, places)
    if tolerance is not None:
        names = (place.name for place in places)
        return FrameTolerance(queries=_names(queries), places=names, tolerance=tolerance)
    query_positions, place_positions = _positions(queries), _positions(places)
    if radius is None and not (any(query_positions.values()) and any(place_positions.values())):
        raise MroiError(
            "without positions on both sides, eval needs ground truth; pass --tolerance FRAMES to "
            "pair frames by the number in their names, or --ground_truth FILE"
        )
    metres = DEFAULT_RADIUS if radius is None else radius
    return Radius(queries=query_positions, places=place_positions, metres=metres)


def _read(path: Path, queries: Images, places: Iterable[Image]) -> GroundTruth:
    if not path.is_file():
        raise MroiError(f"there is no file at {path}; check the path of the ground truth")
    match path.suffix.lower():
        case ".csv" | ".tsv" | ".txt":
            return read_pair_table(path, _names(queries), _names(places))
        case ".npy":
            return read_vpr_bench(path, queries, list(places))
        case ".npz":
            return read_archive(path, queries, list(places))
        case ".bmp" | ".png" | ".pgm":
            return LoopBitmap(path, queries=queries, places=list(places))
    raise MroiError(
        f"{path} is not a known kind of ground truth; pass a .csv of pairs, VPR-Bench's .npy, "
        "an .npz with GThard, or RTAB-Map's .bmp"
    )


def _names(images: Iterable[Image]) -> Sequence[str]:
    return [image.name for image in images]


def _positions(images: Iterable[Image]) -> dict[str, Position | None]:
    return {image.name: image.position for image in images}
