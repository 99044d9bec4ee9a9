"""Localizes queries and judges the answers as they stream in."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from mroi_jax.errors import MroiError
from mroi_jax.evaluation.copies import names_by_digest
from mroi_jax.evaluation.outcomes import RECALL_RANKS, Evaluation, Outcome
from mroi_jax.evaluation.truth.base import GroundTruth, Verdict, note_on
from mroi_jax.evaluation.truth.choosing import choose_ground_truth
from mroi_jax.extraction.describing import size_to_read
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.options import SourceOptions
from mroi_jax.mapfile.places import Place
from mroi_jax.methods.method import Method
from mroi_jax.place_map import PlaceMap
from mroi_jax.results.matches import Answers, Match
from mroi_jax.search.confidence import FALSE_ACCEPTS
from mroi_jax.search.rotations import quarter_turns
from mroi_jax.search.shortlist import shortlist_length
from mroi_jax.sources.listing import Listing, Sources
from mroi_jax.sources.reading import OnUnreadable

# A walk against its own map ignores nearly every place, and ranking them all is quadratic.
MOST_MATCHES = 400


def evaluate(
    places: PlaceMap,
    source: Sources,
    *,
    tolerance: int | None = None,
    radius: float | None = None,
    angle: float | None = None,
    ground_truth: str | os.PathLike[str] | None = None,
    sequence: bool = False,
    false_accepts: float = FALSE_ACCEPTS,
    rotations: int = 1,
    within: float | None = None,
    on_unreadable: OnUnreadable | None = None,
    progress: bool = False,
    watch: Callable[[Sequence[Frame], Answers], Answers] | None = None,
    **options: Any,
) -> Evaluation:
    """Localizes a source's images or frames, and judges the answers by one rule.

    Args:
        tolerance: A place is right if the number in its name is this close to the query's.
        radius: A place is right within this many metres. With positions, 25 is the default rule.
        angle: It must also face within this many degrees of the query. MSLS's rule has 40.
        ground_truth: A file of pairs: .csv, .npy (VPR-Bench), .npz (GThard) or .bmp (RTAB-Map).
        within: Searches only this many metres from each query's own position.
        watch: Gets the queries and the stream of their answers, and passes that stream on.
        **options: Those of `SourceOptions`, such as the queries' `positions`.
    """
    size_for = size_to_read(places.extractor, quarter_turns(rotations))
    by_position = tolerance is None and ground_truth is None
    options.setdefault("read_exif", uses_positions(places, tolerance, ground_truth))
    listing = Listing.of(source, SourceOptions(**options), size_for)
    with contextlib.closing(places.each_place(placed=by_position)) as known:
        judge = Judge(
            listing,
            known,
            tolerance=tolerance,
            radius=radius,
            angle=angle,
            ground_truth=ground_truth,
        )
    top_k = judge.matches_to_fetch(places.extractor.recipe.method, len(places), sequence=sequence)
    answers = places.query(
        listing.frames,
        top_k,
        sequence=sequence,
        false_accepts=false_accepts,
        rotations=rotations,
        within=within,
        on_unreadable=on_unreadable,
        progress=progress,
    )
    watched = watch(listing.frames, answers) if watch else answers
    return judge.evaluation(watched, top_k, len(places), within=within)


class Judge:
    """The ground truth of some queries against a map's places, and the notes that go with it.

    Args:
        rule: The keywords of `choose_ground_truth` that choose it.
    """

    def __init__(self, queries: Listing, places: Iterable[Place], **rule: Any) -> None:
        self._queries = counted = queries.frames
        if rule.get("ground_truth"):  # A file of indices counts the frames that thinning drops too.
            kept = {query.name: query for query in queries.frames}
            counted = [kept.get(frame.name, frame) for frame in queries.listed]
        wanted = names_by_digest(queries.frames)
        self._copies: dict[str, str] = {}

        def noting_copies(place: Place) -> Place:
            for name in wanted.get(place.digest, ()):
                self._copies[name] = place.name
            return place

        self.truth = choose_ground_truth(queries=counted, places=map(noting_copies, places), **rule)

    def matches_to_fetch(self, method: Method, places: int, *, sequence: bool) -> int:
        """The `top_k` to ask a map of so many places for."""
        return min(self._needed(places), shortlist_length(method) if sequence else MOST_MATCHES)

    def evaluation(
        self, answers: Answers, top_k: int, places: int, *, within: float | None = None
    ) -> Evaluation:
        """Judges the answers. A query that has none counts as unreadable."""
        result = judge_answers(answers, self.truth, copies=self._copies)
        notes = list(result.notes)
        if within is not None:
            notes.append(f"Only places within {within:g} m of a query's own position were searched")
        if top_k < self._needed(places):
            notes.append(
                f"Only {top_k} matches a query were judged, so ignored ones may hide others"
            )
        judged = {outcome.query for outcome in result.outcomes}.union(self.truth.unjudged)
        unread = [query.name for query in self._queries if query.name not in judged]
        notes += note_on("Unreadable queries, left out of every figure", unread)
        return dataclasses.replace(result, notes=notes)

    def _needed(self, places: int) -> int:
        return min(max(RECALL_RANKS) + self.truth.most_ignored, places)


def uses_positions(places: PlaceMap, tolerance: int | None, ground_truth: object) -> bool:
    """Whether the queries' positions count: for the rule, or else for the errors in metres."""
    return (tolerance is None and ground_truth is None) or places.any_position() is not None


def judge_answers(
    answers: Iterable[tuple[str, list[Match]]],
    truth: GroundTruth,
    *,
    copies: Mapping[str, str] | None = None,
) -> Evaluation:
    """Judges each named query's matches, best first. Recall@20 needs 20 that are not ignored.

    `copies` gives, for the queries that are themselves in the map, their names there.
    """
    copies = copies or {}
    outcomes, passed_over = [], []
    for query, matches in answers:
        if query not in truth.unjudged:
            outcomes.append(_outcome(query, matches, truth, copies.get(query)))
            if matches and matches[0].accepted and not outcomes[-1].accepted:
                passed_over.append(query)
    if not outcomes:
        raise MroiError("no query could be read, so there is nothing to evaluate; check the source")
    in_map = [outcome.query for outcome in outcomes if outcome.copy_in_map]
    unanswered = [outcome.query for outcome in outcomes if outcome.best is None]
    notes = [
        *truth.notes,
        *note_on("Queries that are themselves in the map", in_map),
        *note_on("Queries whose accepted match is ignored", passed_over),
        *note_on("Queries with no match, or only ignored ones, counted as misses", unanswered),
    ]
    return Evaluation(truth.rule, notes, outcomes)


def _outcome(query: str, matches: list[Match], truth: GroundTruth, copy: str | None) -> Outcome:
    verdicts = {match.place: truth.judge(query, match.place) for match in matches}
    ranked = [match for match in matches if verdicts[match.place] is not Verdict.IGNORED]
    rank = next((n for n, x in enumerate(ranked, 1) if verdicts[x.place] is Verdict.RIGHT), None)
    return Outcome(
        query,
        best=ranked[0] if ranked else None,
        second_score=ranked[1].score if len(ranked) > 1 else None,
        first_right_rank=rank,
        right_place=ranked[rank - 1].place if rank else truth.right_place(query),
        copy_in_map=copy,
        error_metres=truth.error_metres(query, ranked[0]) if ranked else None,
    )
