"""Adds frames to a map."""

import collections
import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np

from mroi_jax.distributed import Job
from mroi_jax.errors import UnreadableImageError
from mroi_jax.extraction.batching import joined
from mroi_jax.extraction.describing import (
    Described,
    describe_frames,
    require_all_suitable,
    require_same_work,
)
from mroi_jax.extraction.extractor import Extractor
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.names import traverse_of
from mroi_jax.frames.options import SourceOptions
from mroi_jax.mapfile.places import Added, Place, name_clash
from mroi_jax.mapfile.store import Store
from mroi_jax.methods.features import Features
from mroi_jax.sources.listing import Listing, Sources, frame_groups, open_sources, prefixed
from mroi_jax.sources.reading import OnUnreadable

_PLACES_A_COMMIT = 64  # Each commit waits for the disk.

DigestOf = Callable[[Frame], bytes]  # `Frame.digest`, or a function that remembers its results.


@dataclasses.dataclass(frozen=True)
class Adder:
    """Adds frames and commits as it goes, so a repeat after an interruption does only the rest.

    Attributes:
        store: None in those processes of a job that only help to describe.
        move_known: Whether places that are in the map already are placed anew: each takes its
            frame's position and heading, or loses its own if the frame has none.
    """

    store: Store | None
    extractor: Extractor
    job: Job
    move_known: bool
    on_unreadable: OnUnreadable | None
    progress: bool
    digest_of: DigestOf = Frame.digest

    def add_sources(self, sources: Sources, prefix: str, options: SourceOptions) -> Added:
        size_for = self.extractor.recipe.size_for
        if not self.move_known:
            return self.add(open_sources(sources, prefix, options, size_for))
        listing = Listing.of(sources, options, size_for)
        total = self.add(list(prefixed(prefix, listing.frames)))
        if self.store is None:
            return total
        # New positions change which frames thinning keeps, but the map may hold the others too.
        kept = {(frame.traverse, frame.name) for frame in listing.frames}
        others = (x for x in listing.placed if (x.traverse, x.name) not in kept)
        return total + place_anew(self.store, in_map(self.store, list(prefixed(prefix, others))))

    def add(self, frames: Sequence[Frame] | Iterator[Frame]) -> Added:
        total = Added(0, 0)
        for group in frame_groups(frames, _PLACES_A_COMMIT, self.extractor.recipe.size_for):
            require_all_suitable(self.extractor.recipe, group)
            require_same_work(self.job, self.extractor, group)
            total += self._help(group) if self.store is None else self._write(self.store, group)
        return total

    def _write(self, store: Store, frames: Sequence[Frame]) -> Added:
        store.check_coordinates(frame.position for frame in frames)
        known = store.digests(frame.name for frame in frames)
        new, skipped = new_frames(frames, known, self.digest_of)
        wanted = set(new)
        self.job.from_leader("".join("+" if frame in wanted else "-" for frame in frames))
        repeated = [frame for frame in frames if frame.name in known]
        total = Added(0, skipped) + place_anew(store, repeated if self.move_known else [])
        _assign_traverses(store, repeated, new)

        waiting: list[Described] = []
        for batch in describe_frames(
            self.extractor, new, self.job, on_unreadable=self.on_unreadable, progress=self.progress
        ):
            # Staying only one batch ahead of the device keeps the progress bar honest.
            jax.block_until_ready([x.features for x in waiting[-1:]])
            waiting.append(batch)
            if sum(len(x.frames) for x in waiting) >= _PLACES_A_COMMIT:
                total += commit_batches(store, waiting)
                waiting = []
        if waiting:
            total += commit_batches(store, waiting)
        return Added(*self.job.from_leader(dataclasses.astuple(total)))

    def _help(self, frames: Sequence[Frame]) -> Added:
        """Describes a share of what the leader adds. That one reports unreadable files."""
        new = [x for x, mark in zip(frames, self.job.from_leader(), strict=True) if mark == "+"]
        for _ in describe_frames(self.extractor, new, self.job, on_unreadable=lambda _: None):
            pass
        return Added(*self.job.from_leader())


def asks_to_place(options: SourceOptions) -> bool:
    """Whether any option says where positions come from, or how a track is followed."""
    return any((options.positions, options.position_topic, options.clock_offset, options.max_gap))


def place_anew(store: Store, frames: Sequence[Frame]) -> Added:
    """Gives known places the positions and headings of their frames, or takes theirs away."""

    def move(some: list[Frame]) -> int:
        positions, headings = {x.name: x.position for x in some}, {x.name: x.heading for x in some}
        return store.move(positions, headings) if some else 0

    moved = move([frame for frame in frames if frame.position])
    return Added(0, 0, moved, unplaced=move([frame for frame in frames if not frame.position]))


def in_map(store: Store, frames: Sequence[Frame]) -> list[Frame]:
    """The frames that the map holds under their own names. No other frame's file is read."""
    known, found = store.digests(frame.name for frame in frames), []
    for frame in frames:
        with contextlib.suppress(UnreadableImageError):  # It is reported if it is decoded.
            if frame.name in known and frame.digest() == known[frame.name]:
                found.append(frame)
    return found


def new_frames(
    frames: Sequence[Frame], known: dict[str, bytes], digest_of: DigestOf
) -> tuple[list[Frame], int]:
    """Returns the frames still to add, and the number that repeat a place or an earlier frame.

    A name that stands for two different images raises here, before any long work.
    """
    digests = dict(known)
    uses = collections.Counter(frame.name for frame in frames)
    new = []
    for frame in frames:
        digest = None
        if frame.name in digests or uses[frame.name] > 1:
            with contextlib.suppress(UnreadableImageError):  # It is reported when it is decoded.
                digest = digest_of(frame)
        if digest is None or frame.name not in digests:
            new.append(frame)
        if digest is not None and digests.setdefault(frame.name, digest) != digest:
            raise name_clash(frame.name)
    return new, len(frames) - len(new)


def _assign_traverses(store: Store, repeated: Sequence[Frame], new: Sequence[Frame]) -> None:
    """Joins a moved or copied folder to its traverse, known by the frames that both have."""
    names = collections.defaultdict(list)
    for frame in repeated:
        names[traverse_of(frame.name), frame.folder].append(frame.name)
    growing = {(traverse_of(frame.name), frame.folder) for frame in new} if names else set()
    if known_names := {key: x for key, x in names.items() if key in growing and all(key)}:
        store.assign_traverses(known_names)


def commit_batches(store: Store, batches: Sequence[Described]) -> Added:
    """Appends described frames to a map, in one transaction."""
    places = [
        Place(
            x.name,
            digest,
            x.folder,
            x.number,
            str(x.time) if x.time else time,
            x.position,
            x.heading,
        )
        for batch in batches
        for x, digest, time in zip(batch.frames, batch.digests, batch.times, strict=True)
    ]
    features = [jax.device_get(batch.features)[: len(batch.frames)] for batch in batches]
    together = joined(features)
    return Added(store.append(places, together), 0, blank=count_blank(together))


def count_blank(features: Features) -> int:
    return int((~np.asarray(features.mask).any(axis=1)).sum())
