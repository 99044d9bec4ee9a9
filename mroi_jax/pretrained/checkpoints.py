"""Orbax checkpoints: a folder that holds the arrays in `params`, and the rest in a JSON file."""

import dataclasses
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

import jax
import numpy as np

from mroi_jax.errors import MroiError

FORMAT_VERSION = 1

Model = TypeVar("Model")
Tree = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Checkpoints(Generic[Model]):
    """One kind of checkpoint.

    Attributes:
        noun: What users call it, and `cure` how they make one.
        settings_file: The name of the JSON file, which tells the kinds apart.
        split: Gives a model's settings and float32 arrays, which `join` takes.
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
        if not path.exists() or (path.is_dir() and not any(path.iterdir())):
            return
        settings = path / self.settings_file
        if not (settings.is_file() and b'"shapes"' in settings.read_bytes()):
            raise MroiError(f"{path} exists and is not a {self.noun}; choose another name")
        if not overwrite:
            raise MroiError(f"{path} already exists; replace it with --overwrite")

    def save(self, model: Model, path: Path) -> None:
        """Writes beside `path`, and moves the checkpoint into place when it is whole."""
        import orbax.checkpoint as ocp

        path = path.resolve()
        settings, params = self.split(model)
        shapes = jax.tree.map(lambda tensor: list(tensor.shape), params)
        facts = {"format": FORMAT_VERSION, "digest": self.digest(model), "shapes": shapes}
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as scratch:
            draft = Path(scratch, "new")
            with ocp.StandardCheckpointer() as checkpointer:  # Leaving it waits for the write.
                checkpointer.save(draft / "params", params)
            (draft / self.settings_file).write_text(json.dumps(facts | settings, indent=1))
            path.mkdir(exist_ok=True)
            # Other files that the user keeps in the folder stay there.
            for name in (self.settings_file, "params"):
                if (path / name).exists():
                    (path / name).rename(Path(scratch, name))
            for name in ("params", self.settings_file):
                (draft / name).rename(path / name)

    def load(self, path: Path) -> Model:
        import orbax.checkpoint as ocp

        if not (path / self.settings_file).is_file():
            raise MroiError(f"{path} is not a {self.noun}; {self.cure}")
        try:
            settings = json.loads((path / self.settings_file).read_text())
            if (version := settings["format"]) != FORMAT_VERSION:
                raise MroiError(f"{path} has checkpoint format {version}; upgrade mroi_jax")
            # NumPy targets restore on the host, whatever device the checkpoint was written beside.
            target = jax.tree.map(
                lambda shape: np.empty(shape, np.float32),
                settings["shapes"],
                is_leaf=lambda node: isinstance(node, list),
            )
            with ocp.StandardCheckpointer() as checkpointer:
                model = self.join(settings, checkpointer.restore(path.resolve() / "params", target))
            if self.digest(model) != settings["digest"]:
                raise ValueError("its digest is wrong")
        except MroiError:
            raise
        except Exception as error:  # Orbax and TensorStore report damage with errors of many types.
            raise MroiError(f"the {self.noun} {path} is damaged; {self.cure}") from error
        return model
