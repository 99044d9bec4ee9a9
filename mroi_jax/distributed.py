"""What the processes of a `jax.distributed` job tell each other from the host."""

import dataclasses
import functools
import json
from collections.abc import Sequence
from typing import Any, Self, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh

from mroi_jax.errors import MroiError
from mroi_jax.kernels.sharding import from_shares, mesh_of, split_by_batch

Tree = TypeVar("Tree")

DIFFERENT_WORK = (
    "the processes see different sources, maps, settings or weights; "
    "give each the same command and the same files"
)


@dataclasses.dataclass(frozen=True)
class Job:
    """The devices that share some work, and the processes that have them.

    Every process must make the same calls in the same order. With one process they cost nothing.

    Attributes:
        mesh: The devices, or None for JAX's default one.
    """

    mesh: Mesh | None = None

    @classmethod
    def on(cls, devices: Sequence[Any] | None) -> Self:
        return cls(None if devices is None else mesh_of(devices))

    @functools.cached_property
    def processes(self) -> list[int]:
        """The indices of the processes, of which the first leads."""
        if self.mesh is None:
            return [jax.process_index()]
        return sorted({device.process_index for device in self.mesh.devices.flat})

    @property
    def has_several_processes(self) -> bool:
        return len(self.processes) > 1

    @property
    def leads(self) -> bool:
        """Whether this is the process that writes."""
        return jax.process_index() == self.processes[0]

    def connect(self) -> None:
        """Opens the links between processes. Call it early: on CPUs that waits only 30 s."""
        assert self.mesh is not None
        self.minimum(0)
        rows = from_shares(self.mesh, self.mesh.size, lambda _: np.zeros(1, np.int32))
        jax.block_until_ready(_gathered(self.mesh, rows))

    def gather_arrays(self, arrays: Tree) -> Tree:
        """Each process's arrays, stacked on a new first axis."""
        assert self.mesh is not None
        one_each = {device.process_index: device for device in self.mesh.devices.flat}
        speakers = Mesh(np.array([one_each[x] for x in self.processes]), self.mesh.axis_names)
        stacked = from_shares(
            speakers, speakers.size, lambda _: jax.tree.map(lambda x: x[None], arrays)
        )
        return jax.device_get(_gathered(speakers, stacked))

    def gather(self, facts: Any) -> list[Any]:
        """Each process's facts, which travel as JSON."""
        if not self.has_several_processes:
            return [facts]
        text = json.dumps(facts).encode()
        longest = int(self.gather_arrays(np.int32(len(text))).max())
        padded = np.frombuffer(text.ljust(max(1 << longest.bit_length(), 1024)), np.uint8)
        return [json.loads(row.tobytes()) for row in self.gather_arrays(padded)]

    def from_leader(self, facts: Any = None) -> Any:
        """The leader's facts, in every process."""
        return self.gather(facts)[0]

    def minimum(self, number: int) -> int:
        """Gives all processes one count of places, though a writer may add between their reads."""
        if not self.has_several_processes:
            return number
        return int(self.gather_arrays(np.int32(number)).min())

    def all_agree(self, digest: str) -> bool:
        return len(set(self.gather(digest))) == 1

    def require_same(self, digest: str) -> None:
        if not self.all_agree(digest):
            raise MroiError(DIFFERENT_WORK)

    def shareable(self, arrays: Tree) -> Tree:
        """Moves arrays to the host if a program that spans processes is to take them."""
        return jax.device_get(arrays) if self.has_several_processes else arrays


@jax.jit(static_argnames="mesh")
def _gathered(mesh: Mesh, stacked: Any) -> Any:
    return split_by_batch(mesh, lambda _, part: part, None, stacked)
