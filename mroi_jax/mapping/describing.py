"""Streams image files through an extractor, for adding and for querying alike."""

from collections.abc import Iterator, Sequence

from mroi_jax.extraction.batching import batch_size, encode
from mroi_jax.extraction.extractor import Extractor
from mroi_jax.extraction.features import Features
from mroi_jax.formats.batches import OnUnreadable, read_batches
from mroi_jax.formats.images import Picture
from mroi_jax.formats.sources import ImageFile

Described = tuple[list[tuple[ImageFile, Picture]], Features]


def describe_files(
    extractor: Extractor,
    files: Sequence[ImageFile],
    *,
    on_unreadable: OnUnreadable | None,
    progress: bool,
) -> Iterator[Described]:
    """Yields each batch with its features. Only the last has padding, which follows its images."""
    recipe = extractor.recipe
    for batch in read_batches(
        files, recipe.image_size, batch_size(recipe), on_unreadable=on_unreadable, progress=progress
    ):
        frames = [picture.pixels_rgb for _, picture in batch]
        yield batch, encode(extractor, frames, alone=len(files) == 1)
