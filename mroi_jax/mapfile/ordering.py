"""Fits the frames that join a folder's traverse between those that it has, whose numbers stay.

A new traverse takes the order of `route_order`: by time, or else by name. A stored one keeps the
order that it has, so if that is not by time, new frames fit in by name. The numbers never fall
along a route, and where there was no room for another, frames share one. Names that carry no
number are counted along the folder, so their numbers shift whenever an image before them comes
or goes.
"""

import bisect
import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from mroi_jax.frames.names import natural_key
from mroi_jax.frames.order import route_order
from mroi_jax.mapfile.places import Place
from mroi_jax.mapfile.schema import Connection, Damage

_LAST_FRAMES = 32  # With the first one, enough to show in which order a traverse is.


class Numbered(NamedTuple):
    name: str
    number: int


class Timed(NamedTuple):
    name: str
    number: int
    time: str | None


def numbered_for(database: Connection, traverse_id: int, places: Sequence[Place]) -> list[Place]:
    """New places of one traverse, with the numbers under which they join it."""
    from_folder = places[0].folder is not None
    # From memory, a name such as "walk/17" is enough to have an order.
    is_ordered = not from_folder and bool(places[0].traverse)
    new = [Timed(x.name, x.frame or 0, x.time) for x in places if is_ordered or x.frame is not None]
    if from_folder and new:
        numbers = dict(_fitted(new, _route_around(database, traverse_id, new)))
    else:
        numbers = dict(_following(_last(database, traverse_id), new))
    return [dataclasses.replace(place, frame=numbers.get(place.name)) for place in places]


def numbers_to_join(
    held: Sequence[Numbered],
    new: Sequence[Numbered],
    *,
    by_name: bool,
    times: Mapping[str, str | None],
) -> list[Numbered]:
    """Frames from a folder fit in along its route. Frames from memory follow those held."""
    stored, joining = ([Timed(*x, times.get(x.name)) for x in frames] for frames in (held, new))
    if not by_name:
        return _following(stored, joining)
    return list(_fitted(joining, _in_route_order(stored, joining) or _by_name(stored + joining)))


def along_route(stretch: Sequence[Timed]) -> list[Timed]:
    """Orders stored frames. Those that share a number follow time if the others do, else names."""
    return _in_route_order(stretch, []) or sorted(_by_name(stretch), key=lambda x: x.number)


def _following(held: Iterable[Timed], new: Iterable[Timed]) -> list[Numbered]:
    start = 1 + max((frame.number for frame in held), default=-1)
    in_order = sorted(new, key=lambda frame: frame.number)
    return [Numbered(frame.name, number) for number, frame in enumerate(in_order, start)]


def _fitted(new: Iterable[Timed], route: Sequence[Timed]) -> Iterator[Numbered]:
    """The new frames of a route, each with the nearest number to its own that keeps the order."""
    new = set(new)
    ahead = collections.deque(frame for frame in route if frame not in new)
    before = -1
    for frame in route:
        if frame not in new:
            before = ahead.popleft().number
            continue
        number = max(frame.number, before + 1)
        if ahead:
            number = min(number, ahead[0].number - 1)
        before = max(number, before, 0)
        yield Numbered(frame.name, before)


def _route_around(database: Connection, traverse_id: int, new: list[Timed]) -> list[Timed]:
    """The new frames in order, among enough of the stored ones to number them.

    Each commit asks, so the whole traverse is read only where time and names disagree.
    """
    # If they were listed against their own times, some other image of the folder has none.
    if new == _by_name(new) != _ordered(new):
        return _by_name([*_around(database, traverse_id, new), *new])
    first = _frames(database, traverse_id, "NOT NULL ORDER BY frame LIMIT 1")
    ends = list({*first, *_last(database, traverse_id, _LAST_FRAMES)})
    route = _in_route_order(ends, new)
    if route and set(route[: len(ends)]) == set(ends):
        return route
    by_name = _by_name([*_around(database, traverse_id, new), *new])
    if route is None or by_name == _ordered(by_name):
        return by_name
    return _in_route_order(_frames(database, traverse_id, "NOT NULL"), new) or by_name


def _in_route_order(held: Sequence[Timed], new: Sequence[Timed]) -> list[Timed] | None:
    """All the frames as a new traverse would have them, or None if the held ones are not so."""
    route, stored = _ordered([*held, *new]), set(held)
    numbers = (frame.number for frame in route if frame in stored)
    return route if all(a <= b for a, b in itertools.pairwise(numbers)) else None


def _ordered(frames: Iterable[Timed]) -> list[Timed]:
    named = {frame.name: frame for frame in frames}
    return [named[name] for name in route_order({name: x.time for name, x in named.items()})]


def _by_name(frames: Iterable[Timed]) -> list[Timed]:
    return sorted(frames, key=lambda frame: natural_key(frame.name))


def _around(database: Connection, traverse_id: int, new: Sequence[Timed]) -> list[Timed]:
    """The stretch of a traverse that holds the new frames' neighbours, by bisecting its names."""

    def first_from(number: int) -> Timed:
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


def _last(database: Connection, traverse_id: int, count: int = 1) -> list[Timed]:
    """The frames with the highest numbers."""
    return _frames(database, traverse_id, "NOT NULL ORDER BY frame DESC LIMIT ?", count)


def _frames(database: Connection, traverse_id: int, condition: str, *values: int) -> list[Timed]:
    query = f"""SELECT name, frame, CAST(time AS TEXT) FROM places
        WHERE traverse = ? AND frame {condition}"""
    found = [Timed(*row) for row in database.execute(query, (traverse_id, *values))]
    if any((type(name), type(number)) != (str, int) for name, number, _ in found):
        raise Damage("a place's name or frame has the wrong type")
    return found
