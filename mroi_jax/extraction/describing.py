"""Runs frames through an extractor, for adding and for querying alike."""

import dataclasses
import hashlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from tqdm import tqdm

from mroi_jax.distributed import Job
from mroi_jax.errors import UnreadableImageError
from mroi_jax.extraction.batching import encode, full_batch, joined
from mroi_jax.extraction.extractor import ChannelOrder, Extractor, to_rgb
from mroi_jax.extraction.given import encode_vectors, require_suitable, takes_descriptors
from mroi_jax.extraction.recipes import Recipe
from mroi_jax.frames.descriptors import checked_vector, is_vector
from mroi_jax.frames.frame import AnyImage, Frame
from mroi_jax.frames.images import Picture, array_picture, read_picture, resize_array
from mroi_jax.frames.pixels import PixelReader
from mroi_jax.kernels.resize import Size
from mroi_jax.methods.features import Features
from mroi_jax.sources.reading import OnUnreadable, raise_error, read_batches

_BATCHES_A_ROUND = 8
_ALONE = Job()
UPRIGHT = (0,)


class Described(NamedTuple):
    """A batch of frames with their features. Rows of padding may follow those of the frames.

    Attributes:
        digests: Of the images as they were read.
        times: From their EXIF, where they have one.
    """

    frames: Sequence[Frame]
    features: Features
    digests: Sequence[bytes] = ()
    times: Sequence[str | None] = ()


def describe_image(
    extractor: Extractor,
    image: AnyImage | PixelReader,
    channel_order: ChannelOrder,
    turns: Sequence[int] = UPRIGHT,
) -> Features:
    """An array, a PIL image, a path or a descriptor, as a batch of one.

    `turns` is as for `describe_frames`.
    """
    vector = checked_vector(image) if is_vector(image) else None
    require_suitable(extractor.recipe, vector, "the image", turns)
    if vector is not None:
        return encode_vectors(extractor, [vector], alone=True)
    size = size_to_read(extractor, turns)
    if isinstance(image, str | os.PathLike):
        picture = read_picture(Path(image), size)
    elif isinstance(image, PixelReader):
        picture = image.read(size)
    else:
        picture = array_picture(image, size, digest=False)
        picture = dataclasses.replace(picture, pixels_rgb=to_rgb(picture.pixels_rgb, channel_order))
    return _encode_turned(extractor, [picture], turns, alone=True)


def describe_frames(
    extractor: Extractor,
    frames: Sequence[Frame],
    job: Job = _ALONE,
    *,
    turns: Sequence[int] = UPRIGHT,
    on_unreadable: OnUnreadable | None = None,
    progress: bool = False,
    needs_digests: bool = True,
) -> Iterator[Described]:
    """Yields the frames in order. Each process of a job reads a share, and gets all features.

    With several quarter `turns`, the features have a second axis for them. Frames that do
    not suit the extractor raise at once. Those with descriptors are never decoded, and their
    files are not even read unless the caller `needs_digests`.
    """
    require_all_suitable(extractor.recipe, frames, turns)
    report = on_unreadable or raise_error
    if takes_descriptors(extractor.recipe):
        return _from_descriptors(extractor, frames, report, progress and job.leads, needs_digests)
    if job.has_several_processes:
        return _in_rounds(job, extractor, frames, turns, report, progress)
    return _from_pixels(extractor, frames, turns, report, progress)


def require_all_suitable(
    recipe: Recipe, frames: Iterable[Frame], turns: Sequence[int] = UPRIGHT
) -> None:
    for frame in frames:
        require_suitable(recipe, frame.vector, frame.name, turns)


def _from_descriptors(
    extractor: Extractor,
    frames: Sequence[Frame],
    on_unreadable: OnUnreadable,
    progress: bool,
    needs_digests: bool,
) -> Iterator[Described]:
    """The work is so light that each process of a job does all of it."""
    length = full_batch(extractor)
    starts = range(0, len(frames), length)
    for start in tqdm(starts, unit=" batches", disable=None if progress and starts[1:] else True):
        read, digests = [], []
        for frame in frames[start : start + length]:
            try:
                digests.append(frame.digest() if needs_digests else b"")
                read.append(frame)
            except UnreadableImageError as error:
                on_unreadable(error)
        if read:
            features = encode_vectors(extractor, [x.vector for x in read], alone=len(frames) == 1)
            yield Described(read, features, digests, [None] * len(read))


def _from_pixels(
    extractor: Extractor,
    frames: Sequence[Frame],
    turns: Sequence[int],
    on_unreadable: OnUnreadable,
    progress: bool,
) -> Iterator[Described]:
    size, length = size_to_read(extractor, turns), full_batch(extractor)
    for batch in read_batches(frames, size, length, on_unreadable=on_unreadable, progress=progress):
        read, pictures = zip(*batch, strict=True)
        features = _encode_turned(extractor, pictures, turns, alone=len(frames) == 1)
        yield Described(read, features, [x.digest for x in pictures], [x.time for x in pictures])


