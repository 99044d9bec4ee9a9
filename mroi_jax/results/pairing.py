"""Chooses the pairs of images that structure from motion should match."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from mroi_jax.frames.frame import Frame, by_traverse
from mroi_jax.results.matches import Answers


def neighbours_in_time(frames: Sequence[Frame], reach: int) -> dict[str, list[str]]:
    """For each frame of a route, the `reach` frames on each side, nearest first."""
    neighbours = {}
    for traverse in by_traverse(frame for frame in frames if frame.number is not None):
        for index, frame in enumerate(traverse):
            near = (index + sign * step for step in range(1, reach + 1) for sign in (1, -1))
            neighbours[frame.name] = [traverse[x].name for x in near if 0 <= x < len(traverse)]
    return neighbours


def image_pairs(
    answer: Callable[[int], Answers], top_k: int, neighbours: dict[str, list[str]]
) -> Iterator[tuple[str, str]]:
    """Yields each query with its `top_k` best other places, then with its neighbours.

    Neighbours do not count towards `top_k`, so that a video's list reaches its revisits.

    Args:
        answer: Gives that many matches for each query.
    """
    spare = 1 + max(map(len, neighbours.values()), default=0)
    for name, matches in answer(top_k + spare):
        near = neighbours.get(name, [])
        others = (
            match.place for match in matches if match.score > 0 and match.place not in (name, *near)
        )
        yield from ((name, other) for other in (*itertools.islice(others, top_k), *near))
