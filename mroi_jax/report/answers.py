"""What the report remembers of each query: its best match, and what became of it."""

import dataclasses
import enum
from collections.abc import Iterable, Iterator, Sequence

from mroi_jax.evaluation.distances import metres_between
from mroi_jax.evaluation.outcomes import Outcome
from mroi_jax.evaluation.truth.base import Verdict
from mroi_jax.frames.frame import Frame
from mroi_jax.results.matches import Match


class Fate(enum.Enum):
    """A label and a colour for each kind of answer, from the best to the worst.

    Blue against red, unlike green against red, can be told apart by nearly everyone.
    """

    ACCEPTED = "accepted", "#1f66b3"
    REJECTED = "rejected", "#e39b1b"
    RIGHT_ACCEPTED = "right, accepted", "#1f66b3"
    RIGHT_REJECTED = "right, rejected", "#7fc0ea"
    WRONG_REJECTED = "wrong, rejected", "#e39b1b"
    WRONG_ACCEPTED = "wrong, accepted", "#c4162a"

    def __init__(self, label: str, colour: str) -> None:
        self.label, self.colour = label, colour


_UNJUDGED = (Fate.ACCEPTED, Fate.REJECTED)


@dataclasses.dataclass(frozen=True, slots=True)
class Answer:
    """A query's best match.

    Attributes:
        number: The query's place among all queries, from 0.
        outcome: How it was judged, or None without ground truth.
    """

    number: int
    query: Frame
    best: Match
    outcome: Outcome | None = None

    @property
    def accepted(self) -> bool:
        return self.best.accepted

    @property
    def error_metres(self) -> float | None:
        """How far the best match lies from where the query was taken, if that is known."""
        if self.outcome:
            return self.outcome.error_metres
        return metres_between(self.query.position, self.best.position)

    @property
    def is_wrong(self) -> bool:
        return self.outcome is not None and self.outcome.verdict is Verdict.WRONG

    @property
    def missed_place(self) -> str | None:
        """The place that a wrong answer should have been, if the map has one."""
        return self.outcome.right_place if self.outcome and self.is_wrong else None

    @property
    def fate(self) -> Fate:
        if self.outcome is None:
            return Fate.ACCEPTED if self.best.accepted else Fate.REJECTED
        if self.is_wrong:
            return Fate.WRONG_ACCEPTED if self.best.accepted else Fate.WRONG_REJECTED
        return Fate.RIGHT_ACCEPTED if self.best.accepted else Fate.RIGHT_REJECTED


def judged(answers: Iterable[Answer], outcomes: Iterable[Outcome]) -> Iterator[Answer]:
    """The answers that have a verdict, each with its best match that is not ignored."""
    # Both are in the order of the queries, whose names need not be unique.
    remaining = iter(answers)
    for outcome in outcomes:
        if outcome.best is not None:
            answer = next(x for x in remaining if x.query.name == outcome.query)
            yield dataclasses.replace(answer, best=outcome.best, outcome=outcome)


def by_fate(answers: Sequence[Answer]) -> dict[Fate, list[Answer]]:
    """The answers of each fate that they could have had, the worst fate last."""
    if not answers:
        return {}
    groups: dict[Fate, list[Answer]] = {
        fate: [] for fate in Fate if (fate in _UNJUDGED) == (answers[0].fate in _UNJUDGED)
    }
    for answer in answers:
        groups[answer.fate].append(answer)
    return groups
