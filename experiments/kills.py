"""Kills `build`, `add`, `remove` and `merge` at random moments, and takes their disk space away.

    python -m experiments.kills [--kills 200] [--shortages 40] [--small_disk FOLDER]

After each, the map must open, pass its check, and hold all that was committed. The same call must
then do only the rest. A copy of the file without its journal may be torn: it must then fail its
check, and never give a wrong name.
The recipe has no network, so that most of the time goes to the map. It needs Linux or macOS.
"""

import collections
import contextlib
import multiprocessing
import resource
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Collection
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags
from PIL import Image
from tqdm import tqdm

import mroi_jax as mroi
from experiments import runner
from mroi_jax.mapfile.entries import Entry
from mroi_jax.mapfile.schema import PLACES_A_CHUNK
from mroi_jax.mapfile.store import Store

_KILLS = flags.DEFINE_integer("kills", 200, "How many times a command is killed.")
_SHORTAGES = flags.DEFINE_integer("shortages", 40, "How many times one runs out of space.")
_SMALL_DISK = flags.DEFINE_string(
    "small_disk", None, "A file system of about 20 MB to fill. Else the size of files is limited."
)

RECIPE = mroi.get_recipe("seqslam", method=mroi.WholeLayers(bits=2048))
IMAGES = 300  # A traverse: more than a chunk, and several commits.
_MOST_BY_CHANCE = 0.5  # Two images of noise score under 0.2.

Contents = dict[str, Entry]


def _add(inputs: Path, path: Path) -> int:
    with mroi.PlaceMap.open(path) as places:
        return places.add(inputs / "b").added


# Each command's starting map, and a call that returns how many places it added or removed.
COMMANDS: dict[str, tuple[str | None, Callable[[Path, Path], int]]] = {
    "build": (None, lambda inputs, path: mroi.build_map(path, inputs / "a", RECIPE).added),
    "add": ("a.mroi", _add),
    "remove": ("both.mroi", lambda _, path: mroi.remove_places(path, ["a", "b/7.png"])),
    "merge": (None, lambda x, path: mroi.merge_maps(path, [x / "a.mroi", x / "b.mroi"]).added),
}


