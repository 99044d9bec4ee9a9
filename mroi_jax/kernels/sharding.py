"""Splits batches and tables between devices. With no mesh, each function is the plain operation.

A table's rows are dealt in equal runs, so device `d` holds those from `d * len(share)`. Results
come back whole on every device.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float, Int32

from mroi_jax.errors import MroiError

Tree = TypeVar("Tree")
Best = tuple[Float[Array, "queries count"], Int32[Array, "queries count"]]

_AXIS = "devices"
_WHOLE, _BY_ROW = PartitionSpec(), PartitionSpec(_AXIS)


def mesh_of(devices: Sequence[Any]) -> Mesh:
    if not len(devices):
        raise MroiError("devices is empty; pass jax.devices(), or some of them")
    return Mesh(np.array(devices), (_AXIS,))


def device_count(mesh: Mesh | None) -> int:
    return mesh.size if mesh else 1


def by_row(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, _BY_ROW)


def on_every_device(mesh: Mesh | None, tree: Any) -> Any:
    """Copies arrays that every process has."""
    if mesh is None:
        return jax.device_put(tree)
    whole = NamedSharding(mesh, _WHOLE)
    return jax.tree.map(
        lambda x: jax.make_array_from_callback(np.shape(x), whole, np.asarray(x).__getitem__), tree
    )


def from_shares(mesh: Mesh | None, rows: int, read: Callable[[slice], Any]) -> Any:
    """Makes tables of `rows` rows. A process reads only those that its own devices will hold."""
    if mesh is None:
        return jax.device_put(read(slice(0, rows)))
    spans = by_row(mesh).addressable_devices_indices_map((rows,))
    shares = [jax.device_put(read(span[0]), device) for device, span in spans.items() if span]

    def joined(*parts: jax.Array) -> jax.Array:
        shape = (rows, *parts[0].shape[1:])
        return jax.make_array_from_single_device_arrays(shape, by_row(mesh), list(parts))

    return jax.tree.map(joined, *shares)


def split_by_batch(
    mesh: Mesh | None, function: Callable[[Any, Any], Tree], shared: Any, batch: Any
) -> Tree:
    """Calls `function(shared, batch)`, with each device taking a part of the batch."""
    if mesh is None:
        return function(shared, batch)
    length = len(jax.tree.leaves(batch)[0])
    spare = -length % mesh.size
    batch = jax.tree.map(lambda x: jnp.pad(x, [(0, spare)] + [(0, 0)] * (x.ndim - 1)), batch)

    def on_a_device(shared: Any, part: Any) -> Any:
        return jax.lax.all_gather(function(shared, part), _AXIS, tiled=True)

    results = _on_each(mesh, on_a_device, shared, batch)
    return jax.tree.map(lambda x: x[:length], results)


def take_rows(mesh: Mesh | None, tables: Tree, ids: jax.Array) -> Tree:
    """`table[ids]` for each table. Only the rows that are asked for cross between devices."""
    if mesh is None:
        return jax.tree.map(lambda table: table[ids], tables)

    def take(share: jax.Array, ids: jax.Array) -> jax.Array:
        rows = share.at[_own(share, ids)].get(mode="fill", fill_value=0)
        return jax.lax.psum(rows, _AXIS).astype(share.dtype)  # One holds each; the rest add zeros.

    return _on_each(mesh, lambda ids, x: jax.tree.map(lambda x: take(x, ids), x), ids, tables)


def put_rows(mesh: Mesh | None, tables: Tree, ids: jax.Array, rows: Tree) -> Tree:
    """Copies of the tables with some rows replaced. Ids past the last row are ignored."""

    def put(new: tuple[jax.Array, Any], shares: Any) -> Any:
        ids, rows = new
        ids = ids if mesh is None else _own(jax.tree.leaves(shares)[0], ids)
        return jax.tree.map(lambda share, x: share.at[ids].set(x, mode="drop"), shares, rows)

    if mesh is None:
        return put((ids, rows), tables)
    return _on_each(mesh, put, (ids, rows), tables, results=_BY_ROW)


def best_rows(
    mesh: Mesh | None,
    find: Callable[[Any, Any, Any], Best],
    queries: Any,
    tables: Any,
    count: Any,
) -> Best:
    """Merges what `find(queries, tables, count)` gives on each device's rows.

    `find` returns the highest values among the first `count` rows, and those rows. Ties go to the
    lower row.
    """
    if mesh is None:
        return find(queries, tables, count)

    def on_a_device(shared: tuple[Any, jax.Array], shares: Any) -> Best:
        queries, count = shared
        first = _first_row(jax.tree.leaves(shares)[0])
        values, rows = find(queries, shares, count - first)
        everyones = jax.lax.all_gather((values, rows + first), _AXIS, axis=1, tiled=True)
        best, ranks = jax.lax.top_k(everyones[0], values.shape[1])  # It is stable.
        return best, jnp.take_along_axis(everyones[1], ranks, axis=1)

    return _on_each(mesh, on_a_device, (queries, count), tables)


def _on_each(
    mesh: Mesh, function: Callable, shared: Any, split: Any, results: PartitionSpec = _WHOLE
) -> Any:
    # The check would want every loop's first state marked as varying between devices.
    specs: Any = {"in_specs": (_WHOLE, _BY_ROW), "out_specs": results, "check_vma": False}
    return jax.shard_map(function, mesh=mesh, **specs)(shared, split)


def _first_row(share: jax.Array) -> jax.Array:
    return jax.lax.axis_index(_AXIS) * len(share)


def _own(share: jax.Array, ids: jax.Array) -> jax.Array:
    """The ids within this device's share. Those of other devices land past its end."""
    within = ids - _first_row(share)
    return jnp.where(within < 0, len(share), within)
