"""Copies the places of several maps into a new one, without describing any image again."""

import contextlib
import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from mroi_jax.errors import MroiError
from mroi_jax.formats.positions import common_frame
from mroi_jax.formats.sources import joined_name
from mroi_jax.mapping import rows
from mroi_jax.mapping.adding import Added
from mroi_jax.mapping.drafts import check_draft_target, drafting
from mroi_jax.mapping.layout import PLACES_A_CHUNK, command_digest
from mroi_jax.mapping.ordering import join_routes
from mroi_jax.mapping.rows import Place, name_clash
from mroi_jax.mapping.store import Store


class _Listed(NamedTuple):
    """A map as it was when its places were read, by id."""

    store: Store
    removals: int
    places: list[Place]


def merge_maps(
    path: str | os.PathLike[str],
    maps: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    prefixes: Sequence[str] = (),
    overwrite: bool = False,
    progress: bool = False,
) -> Added:
    """Makes a map of all the places in `maps`, or resumes an interrupted merge of the same ones.

    A place that is in several is taken from the first. `prefixes` start the names of the last
    maps, one each. With `overwrite`, `path` may be one of `maps`.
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
        sources = [_Listed(store, store.removals(), store.places()) for store in stores]
        lists = [
            [_renamed(place, prefix) for place in source.places]
            for source, prefix in zip(sources, prefixes, strict=True)
        ]
        join_routes(lists)
        names = _count_names(stores, lists)
        command = command_digest(place for places in lists for place in places)
        check_draft_target(
            path, command, overwrite=overwrite, extender=f"merge {path} {path} MAP --overwrite"
        )

        def fits(draft: Store) -> bool:
            return draft.command() == command and draft.count() <= names

        def last_check() -> None:
            for store, _, places in sources:
                if store.path.resolve() == path.resolve():
                    _require_unchanged(path, places)

        total = sum(map(len, lists))
        with (
            drafting(
                path, stores[0].header, command, fits, overwrite=overwrite, last_check=last_check
            ) as draft,
            tqdm(total=total, unit=" places", disable=None if progress else True, delay=1) as bar,
        ):
            added = 0
            for source, places in zip(sources, lists, strict=True):
                _reserve_traverses(source, places, draft)
                added += _copy(source, places, draft, bar)
            opened.close()  # One of them may be about to be replaced.
    return Added(added, skipped=total - added)


def _check_alike(stores: Sequence[Store]) -> None:
    first = stores[0]
    for store in stores:
        store.require_finished()
        if differences := first.header.differences(store.header):
            raise MroiError(
                f"{first.path} and {store.path} differ in {', '.join(differences[:3])}, so their "
                "codes cannot be compared; `mroi add` the images of one to the other"
            )
    common_frame(store.any_position() for store in stores)


def _require_unchanged(path: Path, places: list[Place]) -> None:
    with contextlib.closing(Store(path)) as store:
        if store.places() != places:
            raise MroiError(f"{path} was edited meanwhile, so it was kept; run this again")


def _count_names(stores: Sequence[Store], lists: Sequence[Sequence[Place]]) -> int:
    """A name that stands for two different images raises here, before any file is made."""
    digests: dict[str, bytes] = {}
    for store, places in zip(stores, lists, strict=True):
        for place in places:
            if digests.setdefault(place.name, place.digest) != place.digest:
                raise name_clash(place.name, f"put {store.path} last and pass --prefix NAME")
    return len(digests)


def _reserve_traverses(source: _Listed, joined: Sequence[Place], draft: Store) -> None:
    """After a removal, the order of the places no longer shows which traverse came first."""
    became = {(x.traverse, x.folder): new for x, new in zip(source.places, joined, strict=True)}
    with source.store.transaction() as database:
        one_each = [became[key] for key in rows.traverse_keys(database) if key in became]
    with draft.transaction(write=True) as database:
        for place in one_each:
            rows.traverse_id(database, place.traverse, place.folder)


def _copy(source: _Listed, joined: Sequence[Place], draft: Store, bar: tqdm) -> int:
    """Copies the places that were listed, but not those that were added to the source since."""
    added = 0
    for number, start in enumerate(range(0, len(joined), PLACES_A_CHUNK)):
        span = slice(start, start + PLACES_A_CHUNK)
        places = joined[span]
        if len(draft.digests(place.name for place in places)) < len(places):
            with source.store.transaction() as database:
                if rows.removals(database) != source.removals:
                    raise MroiError(
                        f"{source.store.path} lost places meanwhile; merge again with --overwrite"
                    )
                entries = rows.with_codes(
                    database, source.store.header.recipe, number, source.places[span]
                )
            added += draft.append_entries(
                [entry._replace(place=x) for entry, x in zip(entries, places, strict=True)]
            )
        bar.update(len(places))
    return added


def _renamed(place: Place, prefix: str) -> Place:
    return dataclasses.replace(place, name=joined_name(prefix, place.name)) if prefix else place
