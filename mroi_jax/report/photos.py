"""Reads again the images that the report shows, and no other file."""

from collections.abc import Collection

import numpy as np

from mroi_jax.frames.frame import Frame
from mroi_jax.kernels.resize import Size
from mroi_jax.mapfile.finding import find_frames
from mroi_jax.mapfile.folders import is_plain_file
from mroi_jax.mapfile.places import Place
from mroi_jax.sources.reading import read_chosen

HEIGHT = 300
_WIDEST = 3 * HEIGHT  # A wider panorama is squeezed.


def query_photos(queries: Collection[Frame]) -> dict[Frame, np.ndarray]:
    """The RGB pixels of the queries that can still be read, all of one height."""
    readable = (x for x in queries if x.path is None or is_plain_file(x.path))
    return {x: picture.pixels_rgb for x, picture in read_chosen(readable, _own_shape).items()}


def place_photos(places: Collection[Place]) -> dict[str, np.ndarray]:
    """RGB pixels by name, for the places whose image is still the one that was mapped."""
    frames = find_frames(places)
    photos = query_photos(frames.values())
    return {name: photos[frame] for name, frame in frames.items() if frame in photos}


def _own_shape(source_size: Size) -> Size:
    height, width = source_size
    return HEIGHT, min(-(-HEIGHT * width // height), _WIDEST)
