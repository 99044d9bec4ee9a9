"""Runs files and arrays through an extractor, for adding and for querying alike."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import jax
import numpy as np
from jax.typing import ArrayLike
from PIL import Image
from tqdm import tqdm

from mroi_jax.errors import MroiError
from mroi_jax.extraction.batching import batch_size, encode, full_batch
from mroi_jax.extraction.extractor import ChannelOrder, Extractor, to_rgb
from mroi_jax.extraction.features import Features
from mroi_jax.formats.batches import OnUnreadable, read_batches
from mroi_jax.formats.images import Picture, read_picture, resize_array
from mroi_jax.formats.sources import ImageFile, Source
from mroi_jax.mapping.shelves import padded
from mroi_jax.mapping.store import Store

Described = tuple[Sequence[tuple[ImageFile, object]], Features]  # A file may bring its picture.


def describe_files(
    extractor: Extractor,
    files: Sequence[ImageFile],
    *,
    on_unreadable: OnUnreadable | None,
    progress: bool,
) -> Iterator[tuple[list[tuple[ImageFile, Picture]], Features]]:
    """Yields each batch with its features. Only the last has padding, which follows its images."""
    recipe = extractor.recipe
    for batch in read_batches(
        files,
        recipe.size_for,
        full_batch(extractor),
        on_unreadable=on_unreadable,
        progress=progress,
    ):
        frames = [picture.pixels_rgb for _, picture in batch]
        yield batch, encode(extractor, frames, alone=len(files) == 1)


def describe_image(
    extractor: Extractor, image: ArrayLike | Image.Image | Source, channel_order: ChannelOrder
) -> Features:
    """An array, a PIL image or a path, as a batch of one."""
    return encode(extractor, [frame_of(extractor, image, channel_order)], alone=True)


def frame_of(
    extractor: Extractor, image: ArrayLike | Image.Image | Source, channel_order: ChannelOrder
) -> np.ndarray:
    """The same as RGB pixels, at one of the recipe's sizes."""
    size_for = extractor.recipe.size_for
    if isinstance(image, str | os.PathLike):
        return read_picture(Path(image), size_for).pixels_rgb
    return to_rgb(resize_array(image, size_for), channel_order)


def describe_places(store: Store, *, progress: bool) -> Iterator[Described]:
    """A map's own places, as `describe_files` gave them, in padded batches."""
    length = batch_size(store.header.recipe)
    removals = store.removals()
    files = [ImageFile(x.folder or Path(), x.name, x.frame) for x in store.places()]
    starts = range(0, len(files), length)
    for start in tqdm(starts, unit=" batches", disable=not progress or len(starts) < 2):
        batch = [(file, None) for file in files[start : start + length]]
        features = store.features(padded(start + np.arange(len(batch)), length))
        if store.removals() != removals:
            raise MroiError(f"{store.path} lost places while they were the queries; ask again")
        yield batch, features


def one_by_one(batches: Iterable[Described]) -> Iterator[tuple[ImageFile, Features]]:
    """Each file with its features, as a batch of one."""
    for batch, features in batches:
        on_host = jax.device_get(features)
        yield from ((file, on_host[row : row + 1]) for row, (file, _) in enumerate(batch))
