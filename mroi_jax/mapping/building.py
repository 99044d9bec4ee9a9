"""Builds a map from images."""

import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from mroi_jax.errors import MroiError
from mroi_jax.extraction.loading import load_extractor
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.formats.batches import OnUnreadable
from mroi_jax.formats.image_file import digest_of
from mroi_jax.formats.options import SourceOptions
from mroi_jax.formats.sources import Sources, list_images
from mroi_jax.kernels.sharding import mesh_of
from mroi_jax.mapping.adding import Added, add_files, help_to_add, new_files
from mroi_jax.mapping.drafts import check_draft_target, drafting
from mroi_jax.mapping.layout import Header, bytes_a_place, command_digest
from mroi_jax.mapping.processes import leads
from mroi_jax.mapping.sharing import spread
from mroi_jax.mapping.store import Store


def build_map(
    path: str | os.PathLike[str],
    sources: Sources,
    recipe: str | Recipe = "default",
    *,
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
    """Makes a map of images, videos and folders, or resumes an interrupted build of the same ones.

    The map is marked unfinished until the end. With `overwrite`, it is built beside the old one,
    as `PATH.partial`, and takes its place only then. `devices` share the work; of their
    processes, each makes this call and the first writes. `options` are those of `SourceOptions`.
    Before the work starts, `on_estimate` gets the number of places and about how many bytes the
    map will take.
    """
    path = Path(path)
    files = list_images(sources, options=SourceOptions(**options))
    hashed = functools.cache(digest_of)
    places = len(new_files(files, {}, hashed)[0])  # Refuses clashing names before any file is made.
    command = command_digest((file.path, file.name, file.position) for file in files)
    is_writer = devices is None or leads(mesh_of(devices))
    if is_writer:
        check_draft_target(path, command, overwrite=overwrite)
    extractor = load_extractor(
        recipe, weights=weights, bing_model=bing_model, scene_classifier=scene_classifier
    )
    extractor, mesh = spread(extractor, devices)
    if not is_writer:
        return help_to_add(extractor, files, mesh)

    def fits(store: Store) -> bool:
        known = store.digests(file.name for file in files)
        new_files(files, known, hashed)  # Raises if an image has changed since.
        return len(known) == store.count()

    with drafting(path, Header.of(extractor), command, fits, overwrite=overwrite) as store:
        if on_estimate:
            to_come = (places - store.count()) * bytes_a_place(extractor.recipe)
            on_estimate(places, store.path.stat().st_size + to_come)
        result = add_files(
            store,
            extractor,
            files,
            move_known=True,
            on_unreadable=on_unreadable,
            progress=progress,
            hashed=hashed,
            mesh=mesh,
        )
        if not store.count():
            store.close()
            store.path.unlink()
            raise MroiError(
                "none of the images could be read, so no map was made; check the sources"
            )
    return result
