"""Finds Caffe weights in whichever form a user has them."""

import os
from pathlib import Path

import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.networks.network import Network
from mroi_jax.pretrained.caffe_model import CaffeModel
from mroi_jax.pretrained.checkpoints import Checkpoints
from mroi_jax.pretrained.published import PUBLISHED

PathLike = str | os.PathLike[str]

_CHECKPOINTS = Checkpoints[CaffeModel](
    noun="checkpoint",
    cure="pass a .caffemodel, or run `mroi convert`",
    settings_file="network.json",
    split=lambda model: (model.settings(), model.params),
    join=CaffeModel.from_settings,
    digest=lambda model: model.digest,
)


def convert_caffe(
    source: PathLike,
    output: PathLike,
    *,
    prototxt: PathLike | None = None,
    mean: PathLike | None = None,
    overwrite: bool = False,
) -> CaffeModel:
    """Writes an Orbax checkpoint of a `.caffemodel`, or of a network in the catalogue."""
    _CHECKPOINTS.check_target(Path(output), overwrite=overwrite)
    model = _read(source, *(None if path is None else Path(path) for path in (prototxt, mean)))
    _CHECKPOINTS.save(model, Path(output))
    return model


def load_caffe_model(source: PathLike) -> CaffeModel:
    """Reads a checkpoint, a `.caffemodel`, or a network of the catalogue by its name."""
    return _CHECKPOINTS.load(Path(source)) if os.path.isdir(source) else _read(source)


def load_caffe(
    weights: PathLike | None,
    *,
    default: str,
    layers: tuple[str, ...],
    image_sizes: object,
    dtype: np.dtype,
) -> Network:
    """Loads the layers that lead to `layers`. They take any `image_sizes`."""
    if weights is None:
        # By default it is the catalogue's network, even beside a folder of the same name.
        return _read_published(default).network(layers, dtype)
    location = os.path.abspath(weights) if os.path.exists(weights) else os.fspath(weights)
    return load_caffe_model(weights).network(layers, dtype, location)


def _read(source: PathLike, prototxt: Path | None = None, mean: Path | None = None) -> CaffeModel:
    from mroi_jax.pretrained.conversion import read_caffe  # Spares other recipes protobuf.

    if os.path.isfile(source):
        return read_caffe(Path(source), prototxt, mean)
    if source not in PUBLISHED:
        raise MroiError(
            f"there are no weights at {source}; pass --weights with a .caffemodel, a converted "
            f"checkpoint, or one of {', '.join(PUBLISHED)}"
        )
    return _read_published(os.fspath(source), prototxt, mean)


def _read_published(
    name: str, prototxt: Path | None = None, mean: Path | None = None
) -> CaffeModel:
    from mroi_jax.pretrained.conversion import read_caffe

    download = PUBLISHED[name].download
    assert download is not None
    path = download.fetch("--weights")
    try:
        return read_caffe(path, prototxt, mean, PUBLISHED[name])
    except MroiError:
        if download.sha1 is None and prototxt is None and mean is None:
            path.unlink()  # With no digest to check, only this shows that the download was bad.
        raise
