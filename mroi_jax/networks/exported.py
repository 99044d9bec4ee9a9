"""A user's own network as `jax.export` programs, so that it runs without its source code."""

import dataclasses
import functools
import hashlib
import re
from collections.abc import Sequence
from typing import Self

import jax
import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.kernels.resize import Size
from mroi_jax.networks.network import Network

# Any other custom call leaves plain arithmetic, for a library or for Python.
_PLAIN_CALL = re.compile(r"(mhlo|stablehlo)\.\w+|Sharding|shape_assertion")
_CUSTOM_CALL = re.compile(r"""(?:custom_call @|call_target_name = )"?([^\s("]*)""")


@dataclasses.dataclass(frozen=True, repr=False)
class ExportedModule:
    """Takes the leaves of the network's params, as a list. It has one program for each size.

    Each program takes one image, since not all code can be traced for a batch of any length.
    """

    programs: tuple[bytes, ...]

    @classmethod
    def of(cls, network: Network, sizes: Sequence[Size]) -> Self:
        leaves, tree = jax.tree.flatten(jax.device_get(network.params))

        @jax.jit
        def run(leaves: list[jax.Array], image: jax.Array) -> dict[str, jax.Array]:
            return dataclasses.replace(network, params=jax.tree.unflatten(tree, leaves))(image)

        export = jax.export.export(run, platforms=("cpu", "cuda"))
        try:
            programs = [export(leaves, jax.ShapeDtypeStruct((1, *x, 3), np.float32)) for x in sizes]
        except (ValueError, NotImplementedError) as error:
            raise _not_plain(str(error).partition("\n")[0]) from error
        return cls(tuple(bytes(_checked(program).serialize()) for program in programs))

    def __call__(self, leaves: list[jax.Array], images: jax.Array) -> dict[str, jax.Array]:
        by_size = _by_size(self.programs)
        if (program := by_size.get(images.shape[1:3])) is None:
            sizes = ", ".join(f"{height}x{width}" for height, width in by_size)
            raise MroiError(f"this network was saved for images of {sizes}; keep to its own size")
        layers = jax.lax.map(lambda image: program.call(leaves, image[None]), images)
        return {name: layer[:, 0] for name, layer in layers.items()}

    def __repr__(self) -> str:
        """The command's cache knows a network by this."""
        return f"ExportedModule({hashlib.sha256(b''.join(self.programs)).hexdigest()})"


@functools.lru_cache(4)
def _by_size(programs: tuple[bytes, ...]) -> dict[tuple[int, ...], jax.export.Exported]:
    loaded = (_checked(jax.export.deserialize(bytearray(program))) for program in programs)
    return {program.in_avals[-1].shape[1:3]: program for program in loaded}


def _checked(program: jax.export.Exported) -> jax.export.Exported:
    """A map names its weights and may come from a stranger, so they must not call out."""
    for target in _CUSTOM_CALL.findall(program.mlir_module()):
        if not _PLAIN_CALL.fullmatch(target):
            raise _not_plain(f"it calls {target}")
    return program


def _not_plain(cause: str) -> MroiError:
    return MroiError(
        f"this network is more than plain array arithmetic ({cause}), so it cannot be kept in a "
        "file; pass its extractor to PlaceMap.open instead"
    )