def size_to_read(extractor: Extractor, turns: Sequence[int] = UPRIGHT) -> Callable[[Size], Size]:
    """For a frame's own size: one that has enough pixels for the network at each of the turns."""

    def size(own: Size) -> Size:
        sizes = (_turned(extractor.recipe.size_for(_turned(own, x)), x) for x in turns)
        heights, widths = zip(*sizes, strict=True)
        return max(heights), max(widths)

    return size


def _turned(size: Size, turn: int) -> Size:
    return (size[1], size[0]) if turn % 2 else size


def _encode_turned(
    extractor: Extractor, pictures: Sequence[Picture], turns: Sequence[int], *, alone: bool
) -> Features:
    if len(turns) == 1:
        return encode(extractor, [picture.pixels_rgb for picture in pictures], alone=alone)

    def turned(picture: Picture, turn: int) -> np.ndarray:
        size = extractor.recipe.size_for(_turned(picture.source_size, turn))
        return resize_array(np.rot90(picture.pixels_rgb, turn), size)

    each = [encode(extractor, [turned(x, turn) for x in pictures], alone=alone) for turn in turns]
    return jax.tree.map(lambda *fields: np.stack(fields, axis=1), *each)


def one_by_one(batches: Iterable[Described]) -> Iterator[tuple[Frame, Features]]:
    """Each frame with its features, as a batch of one."""
    for batch in batches:
        on_host = jax.device_get(batch.features)
        yield from ((frame, on_host[row : row + 1]) for row, frame in enumerate(batch.frames))


def on_devices(extractor: Extractor, job: Job) -> tuple[Extractor, Job]:
    """The extractor on this process's share of the job's devices. If it names none, its own."""
    if job.mesh is None:
        return extractor, Job(extractor.mesh)
    return extractor.on(job.mesh.local_devices), job


def require_same_work(
    job: Job, extractor: Extractor, frames: Sequence[Frame], more: object = None
) -> None:
    """Refuses a job whose processes were given different work. `more` is compared by its `repr`."""
    if job.has_several_processes:
        settings = (extractor.recipe, extractor.network.digest, extractor.drawn_digest())
        work = repr((settings, [frame.name for frame in frames], more))
        job.require_same(hashlib.sha256(work.encode()).hexdigest())


def _in_rounds(
    job: Job,
    extractor: Extractor,
    frames: Sequence[Frame],
    turns: Sequence[int],
    on_unreadable: OnUnreadable,
    progress: bool,
) -> Iterator[Described]:
    length, processes = extractor.recipe.method.batch_size(), job.processes
    rows_each = _BATCHES_A_ROUND * length
    starts = range(0, len(frames), rows_each * len(processes))
    for start in tqdm(starts, unit=" rounds", disable=None if progress and job.leads else True):
        some = frames[start : start + rows_each * len(processes)]
        share = -(-len(some) // len(processes))
        first = share * processes.index(jax.process_index())
        facts, features = _describe_share(extractor, some[first : first + share], turns, rows_each)
        everyones = job.gather(facts)
        features = jax.tree.map(np.concatenate, job.gather_arrays(features))
        for message in dict.fromkeys(x for told in everyones for x in told["errors"]):
            on_unreadable(UnreadableImageError(message))
        read = [
            (process * rows_each + row, some[process * share + index], bytes.fromhex(digest), time)
            for process, told in enumerate(everyones)
            for row, (index, digest, time) in enumerate(told["read"])
        ]
        for at in range(0, len(read), length):
            rows, own, digests, times = zip(*read[at : at + length], strict=True)
            yield Described(own, features[np.resize(rows, length)], digests, times)


def _describe_share(
    extractor: Extractor, frames: Sequence[Frame], turns: Sequence[int], rows: int
) -> tuple[dict[str, Any], Features]:
    """What the other processes must be told, and the features padded to `rows`."""
    errors: list[UnreadableImageError] = []
    batches = list(describe_frames(extractor, frames, turns=turns, on_unreadable=errors.append))
    indices = {frame: index for index, frame in enumerate(frames)}
    read = itertools.chain.from_iterable(
        zip(batch.frames, batch.digests, batch.times, strict=True) for batch in batches
    )
    facts = {
        "errors": list(map(str, errors)),
        "read": [(indices[frame], digest.hex(), time) for frame, digest, time in read],
    }
    blank = np.zeros((*extractor.recipe.image_size, 3), np.uint8)
    features = joined(
        [batch.features for batch in batches] or [describe_image(extractor, blank, "rgb", turns)]
    )
    return facts, features[np.arange(rows) % features.images]
