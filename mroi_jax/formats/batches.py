"""Streams decoded images in batches, decoding ahead in threads while the device computes."""

import collections
import contextlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from tqdm import tqdm

from mroi_jax.errors import UnreadableImageError
from mroi_jax.formats.image_file import ImageFile
from mroi_jax.formats.images import Picture, Target, read_picture
from mroi_jax.formats.video import cut_offs, decode_frames

OnUnreadable = Callable[[UnreadableImageError], None]

_MAX_THREADS = 8  # More only queue for the interpreter's lock.
_FEWEST_FOR_PROGRESS = 30


def read_batches(
    files: Sequence[ImageFile],
    size: Target,
    batch_size: int,
    *,
    on_unreadable: OnUnreadable | None = None,
    progress: bool = False,
) -> Iterator[list[tuple[ImageFile, Picture]]]:
    """Yields the files in order with their pictures, holding at most three batches in memory.

    An unreadable image or frame is passed to `on_unreadable` and left out; without one, it raises.
    The missing end of a cut-off video is treated likewise, before any decoding.
    """
    report = on_unreadable or raise_error
    for error in cut_offs(files):
        report(error)
    batch = []
    hidden = not progress or len(files) < _FEWEST_FOR_PROGRESS
    with contextlib.ExitStack() as stack:
        bar = stack.enter_context(tqdm(files, unit=" images", disable=hidden))
        pictures = _read_ahead(files, size, 2 * batch_size, stack)
        for file, picture in zip(bar, pictures, strict=True):
            if isinstance(picture, UnreadableImageError):
                report(picture)
            else:
                batch.append((file, picture))
            if len(batch) == batch_size:
                yield batch
                batch = []
        if batch:
            yield batch


def read_chosen(files: Iterable[ImageFile], size: Target) -> dict[ImageFile, Picture]:
    """Reads a few files given in any order, with one pass a video. Leaves out the unreadable."""
    ordered = sorted(set(files), key=lambda file: (file.path, file.frame or 0))
    batches = read_batches(ordered, size, _MAX_THREADS, on_unreadable=lambda error: None)
    return dict(itertools.chain.from_iterable(batches))


def raise_error(error: UnreadableImageError) -> None:
    """The `OnUnreadable` that stops at the first."""
    raise error


def _read_ahead(
    files: Sequence[ImageFile], size: Target, count: int, stack: contextlib.ExitStack
) -> Iterator[Picture | UnreadableImageError]:
    """One outcome for each file, with `count` more under way. Closing `stack` stops the work."""
    frames = stack.enter_context(contextlib.closing(decode_frames(files, size)))
    # Frames come in order from one thread, under which FFmpeg runs threads of its own.
    video_pool = ThreadPoolExecutor(1)
    image_pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS))
    for pool in (video_pool, image_pool):
        stack.callback(pool.shutdown, cancel_futures=True)
    jobs = (
        video_pool.submit(frames.__next__)
        if file.video_frame
        else image_pool.submit(_read_image, file, size)
        for file in files
    )
    ahead = collections.deque(itertools.islice(jobs, count))
    while ahead:
        ahead.extend(itertools.islice(jobs, 1))
        yield ahead.popleft().result()


def _read_image(file: ImageFile, size: Target) -> Picture | UnreadableImageError:
    try:
        return read_picture(file.path, size)
    except UnreadableImageError as error:
        return error
