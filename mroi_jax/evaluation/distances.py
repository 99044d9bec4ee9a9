"""An answer's error: the metres from where the query was taken to the place that was named."""

import contextlib
import dataclasses
import math
import statistics
from collections.abc import Iterable
from typing import Protocol

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import Position, to_metres


class Measured(Protocol):
    """A query's best match, with its error if that is known."""

    @property
    def error_metres(self) -> float | None: ...

    @property
    def accepted(self) -> bool: ...


@dataclasses.dataclass(frozen=True)
class MedianError:
    """The median of some answers' errors, and how many those answers are."""

    metres: float
    answers: int


def metres_between(first: Position | None, second: Position | None) -> float | None:
    """None if either is unknown, or if they are in different coordinate systems."""
    if first and second:
        with contextlib.suppress(MroiError):
            return math.dist(*to_metres([first, second]))
    return None


def median_errors(answers: Iterable[Measured]) -> dict[str, MedianError]:
    """Of "all" the answers that have an error, and of the "accepted" ones, if there are any."""
    known = [(error, x.accepted) for x in answers if (error := x.error_metres) is not None]
    groups = {
        "all": [error for error, _ in known],
        "accepted": [error for error, is_accepted in known if is_accepted],
    }
    return {name: MedianError(statistics.median(x), len(x)) for name, x in groups.items() if x}
