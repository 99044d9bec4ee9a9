"""Keeps on disk what every run of the command would work out again, such as converted weights.

An entry serves only the source code, libraries, machine and input files that made it.
Nothing is kept until `keep_in` is called, since a caller's own code could change a result unseen.
"""

import contextlib
import functools
import importlib.metadata
import io
import itertools
import mmap
import os
import pickle
import platform
import re
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import jax
import jaxlib
import numpy as np
import xxhash

from mroi_jax.atomic import replacing
from mroi_jax.errors import MroiError

Result = TypeVar("Result")

_PACKAGE = Path(__file__).parent
_MOST_FILES = 1000
_CLOCK_TICK_SECONDS = 2  # The coarsest among file systems.
_SETTINGS = tuple(jax.config.values)  # Later imports add more, and not in every run.
_ALIGNMENT = 64  # On a CPU, JAX takes an array that starts on a cache line without copying it.
_OFFSET_BYTES, _SEAL_BYTES = 8, 16

_folder: Path | None = None


def keep_in(folder: Path | None) -> None:
    """Starts to use a folder, or with None stops."""
    global _folder
    _folder = folder


def is_on() -> bool:
    return _folder is not None


def remembered(key: object, make: Callable[[], Result], reads: Iterable[Path] = ()) -> Result:
    """What `make` returns, from the disk if possible. Its arrays are then NumPy's, and read-only.

    Args:
        key: Its `repr` must tell apart all calls that give different results.
        reads: The files and folders that the result depends on.
    """
    if not is_on() or (stamps := _stamps(reads)) is None:
        return make()
    name, version = name_of(key), (circumstances(), stamps)
    if (result := read(name, version)) is None:
        write(name, version, result := make())
    return result


def name_of(key: object) -> str:
    """The version is no part of it, so a new entry replaces the one that it outdates.

    The processor is, since unlike machines may share a home folder.
    """
    return _digest(_PACKAGE, _processor(), key).hex()


def circumstances() -> object:
    """JAX's settings and devices, which are part of a result's version. It starts the backend."""
    values, device = jax.config.values, jax.devices()[0]
    settings = [values[name] for name in _SETTINGS], os.environ.get("XLA_FLAGS")
    # XLA splits a program's loops between the cores that it may use.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return settings, cores, device.device_kind, device.client.platform_version, jax.device_count()


def read(name: str, version: object, folder: Path | None = None) -> Any:
    """An entry, or None if it is missing, outdated or damaged. Its arrays map the file.

    `folder` takes the place of the one from `keep_in`.
    """
    folder = folder or _folder
    assert folder is not None
    try:
        with (folder / name).open("rb") as file:
            whole = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except (OSError, ValueError):  # An empty file cannot be mapped.
        return None
    content = whole[:-_SEAL_BYTES]
    if whole[-_SEAL_BYTES:] != _seal(name, version, [content]):
        return None

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, array: tuple[tuple[int, ...], np.dtype, int]) -> np.ndarray:
            shape, dtype, offset = array
            return np.ndarray(shape, dtype, content, offset)

    return Unpickler(io.BytesIO(content[int.from_bytes(content[-_OFFSET_BYTES:]) :])).load()


def write(name: str, version: object, result: object, folder: Path | None = None) -> None:
    """The file holds the arrays, a pickle of the rest, where that starts, and a checksum."""
    folder = folder or _folder
    assert folder is not None
    parts: list[bytes | memoryview] = []  # They are never joined, which would copy the weights.
    rest, length = io.BytesIO(), 0

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: object) -> object:
            nonlocal length
            if not isinstance(value, np.ndarray | jax.Array):
                return None
            padding = bytes(-length % _ALIGNMENT)
            parts.extend([padding, np.asarray(value).ravel().view(np.uint8).data])
            offset = length + len(padding)
            length = offset + value.nbytes
            return value.shape, value.dtype, offset

    Pickler(rest, pickle.HIGHEST_PROTOCOL).dump(result)
    parts.extend([rest.getbuffer(), length.to_bytes(_OFFSET_BYTES)])
    with contextlib.suppress(OSError, MroiError):  # A full or read-only disk only costs time.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(folder / name, sync=False) as draft, draft.open("wb") as file:
            file.writelines([*parts, _seal(name, version, parts)])


def _stamps(paths: Iterable[Path]) -> list[object] | None:
    """What any change to the files would alter, or None if that cannot be told."""
    files = list(itertools.islice(itertools.chain(*map(_files_in, paths)), _MOST_FILES))
    try:
        facts = [file.stat() for file in files]
    except OSError:
        return None
    # A file that was written just now could be written again, and keep its times.
    is_fresh = any(time.time() - fact.st_ctime < _CLOCK_TICK_SECONDS for fact in facts)
    if is_fresh or len(files) == _MOST_FILES:
        return None
    return [files, [(x.st_ino, x.st_size, x.st_mtime_ns, x.st_ctime_ns) for x in facts]]


def _files_in(path: Path) -> Iterable[Path]:
    if path.is_file():
        return [path]
    walk = os.walk(path, followlinks=True)
    return (Path(folder, name) for folder, _, names in walk for name in sorted(names))


@functools.cache
def _release() -> bytes:
    """Goes by the source itself, which may be edited under one version number."""
    source = xxhash.xxh3_128()
    for file in sorted(_files_in(_PACKAGE), key=str):
        if file.suffix != ".pyc":
            source.update(file.read_bytes())
    # Importing Flax for its version would hold up the programs that load during the imports.
    versions = [importlib.metadata.version("flax"), *(x.__version__ for x in (jax, jaxlib, np))]
    return _digest(source.digest(), versions)


@functools.cache
def _processor() -> object:
    """All that XLA compiles for. Where the instructions are not listed, the machine stands in."""
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as cpuinfo:
        first = "".join(itertools.takewhile(str.strip, cpuinfo))
        if facts := re.findall(r"^(?:model|flags|CPU part|Features).*", first, re.MULTILINE):
            return facts
    return platform.node(), platform.machine()


def _digest(*parts: object) -> bytes:
    return xxhash.xxh3_128_digest(repr(parts).encode())


def _seal(name: str, version: object, parts: Iterable[bytes | memoryview]) -> bytes:
    checksum = xxhash.xxh3_128()
    for part in parts:
        checksum.update(part)
    return _digest(name, _release(), version, checksum.digest())
