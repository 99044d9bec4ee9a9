"""`reporting`: query or evaluate as usual, and get a page about it."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mroi_jax.atomic import replacing
from mroi_jax.errors import MroiError
from mroi_jax.evaluation.judging import evaluate
from mroi_jax.evaluation.outcomes import Evaluation
from mroi_jax.extraction.describing import size_to_read
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.options import SourceOptions
from mroi_jax.place_map import PlaceMap
from mroi_jax.report.page import render
from mroi_jax.report.run import Run
from mroi_jax.report.similarity import MATCHES_SHOWN
from mroi_jax.results.matches import Answers, Match
from mroi_jax.search.rotations import quarter_turns
from mroi_jax.sources.listing import Sources, list_frames

_SOURCE_OPTIONS = {field.name for field in dataclasses.fields(SourceOptions)}


class Report:
    """Makes one run of queries, and remembers what its page needs. Get one from `reporting`."""

    def __init__(self, places: PlaceMap) -> None:
        self._places = places
        self._run: Run | None = None

    def query(
        self, sources: Sources, top_k: int = 1, **options: Any
    ) -> Iterator[tuple[str, list[Match]]]:
        """Runs `PlaceMap.query`. The page shows the answers that the caller has consumed."""
        options.setdefault("read_exif", self._places.any_position() is not None)  # For the errors.
        listing = {name: options.pop(name) for name in _SOURCE_OPTIONS & set(options)}
        recipe = self._places.extractor.recipe
        size = size_to_read(self._places.extractor, quarter_turns(options.get("rotations", 1)))
        queries = list_frames(sources, options=SourceOptions(**listing), size=size)
        # To ask for more than a short shortlist would lengthen it, and might change the answers.
        for_free = min(MATCHES_SHOWN, recipe.method.candidate_count)
        asked = for_free if 0 < top_k < for_free else top_k
        answers = self._watch(queries, self._places.query(queries, asked, **options))
        return ((name, matches[:top_k]) for name, matches in answers)

    def evaluate(self, source: Sources, **options: Any) -> Evaluation:
        """Runs `mroi.evaluate`, and keeps the answers and their verdicts for the page."""
        result = evaluate(self._places, source, watch=self._watch, **options)
        assert self._run is not None
        self._run.judge(result)
        return result

    def _watch(self, queries: Sequence[Frame], answers: Answers) -> Answers:
        if self._run is not None:
            raise MroiError("a report shows one run of queries; start another for the next")
        self._run = Run(queries, self._places.places(by_traverse=True))
        return self._run.record(answers)

    def _page(self, settings: Mapping[str, object]) -> str:
        if self._run is None or not self._run.similarity.most_matches:
            raise MroiError(
                "the report has no answers to show; call its `evaluate`, or loop over its `query`"
            )
        return render(self._run, self._places.extractor, settings)


@contextlib.contextmanager
def reporting(
    places: PlaceMap, path: str | os.PathLike[str], settings: Mapping[str, object] | None = None
) -> Iterator[Report]:
    """Checks `path` at once, and writes the page there when the block ends without an error.

    `settings` are listed on the page, as text.
    """
    _check_target(Path(path))
    report = Report(places)
    with replacing(Path(path)) as draft:
        yield report
        # A path that is not UTF-8 comes with surrogates.
        draft.write_text(report._page(settings or {}), "utf-8", errors="backslashreplace")


def _check_target(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise MroiError(f"the report {path} would not open as a page; end its name with .html")
    # Going by content also protects a map or an image behind a link or a misleading name.
    if path.exists() and not (path.is_file() and _is_page_or_empty(path)):
        raise MroiError(f"{path} exists and is not an HTML page; name a new file for the report")


def _is_page_or_empty(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(64).lstrip().lower()
    return not start or start.startswith((b"<!doctype html", b"<html"))