def write_inputs(folder: Path) -> None:
    """The traverses `a` and `b`, of noise, with a map of each and one of both."""
    random = np.random.default_rng(0)
    for name in "ab":
        (folder / name).mkdir()
        for number in range(IMAGES):
            pixels = random.integers(256, size=(*RECIPE.image_size, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(folder / name / f"{number}.png", compress_level=0)
        mroi.build_map(folder / f"{name}.mroi", folder / name, RECIPE)
    mroi.build_map(folder / "both.mroi", [folder / "a", folder / "b"], RECIPE)


def contents(path: Path) -> Contents:
    """All that a map holds, once it has passed its check."""
    if not path.exists():
        return {}
    mroi.check_map(path)
    with contextlib.closing(Store(path)) as store:
        chunks = map(store.entries, range(-(-store.count() // PLACES_A_CHUNK)))
        return {entry.place.name: entry for chunk in chunks for entry in chunk}


def wrong_answers(path: Path, inputs: Path, kept: Collection[str]) -> list[tuple[str, str]]:
    """Each input that a map answers with another's name, beside that name. A refusal is not wrong.

    The names in `kept` must be found. The others may be absent, and then match nothing well.
    """
    wrong = []
    with contextlib.suppress(mroi.MroiError), mroi.PlaceMap.open(path) as places:
        for name, matches in places.query([inputs / "a", inputs / "b"]):
            best = matches[0] if matches else None
            if best and best.place != name and (name in kept or best.score > _MOST_BY_CHANCE):
                wrong.append((name, best.place))
    return wrong


class Trials:
    """Interrupts one command again and again, each time from its starting map."""

    def __init__(self, command: str, inputs: Path, folder: Path, seed: int = 0) -> None:
        self.seen = collections.Counter[str]()
        self._command, self._inputs, self._path = command, inputs, folder / command / "map.mroi"
        self._random = np.random.default_rng(seed)
        self._reset()
        self._before = contents(self._path)
        process, pipe = self._start()
        started = time.perf_counter()
        while pipe.recv() != "done":
            pass
        self._seconds = time.perf_counter() - started
        process.join()
        self._after, self._bytes = contents(self._path), self._path.stat().st_size

    def kill(self) -> None:
        self._reset()
        process, pipe = self._start()
        time.sleep(self._random.uniform(0, self._seconds))
        process.kill()
        self._verify(_heard(pipe))
        process.join()

    def run_short(self, *, fill: bool = False) -> None:
        """Leaves the command too little room: by a limit, or with `fill` by filling the disk."""
        self._reset()
        held = self._path.stat().st_size if self._path.exists() else 0
        needed = self._bytes - held or held // 4  # A removal needs room for its journal.
        room = int(self._random.uniform(0, 0.9) * needed)
        ballast = self._path.parent.with_name("ballast")
        if fill:
            ballast.write_bytes(bytes(shutil.disk_usage(ballast.parent).free - room))
        process, pipe = self._start(None if fill else self._bytes - needed + room)
        heard = _heard(pipe)
        process.join()
        ballast.unlink(missing_ok=True)
        assert "space" in heard[-1], heard
        self._verify(heard)

    def _reset(self) -> None:
        shutil.rmtree(self._path.parent, ignore_errors=True)
        self._path.parent.mkdir()
        if start := COMMANDS[self._command][0]:
            shutil.copy(self._inputs / start, self._path)

    def _start(self, most_bytes: int | None = None) -> tuple[Any, Connection]:
        context = multiprocessing.get_context("forkserver")  # JAX's threads survive no plain fork.
        context.set_forkserver_preload([__name__, "filelock", "mroi_jax.building"])
        ours, theirs = context.Pipe(duplex=False)
        arguments = (self._command, self._inputs, self._path, most_bytes, theirs)
        process = context.Process(target=_run, args=arguments)
        process.start()
        theirs.close()
        assert ours.recv() == "ready"
        return process, ours

    def _verify(self, heard: list[Any]) -> None:
        self.seen["Times"] += 1
        self.seen["Left a journal"] += Path(f"{self._path}-journal").exists()
        self._verify_a_copy()
        held = contents(self._path)
        assert self._is_on_the_way(held)
        assert len(held) >= max([x for x in heard if isinstance(x, int)], default=0)
        self.seen["Partly done"] += held not in (self._before, self._after)
        rest = COMMANDS[self._command][1](self._inputs, self._path)
        assert rest == abs(len(self._after) - len(held))
        assert list(contents(self._path).items()) == list(self._after.items())
        mroi.PlaceMap.open(self._path).close()
        assert [x for x in self._path.parent.iterdir() if x.suffix != ".lock"] == [self._path]

    def _verify_a_copy(self) -> None:
        if not self._path.exists():
            return
        copy = Path(shutil.copy(self._path, self._path.parent.with_name("copy.mroi")))
        try:
            mroi.check_map(copy)
        except mroi.MroiError:
            self.seen["Copy torn"] += 1
            assert not wrong_answers(copy, self._inputs, self._before.keys() & self._after.keys())
        else:
            assert self._is_on_the_way(contents(copy))
        copy.unlink()

    def _is_on_the_way(self, held: Contents) -> bool:
        if self._command == "remove":
            return held in (self._before, self._after)
        return len(held) >= len(self._before) and held == dict([*self._after.items()][: len(held)])


def _run(command: str, inputs: Path, path: Path, most_bytes: int | None, pipe: Connection) -> None:
    """Tells the map's size after each commit, and then how the command ended."""
    tqdm.set_lock(threading.RLock())  # Its own is a semaphore, which a kill would leak.
    if command in ("build", "add"):  # Compiled first, or most kills would come before any write.
        with mroi.PlaceMap.temporary(mroi.load_extractor(RECIPE)) as places:
            places.add([inputs / "a" / "0.png", inputs / "a" / "1.png"])

    def telling(append: Callable[..., int]) -> Callable[..., int]:
        def append_and_tell(store: Store, *arguments: Any) -> int:
            added = append(store, *arguments)
            pipe.send(store.count())
            return added

        return append_and_tell

    for name in ("append_entries", "append_copies"):
        setattr(Store, name, telling(getattr(Store, name)))
    if most_bytes is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
    pipe.send("ready")
    try:
        COMMANDS[command][1](inputs, path)
    except mroi.MroiError as error:
        pipe.send(str(error))
    else:
        pipe.send("done")


def _heard(pipe: Connection) -> list[Any]:
    heard = []
    with contextlib.suppress(EOFError), pipe:
        while True:
            heard.append(pipe.recv())
    return heard


def main() -> None:
    columns, lines = ["Times", "Partly done", "Left a journal", "Copy torn"], []
    with (
        tempfile.TemporaryDirectory() as inputs,
        tempfile.TemporaryDirectory(dir=_SMALL_DISK.value) as folder,
    ):
        write_inputs(Path(inputs))
        for command in COMMANDS:
            trials = Trials(command, Path(inputs), Path(folder))
            for _ in range(_KILLS.value // len(COMMANDS)):
                trials.kill()
            lines.append([command, "killed", *(trials.seen.pop(x, 0) for x in columns)])
            for _ in range(_SHORTAGES.value // len(COMMANDS)):
                trials.run_short(fill=bool(_SMALL_DISK.value))
            lines.append([command, "out of space", *(trials.seen.pop(x, 0) for x in columns)])
    runner.table(["Command", "Fault", *columns], lines, "Every map was whole, and was finished")


if __name__ == "__main__":
    runner.run(main, obeys=tuple)
