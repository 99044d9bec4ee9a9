"""Turns whatever a user names as sources into frames: listed, placed and thinned."""

import dataclasses
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from mroi_jax.errors import MroiError
from mroi_jax.frames.decoding import FORMAT_NAMES
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.images import Target
from mroi_jax.frames.names import BAG_SUFFIXES, VIDEO_SUFFIXES, joined_name
from mroi_jax.frames.options import SourceOptions
from mroi_jax.kernels.resize import Size
from mroi_jax.positions.placing import place_frames
from mroi_jax.sources.bag_files import is_bag_folder
from mroi_jax.sources.bags import list_bag
from mroi_jax.sources.descriptor_rows import require_descriptors, with_descriptors
from mroi_jax.sources.folders import list_folder, list_image, passed_over, walk
from mroi_jax.sources.streams import Intake, in_groups, spooled
from mroi_jax.sources.thinning import thin
from mroi_jax.sources.videos import list_video

Source = str | os.PathLike[str]
# Files that give no frames, each with its kind, such as "depth image".
PassedOver = dict[Path, str]

_Lister = Callable[[Path, str, SourceOptions], list[Frame]]

# For each kind of file that holds many frames: what lists them, given its path and its name.
RECORDINGS: dict[str, _Lister] = {
    **dict.fromkeys(VIDEO_SUFFIXES, list_video),
    **dict.fromkeys(BAG_SUFFIXES, list_bag),
}

_PLAIN = SourceOptions()


def _own_size(size: Size) -> Size:
    return size


@dataclasses.dataclass(frozen=True)
class Listing:
    """Sources that have been listed. It can stand for them anywhere, and spares a second listing.

    Attributes:
        listed: Every frame, as its source gave it.
        placed: The same, with the times and the positions that `options` give them.
        frames: Those of them that thinning keeps.
    """

    options: SourceOptions
    listed: list[Frame]
    passed_over: PassedOver
    placed: list[Frame]
    frames: list[Frame]

    @classmethod
    def of(cls, sources: "Sources", options: SourceOptions, size: Target = _own_size) -> "Listing":
        """A stream is read to its end, and its pixels wait in a temporary file, at `size`."""
        listed: list[Frame] = []
        left_out: PassedOver = {}
        intake = Intake()
        if isinstance(sources, Listing):
            if sources.options == options:
                return sources
            listed, left_out = sources.listed, sources.passed_over
        elif isinstance(items := _items(sources), list):
            for item in items:
                is_path = isinstance(item, str | os.PathLike)
                listed += _list_path(item, options, left_out) if is_path else [intake(item)]
        else:
            listed = spooled(map(intake, items), size)
        if options.descriptors is not None:
            listed = with_descriptors(listed, options.descriptors)
        placed = place_frames(listed, options)
        frames = thin(placed, options)
        if options.descriptors is not None:
            require_descriptors(frames, options.descriptors)
        return cls(options, listed, left_out, placed, frames)


Sources = Source | Frame | Iterable[Source] | Iterable[Frame] | Listing


def list_frames(
    sources: Sources,
    prefix: str = "",
    options: SourceOptions = _PLAIN,
    size: Target = _own_size,
) -> list[Frame]:
    """All the frames of the sources. `prefix/` starts each name.

    A stream is read to its end, and its pixels wait in a temporary file, resized to `size`.
    """
    frames = open_sources(sources, prefix, options, size)
    return frames if isinstance(frames, list) else spooled(frames, size)


def open_sources(
    sources: Sources, prefix: str, options: SourceOptions, size: Target
) -> list[Frame] | Iterator[Frame]:
    """A list of the frames, or an iterator if they are a stream that can be used as it comes."""
    if not isinstance(sources, Listing):
        sources = _items(sources)
        if isinstance(sources, Iterator) and not options.needs_all_frames:
            return prefixed(prefix, map(Intake(), sources))
    return list(prefixed(prefix, Listing.of(sources, options, size).frames))


def frame_groups(
    frames: Sequence[Frame] | Iterator[Frame], length: int, size: Target
) -> Iterator[Sequence[Frame]]:
    """A list stays whole, so that it can be checked before any work. A stream comes in parts."""
    return iter([frames]) if isinstance(frames, Sequence) else in_groups(frames, length, size)


def _items(sources: Any) -> list[Any] | Iterator[Any]:
    """Paths and frames in a list, or frames in an iterator that may be too long for one."""
    is_one = isinstance(sources, str) or not isinstance(sources, Iterable)
    items = iter([sources] if is_one else sources)
    if not (first := list(itertools.islice(items, 1))):
        raise MroiError("no source was given; name an image, a video or a folder")
    is_listed = (
        is_one or isinstance(sources, list | tuple) or isinstance(first[0], str | os.PathLike)
    )
    return [*first, *items] if is_listed else itertools.chain(first, items)


def prefixed(prefix: str, frames: Iterable[Frame]) -> Iterator[Frame]:
    if not prefix:
        return iter(frames)
    return (dataclasses.replace(x, name=joined_name(prefix, x.name)) for x in frames)


def _list_path(source: Source, options: SourceOptions, left_out: PassedOver) -> list[Frame]:
    """A folder stands for its recordings only if it holds no images at any depth.

    Phones keep a short clip beside each live photo, and those are no traverses.
    """
    if not os.path.exists(source):
        raise MroiError(f"{source} does not exist; check the path of the image, video or folder")
    # A link keeps the name that the user typed, but ".." must be followed as the system does it.
    path = Path(source).resolve() if ".." in Path(source).parts else Path(source).absolute()
    if not path.is_dir():
        list_file = RECORDINGS.get(path.suffix.lower(), list_image)
        return list_file(path, joined_name(path.name), options)
    folders = [(x, files, x.relative_to(path.parent).as_posix()) for x, files in walk(path)]
    if is_bag_folder(folders[0][1]):
        return list_bag(path, joined_name(path.name), options)
    for folder in folders:
        for kind, files in passed_over(*folder).items():
            left_out |= dict.fromkeys(files, kind.removesuffix("s"))
    recordings = [recording for folder in folders for recording in _recordings(*folder)]
    if frames := [frame for folder in folders for frame in list_folder(*folder, options)]:
        left_out |= {x: "bag" if lister is list_bag else "video" for x, _, lister in recordings}
    else:
        frames = [frame for x, name, lister in recordings for frame in lister(x, name, options)]
    if not frames:
        raise MroiError(
            f"{source} holds no images or videos; name a folder of {FORMAT_NAMES} files, "
            "a video or a bag"
        )
    return frames


def _recordings(folder: Path, files: list[Path], name: str) -> list[tuple[Path, str, _Lister]]:
    """The path and the name of each recording in a folder, with what lists it."""
    if is_bag_folder(files):
        return [(folder, joined_name(name), list_bag)]
    return [
        (file, joined_name(name, file.name), lister)
        for file in files
        if (lister := RECORDINGS.get(file.suffix.lower()))
    ]
