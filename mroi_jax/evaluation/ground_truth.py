"""Says which places are right answers for a query."""

import bisect
import collections
import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from mroi_jax.errors import MroiError
from mroi_jax.formats.sources import traverse_of


class FrameTolerance:
    """A place is right if the number in its name is within `tolerance` of the query's."""

    def __init__(self, queries: Sequence[str], places: Sequence[str], tolerance: int) -> None:
        if tolerance < 0:
            raise MroiError(f"the tolerance must be 0 or more frames, not {tolerance}")
        self.rule = f"a place is right within ±{tolerance} of the number in the query's name"
        self._tolerance = tolerance
        self._queries = frame_numbers(queries)
        self._places = frame_numbers(places)
        self._sorted = sorted(self._places.values())
        if not any(map(self.has_right_place, queries)):
            raise MroiError(
                f"no query's number is within {tolerance} of a place's number; "
                "name the images so that the same place has the same number in both traverses"
            )

    def is_right(self, query: str, place: str) -> bool:
        return abs(self._queries[query] - self._places[place]) <= self._tolerance

    def has_right_place(self, query: str) -> bool:
        number = self._queries[query]
        first = bisect.bisect_left(self._sorted, number - self._tolerance)
        return first < len(self._sorted) and self._sorted[first] <= number + self._tolerance


def frame_numbers(names: Sequence[str]) -> dict[str, int]:
    """The number in each file name. Of several, it is the one that changes along the traverse."""
    traverses: dict[str, dict[str, list[int]]] = collections.defaultdict(dict)
    for name in names:
        numbers = [int(digits) for digits in re.findall(r"[0-9]+", PurePosixPath(name).stem)]
        if not numbers:
            raise MroiError(
                f"{name} has no frame number in its name, and --tolerance pairs frames by it; "
                "number the images"
            )
        traverses[traverse_of(name)][name] = numbers
    return {name: number for group in traverses.values() for name, number in _pick(group).items()}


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
