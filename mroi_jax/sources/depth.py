"""Tells the depth images of an RGB-D recording from the colour ones beside them."""

import contextlib
import functools
import re
from pathlib import Path

from mroi_jax.frames.decoding import open_image

_DEPTH_WORD = re.compile("depth|disparity", re.IGNORECASE)


def depth_images(folder: Path, images: list[Path], name: str) -> list[Path]:
    """Those of a folder's images that are named as depth, have one channel, and are not alone.

    The pixels alone do not tell, since a thermal camera's look the same. `name` is the folder's
    path from the source on. The source's own name says nothing, since it was asked for.
    """
    if _is_under_depth_folder(folder, levels=name.count("/")):
        named = images
    else:
        named = [image for image in images if _DEPTH_WORD.search(image.name)]
        if len(named) == len(images):
            return []
    # One image stands for all whose names differ only in their numbers.
    series = [re.sub("[0-9]+", "", image.name) for image in named]
    is_grey = functools.cache(_has_one_channel)
    samples = dict(zip(series, named, strict=True))
    return [image for image, key in zip(named, series, strict=True) if is_grey(samples[key])]


def _is_under_depth_folder(folder: Path, levels: int) -> bool:
    return any(
        _DEPTH_WORD.search(above.name)
        and any(x.is_dir() and not _DEPTH_WORD.search(x.name) for x in above.parent.iterdir())
        for above in [folder, *folder.parents][:levels]
    )


def _has_one_channel(path: Path) -> bool:
    # Pillow's errors have many types. A damaged file is reported when it is decoded.
    with contextlib.suppress(Exception):
        if path.is_file():
            with path.open("rb") as file:
                return open_image(file).getbands() in (("L",), ("I",), ("F",))
    return False
