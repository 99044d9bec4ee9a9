"""Ground truth that lists its pairs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mroi_jax.errors import MroiError
from mroi_jax.evaluation.truth.base import GroundTruth, Verdict

MAX_PAIRS = 50_000_000


class ListedPairs(GroundTruth):
    """The right places of each query, and any ignored ones. Every other place is wrong."""

    def __init__(
        self,
        rule: str,
        right: Mapping[str, Sequence[str]],
        ignored: Mapping[str, Sequence[str]] | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        if not any(right.values()):
            raise MroiError(
                f"no query has a right place in the map ({rule}); "
                "check that the ground truth is about these images"
            )
        self.rule, self.notes = rule, notes
        self._right, self._ignored = right, ignored or {}
        self.most_ignored = max(map(len, self._ignored.values()), default=0)

    def judge(self, query: str, place: str) -> Verdict:
        if place in self._right.get(query, ()):
            return Verdict.RIGHT
        return Verdict.IGNORED if place in self._ignored.get(query, ()) else Verdict.WRONG

    def right_place(self, query: str) -> str | None:
        right = self._right.get(query)
        return right[len(right) // 2] if right else None  # Of a run of frames, the most alike.


def check_pair_count(path: Path, pairs: int) -> None:
    if pairs > MAX_PAIRS:
        raise MroiError(
            f"{path} marks more than the limit of {MAX_PAIRS:,} pairs; split the queries"
        )
