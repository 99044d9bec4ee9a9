"""Lists image files as frames: one file, or the files of a folder along their route."""

import collections
import dataclasses
import functools
import itertools
import os
import re
from pathlib import Path

from mroi_jax.errors import MroiError
from mroi_jax.frames.coordinates import checked
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.images import read_tags
from mroi_jax.frames.names import (
    IMAGE_SUFFIXES,
    joined_name,
    natural_key,
    utm_heading,
    utm_position,
)
from mroi_jax.frames.options import SourceOptions
from mroi_jax.frames.order import time_order
from mroi_jax.frames.stamps import stamps_in
from mroi_jax.positions.clocks import with_kitti_raw_times, with_stamp
from mroi_jax.sources.depth import depth_images

# Hidden by Windows, Linux and Synology's drives, though their names start with no dot.
_SYSTEM_FOLDERS = frozenset({"$RECYCLE.BIN", "System Volume Information", "lost+found", "@eaDir"})
_BY_NAME = "@utm@ names"
_UNREAD_SUFFIXES = frozenset(
    {".mpo", ".jxl", ".jp2", ".exr", ".hdr", ".pfm", ".pnm", ".pbm", ".tga", ".psd", ".insp"}
    | {".dng", ".raw", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".pef", ".gpr"}
)


def list_image(path: Path, name: str, options: SourceOptions) -> list[Frame]:
    """An image that was named alone, and so has no number."""
    frame = _frame(path, name, None, path.parent)
    if options.needs_exif:
        frame = _with_exif(frame, options)
    (stamp,) = stamps_in([path.name])
    # A shell may have named all of a folder's images, whose stamps can only be read together.
    if stamp is not None and options.positions is not None:
        stamp = _stamps_beside(path.parent, path.parent.stat().st_mtime_ns).get(path.name, stamp)
    return [with_stamp(frame, stamp)]


def list_folder(folder: Path, files: list[Path], name: str, options: SourceOptions) -> list[Frame]:
    """The images among a folder's files along their route, but for those that are `passed_over`."""
    images = _images(files)
    if depth := set(depth_images(folder, images, name)):
        images = [image for image in images if image not in depth]
    numbers = _numbers_in_names(images)
    stamps = stamps_in([image.name for image in images])
    frames, are_all_timed = [], True
    for index, (image, stamp) in enumerate(zip(images, stamps, strict=True)):
        number = numbers[index] if numbers else index
        frame = _frame(image, joined_name(name, image.name), number, folder)
        # The order is the same under any options, so times are read for as long as they may count.
        if options.needs_exif or (are_all_timed and stamp is None):
            frame = _with_exif(frame, options)
        frames.append(frame := with_stamp(frame, stamp))
        are_all_timed = are_all_timed and frame.time is not None
    frames = with_kitti_raw_times(frames)
    order = time_order([x.name for x in frames], [x.time for x in frames])
    if order == range(len(frames)):
        return frames
    if numbers and None in stamps:  # A camera's own numbers stay, though its counter wrapped.
        return [frames[index] for index in order]
    return [dataclasses.replace(frames[index], number=count) for count, index in enumerate(order)]


def passed_over(folder: Path, files: list[Path], name: str) -> dict[str, list[Path]]:
    """The pictures that `list_folder` leaves out, by what they are: "depth images", ".MPO files".

    Each key reads well after a count, and no list is empty.
    """
    kinds = {"depth images": depth_images(folder, _images(files), name)}
    for path in files:
        if path.suffix.lower() in _UNREAD_SUFFIXES:
            kinds.setdefault(f"{path.suffix.upper()} files", []).append(path)
    return {kind: paths for kind, paths in kinds.items() if paths}


def walk(root: Path) -> list[tuple[Path, list[Path]]]:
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


def _images(files: list[Path]) -> list[Path]:
    return [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES]


def _frame(path: Path, name: str, number: int | None, folder: Path) -> Frame:
    if position := utm_position(path.name):
        # Such names sort by easting, which is no route, so they get no number.
        frame = Frame(name, path, folder=folder)
        return frame.placed(position, utm_heading(path.name), _BY_NAME)
    return Frame(name, path, number=number, folder=folder)


def _with_exif(frame: Frame, options: SourceOptions) -> Frame:
    # Data sets with @utm@ names are huge, and have no EXIF.
    if frame.path is None or frame.placed_by == _BY_NAME:
        return frame
    fix, heading, time = read_tags(frame.path)
    if fix and options.positions is None and (options.read_exif or options.every_metres):
        frame = frame.placed(checked(fix, f"the EXIF of {frame.path}"), heading, "EXIF")
    return dataclasses.replace(frame, time=time) if time else frame


@functools.lru_cache(maxsize=1)
def _stamps_beside(folder: Path, last_change: int) -> dict[str, float | None]:
    """The stamps of a folder's images, which are read again once it has changed."""
    names = [x.name for x in _images([Path(entry) for entry in _visible_entries(folder)])]
    return dict(zip(names, stamps_in(names), strict=True))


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


def _numbers_in_names(images: list[Path]) -> list[int] | None:
    """The last number in each name, if those rise.

    Unlike a count, those numbers stay true when images are later added to the folder or deleted.
    """
    found = [re.findall(r"[0-9]+", image.stem) for image in images]
    numbers = [int(digits[-1]) for digits in found if digits]
    rise = all(first < second for first, second in itertools.pairwise([*numbers, 2**62]))
    return numbers if rise and len(numbers) == len(images) else None
