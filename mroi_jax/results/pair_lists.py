"""Writes the lists of image pairs that hloc and COLMAP match, and video frames as their images."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

from PIL import Image

from mroi_jax.atomic import replacing
from mroi_jax.errors import MroiError
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.images import read_format
from mroi_jax.frames.names import split_frame_name
from mroi_jax.sources.reading import OnUnreadable, read_batches

# Neither reader knows quotes: both split at spaces, and COLMAP takes "#" for a comment.
_UNWRITABLE = re.compile(r"^#|\s|[\udc80-\udcff]")  # The last stand for bytes outside UTF-8.
# hloc loads images with OpenCV, which reads no HEIC, and the others only in some of its builds.
_BEYOND_OPENCV = {"HEIF": "HEIC", "AVIF": "AVIF", "GIF": "GIF"}
_NAMES_SHOWN = 3
_JPEG_QUALITY = 95


def pair_name(name: str) -> str:
    """An image's own name, or for "my clip.mp4#17" that of its JPEG: "my_clip_mp4/000017.jpg"."""
    if not (frame := split_frame_name(name)):
        return name
    video, number = frame
    folder, slash, file_name = video.rpartition("/")
    file_name = file_name.replace(".", "_")
    return _UNWRITABLE.sub("_", f"{folder}{slash}{file_name}/{number:06d}.jpg")


def check_pair_names(names: Iterable[str], *, frames_as_images: bool = False) -> None:
    """Refuses names that a pair list cannot hold. Call it before the long work.

    Video frames pass only if they will be, or have been, saved with `write_frames`.
    """
    written: dict[str, str] = {}
    for name in names:
        if split_frame_name(name) and not frames_as_images:
            raise MroiError(
                f"{name} is a video frame, and hloc and COLMAP read only image files; "
                "save the frames as images too"
            )
        if (other := written.setdefault(pair_name(name), name)) != name:
            raise MroiError(f"{other} and {name} would both be {pair_name(name)}; rename one")
    if bad := list(filter(_UNWRITABLE.search, written)):
        more = f" and {len(bad) - _NAMES_SHOWN} more" if len(bad) > _NAMES_SHOWN else ""
        raise MroiError(
            "a pair list cannot hold names with a space, a leading # or bytes outside UTF-8: "
            f"{', '.join(map(repr, bad[:_NAMES_SHOWN]))}{more}; rename them, or write CSV instead"
        )


def check_pair_images(paths: Iterable[Path]) -> None:
    """Refuses the images that hloc cannot load. Call it before the long work."""
    unfit = [(path, kind) for path in paths if (kind := read_format(path)) in _BEYOND_OPENCV]
    if unfit:
        path, kind = unfit[0]
        more = f", like {len(unfit) - 1:,} more" if len(unfit) > 1 else ""
        raise MroiError(
            f"{path} is {_BEYOND_OPENCV[str(kind)]}, which hloc cannot load{more}; "
            "convert such images to JPEG, and pair those"
        )


def write_pairs(pairs: Iterable[tuple[str, str]], stream: TextIO) -> int:
    """Writes each (query, reference) pair once, in order, and counts the lines.

    A name is never paired with itself. The reverse of a pair is kept, since hloc looks up the
    references of each query.
    """
    written = set()
    for pair in pairs:
        if pair[0] != pair[1] and pair not in written:
            check_pair_names(pair, frames_as_images=True)
            stream.write(" ".join(map(pair_name, pair)) + "\n")
            written.add(pair)
    return len(written)


def write_frames(
    frames: Sequence[Frame],
    root: Path,
    *,
    on_unreadable: OnUnreadable | None = None,
    progress: bool = False,
) -> list[Frame]:
    """Saves the video frames among the files as upright, full-size JPEGs, and returns those saved.

    Each goes to `root / pair_name(frame.name)`, in place of any file there.
    """
    recorded = [frame for frame in frames if frame.is_in_recording]
    saved = []
    for ((frame, picture),) in read_batches(
        recorded, lambda whole: whole, 1, on_unreadable=on_unreadable, progress=progress
    ):
        path = root / pair_name(frame.name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            Image.fromarray(picture.pixels_rgb).save(draft, "JPEG", quality=_JPEG_QUALITY)
        saved.append(frame)
    return saved
