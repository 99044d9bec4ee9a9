"""`Network`: a Flax module or a JAX function, paired with its weights."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import jax
import numpy as np
import xxhash
from flax import linen as nn
from flax import struct
from jaxtyping import Array, Float

from mroi_jax.errors import MroiError
from mroi_jax.kernels.resize import Size

MAX_INPUT_PIXELS = 2048 * 2048
OWN_WEIGHTS = "own-"  # Starts the digest of weights that no published or converted file holds.

Module = nn.Module | Callable[..., Any]
Strides = tuple[tuple[str, float | None], ...]


class Origin(NamedTuple):
    """What a network was when it was loaded, so that a change in memory can be noticed.

    Attributes:
        digest: Of the source weights and the preprocessing. It is the same at every precision.
        location: The path or catalogue name that the user gave for the weights, if any.
        checksum: Of the `params` that were made from them.
        module: The catalogue's module, or None for a user's own code.
    """

    digest: str
    location: str | None
    checksum: str
    module: Module | None


@struct.dataclass
class Network:
    """A network as one pytree, so that its weights stay arguments of a `jit`.

    Attributes:
        module: A Flax Linen module, or a function of `(params, images)`, or of `images` alone if
            there are no params. Images are float32 RGB from 0 to 255, of shape (batch, height,
            width, 3). It returns a dict of layers by name, or one array, which is named "output".
            A feature map has the shape (batch, rows, columns, channels).
        params: Any pytree of arrays. For a module, its variables or just their "params".
        strides: By layer, the pixels from one cell to the next. By default it is the image's
            width over the layer's columns.
    """

    module: Module = struct.field(pytree_node=False)
    params: Any = struct.field(default=None, repr=False)
    strides: Strides | Mapping[str, float | None] = struct.field(pytree_node=False, default=())
    origin: Origin | None = struct.field(pytree_node=False, default=None)

    def __post_init__(self) -> None:
        if isinstance(self.strides, Mapping):  # `jit` needs them hashable.
            object.__setattr__(self, "strides", tuple(self.strides.items()))

    @classmethod
    def loaded(
        cls,
        module: Module,
        params: Any,
        strides: Mapping[str, float | None],
        digest: str,
        location: str | None,
    ) -> Self:
        """A network of the catalogue, which remembers the weights that it was made from."""
        params = jax.device_put(params)
        return cls(module, params, strides, Origin(digest, location, checksum_of(params), module))

    @jax.jit  # So that finding its shapes and running it share one trace.
    def __call__(
        self, images_rgb: Float[Array | np.ndarray, "batch height width 3"]
    ) -> dict[str, Float[Array, "batch ..."]]:
        if isinstance(self.module, nn.Module):
            params = self.params or {}
            variables = params if "params" in params else {"params": params}
            layers: Any = self.module.apply(variables, images_rgb)
        elif self.params is None:
            layers = self.module(images_rgb)
        else:
            layers = self.module(self.params, images_rgb)
        layers = dict(layers) if isinstance(layers, Mapping) else {"output": layers}
        if not all(getattr(x, "shape", ())[:1] == images_rgb.shape[:1] for x in layers.values()):
            raise MroiError(
                "a network must return an array or a dict of arrays, each with one row an image"
            )
        return layers

    def stride(self, layer: str, image_size: Size, shape: tuple[int, ...]) -> float | None:
        """A layer's pixels from cell to cell, or None if it is no map. `shape` is one image's."""
        by_shape = image_size[1] / shape[1] if len(shape) == 3 else None
        return dict(self.strides).get(layer, by_shape)

    @property
    def has_own_code(self) -> bool:
        """Whether the module is a user's, of which no digest can tell what it computes."""
        return self.origin is None or self.origin.module != self.module

    @property
    def digest(self) -> str:
        """Identifies the weights as they are now, also after a change in memory."""
        checksum = checksum_of(self.params)
        if self.origin and not self.has_own_code and checksum == self.origin.checksum:
            return self.origin.digest
        return OWN_WEIGHTS + checksum

    @property
    def location(self) -> str | None:
        """Where the user said that the weights are, unless they have been changed since."""
        origin = self.origin
        return (
            origin.location if origin and origin.location and origin.digest == self.digest else None
        )


def checksum_of(params: Any) -> str:
    """Changes with any bit of any array."""
    checksum = xxhash.xxh3_128()
    for array in map(np.asarray, jax.tree.leaves(params)):
        checksum.update(f"{array.dtype}{array.shape}".encode())
        checksum.update(array.ravel().view(np.uint8).data)
    return checksum.hexdigest()
