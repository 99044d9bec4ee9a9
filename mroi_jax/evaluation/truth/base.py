"""What every kind of ground truth can say."""

import abc
import enum
import types
from collections.abc import Collection, Mapping, Sequence

from mroi_jax.evaluation.distances import metres_between
from mroi_jax.frames.coordinates import Position
from mroi_jax.results.matches import Match


class Verdict(enum.StrEnum):
    """What a place is, as an answer to a query. An ignored place takes no rank."""

    RIGHT = "right"
    WRONG = "wrong"
    IGNORED = "ignored"


class GroundTruth(abc.ABC):
    """Judges pairs of a query and a place, by their names.

    Attributes:
        rule: What counts as right, in words.
        notes: What a reader of the figures should know, such as entries that were dropped.
        unjudged: The queries of which it knows nothing. They stay out of every figure.
        most_ignored: No query has more ignored places than this.
        query_positions: Where the queries were taken, by name, as far as that is known.
    """

    rule: str
    notes: Sequence[str] = ()
    unjudged: Collection[str] = ()
    most_ignored: int = 0
    query_positions: Mapping[str, Position | None] = types.MappingProxyType({})

    @abc.abstractmethod
    def judge(self, query: str, place: str) -> Verdict:
        """Whether the place is a right answer to the query."""

    @abc.abstractmethod
    def right_place(self, query: str) -> str | None:
        """One right place in the map, or None if there is none."""

    def has_positive(self, query: str) -> bool:
        return self.right_place(query) is not None

    def error_metres(self, query: str, match: Match) -> float | None:
        """How far the match lies from where the query was taken, if both positions are known."""
        return metres_between(self.query_positions.get(query), match.position)


def note_on(what: str, examples: Collection[object]) -> list[str]:
    """A note with a count and the first example, or no note if there is none."""
    return [f"{what}: {len(examples):,}, such as {next(iter(examples))}"] if examples else []
