"""Finds and reads again the images that the report shows, and no other file."""

import contextlib
import functools
import os
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.extraction.recipes import Size
from mroi_jax.formats.batches import read_chosen
from mroi_jax.formats.image_file import ImageFile
from mroi_jax.formats.images import Picture
from mroi_jax.formats.names import split_frame_name
from mroi_jax.formats.video_index import VideoFrame, list_frames
from mroi_jax.mapping.rows import Place

HEIGHT = 300
_WIDEST = 3 * HEIGHT  # A wider panorama is squeezed.


def query_photos(queries: Collection[ImageFile]) -> dict[ImageFile, np.ndarray]:
    """The RGB pixels of those that can still be read, all of one height."""
    return {file: picture.pixels_rgb for file, picture in _read(queries).items()}


def place_photos(places: Collection[Place]) -> dict[str, np.ndarray]:
    """Likewise, by name, for the places whose image is still the one that was mapped.

    A map may come from a stranger and name any file. Only one that decodes as an image and has the
    digest in the map is shown, and to know that digest is to have had the image.
    """
    frames_of = functools.cache(_frames)
    files = {file: place for place in places if (file := _file_of(place, frames_of))}
    return {
        file.name: picture.pixels_rgb
        for file, picture in _read(files).items()
        if picture.digest == files[file].digest
    }


def _file_of(place: Place, frames_of: Callable[[Path], Sequence[VideoFrame]]) -> ImageFile | None:
    if place.folder is None:
        return None
    in_video = split_frame_name(place.name)
    if in_video is None:
        return ImageFile(place.folder / place.name.rpartition("/")[2], place.name, None)
    frames, number = frames_of(place.folder), in_video[1]
    if number >= len(frames):
        return None
    return ImageFile(place.folder, place.name, number, video_frame=frames[number])


def _frames(video: Path) -> Sequence[VideoFrame]:
    with contextlib.suppress(MroiError):
        if _is_plain_file(video):
            return list_frames(video)
    return []


def _read(files: Collection[ImageFile]) -> dict[ImageFile, Picture]:
    return read_chosen((file for file in files if _is_plain_file(file.path)), _own_shape)


def _is_plain_file(path: Path) -> bool:
    """Reading a pipe or a device may never end, nor may one of the sizeless files in /proc."""
    return os.path.isfile(path) and os.path.getsize(path) > 0


def _own_shape(source_size: Size) -> Size:
    height, width = source_size
    return HEIGHT, min(-(-HEIGHT * width // height), _WIDEST)
