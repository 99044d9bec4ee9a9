"""Reads a safetensors file, whose shapes are checked before any of its values are read."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.pretrained.hub import HubFile

Tensors = dict[str, np.ndarray]
Shapes = dict[str, tuple[int, ...]]

MAX_MEGABYTES = 4096
_FLOATS = ("F64", "F32", "F16", "BF16")


@dataclasses.dataclass(frozen=True)
class TensorFile:
    """A file that should hold a certain network.

    Attributes:
        title: The network's name, for messages.
        published: The file that the network's authors publish.
        location: The absolute path that the user gave, or None if the file is the hub's.
    """

    title: str
    published: HubFile
    path: Path
    location: str | None

    @classmethod
    def find(cls, weights: str | os.PathLike[str] | None, title: str, published: HubFile) -> Self:
        """`weights` is the file, a folder that holds it by its published name, or None."""
        if weights is None:
            return cls(title, published, published.fetch(), None)
        location = os.path.abspath(weights)
        path = Path(location, published.filename) if os.path.isdir(location) else Path(location)
        return cls(title, published, path, location)

    def shapes(self) -> Shapes:
        """Reads only the file's header."""
        from safetensors import safe_open

        if not os.path.isfile(self.path):
            raise self._error(f"there are no weights at {self.path}")
        with self._naming_damage():
            if self.path.stat().st_size > MAX_MEGABYTES * 2**20:
                raise self._error(f"{self.path} is past the limit of {MAX_MEGABYTES:,} MB")
            with safe_open(self.path, "numpy") as file:
                slices = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
        for name, tensor in slices.items():
            if tensor.get_dtype() not in _FLOATS or 0 in tensor.get_shape():
                raise self.foreign(name)
        return {name: tuple(tensor.get_shape()) for name, tensor in slices.items()}

    def read(self, expected: Shapes) -> Tensors:
        """All tensors in float32, if they are just those expected."""
        from safetensors.numpy import load_file

        if differences := self.shapes().items() ^ expected.items():
            raise self.foreign(min(differences)[0])
        with self._naming_damage():
            tensors = load_file(self.path)
        tensors = {name: tensor.astype(np.float32, copy=False) for name, tensor in tensors.items()}
        if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
            raise self._error(f"{self.path} is damaged: it holds values that are not finite")
        return tensors

    def foreign(self, tensor: str) -> MroiError:
        """The error for a tensor that is missing, or that the network cannot use."""
        return self._error(f"{self.path} is not {self.title}: see tensor {tensor[:100]}")

    def _error(self, cause: str) -> MroiError:
        repository, filename = self.published.repository, self.published.filename
        return MroiError(
            f"{cause}; pass --weights with a folder that holds {repository}'s {filename}"
        )

    @contextlib.contextmanager
    def _naming_damage(self) -> Iterator[None]:
        from safetensors import SafetensorError

        try:
            yield
        except (OSError, SafetensorError) as error:
            raise self._error(f"cannot read the weights {self.path} ({error})") from error


def length_of(shapes: Shapes, tensor: str, axis: int = 0) -> int:
    """One size of a tensor. It is 0 if there is none, which no tensor that is read can match."""
    shape = shapes.get(tensor, ())
    return shape[axis] if axis < len(shape) else 0


def with_biases(weights: Shapes) -> Shapes:
    """The tensors of PyTorch layers, given the shape of each one's weight."""
    biases = {f"{layer}.bias": shape[:1] for layer, shape in weights.items()}
    return {f"{layer}.weight": shape for layer, shape in weights.items()} | biases
