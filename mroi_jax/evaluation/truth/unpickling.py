"""Reads a `.npy` of lists of integers without running its pickle."""

import io
import pickle
import pickletools
from typing import Any

import numpy as np

_INTEGER_CODES = frozenset(f"{sign}{size}" for sign in "iu" for size in (1, 2, 4, 8))


def read_cells(content: bytes) -> tuple[tuple[int, ...], list[Any]]:
    """The shape of the array, and its cells row by row: integers, and sequences of them."""
    stream = io.BytesIO(content)
    is_first_version = np.lib.format.read_magic(stream) == (1, 0)
    formats = np.lib.format
    read_header = (
        formats.read_array_header_1_0 if is_first_version else formats.read_array_header_2_0
    )
    shape, is_by_column, dtype = read_header(stream)
    body = stream.read()
    if not dtype.hasobject:
        array = np.frombuffer(body, dtype).reshape(shape, order="F" if is_by_column else "C")
        return shape, array.ravel().tolist()
    _check_opcodes(body)
    return shape, _Unpickler(io.BytesIO(body), encoding="latin1").load()


def _check_opcodes(body: bytes) -> None:
    """Even without calls, a pickle can ask for a vast memo, or for keys that take years to hash."""
    for opcode, argument, _ in pickletools.genops(body):
        is_vast = opcode.name.endswith("PUT") and isinstance(argument, int) and argument > len(body)
        if is_vast or "DICT" in opcode.name or "SET" in opcode.name:
            raise pickle.UnpicklingError("it holds more than lists of integers")


class _Dtype:
    """Stands in for NumPy's, whose own `__setstate__` trusts what it is given."""

    def __init__(self, code: str, *flags: object) -> None:
        self._code, self._byte_order = code, "<"

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._byte_order = ">" if state[1] == ">" else "<"

    def integers(self, raw: bytes | str) -> list[int]:
        if raw and not (isinstance(self._code, str) and self._code in _INTEGER_CODES):
            raise pickle.UnpicklingError("it holds numbers that are not integers")
        return np.frombuffer(_as_bytes(raw), self._byte_order + self._code).tolist() if raw else []


class _Array(list[Any]):
    """Stands in for an array, as the flat list of its cells."""

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        *_, dtype, _, cells = state
        self[:] = cells if isinstance(cells, list) else dtype.integers(cells)


def _as_bytes(raw: bytes | str, *encoding: object) -> bytes:
    return raw.encode("latin1") if isinstance(raw, str) else raw  # Python 2's bytes come as text.


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        match module.replace("._core", ".core"), name:
            case ("numpy.core.multiarray", "_reconstruct") | ("numpy", "ndarray"):
                return lambda *arguments: _Array()
            case "numpy.core.multiarray", "scalar":
                return lambda dtype, raw: dtype.integers(raw)[0]
            case "numpy", "dtype":
                return _Dtype
            case "_codecs", "encode":
                return _as_bytes
            case "builtins" | "__builtin__", "range" | "xrange":
                return range
            case "builtins" | "__builtin__", "bytes":  # How protocol 2 writes empty bytes.
                return lambda: b""
        raise pickle.UnpicklingError(f"its pickle would call {module}.{name}")
