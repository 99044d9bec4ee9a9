"""Fits the frames that join a folder's traverse between those that it has, whose numbers stay.

A folder's route is the natural order of its names. The numbers never fall along it, and where
there was no room for another, frames share one. Names that carry no number are counted along the
folder, so their numbers shift whenever an image before them comes or goes.
"""

import bisect
import collections
import dataclasses
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mroi_jax.formats.sources import natural_key
from mroi_jax.mapping import rows
from mroi_jax.mapping.layout import Damage
from mroi_jax.mapping.rows import Place

Traverse = tuple[str, Path | None]


class Frame(NamedTuple):
    name: str
    number: int


def numbered_for(database: sqlite3.Connection, places: Sequence[Place]) -> list[Place]:
    """The places, with the numbers under which they join this map."""
    numbers: dict[str, int] = {}
    for traverse, frames in _by_traverse(places).items():
        if (traverse_id := rows.find_traverse(database, *traverse)) is not None:
            # Another writer may have been quicker.
            new = [frame for frame in frames if rows.digest(database, frame.name) is None]
            numbers.update(_fitted(_around(database, traverse_id, frames), new))
    return [dataclasses.replace(x, frame=numbers.get(x.name, x.frame)) for x in places]


def follow_folder(database: sqlite3.Connection, folder: Path, known: Iterable[str]) -> None:
    """Points a traverse at a new folder, if that holds most of its places: those named `known`.

    The new images of a folder that was moved or copied would else make a route of their own.
    """
    query = "SELECT traverse FROM places WHERE name = ?"
    shared = collections.Counter(x for name in known for (x,) in database.execute(query, (name,)))
    query = "UPDATE OR IGNORE traverses SET folder = ? WHERE id = ? AND places < 2 * ?"
    database.executemany(query, [(os.fsencode(folder), *counted) for counted in shared.items()])


def join_routes(maps: Sequence[list[Place]]) -> None:
    """Changes each map's places so that they continue the traverses of the maps before it.

    A traverse follows its folder as in `follow_folder`, since only that holds the new images.
    """
    routes: dict[Traverse, list[Frame]] = {}
    homes: dict[str, Traverse] = {}
    numbers: dict[str, int] = {}
    for places in maps:
        for traverse, frames in _by_traverse(places).items():
            if not (new := [frame for frame in frames if frame.name not in homes]):
                continue
            if traverse not in routes:
                shared = collections.Counter(homes[x.name] for x in frames if x.name in homes)
                old = next((x for x, count in shared.items() if len(routes[x]) < 2 * count), None)
                routes[traverse] = routes.pop(old) if old else []
                homes.update((frame.name, traverse) for frame in routes[traverse])
            if route := routes[traverse]:
                new = list(_fitted(route, new) if traverse[1] else _appended(route, new))
                numbers.update(new)
            route += new
            homes.update((frame.name, traverse) for frame in new)

    def joined(place: Place) -> Place:
        folder = homes[place.name][1] if place.name in homes else place.folder
        if place.name not in numbers and folder == place.folder:
            return place
        return dataclasses.replace(place, frame=numbers.get(place.name, place.frame), folder=folder)

    for places in maps:
        places[:] = map(joined, places)


def _by_traverse(places: Iterable[Place]) -> dict[Traverse, list[Frame]]:
    """Of the places that have an order."""
    traverses = collections.defaultdict(list)
    for place in places:
        if place.frame is not None:
            traverses[place.traverse, place.folder].append(Frame(place.name, place.frame))
    return traverses


def _fitted(held: Iterable[Frame], new: Iterable[Frame]) -> Iterator[Frame]:
    """The new frames, each with the nearest number to its own that keeps the traverse in order."""
    ahead = collections.deque(sorted(held, key=lambda frame: natural_key(frame.name)))
    before = -1
    for name, own in sorted(new, key=lambda frame: natural_key(frame.name)):
        while ahead and natural_key(ahead[0].name) < natural_key(name):
            before = ahead.popleft().number
        number = max(own, before + 1)
        if ahead:
            number = min(number, ahead[0].number - 1)
        before = max(number, before, 0)
        yield Frame(name, before)


def _appended(held: Iterable[Frame], new: Iterable[Frame]) -> Iterator[Frame]:
    """Frames from memory are numbered as they come, whatever their names."""
    start = 1 + max(frame.number for frame in held)
    for number, frame in enumerate(sorted(new, key=lambda frame: frame.number), start):
        yield Frame(frame.name, number)


def _around(database: sqlite3.Connection, traverse_id: int, new: Sequence[Frame]) -> list[Frame]:
    """The stretch of a traverse that holds the new frames' neighbours, found by bisection."""

    def frames(condition: str, *values: int) -> list[Frame]:
        query = f"SELECT name, frame FROM places WHERE traverse = ? AND frame {condition}"
        found = [Frame(*row) for row in database.execute(query, (traverse_id, *values))]
        if any((type(name), type(number)) != (str, int) for name, number in found):
            raise Damage("a place's name or frame has the wrong type")
        return found

    def first_from(number: int) -> Frame:
        return frames(">= ? ORDER BY frame LIMIT 1", number)[0]

    def first_number_after(name: str) -> int:
        return bisect.bisect(
            range(last), natural_key(name), key=lambda x: natural_key(first_from(x).name)
        )

    last = max([0, *(x.number for x in frames("NOT NULL ORDER BY frame DESC LIMIT 1"))])
    names = sorted((frame.name for frame in new), key=natural_key)
    start, stop = first_number_after(names[0]), first_number_after(names[-1])
    return frames("BETWEEN ? AND ?", start - 1, first_from(stop).number if last else 0)
