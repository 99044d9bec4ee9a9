"""Converted networks as Orbax checkpoints: a folder with `params` and `network.json`."""

import json
import tempfile
from pathlib import Path

import jax
import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.pretrained.caffe_model import CaffeModel

FORMAT_VERSION = 1
_SETTINGS = "network.json"


def check_target(path: Path, *, overwrite: bool) -> None:
    """Raises unless a checkpoint may be written at `path`. Nothing else is ever replaced."""
    if not path.parent.is_dir():
        raise MroiError(f"the folder {path.parent} does not exist; create it first")
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    settings = path / _SETTINGS
    if not (settings.is_file() and b'"mean_bgr"' in settings.read_bytes()):
        raise MroiError(f"{path} exists and is not a checkpoint; choose another name")
    if not overwrite:
        raise MroiError(f"{path} already exists; replace it with --overwrite")


def save_checkpoint(model: CaffeModel, path: Path) -> None:
    """Writes beside `path`, and moves the checkpoint into place when it is whole."""
    import orbax.checkpoint as ocp

    path = path.resolve()
    shapes = jax.tree.map(lambda tensor: list(tensor.shape), model.params)
    settings = {"format": FORMAT_VERSION, "digest": model.digest(), "shapes": shapes}
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as scratch:
        draft = Path(scratch, "new")
        with ocp.StandardCheckpointer() as checkpointer:  # Leaving the block waits for the write.
            checkpointer.save(draft / "params", model.params)
        (draft / _SETTINGS).write_text(json.dumps(settings | model.settings(), indent=1))
        path.mkdir(exist_ok=True)
        # Other files that the user keeps in the folder stay there.
        for name in (_SETTINGS, "params"):
            if (path / name).exists():
                (path / name).rename(Path(scratch, name))
        for name in ("params", _SETTINGS):
            (draft / name).rename(path / name)


def load_checkpoint(path: Path) -> CaffeModel:
    import orbax.checkpoint as ocp

    if not (path / _SETTINGS).is_file():
        raise MroiError(f"{path} is not a checkpoint; pass a .caffemodel, or run `mroi convert`")
    try:
        settings = json.loads((path / _SETTINGS).read_text())
        if settings["format"] != FORMAT_VERSION:
            raise MroiError(f"{path} has checkpoint format {settings['format']}; upgrade mroi_jax")
        # NumPy targets restore on the host, whatever device the checkpoint was written beside.
        target = {
            layer: {name: np.empty(shape, np.float32) for name, shape in pair.items()}
            for layer, pair in settings["shapes"].items()
        }
        with ocp.StandardCheckpointer() as checkpointer:
            params = checkpointer.restore(path.resolve() / "params", target)
        model = CaffeModel.from_settings(settings, params)
        if model.digest() != settings["digest"]:
            raise ValueError("its digest is wrong")
    except MroiError:
        raise
    except Exception as error:  # Orbax and TensorStore report damage with errors of many types.
        raise MroiError(f"the checkpoint {path} is damaged; convert the model again") from error
    return model
