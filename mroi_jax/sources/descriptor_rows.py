"""Gives each frame its descriptor: by name where there are names, and else by order."""

import collections
import contextlib
import dataclasses
import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.frames.descriptors import as_numbers, checked_vector, in_float32, is_flat
from mroi_jax.frames.frame import Frame
from mroi_jax.frames.names import natural_key
from mroi_jax.frames.options import InMemory
from mroi_jax.positions.row_names import frame_keys, keys_named
from mroi_jax.sources.descriptor_files import Descriptors, open_descriptors, spooled_rows


def with_descriptors(frames: list[Frame], given: Any) -> list[Frame]:
    """`frames` are all that were listed. One whose name the descriptors lack gets none."""
    with contextlib.ExitStack() as stack:
        if isinstance(given, InMemory):
            found = _in_memory(given.value)
        else:
            found = stack.enter_context(open_descriptors(Path(given)))
        vectors = _vectors_for(frames, found, origin_of(given))
    return [dataclasses.replace(x, descriptor=y) for x, y in zip(frames, vectors, strict=True)]


def require_descriptors(frames: Sequence[Frame], given: Any) -> None:
    """Refuses frames that have no descriptor, or one that is not finite."""
    origin = origin_of(given)
    if missing := [frame.name for frame in frames if frame.descriptor is None]:
        raise MroiError(
            f"{origin} has no descriptor for {len(missing):,} of the {len(frames):,} images, such "
            f"as {missing[0]}; save one under each image's name, or leave those images out"
        )
    for frame in frames:
        checked_vector(frame.descriptor, f"the descriptor of {frame.name} in {origin}")


def origin_of(given: Any) -> str:
    return "`descriptors`" if isinstance(given, InMemory) else os.fspath(given)


def _in_memory(given: Any) -> Descriptors:
    if isinstance(given, Mapping):
        return Descriptors(None, list(map(str, given)), list(given.values()).__getitem__)
    return Descriptors(given)


def _vectors_for(frames: list[Frame], found: Descriptors, origin: str) -> Sequence[Any]:
    if found.names is None:
        table = _rows(found.table, len(frames), "images", origin)
        return [table[row] for row in _natural_ranks(frames, origin)]
    indices = _named_indices(frames, found.names, origin)
    if found.vector_at is None:
        table = _rows(found.table, len(found.names), "names", origin)
        return [None if index is None else table[index] for index in indices]
    wanted = [index for index in indices if index is not None]
    rows = iter(_collected(found.names, found.vector_at, wanted, origin))
    return [None if index is None else next(rows) for index in indices]


def _rows(given: Any, count: int, counted: str, origin: str) -> np.ndarray:
    """A table of `count` rows. Axes of length 1, which models often leave, are dropped."""
    table = as_numbers(given, origin)
    if count == 1 and table.ndim and is_flat(table.shape):
        return table.reshape(1, -1)
    if table.ndim < 2 or not is_flat(table.shape[1:]):
        raise MroiError(
            f"{origin} has the shape {table.shape}; give one vector an image, as a table of shape "
            f"({count}, values)"
        )
    if len(table) != count:
        cure = "give one row for each, and count those too that thinning drops"
        raise MroiError(
            f"{origin} has {len(table):,} rows, but there are {count:,} {counted}; "
            + ("transpose it" if table.shape[1] == count else cure)
        )
    return table


def _natural_ranks(frames: list[Frame], origin: str) -> list[int]:
    """Each frame's row: traverse after traverse, each in natural order, whatever the times say."""
    turns: dict[object, int] = {}
    keys = [(turns.setdefault(x.traverse, len(turns)), natural_key(x.name)) for x in frames]
    if twice := [x for x, uses in collections.Counter(frame_keys(frames)).items() if uses > 1]:
        raise MroiError(f"{twice[0]} is listed twice, so its row is unclear; name each image once")
    # Whoever lists images one by one may well have computed the rows in that order.
    listed = [(key, x) for key, x in zip(keys, frames, strict=True) if None in (x.number, x.folder)]
    for (first_key, first), (second_key, second) in itertools.pairwise(listed):
        if second_key < first_key:
            raise MroiError(
                f"{first.name} is listed before {second.name}, against the natural order that the "
                f"rows of {origin} must follow; name their folder, list them in natural order, or "
                "give the descriptors by name"
            )
    ranks: list[int] = np.argsort(sorted(range(len(keys)), key=keys.__getitem__)).tolist()
    return ranks


def _named_indices(frames: list[Frame], names: list[str], origin: str) -> list[int | None]:
    index_of: dict[str, int] = {}
    for index, key in enumerate(keys_named([(name, origin) for name in names], frames)):
        if key is not None and (other := index_of.setdefault(key, index)) != index:
            raise MroiError(
                f"{origin} has two descriptors for {key}, as {names[other]} and {names[index]}; "
                "keep one, or write the names in full"
            )
    if names and not index_of:
        raise MroiError(
            f"{origin} names none of the images: it has {names[0][:200]}, and the source "
            f"{frames[0].name}; check that they belong together"
        )
    return list(map(index_of.get, frame_keys(frames)))


def _collected(names: list[str], vector_at: Any, wanted: list[int], origin: str) -> Any:
    """Only the wanted vectors are read, since one file often holds a map's and its queries'."""

    def read(index: int, length: int | None = None) -> np.ndarray:
        vector = checked_vector(vector_at(index), f"the descriptor of {names[index]} in {origin}")
        if length not in (None, len(vector)):
            raise MroiError(
                f"in {origin}, {names[index]} has {len(vector):,} values and {names[wanted[0]]} "
                f"has {length:,}; give descriptors of one length"
            )
        return in_float32(vector)

    if not wanted:
        return []
    length = len(read(wanted[0]))
    return spooled_rows((read(x, length) for x in wanted), np.float32, (len(wanted), length))
