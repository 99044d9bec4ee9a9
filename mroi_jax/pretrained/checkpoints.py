"""Orbax checkpoints: a folder that holds the arrays in a subfolder, and the rest in a JSON file.

The JSON file names the subfolder, so replacing that one file replaces the whole checkpoint.
"""

import contextlib
import dataclasses
import errno
import json
import re
import secrets
import shutil
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from mroi_jax.atomic import sync_file
from mroi_jax.errors import MroiError
from mroi_jax.pretrained.drafts import DRAFT, LOCK, drafting_in

FORMAT_VERSION = 1

_ARRAYS = re.compile(r"params-[0-9a-f]{12}")
_SPARE_BYTES = 10**6

Model = TypeVar("Model")
Tree = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Checkpoints(Generic[Model]):
    """One kind of checkpoint.

    Attributes:
        noun: What users call it, and `cure` how they make one.
        settings_file: The name of the JSON file, which tells the kinds apart.
        split: Gives a model's settings and arrays, which `join` takes.
    """

    noun: str
    cure: str
    settings_file: str
    split: Callable[[Model], tuple[Tree, Tree]]
    join: Callable[[Tree, Tree], Model]
    digest: Callable[[Model], str]

    def check_target(self, path: Path, *, overwrite: bool) -> None:
        """Raises unless a checkpoint may be written at `path`. Nothing else is ever replaced."""
        if not path.parent.is_dir():
            raise MroiError(f"the folder {path.parent} does not exist; create it first")
        if not path.exists() or (path.is_dir() and all(map(_is_left_over, path.iterdir()))):
            return
        settings = path / self.settings_file
        if not (settings.is_file() and b'"shapes"' in settings.read_bytes()):
            raise MroiError(f"{path} exists and is not a {self.noun}; choose another name")
        if not overwrite:
            raise MroiError(f"{path} already exists; replace it with --overwrite")

    def save(self, model: Model, path: Path) -> None:
        """Keeps any older checkpoint until the new one is whole, and the user's other files."""
        path = path.resolve()  # Orbax takes only absolute paths.
        settings, params = self.split(model)
        shapes = jax.tree.map(_form_of, params)
        size = sum(tensor.nbytes for tensor in jax.tree.leaves(params)) + _SPARE_BYTES
        arrays = f"params-{secrets.token_hex(6)}"
        facts = {"format": FORMAT_VERSION, "digest": self.digest(model), "shapes": shapes}
        try:
            with drafting_in(path) as draft, _checkpointer() as checkpointer:
                # Orbax would print pages of tracebacks on finding out for itself.
                if shutil.disk_usage(draft).free < size:
                    raise OSError(errno.ENOSPC, "too little room")
                if jax.tree.leaves(params):
                    checkpointer.save(draft / arrays, params)
                else:  # Orbax refuses a tree without arrays.
                    (draft / arrays).mkdir()
                facts |= {"params": arrays, "files": _checksums(draft / arrays)}
                (draft / self.settings_file).write_text(json.dumps(facts | settings, indent=1))
                for file in filter(Path.is_file, draft.rglob("*")):
                    sync_file(file)
                for name in (arrays, self.settings_file):
                    (draft / name).replace(path / name)
                for older in path.iterdir():
                    if _ARRAYS.fullmatch(older.name) and older.name != arrays:
                        shutil.rmtree(older, ignore_errors=True)
        except (OSError, ValueError) as error:  # TensorStore raises the second on a full disk.
            raise MroiError(
                f"cannot write the {self.noun} {path}; see that its folder is writable and has "
                f"{size / 1e6:,.0f} MB free, and run this again"
            ) from error

    def load(self, path: Path) -> Model:
        if not (path / self.settings_file).is_file():
            raise MroiError(f"{path} is not a {self.noun}; {self.cure}")
        with self.naming_damage(path):
            settings = json.loads((path / self.settings_file).read_text())
            if (version := settings["format"]) != FORMAT_VERSION:
                raise MroiError(f"{path} has checkpoint format {version}; upgrade mroi_jax")
            if not _ARRAYS.fullmatch(arrays := settings["params"]):
                raise ValueError("it names no arrays of its own")
            # When a read fails, Orbax closes its event loop under the others, which print errors.
            if not settings["files"].items() <= _checksums(path / arrays).items():
                raise ValueError("a file has changed")
            # NumPy targets restore on the host, whatever device the checkpoint was written beside.
            params = jax.tree.map(_empty_array, settings["shapes"], is_leaf=_is_form)
            if jax.tree.leaves(params):
                with _checkpointer() as checkpointer:
                    params = checkpointer.restore(path.resolve() / arrays, params)
            model = self.join(settings, params)
            if self.digest(model) != settings["digest"]:
                raise ValueError("its digest is wrong")
        return model

    @contextlib.contextmanager
    def naming_damage(self, path: Path) -> Iterator[None]:
        try:
            yield
        except MroiError:
            raise
        except Exception as error:  # Orbax and TensorStore report damage with errors of many types.
            raise MroiError(f"the {self.noun} {path} is damaged; {self.cure}") from error


def _form_of(array: np.ndarray) -> list[int] | str:
    """The shape of a float32 array as a list. Any other is written as in "int8 384 1536"."""
    if array.dtype == np.float32 and array.ndim:
        return list(array.shape)
    return " ".join(map(str, (array.dtype, *array.shape)))


def _is_form(node: object) -> bool:
    return isinstance(node, list) and bool(node) and isinstance(node[0], int)


def _empty_array(form: list[int] | str) -> np.ndarray:
    if isinstance(form, list):
        return np.empty(form, np.float32)
    dtype, *shape = form.split()
    return np.empty(list(map(int, shape)), jnp.dtype(dtype))


def _is_left_over(path: Path) -> bool:
    """Whether a save that was killed could have made it."""
    return path.name in (DRAFT, LOCK) or bool(_ARRAYS.fullmatch(path.name))


def _checksums(folder: Path) -> dict[str, int]:
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): zlib.crc32(path.read_bytes()) for path in files}


def _checkpointer() -> Any:
    """A blocking one that works alone. By default Orbax waits for every process of a job."""
    import orbax.checkpoint as ocp

    own = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=own, active_processes={own})
    handler = ocp.StandardCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)
