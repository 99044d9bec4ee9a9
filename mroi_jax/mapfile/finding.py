"""Finds the images of a map's places again, in the folders and videos that the map records."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from mroi_jax.errors import MroiError
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.names import split_frame_name
from mroi_jax.frames.options import SourceOptions
from mroi_jax.mapfile.folders import image_path, is_plain_file
from mroi_jax.mapfile.places import Place
from mroi_jax.sources.videos import list_video


def find_frames(places: Iterable[Place]) -> dict[str, Frame]:
    """By name, for the places whose image is still the one that was mapped.

    A map may come from a stranger and name any file. Only one that has the digest in the map is
    found, and to know that digest is to have had the image.
    """
    frames_of, found = functools.cache(_frames_of_video), {}
    for place in places:
        for frame in _candidates(place, frames_of):
            with contextlib.suppress(MroiError):
                if frame.digest() == place.digest:
                    found[place.name] = frame
                    break
    return found


def _candidates(place: Place, frames_of: Callable[[Path], Sequence[Frame]]) -> Iterator[Frame]:
    in_video = split_frame_name(place.name)
    for folder in place.folders:
        if is_plain_file(path := image_path(folder, place.name)):
            if in_video:
                yield from frames_of(path)[in_video[1] : in_video[1] + 1]
            else:
                yield Frame(place.name, path, folder=folder)


def _frames_of_video(path: Path) -> Sequence[Frame]:
    with contextlib.suppress(MroiError):
        return list_video(path, path.name, SourceOptions())
    return []
