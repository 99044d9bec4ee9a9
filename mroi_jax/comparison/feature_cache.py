"""Keeps each image's features on disk, under a digest of everything that decides them."""

import contextlib
import dataclasses
import functools
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import jax
import numpy as np
import PIL

from mroi_jax import cache
from mroi_jax.errors import UnreadableImageError
from mroi_jax.extraction.batching import full_batch, joined
from mroi_jax.extraction.describing import Described, describe_frames
from mroi_jax.extraction.extractor import Extractor
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.images import file_digest
from mroi_jax.frames.pixels import ArrayReader
from mroi_jax.methods.features import Features
from mroi_jax.networks.network import checksum_of
from mroi_jax.sources.reading import OnUnreadable

MAX_BYTES = 4 * 10**9


class _Entry(NamedTuple):
    """What `Described` holds of one frame. The features are a batch of one."""

    features: Features
    digest: bytes
    time: str | None


class FeatureCache:
    """Describes frames with one extractor, which runs only on those that `folder` lacks.

    Nothing is kept for a caller's own network or method, since no digest shows a change in code.

    Attributes:
        reused: How many frames have come from the disk.
    """

    def __init__(self, extractor: Extractor, folder: Path | None) -> None:
        self._extractor, self.reused = extractor, 0
        is_kept = folder is not None and not _has_own_code(extractor)
        self._folder = folder / _name_of(extractor) if folder and is_kept else None
        self._version = cache.circumstances(), PIL.__version__, cv2.__version__
        self._recording_digest = functools.cache(_digests_of_files)
        self._room = MAX_BYTES  # More than that would only be deleted again.

    def describe(
        self,
        frames: Sequence[Frame],
        turns: Sequence[int],
        on_unreadable: OnUnreadable | None,
        progress: bool,
    ) -> Iterator[Described]:
        """Yields what `describe_frames` does."""
        describe = functools.partial(
            describe_frames,
            self._extractor,
            turns=turns,
            on_unreadable=on_unreadable,
            progress=progress,
        )
        if self._folder is None:
            yield from describe(frames)
            return
        missing = dict.fromkeys(frame for frame in frames if self._read(frame, turns) is None)
        fresh = _entries(describe(list(missing)))
        length, entries = full_batch(self._extractor), self._in_order(frames, turns, missing, fresh)
        while batch := list(itertools.islice(entries, length)):
            read, found = zip(*batch, strict=True)
            features, digests, times = zip(*found, strict=True)
            padding = features[-1:] * (length - len(batch))
            yield Described(read, joined(features + padding), digests, times)

    def trim(self) -> None:
        """Deletes the entries of any extractor that were used longest ago, down to `MAX_BYTES`."""
        if self._folder is None or self._room == MAX_BYTES:
            return
        facts = {}
        for file in self._folder.parent.glob("*/*"):
            with contextlib.suppress(OSError):  # Another run may have deleted it.
                facts[file] = file.stat()
        total = 0
        for file in sorted(facts, key=lambda x: -facts[x].st_mtime_ns):
            if (total := total + facts[file].st_size) > MAX_BYTES:
                with contextlib.suppress(OSError):
                    file.unlink()

    def _in_order(
        self,
        frames: Sequence[Frame],
        turns: Sequence[int],
        missing: dict[Frame, None],
        fresh: Iterator[tuple[Frame, _Entry]],
    ) -> Iterator[tuple[Frame, _Entry]]:
        """Merges the entries on disk with the `fresh` ones, which lack the unreadable frames."""
        upcoming = next(fresh, None)
        for frame in frames:
            if upcoming and upcoming[0] is frame:
                self._write(frame, turns, upcoming[1])
                yield upcoming
                upcoming = next(fresh, None)
            elif frame in missing:
                continue
            elif entry := self._read(frame, turns):
                self.reused += 1
                yield frame, entry
            else:  # The image or the folder has changed during this run.
                yield from _entries(describe_frames(self._extractor, [frame], turns=turns))

    def _write(self, frame: Frame, turns: Sequence[int], entry: _Entry) -> None:
        self._room -= sum(array.nbytes for array in jax.tree.leaves(entry.features))
        if self._room >= 0:
            name = self._name_for(frame, turns, entry.digest)
            cache.write(name, self._version, entry, self._folder)

    def _read(self, frame: Frame, turns: Sequence[int]) -> _Entry | None:
        assert self._folder is not None
        try:
            name = self._name_for(frame, turns, frame.digest())
        except UnreadableImageError:  # It is reported when it is decoded.
            return None
        entry: _Entry | None = cache.read(name, self._version, self._folder)
        with contextlib.suppress(OSError):
            os.utime(self._folder / name)  # `trim` goes by this time.
        return entry

    def _name_for(self, frame: Frame, turns: Sequence[int], digest: bytes) -> str:
        """Adds what a frame's digest lacks: an array's shape, or how a recording is decoded."""
        more: object = None
        if isinstance(reader := frame.reader, ArrayReader):
            more = np.asarray(reader.image_rgb).shape
        elif frame.is_in_recording and frame.folder:
            more = self._recording_digest(frame.folder), frame.number
        return cache.name_of((digest, more, tuple(turns)))


def _digests_of_files(recording: Path) -> list[bytes]:
    """A bag may be a folder of files."""
    files = sorted(recording.iterdir()) if recording.is_dir() else [recording]
    return [file_digest(file) for file in files if file.is_file()]


def _entries(batches: Iterator[Described]) -> Iterator[tuple[Frame, _Entry]]:
    for batch in batches:
        features = jax.device_get(batch.features)
        for row, frame in enumerate(batch.frames):
            yield frame, _Entry(features[row : row + 1], batch.digests[row], batch.times[row])


def _has_own_code(extractor: Extractor) -> bool:
    networks = (extractor.network, extractor.scene_network)
    is_our_method = type(extractor.recipe.method).__module__.startswith("mroi_jax.")
    return not is_our_method or any(x is not None and x.has_own_code for x in networks)


def _name_of(extractor: Extractor) -> str:
    """A digest of every setting and every array, but not of where the weights lie."""
    network = dataclasses.replace(extractor.network, origin=None)
    bare = dataclasses.replace(extractor, network=network, mesh=None)
    return cache.name_of((jax.tree.structure(bare), checksum_of(bare)))
