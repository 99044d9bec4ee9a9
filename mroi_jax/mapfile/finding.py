"""Finds the images of a map's places again, in the folders and recordings that the map records."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from mroi_jax.errors import MroiError
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.names import BAG_SUFFIXES, split_frame_name
from mroi_jax.frames.options import SourceOptions
from mroi_jax.mapfile.folders import image_path, is_plain_file, is_recording
from mroi_jax.mapfile.places import Place
from mroi_jax.sources.bags import list_cameras
from mroi_jax.sources.videos import list_video


def find_frames(places: Iterable[Place]) -> dict[str, Frame]:
    """By name, for the places whose image is still the one that was mapped.

    A map may come from a stranger and name any file. Only one that has the digest in the map is
    found, and to know that digest is to have had the image.
    """
    cameras_of, found = functools.cache(_cameras_of), {}
    for place in places:
        for frame in _candidates(place, cameras_of):
            with contextlib.suppress(MroiError):
                if frame.digest() == place.digest:
                    found[place.name] = frame
                    break
    return found


def _candidates(place: Place, cameras_of: Callable[[Path], list[list[Frame]]]) -> Iterator[Frame]:
    recorded = split_frame_name(place.name)
    for folder in place.folders:
        path = image_path(folder, place.name)
        if recorded and is_recording(path):
            for frames in cameras_of(path):
                yield from frames[recorded[1] : recorded[1] + 1]
        elif is_plain_file(path):
            yield Frame(place.name, path, folder=folder)


def _cameras_of(path: Path) -> list[list[Frame]]:
    """The frames of each camera in a recording. A video has one."""
    if path.is_dir() or path.suffix.lower() in BAG_SUFFIXES:
        return list_cameras(path)
    with contextlib.suppress(MroiError):
        return [list_video(path, path.name, SourceOptions(read_exif=False))]
    return []
