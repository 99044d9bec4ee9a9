"""Builds a map so that an interruption loses neither the work done nor an older map."""

import contextlib
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mroi_jax.errors import MroiError
from mroi_jax.extraction.loading import load_extractor
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.formats.batches import OnUnreadable
from mroi_jax.formats.image_file import digest_of
from mroi_jax.formats.options import SourceOptions
from mroi_jax.formats.sources import ImageFile, Sources, list_images
from mroi_jax.kernels.sharding import mesh_of
from mroi_jax.mapping.adding import Added, Hashed, add_files, help_to_add, new_files
from mroi_jax.mapping.database import check_target, create_database, move_database
from mroi_jax.mapping.layout import Header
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
    progress: bool = False,
    **options: Any,
) -> Added:
    """Makes a map of images, videos and folders, or resumes an interrupted build of the same ones.

    The map is marked unfinished until the end. With `overwrite`, it is built beside the old one,
    as `PATH.partial`, and takes its place only then. `devices` share the work; of their
    processes, each makes this call and the first writes. `options` are those of `SourceOptions`.
    """
    path = Path(path)
    files = list_images(sources, options=SourceOptions(**options))
    hashed = functools.cache(digest_of)
    new_files(files, {}, hashed)  # Refuses clashing names before any file is made.
    is_writer = devices is None or leads(mesh_of(devices))
    if is_writer and not _is_unfinished(path):
        check_target(path, overwrite=overwrite)
    extractor = load_extractor(
        recipe, weights=weights, bing_model=bing_model, scene_classifier=scene_classifier
    )
    extractor, mesh = spread(extractor, devices)
    if not is_writer:
        return help_to_add(extractor, files, mesh)
    header = Header.of(extractor)

    draft = path
    resumes = _resumes(draft, header, files, hashed)
    if path.exists() and not resumes:
        if not overwrite:
            raise MroiError(
                f"{path} is an unfinished build of other images or settings; "
                "repeat that command, or start again with --overwrite"
            )
        draft = Path(f"{path.resolve()}.partial")
        resumes = _resumes(draft, header, files, hashed)
        check_target(draft, overwrite=_is_unfinished(draft))
    if not resumes:
        create_database(draft, header, finished=False)

    with contextlib.closing(Store(draft)) as store:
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
        is_empty = store.count() == 0
    if is_empty:
        draft.unlink()
        raise MroiError("none of the images could be read, so no map was made; check the sources")
    if draft != path:
        move_database(draft, path)
    with contextlib.closing(Store(path)) as store:
        store.mark_finished()
    return result


def _is_unfinished(path: Path) -> bool:
    with contextlib.suppress(MroiError), contextlib.closing(Store(path)) as store:
        return not store.is_finished()
    return False


def _resumes(path: Path, header: Header, files: Sequence[ImageFile], hashed: Hashed) -> bool:
    """Whether `path` is an unfinished map, all of whose places this build would make too."""
    if not _is_unfinished(path):
        return False
    with contextlib.suppress(MroiError), contextlib.closing(Store(path)) as store:
        known = store.digests(file.name for file in files)
        new_files(files, known, hashed)  # Raises if an image has changed since.
        return store.header == header and len(known) == store.count()
    return False
