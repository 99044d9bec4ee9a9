"""Fits the frames that join a folder's traverse between those that it has, whose numbers stay.

A folder's route is the natural order of its names. The numbers never fall along it, and where
there was no room for another, frames share one. Names that carry no number are counted along the
folder, so their numbers shift whenever an image before them comes or goes.
"""

import bisect
import collections
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from mroi_jax.frames.names import natural_key
from mroi_jax.mapfile.places import Place
from mroi_jax.mapfile.schema import Connection, Damage


class Numbered(NamedTuple):
    name: str
    number: int


def numbered_for(database: Connection, traverse_id: int, places: Sequence[Place]) -> list[Place]:
    """New places of one traverse, with the numbers under which they join it."""
    by_name = places[0].folder is not None
    # From memory, a name such as "walk/17" is enough to have an order.
    is_ordered = not by_name and bool(places[0].traverse)
    new = [Numbered(x.name, x.frame or 0) for x in places if is_ordered or x.frame is not None]
    held = _around(database, traverse_id, new) if by_name and new else _last(database, traverse_id)
    numbers = dict(numbers_to_join(held, new, by_name=by_name))
    return [dataclasses.replace(place, frame=numbers.get(place.name)) for place in places]


def numbers_to_join(
    held: Sequence[Numbered], new: Iterable[Numbered], *, by_name: bool
) -> list[Numbered]:
    """Frames from a folder fit in by their names. Frames from memory follow those that are held."""
    if by_name:
        return list(_fitted(held, new))
    start = 1 + max((frame.number for frame in held), default=-1)
    in_order = sorted(new, key=lambda frame: frame.number)
    return [Numbered(frame.name, number) for number, frame in enumerate(in_order, start)]


def _fitted(held: Iterable[Numbered], new: Iterable[Numbered]) -> Iterator[Numbered]:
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
        yield Numbered(name, before)


def _around(database: Connection, traverse_id: int, new: Sequence[Numbered]) -> list[Numbered]:
    """The stretch of a traverse that holds the new frames' neighbours, found by bisection."""

    def first_from(number: int) -> Numbered:
        return _frames(database, traverse_id, ">= ? ORDER BY frame LIMIT 1", number)[0]

    def first_number_after(name: str) -> int:
        return bisect.bisect(
            range(last), natural_key(name), key=lambda x: natural_key(first_from(x).name)
        )

    last = max([0, *(frame.number for frame in _last(database, traverse_id))])
    names = sorted((frame.name for frame in new), key=natural_key)
    start, stop = first_number_after(names[0]), first_number_after(names[-1])
    end = first_from(stop).number if last else 0
    return _frames(database, traverse_id, "BETWEEN ? AND ?", start - 1, end)


def _last(database: Connection, traverse_id: int) -> list[Numbered]:
    """The frame with the highest number, if there is any."""
    return _frames(database, traverse_id, "NOT NULL ORDER BY frame DESC LIMIT 1")


def _frames(database: Connection, traverse_id: int, condition: str, *values: int) -> list[Numbered]:
    query = f"SELECT name, frame FROM places WHERE traverse = ? AND frame {condition}"
    found = [Numbered(*row) for row in database.execute(query, (traverse_id, *values))]
    if any((type(name), type(number)) != (str, int) for name, number in found):
        raise Damage("a place's name or frame has the wrong type")
    return found
