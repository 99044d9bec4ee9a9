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
from mroi_jax.evaluation.truth.radius import DEFAULT_RADIUS, Facing, Radius
from mroi_jax.evaluation.truth.table import read_pair_table
from mroi_jax.evaluation.truth.vpr_bench import read_vpr_bench
from mroi_jax.frames.coordinates import Position


def choose_ground_truth(
    *,
    queries: Images,
    places: Iterable[Image],
    tolerance: int | None = None,
    radius: float | None = None,
    angle: float | None = None,
    ground_truth: str | os.PathLike[str] | None = None,
) -> GroundTruth:
    """Follows the one option given, or else takes 25 m if both sides have positions.

    Args:
        queries: Every file listed, readable or not, so that none loses its index.
        places: The map's places, or the listed files of a walk that is searched for loops. They are
            gone through once, and only what the rule needs is kept.
        angle: Adds to the radius that the headings differ by at most this many degrees.
    """
    if sum(option is not None for option in (tolerance, radius, ground_truth)) > 1:
        raise MroiError("two rules were given; pass one of --tolerance, --radius, --ground_truth")
    if angle is not None and (tolerance, ground_truth) != (None, None):
        raise MroiError("--angle adds to a radius; leave out --tolerance and --ground_truth")
    places = iter(places)
    if (first := next(places, None)) is None:
        raise MroiError("the map has no places; add some before evaluating it")
    places = itertools.chain([first], places)
    for name, uses in collections.Counter(_names(queries)).items():
        if uses > 1:
            raise MroiError(f"{uses} queries are named {name}; pass a folder that holds them all")
    if ground_truth is not None:
        truth = _read(Path(ground_truth), queries, places)
    elif tolerance is not None:
        names = (place.name for place in places)
        truth = FrameTolerance(queries=_names(queries), places=names, tolerance=tolerance)
    else:
        truth = _by_position(queries, places, radius, angle)
    truth.query_positions = _positions(queries)
    return truth


def _by_position(
    queries: Images, places: Iterable[Image], radius: float | None, angle: float | None
) -> Radius:
    if angle is not None:
        if not 0 <= angle <= 180:
            raise MroiError(f"the angle is {angle:g}; pass 0 to 180 degrees")
        places = list(places)
    query_positions, place_positions = _positions(queries), _positions(places)
    is_placed = any(query_positions.values()) and any(place_positions.values())
    if radius is None and angle is None and not is_placed:
        raise MroiError(
            "without positions on both sides, eval needs ground truth; pass --tolerance FRAMES to "
            "pair frames by the number in their names, or --ground_truth FILE"
        )
    facing = None
    if angle is not None:
        facing = Facing(
            angle,
            _headings(queries, "queries", "pass --positions"),
            _headings(places, "places", "`mroi add` their images again with --positions"),
        )
    metres = DEFAULT_RADIUS if radius is None else radius
    return Radius(queries=query_positions, places=place_positions, metres=metres, facing=facing)


def _headings(images: Iterable[Image], noun: str, cure: str) -> dict[str, float]:
    """Every image that has a position needs one. To leave some out would change the figures."""
    placed = {image.name: image.heading for image in images if image.position}
    known = {name: heading for name, heading in placed.items() if heading is not None}
    if missing := [name for name in placed if name not in known]:
        raise MroiError(
            f"--angle needs headings, but {len(missing):,} of {len(placed):,} {noun} have none, "
            f"such as {missing[0]}; {cure} and a table with a heading column, or leave out --angle"
        )
    return known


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
