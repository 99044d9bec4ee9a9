"""Streams decoded images in batches, decoding ahead in threads while the device computes."""

import collections
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from tqdm import tqdm

from mroi_jax.errors import UnreadableImageError
from mroi_jax.formats.images import Picture, read_picture
from mroi_jax.formats.sources import ImageFile

OnUnreadable = Callable[[UnreadableImageError], None]

_MAX_THREADS = 8  # More only queue for the interpreter's lock.
_FEWEST_FOR_PROGRESS = 30


def read_batches(
    files: Sequence[ImageFile],
    size: tuple[int, int],
    batch_size: int,
    *,
    on_unreadable: OnUnreadable | None = None,
    progress: bool = False,
) -> Iterator[list[tuple[ImageFile, Picture]]]:
    """Yields the files in order with their pictures, holding at most three batches in memory.

    An unreadable file is passed to `on_unreadable` and left out; without one, it raises.
    """
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS))
    jobs = (pool.submit(read_picture, file.path, size) for file in files)
    ahead = collections.deque(itertools.islice(jobs, 2 * batch_size))
    bar = tqdm(files, unit=" images", disable=not progress or len(files) < _FEWEST_FOR_PROGRESS)
    batch = []
    try:
        for file in bar:
            ahead.extend(itertools.islice(jobs, 1))
            try:
                batch.append((file, ahead.popleft().result()))
            except UnreadableImageError as error:
                if on_unreadable is None:
                    raise
                on_unreadable(error)
            if len(batch) == batch_size:
                yield batch
                batch = []
        if batch:
            yield batch
    finally:
        bar.close()
        pool.shutdown(cancel_futures=True)
