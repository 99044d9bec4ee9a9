"""Ground truth by the frame numbers in the names."""

import bisect
import collections
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from operator import eq

from mroi_jax.errors import MroiError
from mroi_jax.evaluation.truth.base import GroundTruth, Verdict
from mroi_jax.frames.names import split_frame_name, traverse_of

_DIGITS = re.compile(r"[0-9]+")


class FrameTolerance(GroundTruth):
    """A place is right if the number in its name is within `tolerance` of the query's."""

    def __init__(self, *, queries: Sequence[str], places: Iterable[str], tolerance: int) -> None:
        if not tolerance >= 0:
            raise MroiError(f"the tolerance is {tolerance}; pass 0 or more frames")
        self.rule = f"a place is right within ±{tolerance} of the number in the query's name"
        self._tolerance = tolerance
        self._queries = frame_numbers(queries)
        self._places = frame_numbers(_telling(places, self._queries.values(), tolerance))
        self._in_order = sorted(self._places, key=self._places.__getitem__)
        if not any(map(self.has_positive, queries)):
            raise MroiError(
                f"no query's number is within {tolerance} of a place's number; "
                "name the images so that the same place has the same number in both traverses"
            )

    def judge(self, query: str, place: str) -> Verdict:
        is_near = place in self._places and self._apart(query, place) <= self._tolerance
        return Verdict.RIGHT if is_near else Verdict.WRONG

    def right_place(self, query: str) -> str | None:
        after = bisect.bisect(self._in_order, self._queries[query], key=self._places.__getitem__)
        beside = self._in_order[max(after - 1, 0) : after + 1]
        right = [place for place in beside if self.judge(query, place) is Verdict.RIGHT]
        return min(right, key=lambda place: self._apart(query, place), default=None)

    def _apart(self, query: str, place: str) -> int:
        return abs(self._queries[query] - self._places[place])


def frame_numbers(names: Iterable[str]) -> dict[str, int]:
    """The number in each name. Of several, it is the one that changes along the traverse."""
    traverses: dict[str, dict[str, list[int]]] = collections.defaultdict(dict)
    for name in names:
        traverses[traverse_of(name)][name] = _numbers_in(name)
    return {name: number for group in traverses.values() for name, number in _pick(group).items()}


def _telling(places: Iterable[str], queries: Iterable[int], tolerance: int) -> Iterator[str]:
    """The names that may be near a query's number, and enough others for `_pick` to pick alike."""
    numbered = [*sorted(queries), math.inf]
    firsts: dict[str, list[int]] = {}
    patterns = set()
    for name in places:
        traverse, numbers = traverse_of(name), _numbers_in(name)
        pattern = traverse, len(numbers), *map(eq, numbers, firsts.setdefault(traverse, numbers))
        is_telling = pattern not in patterns
        for number in numbers:
            is_telling |= (
                numbered[bisect.bisect_left(numbered, number - tolerance)] <= number + tolerance
            )
        if is_telling:
            patterns.add(pattern)
            yield name


def _numbers_in(name: str) -> list[int]:
    if frame := split_frame_name(name):
        return [frame[1]]
    file_name = name.rpartition("/")[2]
    stem = file_name.rpartition(".")[0] or file_name
    if stem.startswith("@"):
        raise MroiError(f"{name} is named by position, not by frame; judge it with --radius")
    if numbers := list(map(int, _DIGITS.findall(stem))):
        return numbers
    raise MroiError(f"{name} has no frame number in its name to be paired by; number the images")


def _pick(traverse: dict[str, list[int]]) -> dict[str, int]:
    most = max(map(len, traverse.values()))
    changing = [
        position
        for position in range(most)
        if len({tuple(numbers[position : position + 1]) for numbers in traverse.values()}) > 1
    ]
    positions = changing or range(most)
    if len(positions) > 1 or any(len(numbers) < most for numbers in traverse.values()):
        example = max(traverse, key=lambda name: len(traverse[name]))
        raise MroiError(
            f"cannot tell which number in {example} is the frame number; "
            "rename the images so that one number changes from frame to frame"
        )
    return {name: numbers[positions[0]] for name, numbers in traverse.items()}
