"""Keeps on disk what every run of the command would work out again.

That is converted weights, and the programs that tracing gives: JAX's own cache spares only their
compilation. An entry serves only the source code, libraries and input files that made it.
Nothing is kept until `keep_in` is called, since a caller's own code could change a result unseen.
"""

import contextlib
import functools
import hashlib
import itertools
import os
import pickle
import re
import time
import warnings
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import flax
import jax
import jaxlib
import numpy as np

from mroi_jax.atomic import replacing
from mroi_jax.errors import MroiError

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

_PACKAGE = Path(__file__).parent
_MOST_FILES = 1000
_CLOCK_TICK_SECONDS = 2  # The coarsest among file systems.
_BAD_PROGRAM = re.compile(r"Error \w+ persistent compilation cache entry for '(.+?)'")

_folder: Path | None = None


def keep_in(folder: Path | None) -> None:
    """Starts to use a folder, or with None stops."""
    global _folder
    _folder = folder


def keep_compiled_in(folder: Path) -> None:
    """Turns on JAX's own cache, in `folder` unless the user has named one.

    JAX writes an entry in place and never replaces it, so one that a kill or a full disk has cut
    off would bring a warning and a compilation to every later run. The warning drops it instead.
    """
    folder = Path(os.environ.get("JAX_COMPILATION_CACHE_DIR", folder))
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    show = warnings.showwarning

    def drop_or_show(message: Warning | str, *details: Any, **more: Any) -> None:
        if not (program := _BAD_PROGRAM.match(str(message))):
            return show(message, *details, **more)
        with contextlib.suppress(OSError):
            for entry in folder.glob(f"{program[1]}-*-cache"):
                entry.unlink()

    warnings.showwarning = drop_or_show


def remembered(key: object, make: Callable[[], Result], reads: Iterable[Path] = ()) -> Result:
    """What `make` returns, from the disk if possible.

    Args:
        key: Its `repr` must tell apart all calls that give different results.
        reads: The files and folders that the result depends on.
    """
    if _folder is None or (stamps := _stamps(reads)) is None:
        return make()
    # The version is not in the name, so a new entry replaces the one that it outdates.
    path = _folder / _digest(_PACKAGE, key).hex()
    version = _digest(_release(), stamps, jax.default_backend(), jax.config.values)
    with contextlib.suppress(OSError), path.open("rb", buffering=0) as file:
        if file.read(len(version)) == version:
            checksum, content = file.read(4), file.readall()
            if checksum == _checksum(content):
                return pickle.loads(content)
    result = make()
    content = pickle.dumps(result, pickle.HIGHEST_PROTOCOL)
    with contextlib.suppress(OSError, MroiError):  # A full or read-only disk only costs time.
        _folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path, sync=False) as draft, draft.open("wb") as file:
            file.writelines([version, _checksum(content), content])
    return result


def traced_once(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Put directly under an outermost `jit`, it lets later processes skip tracing `function`."""

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if _folder is None or jax.device_count() > 1:
            return function(*args, **kwargs)
        leaves, tree = jax.tree.flatten((args, kwargs))
        arrays = {n: leaf for n, leaf in enumerate(leaves) if isinstance(leaf, jax.Array)}

        def export() -> tuple[bytearray, Any]:
            def flat(*traced: jax.Array) -> Any:
                given = dict(enumerate(leaves)) | dict(zip(arrays, traced, strict=True))
                args, kwargs = jax.tree.unflatten(tree, given.values())
                return function(*args, **kwargs)

            # JAX serializes only the pytrees that are registered with it, so leaves go alone.
            shapes = jax.eval_shape(flat, *arrays.values())
            program = jax.jit(lambda *traced: jax.tree.leaves(flat(*traced)))
            exported = jax.export.export(program)(*arrays.values())
            return exported.serialize(), jax.tree.structure(shapes)

        types = [jax.typeof(leaf) if n in arrays else leaf for n, leaf in enumerate(leaves)]
        program, results = remembered((function.__qualname__, tree, types), export)
        return jax.tree.unflatten(results, jax.export.deserialize(program).call(*arrays.values()))

    return call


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
    files = sorted(file for file in _files_in(_PACKAGE) if file.suffix != ".pyc")
    source = hashlib.sha256(b"".join(map(Path.read_bytes, files))).digest()
    return _digest(source, [library.__version__ for library in (flax, jax, jaxlib, np)])


def _digest(*parts: object) -> bytes:
    return hashlib.sha256(repr(parts).encode()).digest()


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)
