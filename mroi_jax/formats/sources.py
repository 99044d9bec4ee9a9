"""Finds the images in the sources that a user names, and gives each its name as a place."""

import dataclasses
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from mroi_jax.errors import MroiError
from mroi_jax.formats.names import traverse_of as traverse_of

Source = str | os.PathLike[str]

# HEIC is listed so that such photos are reported as unreadable, not silently left out.
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".gif"}
    | {".avif", ".heic", ".heif"}
)


@dataclasses.dataclass(frozen=True)
class ImageFile:
    """An image on disk.

    Attributes:
        path: Where it is, from the root.
        name: Its path from the parent of the folder given, or its file name if given alone.
        frame: Its number in its folder's order, or None if given alone.
    """

    path: Path
    name: str
    frame: int | None


def list_images(sources: Source | Iterable[Source], prefix: str = "") -> list[ImageFile]:
    """Lists images and the contents of folders, in natural order. `prefix/` starts each name."""
    sources = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    if not sources:
        raise MroiError("no source was given; name an image or a folder of images")
    return [image for source in sources for image in _list_source(source, prefix)]


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts 2 before 10, whatever the letter case."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _list_source(source: Source, prefix: str) -> list[ImageFile]:
    if not isinstance(source, str | os.PathLike):
        raise MroiError(
            f"a source is a path, not {type(source).__name__}; see add_image for arrays"
        )
    if not os.path.exists(source):
        raise MroiError(f"{source} does not exist; check the path of the image or folder")
    # A link keeps the name that the user typed, but ".." must be followed as the system does it.
    path = Path(source).resolve() if ".." in Path(source).parts else Path(source).absolute()
    found: Iterable[tuple[Path, int | None]] = _walk(path, ()) if path.is_dir() else [(path, None)]
    images = [
        ImageFile(file, _name(prefix, file.relative_to(path.parent)), frame)
        for file, frame in found
    ]
    if not images:
        raise MroiError(
            f"{source} holds no images; name a folder of JPEG, PNG, WebP, TIFF, BMP or PGM files"
        )
    return images


def _name(prefix: str, relative: Path) -> str:
    parts = [part for part in (*prefix.split("/"), *relative.parts) if part not in ("", ".")]
    return os.fsencode("/".join(parts)).decode(errors="backslashreplace")


def _walk(folder: Path, ancestors: tuple[Path, ...]) -> Iterator[tuple[Path, int]]:
    real = folder.resolve()
    if real in ancestors:
        return
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if not entry.name.startswith(".")]
    entries.sort(key=lambda entry: natural_key(entry.name))
    files = (folder / entry.name for entry in entries if not entry.is_dir())
    images = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
    yield from zip(images, _frames(images), strict=True)
    for entry in entries:
        if entry.is_dir():
            yield from _walk(folder / entry.name, (*ancestors, real))


def _frames(images: list[Path]) -> Iterable[int]:
    """The last number in each name if those rise, and else positions from 0.

    Unlike positions, the numbers stay true when images are later added to the folder or deleted.
    """
    found = [re.findall(r"[0-9]+", image.stem) for image in images]
    numbers = [int(digits[-1]) for digits in found if digits]
    rise = all(first < second for first, second in itertools.pairwise([*numbers, 2**62]))
    return numbers if rise and len(numbers) == len(images) else range(len(images))
