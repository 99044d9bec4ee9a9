"""Builds a map from sources."""

import contextlib
import dataclasses
import functools
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mroi_jax.adding import Adder, new_frames, place_anew
from mroi_jax.distributed import Job
from mroi_jax.errors import MroiError, UnreadableImageError
from mroi_jax.extraction.describing import on_devices, require_all_suitable
from mroi_jax.extraction.extractor import Extractor, check_extractor
from mroi_jax.extraction.given import extractor_for_frames
from mroi_jax.extraction.loading import choose_recipe, load_extractor
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.options import SourceOptions
from mroi_jax.mapfile.drafts import check_draft_target, drafting
from mroi_jax.mapfile.header import Header
from mroi_jax.mapfile.places import Added
from mroi_jax.mapfile.schema import bytes_a_place, checksum, command_digest
from mroi_jax.mapfile.store import Store
from mroi_jax.networks.network import Network
from mroi_jax.sources.listing import Sources, open_sources
from mroi_jax.sources.reading import OnUnreadable


def build_map(
    path: str | os.PathLike[str],
    sources: Sources,
    recipe: str | Recipe = "default",
    *,
    extractor: Extractor | None = None,
    network: str | Network | None = None,
    weights: str | os.PathLike[str] | None = None,
    bing_model: str | os.PathLike[str] | None = None,
    scene_classifier: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    devices: Sequence[Any] | None = None,
    on_unreadable: OnUnreadable | None = None,
    on_estimate: Callable[[int, int], object] | None = None,
    progress: bool = False,
    **options: Any,
) -> Added:
    """Makes a map of images, videos, folders or frames, or resumes an interrupted build of them.

    The map is marked unfinished until the end.

    Args:
        extractor: In place of a recipe and its weights.
        network: In place of the recipe's, as in `load_extractor`.
        overwrite: Builds beside the old map, as `PATH.partial`, and replaces it only at the end.
        devices: They share the work. Each of their processes makes this call, and the first writes.
        on_estimate: Before the work, it gets the number of places and about how many bytes the map
            will take. It is not called for a stream, whose length is unknown.
        **options: Those of `SourceOptions`. Frames with `descriptors` need no recipe.
    """
    path, job = Path(path), Job.on(devices)
    names_a_recipe = recipe != "default" or network or weights or bing_model or scene_classifier
    if extractor is not None:
        check_extractor(extractor)
        if names_a_recipe:
            raise MroiError("an extractor brings its own recipe and weights; leave those out")
    chosen = extractor.recipe if extractor else choose_recipe(recipe, weights, network=network)
    frames = open_sources(sources, "", SourceOptions(**options), chosen.size_for)
    first = frames if isinstance(frames, list) else list(itertools.islice(frames, 1))
    if extractor is None and not names_a_recipe:
        extractor = extractor_for_frames(first)
    require_all_suitable(extractor.recipe if extractor else chosen, first)
    frames = frames if isinstance(frames, list) else itertools.chain(first, frames)
    work = _Listed(frames) if isinstance(frames, list) else _Stream(frames, job, overwrite)
    if job.leads:
        check_draft_target(path, work.command, overwrite=overwrite)
    extractor = extractor or load_extractor(
        recipe,
        network=network,
        weights=weights,
        bing_model=bing_model,
        scene_classifier=scene_classifier,
    )
    extractor, job = on_devices(extractor, job)
    adder = functools.partial(
        Adder,
        extractor=extractor,
        job=job,
        move_known=True,
        on_unreadable=on_unreadable,
        progress=progress,
        digest_of=work.digest_of,
    )
    if not job.leads:
        return adder(None).add(work.frames)
    with drafting(
        path, Header.of(extractor), work.command, work.fits, overwrite=overwrite
    ) as store:
        if on_estimate and isinstance(work, _Listed):
            to_come = (work.places - store.count()) * bytes_a_place(store.method)
            on_estimate(work.places, store.path.stat().st_size + to_come)
        resumed = Added(0, len(work.passed)) + place_anew(store, work.passed)
        result = adder(store).add(work.frames) + resumed
        if not store.count():
            store.close()
            store.path.unlink()
            raise MroiError(
                "none of the images could be read, so no map was made; check the sources"
            )
    return result


class _Listed:
    """Frames that are all known before the work starts."""

    passed: Sequence[Frame] = ()

    def __init__(self, frames: list[Frame]) -> None:
        self.frames, self.digest_of = frames, functools.cache(Frame.digest)
        # This also refuses clashing names, before any file is made.
        self.places = len(new_frames(frames, {}, self.digest_of)[0])
        vectors = [checksum(np.asarray(x.vector).tobytes()) for x in frames if x.vector is not None]
        names = ((x.path or x.folder or Path(), x.name, x.position) for x in frames)
        self.command = command_digest(itertools.chain(names, vectors))
        self._has_descriptors = bool(vectors)

    def fits(self, store: Store) -> bool:
        """Whether a map that was begun holds only these frames."""
        if self._has_descriptors and store.command() != self.command:
            return False  # The images' digests would not show that their descriptors changed.
        known = store.digests(frame.name for frame in self.frames)
        new_frames(self.frames, known, self.digest_of)  # Raises if an image has changed since.
        return len(known) == store.count()


class _Stream:
    """Frames that can be read only once.

    Attributes:
        passed: Those that were read to resume a map and were found in it, without their pixels.
    """

    def __init__(self, frames: Iterator[Frame], job: Job, overwrite: bool) -> None:
        self.frames, self.digest_of = frames, Frame.digest
        self.passed: list[Frame] = []
        self.command = os.urandom(32)  # No finished map can be known to hold all of a stream.
        # Looking uses frames up, which a new start or another process would then lack.
        self._may_resume = not overwrite and not job.has_several_processes

    def fits(self, store: Store) -> bool:
        """Whether the stream starts with just the places of a map that was begun."""
        if not self._may_resume:
            return False
        waiting = {place.name: place.digest for place in store.each_place(with_positions=False)}
        while waiting:
            if (frame := next(self.frames, None)) is None:
                return False
            with contextlib.suppress(UnreadableImageError):  # It was left out the first time too.
                digest = frame.digest()
                if store.digests([frame.name]).get(frame.name) != digest:
                    return False
                waiting.pop(frame.name, None)
                self.passed.append(dataclasses.replace(frame, pixels=""))
        return True
