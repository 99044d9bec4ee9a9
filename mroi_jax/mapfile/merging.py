"""Copies the places of several maps into a new one, without describing any image again."""

import collections
import contextlib
import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import common_system
from mroi_jax.frames.names import joined_name
from mroi_jax.mapfile import entries
from mroi_jax.mapfile.drafts import check_draft_target, drafting
from mroi_jax.mapfile.folders import record_folders
from mroi_jax.mapfile.ordering import Numbered, numbers_to_join
from mroi_jax.mapfile.places import Added, Place, name_clash, removal_count
from mroi_jax.mapfile.schema import PLACES_A_CHUNK, command_digest
from mroi_jax.mapfile.store import Store
from mroi_jax.mapfile.traverses import Traverse, continued_traverse, insert_traverse


class _Source(NamedTuple):
    """A map as it was when its places were read, by id, and those places under their new names."""

    store: Store
    removals: int
    places: list[Place]
    renamed: list[Place]


class _Plan:
    """The traverses of the merged map, and where each place goes, as if they had been added.

    It follows from the sources alone, so a merge that resumes makes the same plan.
    """

    def __init__(self) -> None:
        self.traverses: dict[int, Traverse] = {}
        self.traverse_ids: dict[str, int] = {}  # By the name of the place.
        self.numbers: dict[str, int] = {}  # Of the places that get another.
        self._namesakes: dict[object, list[int]] = collections.defaultdict(list)
        self._routes: dict[int, list[Numbered]] = collections.defaultdict(list)
        self._times: dict[str, str | None] = {}  # By the name of the place.

    def take(self, places: Sequence[Place]) -> None:
        by_traverse = collections.defaultdict(list)
        for place in places:
            assert place.source is not None
            by_traverse[place.source.id].append(place)
        for _, own in sorted(by_traverse.items()):
            if new := [place for place in own if place.name not in self.traverse_ids]:
                self._extend(self._traverse_for(own), new)

    def _traverse_for(self, places: Sequence[Place]) -> Traverse:
        name, source = places[0].traverse, places[0].source
        assert source is not None
        namesakes = self._namesakes[name or source.origin]  # Single images go by folder alone.
        shared = collections.Counter(self.traverse_ids.get(place.name, 0) for place in places)
        held = [self.traverses[traverse_id] for traverse_id in namesakes]
        if found := continued_traverse(held, source.origin, source.folders, shared):
            return dataclasses.replace(found, folders=(*found.folders, *source.folders))
        namesakes.append(len(self.traverses) + 1)
        return Traverse(namesakes[-1], name, source.origin, 0, source.folders)

    def _extend(self, traverse: Traverse, places: Sequence[Place]) -> None:
        self.traverses[traverse.id] = dataclasses.replace(
            traverse, places=traverse.places + len(places)
        )
        self.traverse_ids.update((place.name, traverse.id) for place in places)
        self._times.update((place.name, place.time) for place in places)
        frames = [Numbered(x.name, x.frame) for x in places if x.frame is not None]
        if route := self._routes[traverse.id]:
            frames = numbers_to_join(
                route, frames, by_name=bool(traverse.origin), times=self._times
            )
            self.numbers.update(frames)
        route += frames


