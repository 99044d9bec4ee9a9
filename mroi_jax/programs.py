"""Keeps the command's compiled programs on disk, and loads them while the imports go on.

JAX's own cache finds a program only once it has been traced and lowered again, which takes far
longer than a query. So those of `kept_jit` are entries of `cache`, and the others are left to JAX.
"""

import contextlib
import functools
import inspect
import math
import os
import pickle
import re
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import jax
from jax.experimental.serialize_executable import deserialize_and_load, serialize

from mroi_jax import cache

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")
Program = tuple[jax.stages.Compiled, bytes]  # From leaves to leaves, and its results' pickled tree.

SUFFIX = ".program"

_BAD_PROGRAM = re.compile(r"Error \w+ persistent compilation cache entry for '(.+?)'")
_LEAST_SECONDS = "jax_persistent_cache_min_compile_time_secs"
_MOST_AHEAD = 4  # What a first answer takes: extraction, search, the shortlist and matching.


class _Forecast:
    """Loads, in a thread, the first programs that the last run of the same kind asked for."""

    def __init__(self, kind: object) -> None:
        self._name = cache.name_of((type(self).__name__, kind))
        self._expected: list[str] = cache.read(self._name, None) or []
        self._asked: list[str] = []
        self._loading: dict[str, Future[Program]] = {}
        pool = ThreadPoolExecutor(1)
        for name in self._expected:
            if entry := cache.read(name, cache.circumstances()):
                self._loading[name] = pool.submit(_loaded, *entry)
        pool.shutdown(wait=False)

    def take(self, name: str) -> Program | None:
        """The program if it was foreseen. Either way, the next run will foresee it."""
        if len(self._asked) < _MOST_AHEAD:
            self._asked.append(name)
            if self._asked != self._expected[: len(self._asked)]:
                self._expected = self._asked.copy()
                cache.write(self._name, None, self._asked)
        return self._loading.pop(name).result() if name in self._loading else None


_forecast: _Forecast | None = None


def load_ahead(kind: object) -> None:
    """Starts to load, in a thread, the programs that the last run of this kind asked for first.

    If there are any, it starts JAX's backend. A wrong guess costs only the time of another core.
    """
    global _forecast
    _forecast = _Forecast(kind)


def kept_jit(
    function: Callable[Arguments, Result], static_argnames: Sequence[str] = ()
) -> Callable[Arguments, Result]:
    """An outermost `jit` whose programs later processes load without tracing them."""
    jitted = jax.jit(function, static_argnames=static_argnames)
    signature = inspect.signature(function)

    @functools.cache
    def program(static: Any, tree: Any, types: Any) -> tuple[jax.stages.Compiled, Any]:
        def of_leaves(leaves: list[jax.Array]) -> Result:
            given: Any = dict(static) | jax.tree.unflatten(tree, leaves)
            return function(**given)  # type: ignore[call-arg]

        key = (function.__module__, function.__qualname__, static, tree, types)
        name = cache.name_of(key) + SUFFIX
        compiled, results = (_forecast and _forecast.take(name)) or _found(name, of_leaves, types)
        return compiled, pickle.loads(results)

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if not cache.is_on() or jax.device_count() > 1 or jax.distributed.is_initialized():
            return jitted(*args, **kwargs)
        given = signature.bind(*args, **kwargs).arguments
        static = tuple((name, given.pop(name)) for name in static_argnames if name in given)
        leaves, tree = jax.tree.flatten(given)
        compiled, results = program(static, tree, tuple(map(jax.typeof, leaves)))
        return jax.tree.unflatten(results, compiled(leaves))

    return call


def keep_compiled_in(folder: Path) -> None:
    """Turns on JAX's own cache, in `folder` unless the user has named one.

    JAX writes an entry in place and never replaces it, so one that a kill or a full disk has cut
    off would bring a warning and a compilation to every later run. The warning drops it instead.
    """
    folder = Path(os.environ.get("JAX_COMPILATION_CACHE_DIR", folder))
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update(_LEAST_SECONDS, 0)
    show = warnings.showwarning

    def drop_or_show(message: Warning | str, *details: Any, **more: Any) -> None:
        if not (program := _BAD_PROGRAM.match(str(message))):
            return show(message, *details, **more)
        with contextlib.suppress(OSError):
            for entry in folder.glob(f"{program[1]}-*-cache"):
                entry.unlink()

    warnings.showwarning = drop_or_show


def _found(name: str, function: Callable[[Any], object], types: Sequence[Any]) -> Program:
    """From the disk, or else compiled and written there."""
    version = cache.circumstances()
    if entry := cache.read(name, version):
        return _loaded(*entry)
    compiled, results = _compiled(function, types)
    cache.write(name, version, (serialize(compiled), results))
    return compiled, results


def _loaded(serialized: Any, results: bytes) -> Program:
    """Loads a program. The results' tree stays pickled, as its classes may not be imported yet."""
    return deserialize_and_load(*serialized), results


def _compiled(function: Callable[[Any], object], types: Sequence[Any]) -> Program:
    """A program from JAX's cache serializes without its machine code, so this one stays out of it.

    It is never written there, and no other program has its name.
    """
    trees = []

    def kept_program(leaves: list[jax.Array]) -> list[jax.Array]:
        results, tree = jax.tree.flatten(function(leaves))
        trees.append(tree)
        return results

    shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type) for x in types]
    lowered, usual = jax.jit(kept_program).lower(shapes), jax.config.values[_LEAST_SECONDS]
    assert "@lapack_" not in lowered.as_text(), "JAX sets LAPACK up only as it lowers such a call"
    jax.config.update(_LEAST_SECONDS, math.inf)
    try:
        return lowered.compile(), pickle.dumps(trees[0])
    finally:
        jax.config.update(_LEAST_SECONDS, usual)
