"""Finds the images and video frames in the sources that a user names, and names each."""

import collections
import dataclasses
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from mroi_jax.errors import MroiError
from mroi_jax.formats.decoding import FORMAT_NAMES
from mroi_jax.formats.image_file import ImageFile
from mroi_jax.formats.names import VIDEO_SUFFIXES, utm_position
from mroi_jax.formats.options import SourceOptions
from mroi_jax.formats.placing import place_files
from mroi_jax.formats.thinning import thin
from mroi_jax.formats.video_index import list_frames

Source = str | os.PathLike[str]
Sources = Source | Iterable[Source] | Iterable[ImageFile]

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".gif"}
    | {".avif", ".heic", ".heif", ".hif"}
)

# Hidden by Windows, Linux and Synology's drives, though their names start with no dot.
_SYSTEM_FOLDERS = frozenset({"$RECYCLE.BIN", "System Volume Information", "lost+found", "@eaDir"})
_PLAIN = SourceOptions()


def list_images(
    sources: Sources, prefix: str = "", options: SourceOptions = _PLAIN
) -> list[ImageFile]:
    """Lists images, the frames of videos, and the contents of folders in natural order.

    `prefix/` starts each name. A folder stands for its videos only if it holds no images, since
    phones keep a short clip beside each live photo. Files that were listed before stay as they are.
    """
    given: list[Any] = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    if not given:
        raise MroiError("no source was given; name an image, a video or a folder")
    if all(isinstance(source, ImageFile) for source in given):
        files = given
    else:
        files = [file for source in given for file in _list_source(source)]
        files = thin(place_files(files, options), options)
    if not prefix:
        return files
    return [dataclasses.replace(file, name=joined_name(prefix, file.name)) for file in files]


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts 2 before 10, whatever the letter case."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _list_source(source: Source) -> list[ImageFile]:
    if not isinstance(source, str | os.PathLike):
        raise MroiError(
            f"a source is a path, not {type(source).__name__}; see add_image for arrays"
        )
    if not os.path.exists(source):
        raise MroiError(f"{source} does not exist; check the path of the image, video or folder")
    # A link keeps the name that the user typed, but ".." must be followed as the system does it.
    path = Path(source).resolve() if ".." in Path(source).parts else Path(source).absolute()
    if not path.is_dir():
        name = joined_name(path.name)
        if path.suffix.lower() in VIDEO_SUFFIXES:
            return _list_video(path, name)
        return [ImageFile(path, name, None, utm_position(path.name))]
    folders = [(folder.relative_to(path.parent).as_posix(), paths) for folder, paths in _walk(path)]
    files = [file for name, paths in folders for file in _list_folder(name, paths)] or [
        frame
        for name, paths in folders
        for video in paths
        if video.suffix.lower() in VIDEO_SUFFIXES
        for frame in _list_video(video, joined_name(name, video.name))
    ]
    if not files:
        raise MroiError(
            f"{source} holds no images or videos; name a folder of {FORMAT_NAMES} files, or a video"
        )
    return files


def _list_folder(name: str, paths: list[Path]) -> Iterator[ImageFile]:
    images = [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES]
    for image, frame in zip(images, _frames(images), strict=True):
        position = utm_position(image.name)  # Such names sort by easting, which is no route.
        yield ImageFile(image, joined_name(name, image.name), None if position else frame, position)


def _list_video(path: Path, name: str) -> list[ImageFile]:
    return [
        ImageFile(
            path, f"{name}#{frame.number}", frame.number, seconds=frame.seconds, video_frame=frame
        )
        for frame in list_frames(path)
    ]


def joined_name(*pieces: str) -> str:
    parts = [part for part in "/".join(pieces).split("/") if part not in ("", ".")]
    return os.fsencode("/".join(parts)).decode(errors="backslashreplace")


def _walk(root: Path) -> list[tuple[Path, list[Path]]]:
    """Each folder once, in natural order, with the files directly in it."""
    found = []
    # A link to a folder above the root leads back to it, by way of files that nobody asked for.
    seen = set(root.resolve().parents)
    waiting = collections.deque([root])
    while waiting:
        folder = waiting.popleft()
        if (real := folder.resolve()) in seen:
            continue
        seen.add(real)
        files = []
        for entry in _visible_entries(folder):
            # Links wait until last, so that a folder keeps its own name. One may point to itself.
            if entry.is_symlink() and os.path.isdir(entry):
                waiting.append(folder / entry.name)
            elif entry.is_dir(follow_symlinks=False):
                waiting.appendleft(folder / entry.name)
            else:
                files.append(folder / entry.name)
        found.append((folder, files))
    return sorted(found, key=lambda pair: [natural_key(part) for part in pair[0].parts])


def _visible_entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            entries = [x for x in listing if x.name[0] != "." and x.name not in _SYSTEM_FOLDERS]
    except OSError as error:
        raise MroiError(
            f"cannot list {folder} ({error.strerror}); make it readable, or move it away"
        ) from error
    # By the names that a map will hold, whose route then has the same order.
    return sorted(entries, key=lambda entry: natural_key(joined_name(entry.name)))


def _frames(images: list[Path]) -> Iterable[int]:
    """The last number in each name if those rise, and else positions from 0.

    Unlike positions, the numbers stay true when images are later added to the folder or deleted.
    """
    found = [re.findall(r"[0-9]+", image.stem) for image in images]
    numbers = [int(digits[-1]) for digits in found if digits]
    rise = all(first < second for first, second in itertools.pairwise([*numbers, 2**62]))
    return numbers if rise and len(numbers) == len(images) else range(len(images))