def merge_maps(
    path: str | os.PathLike[str],
    maps: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    prefixes: Sequence[str] = (),
    without_paths: bool = False,
    overwrite: bool = False,
    progress: bool = False,
) -> Added:
    """Makes a map of all the places in `maps`, or resumes an interrupted merge of the same ones.

    A place that is in several is taken from the first. `prefixes` start the names of the last
    maps, one each. `without_paths` leaves out where the images and the weights lie, for a map that
    is to be shared. With `overwrite`, `path` may be one of `maps`.
    """
    path = Path(path)
    maps = [maps] if isinstance(maps, str | os.PathLike) else maps
    prefixes = [prefixes] if isinstance(prefixes, str) else prefixes
    if len(maps) < max(len(prefixes), 1):
        raise MroiError("name at least one map to merge, and at most one --prefix for each")
    prefixes = [""] * (len(maps) - len(prefixes)) + list(prefixes)
    with contextlib.ExitStack() as opened:
        stores = [opened.enter_context(contextlib.closing(Store(Path(x)))) for x in maps]
        _check_alike(stores)
        sources = list(map(_read, stores, prefixes))
        plan = _plan(sources)
        renamed = [place for source in sources for place in source.renamed]
        command = command_digest([without_paths, *plan.traverses.values(), *renamed])
        check_draft_target(
            path, command, overwrite=overwrite, extender=f"merge {path} {path} MAP --overwrite"
        )

        def fits(draft: Store) -> bool:
            return draft.command() == command and draft.count() <= len(plan.traverse_ids)

        def last_check() -> None:
            for source in sources:
                if source.store.path.resolve() == path.resolve():
                    _require_unchanged(path, source.places)

        header = stores[0].header.without_paths() if without_paths else stores[0].header
        hidden = None if progress else True
        with (
            drafting(
                path, header, command, fits, overwrite=overwrite, last_check=last_check
            ) as draft,
            tqdm(total=len(renamed), unit=" places", disable=hidden, delay=1) as bar,
        ):
            with draft.transaction(write=True) as database:
                for traverse in plan.traverses.values():
                    insert_traverse(database, traverse.id, traverse.name, traverse.origin)
                    record_folders(database, traverse.id, () if without_paths else traverse.folders)
            added = sum(_copy(source, plan, draft, bar) for source in sources)
            opened.close()  # One of them may be about to be replaced.
    return Added(added, skipped=len(renamed) - added)


def _check_alike(stores: Sequence[Store]) -> None:
    first = stores[0]
    for store in stores:
        store.require_finished()
        if differences := first.header.differences(store.header):
            raise MroiError(
                f"{first.path} and {store.path} differ in {', '.join(differences[:3])}, so their "
                "codes cannot be compared; `mroi add` the images of one to the other"
            )
    common_system(store.any_position() for store in stores)


def _read(store: Store, prefix: str) -> _Source:
    removals, places = store.removals(), store.places()
    renamed = places
    if prefix:
        renamed = [dataclasses.replace(x, name=joined_name(prefix, x.name)) for x in places]
    return _Source(store, removals, places, renamed)


def _plan(sources: Sequence[_Source]) -> _Plan:
    """A name that stands for two different images raises here, before any file is made."""
    plan = _Plan()
    digests: dict[str, bytes] = {}
    for source in sources:
        for place in source.renamed:
            if digests.setdefault(place.name, place.digest) != place.digest:
                raise name_clash(place.name, f"put {source.store.path} last and pass --prefix NAME")
        plan.take(source.renamed)
    return plan


def _require_unchanged(path: Path, places: list[Place]) -> None:
    with contextlib.closing(Store(path)) as store:
        if store.places() != places:
            raise MroiError(f"{path} was edited meanwhile, so it was kept; run this again")


def _copy(source: _Source, plan: _Plan, draft: Store, bar: tqdm) -> int:
    """Copies the places that were listed, but not those that were added to the source since."""
    added = 0
    for number, start in enumerate(range(0, len(source.places), PLACES_A_CHUNK)):
        span = slice(start, start + PLACES_A_CHUNK)
        places = [
            dataclasses.replace(x, frame=plan.numbers[x.name]) if x.name in plan.numbers else x
            for x in source.renamed[span]
        ]
        if len(draft.digests(place.name for place in places)) < len(places):
            with source.store.transaction() as database:
                if removal_count(database) != source.removals:
                    raise MroiError(
                        f"{source.store.path} lost places meanwhile; merge again with --overwrite"
                    )
                read = entries.entries_of(database, draft.method, number, source.places[span])
            copies = [entry._replace(place=x) for entry, x in zip(read, places, strict=True)]
            added += draft.append_copies(copies, plan.traverse_ids)
        bar.update(len(places))
    return added
