"""Says which image an index in a file means, also when some images never reached the map."""

import collections
import contextlib
import dataclasses
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from mroi_jax.errors import MroiError
from mroi_jax.evaluation.truth.frames import frame_numbers
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.names import IMAGE_SUFFIXES, natural_key, traverse_of
from mroi_jax.mapfile.places import Place

Image = Frame | Place
Images = Sequence[Image]


@dataclasses.dataclass(frozen=True)
class Indexed:
    """Names by index. Of the `size` indices, those of missing images have no name."""

    names: dict[int, str]
    size: int

    def at(self, indices: Iterable[int]) -> list[str]:
        return [self.names[index] for index in indices if index in self.names]

    def notes(self, noun: str) -> list[str]:
        missing = self.size - len(self.names)
        return [f"Missing {noun}, whose indices were kept free: {missing:,}"] if missing else []


def fit(images: Images, size: int) -> Indexed | None:
    """Indexes the images from 0 in the first way that gives `size` indices, if any does."""
    names = [image.name for image in images]
    if len(names) == size:
        return in_order(names)
    left_out = left_out_of(images) or []
    ways = in_order(names, left_out), by_number(images, left_out)
    return next((way for way in ways if way and way.size == size), None)


def fit_both(
    path: Path, queries: Images, places: Images, *, query_count: int, place_count: int
) -> tuple[Indexed, Indexed]:
    """Indexes the queries and the places of a file that says how many it has of each."""
    indexed_queries, indexed_places = fit(queries, query_count), fit(places, place_count)
    if indexed_queries and indexed_places:
        return indexed_queries, indexed_places
    cure = "pass the ground truth of these images"
    if fit(queries, place_count) and fit(places, query_count):
        cure = "it is transposed, so transpose it or swap the map and the queries"
    raise MroiError(
        f"{path} is for {query_count:,} queries and {place_count:,} places, "
        f"but there are {len(queries):,} and {len(places):,}; {cure}"
    )


def in_order(names: Sequence[str], left_out: Sequence[str] = ()) -> Indexed:
    """Traverse after traverse, each in natural order. Those left out take up their indices."""
    turn = {traverse: n for n, traverse in enumerate(dict.fromkeys(map(traverse_of, names)))}
    order = sorted([*names, *left_out], key=lambda x: (turn[traverse_of(x)], natural_key(x)))
    present = set(names)
    return Indexed({n: name for n, name in enumerate(order) if name in present}, len(order))


def by_number(images: Images, left_out: Sequence[str] = ()) -> Indexed | None:
    """One traverse by its frame numbers, so that a gap in them takes up indices."""
    numbers = numbers_of(images, left_out)
    if not numbers or len(set(numbers.values())) < len(numbers):
        return None
    indices = evenly_spaced(numbers.values())
    names = {indices[numbers[image.name]]: image.name for image in images}
    return Indexed(names, max(indices.values()) + 1)


def numbers_of(images: Images, left_out: Sequence[str] = ()) -> Mapping[str, int]:
    """The frame numbers of one traverse: from the names, or else as counted in natural order."""
    if len({traverse_of(image.name) for image in images}) > 1:
        return {}
    with contextlib.suppress(MroiError):
        return frame_numbers([*(image.name for image in images), *left_out])
    numbers = ((x.name, x.frame if isinstance(x, Place) else x.number) for x in images)
    counted = {name: number for name, number in numbers if number is not None}
    return _in_natural_order(counted, images) if len(counted) == len(images) else {}


def _in_natural_order(counted: Mapping[str, int], images: Images) -> Mapping[str, int]:
    """A route's numbers may follow the clock, of which a file of indices knows nothing."""
    names = sorted(counted, key=natural_key)
    numbers = [counted[name] for name in names]
    do_rise = numbers == sorted(numbers)
    if do_rise and all(_ends_in(name, counted[name]) for name in names):
        return counted
    folder = in_order(names, left_out_of(images) or [])
    if max(numbers) < folder.size:  # Else images are gone, and only the numbers tell which.
        return {name: index for index, name in folder.names.items()}
    return counted if do_rise else {}


def _ends_in(name: str, number: int) -> bool:
    return re.search(rf"(?<![0-9])0*{number}[^0-9]*$", Path(name).stem) is not None


def evenly_spaced(numbers: Iterable[int]) -> dict[int, int]:
    """The index of each number on the coarsest grid that holds all: 10, 20, 40 get 0, 1, 3."""
    first, *rest = sorted(numbers)
    step = math.gcd(*(number - first for number in rest)) or 1
    return {number: (number - first) // step for number in (first, *rest)}


def left_out_of(images: Images) -> list[str] | None:
    """The images in the map's folders that are not in the map. None if a folder is gone."""
    traverses = collections.defaultdict(set)
    for image in images:
        if isinstance(image, Place):
            traverses[image.traverse, image.source.folders if image.source else image.folders].add(
                image.name
            )
    left_out: list[str] = []
    for (traverse, folders), names in traverses.items():
        listed = {f"{traverse}/{file}" for folder in folders for file in _image_files(folder)}
        if not names <= listed:
            return None
        left_out += listed - names
    return left_out


def _image_files(folder: Path) -> list[str]:
    try:
        files = os.listdir(folder)
    except OSError:
        return []
    return [x for x in files if Path(x).suffix.lower() in IMAGE_SUFFIXES and not x.startswith(".")]
