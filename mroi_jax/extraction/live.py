"""Describes live frames one at a time, with no batch to wait for and no thread to hand them to."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from mroi_jax.errors import MroiError, UnreadableImageError
from mroi_jax.extraction.describing import UPRIGHT, describe_image
from mroi_jax.extraction.extractor import Extractor
from mroi_jax.extraction.given import takes_descriptors
from mroi_jax.frames.frame import Frame
from mroi_jax.methods.features import Features
from mroi_jax.sources.reading import OnUnreadable, raise_error

_SIZES_OF_CAMERAS = ((480, 640), (360, 640))  # 4:3 and 16:9.


def warm_up(extractor: Extractor, turns: Sequence[int] = UPRIGHT) -> Features:
    """Compiles the network for the usual shapes of frame. Returns features to try a search with."""
    generator = np.random.default_rng(0)
    if takes_descriptors(extractor.recipe):
        return describe_image(
            extractor, generator.normal(size=extractor.recipe.floats), "rgb", turns
        )
    images = (generator.integers(0, 256, (*size, 3), np.uint8) for size in _SIZES_OF_CAMERAS)
    *_, features = (describe_image(extractor, image, "rgb", turns) for image in images)
    return features


def describe_each(
    extractor: Extractor,
    frames: Iterable[Frame],
    turns: Sequence[int] = UPRIGHT,
    on_unreadable: OnUnreadable | None = None,
) -> Iterator[tuple[Frame, Features | None]]:
    """Each frame with its features as a batch of one, or with None if it is unreadable."""
    for frame in frames:
        features, content = None, frame.pixels if frame.vector is None else frame.vector
        try:
            features = describe_image(extractor, content, "rgb", turns)
        except UnreadableImageError as error:
            (on_unreadable or raise_error)(error)
        except MroiError as error:  # An array of the wrong kind, which has no path to name.
            raise MroiError(f"{frame.name}: {error}") from error
        yield frame, features
