"""What the processes of a `jax.distributed` job tell each other from the host.

Every process of the mesh must make the same calls, in the same order.
"""

import json
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh

from mroi_jax.kernels.sharding import from_shares, split_by_batch

Tree = TypeVar("Tree")


def processes_of(mesh: Mesh | None) -> list[int]:
    """The indices of the processes that have devices in the mesh. The first leads."""
    return sorted({x.process_index for x in mesh.devices.flat}) if mesh else [jax.process_index()]


def spans_processes(mesh: Mesh | None) -> bool:
    return len(processes_of(mesh)) > 1


def leads(mesh: Mesh | None) -> bool:
    """Whether this is the process that writes."""
    return jax.process_index() == processes_of(mesh)[0]


def connect(mesh: Mesh) -> None:
    """Call it before slow work: on CPUs, a first collective waits only 30 s for the others."""
    least_of(mesh, 0)
    rows = from_shares(mesh, mesh.size, lambda _: np.zeros(1, np.int32))
    jax.block_until_ready(_gathered(mesh, rows))


def gather_arrays(mesh: Mesh, arrays: Tree) -> Tree:
    """Each process's arrays, stacked on a new first axis."""
    one_each = {device.process_index: device for device in mesh.devices.flat}
    speakers = Mesh(np.array([one_each[index] for index in processes_of(mesh)]), mesh.axis_names)
    stacked = from_shares(
        speakers, speakers.size, lambda _: jax.tree.map(lambda x: x[None], arrays)
    )
    return jax.device_get(_gathered(speakers, stacked))


def gather_facts(mesh: Mesh | None, facts: Any) -> list[Any]:
    """Each process's facts, which go as JSON."""
    if mesh is None or not spans_processes(mesh):
        return [facts]
    text = json.dumps(facts).encode()
    longest = int(gather_arrays(mesh, np.int32(len(text))).max())
    padded = np.frombuffer(text.ljust(max(1 << longest.bit_length(), 1024)), np.uint8)
    return [json.loads(row.tobytes()) for row in gather_arrays(mesh, padded)]


def least_of(mesh: Mesh | None, number: int) -> int:
    """Gives all processes one count of places, though a writer may add some between their reads."""
    if mesh is None or not spans_processes(mesh):
        return number
    return int(gather_arrays(mesh, np.int32(number)).min())


@jax.jit(static_argnames="mesh")
def _gathered(mesh: Mesh, stacked: Any) -> Any:
    return split_by_batch(mesh, lambda _, part: part, None, stacked)
