"""Streams decoded frames in batches, decoding ahead in threads while the device computes."""

import collections
import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from tqdm import tqdm

from mroi_jax.errors import MroiError, UnreadableImageError
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.images import Picture, Target
from mroi_jax.frames.pixels import MAX_THREADS, PixelReader

OnUnreadable = Callable[[UnreadableImageError], None]

_FEWEST_FOR_PROGRESS = 30


def read_batches(
    frames: Sequence[Frame],
    size: Target,
    batch_size: int,
    *,
    on_unreadable: OnUnreadable | None = None,
    progress: bool = False,
) -> Iterator[list[tuple[Frame, Picture]]]:
    """Yields the frames in order with their pictures, holding at most three batches in memory.

    An unreadable image or frame is passed to `on_unreadable` and left out; without one, it raises.
    The missing end of a cut-off video is treated likewise, before any decoding.
    """
    report = on_unreadable or raise_error
    report_losses(frames, report)
    readers = [frame.reader for frame in frames]
    by_kind = _by_kind(readers)
    batch = []
    # With None, tqdm draws a bar only on a terminal.
    hidden = None if progress and len(frames) >= _FEWEST_FOR_PROGRESS else True
    with contextlib.ExitStack() as stack:
        starts = {kind: kind.start_reading(alike, size, stack) for kind, alike in by_kind.items()}
        reads = (next(starts[type(reader)]) for reader in readers)
        ahead = collections.deque(itertools.islice(reads, 2 * batch_size))
        for frame in stack.enter_context(tqdm(frames, unit=" images", disable=hidden)):
            ahead.extend(itertools.islice(reads, 1))
            try:
                batch.append((frame, ahead.popleft().result()))
            except UnreadableImageError as error:
                report(error)
            except MroiError as error:  # An array of the wrong kind, which has no path to name.
                raise MroiError(f"{frame.name}: {error}") from error
            if len(batch) == batch_size:
                yield batch
                batch = []
        if batch:
            yield batch


def report_losses(frames: Sequence[Frame], report: OnUnreadable) -> None:
    """Reports each recording that is known to lack frames, such as a cut-off video."""
    for kind, alike in _by_kind(frame.reader for frame in frames).items():
        for error in kind.losses(alike):
            report(error)


def _by_kind(readers: Iterable[PixelReader]) -> dict[type[PixelReader], list[PixelReader]]:
    by_kind = collections.defaultdict(list)
    for reader in readers:
        by_kind[type(reader)].append(reader)
    return by_kind


def read_chosen(frames: Iterable[Frame], size: Target) -> dict[Frame, Picture]:
    """Reads a few frames given in any order, with one pass a video. Leaves out the unreadable."""
    ordered = sorted(set(frames), key=lambda frame: (str(frame.traverse), frame.number or 0))
    batches = read_batches(ordered, size, MAX_THREADS, on_unreadable=lambda error: None)
    return dict(itertools.chain.from_iterable(batches))


def raise_error(error: UnreadableImageError) -> None:
    """The `OnUnreadable` that stops at the first."""
    raise error
