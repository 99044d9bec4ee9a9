"""What a comparison found."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

from mroi_jax.evaluation.outcomes import Evaluation
from mroi_jax.evaluation.paired import PairedTest, paired_test


@dataclasses.dataclass(frozen=True)
class MethodResult:
    """One method's answers and costs.

    Attributes:
        evaluation: As from `evaluate`.
        bytes_a_place: About what each place adds to a map file.
        seconds_a_query: To read, describe and search one query of a batch. None if not timed.
        is_search_only: Whether its descriptors were given, so that the time leaves out its model.
        reused_frames: How many frames' features came from the cache.
        settings: Its recipe, and which weights or descriptors it had.
    """

    evaluation: Evaluation
    bytes_a_place: int
    seconds_a_query: float | None
    is_search_only: bool
    reused_frames: int
    settings: Mapping[str, Any] = dataclasses.field(repr=False)

    @property
    def is_right(self) -> list[bool]:
        """For each query, whether its best match is."""
        return [outcome.first_right_rank == 1 for outcome in self.evaluation.outcomes]


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Several methods on the same places and queries.

    Attributes:
        methods: By name, in the order given.
        places: How many the map has.
        settings: The sources and the ground truth, the device and the versions.
    """

    methods: Mapping[str, MethodResult]
    places: int
    settings: Mapping[str, Any] = dataclasses.field(repr=False)

    @property
    def baseline(self) -> MethodResult:
        """The first method."""
        return next(iter(self.methods.values()))

    @functools.cached_property
    def tests(self) -> dict[str, PairedTest]:
        """Each later method's Recall@1 against the first's."""
        later = list(self.methods.items())[1:]
        return {name: paired_test(x.is_right, self.baseline.is_right) for name, x in later}

    @property
    def differing_queries(self) -> list[int]:
        """The indices of the outcomes that some methods get right and others wrong."""
        by_query = zip(*(method.is_right for method in self.methods.values()), strict=True)
        return [index for index, verdicts in enumerate(by_query) if len(set(verdicts)) > 1]
