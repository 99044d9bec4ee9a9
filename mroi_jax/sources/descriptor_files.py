"""Reads descriptors from `.npy`, `.npz` and HDF5 files, without holding a large one in memory."""

import contextlib
import functools
import math
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mroi_jax.errors import MroiError
from mroi_jax.frames.descriptors import is_flat
from mroi_jax.frames.images import cause_of
from mroi_jax.frames.names import IMAGE_SUFFIXES

MAX_ARRAY_BYTES = 2**37
MAX_COMPRESSION = 200  # Of a large array. Real descriptors shrink by less than a tenth of this.

_BYTES_IN_MEMORY = 2**26  # A larger array is unpacked into a temporary file.
_MOST_BESIDE_A_TABLE = 16
_HLOC_KEY = "/global_descriptor"
_FORMATS = "a .npy, an .npz or hloc's HDF5"
_PICKLED = (
    "{path} holds pickled objects, and to load those could run any code; save one array of "
    "numbers with np.save(FILE, np.stack(vectors)), and any names as np.array(names, dtype=str)"
)

Arrays = dict[str, Callable[[], np.ndarray]]  # By key, what reads each.


class Descriptors(NamedTuple):
    """Either a table with a row an image and perhaps their names, or a vector for each name."""

    table: np.ndarray | None
    names: list[str] | None = None
    vector_at: Callable[[int], Any] | None = None


@contextlib.contextmanager
def open_descriptors(path: Path) -> Iterator[Descriptors]:
    """Knows the format by the content. The table outlasts the block, but `vector_at` does not."""
    if not path.is_file():  # A pipe or a device may never end.
        fault = "is not a plain file" if path.exists() else "does not exist"
        raise MroiError(f"{path} {fault}; give --descriptors {_FORMATS}")
    try:
        with path.open("rb") as file:
            start = file.read(8)
        if start.startswith(np.lib.format.MAGIC_PREFIX):
            yield Descriptors(_mapped(path))
        elif start.startswith(b"PK"):
            with zipfile.ZipFile(path) as archive:
                yield _chosen(path, _zipped_arrays(path, archive))
        elif start.startswith(b"\x89HDF"):
            with _h5py(path).File(path, "r", locking=False) as tree:
                yield _from_hdf5(path, tree)
        elif start.startswith(b"\x80"):
            raise MroiError(_PICKLED.format(path=path))
        else:
            raise MroiError(f"{path} is not {_FORMATS}; save the descriptors with np.save")
    except MroiError:
        raise
    except Exception as error:  # Damage makes NumPy, zipfile and h5py raise many types.
        cause = cause_of(error)[:120]
        if "allow_pickle" in cause or "Python objects" in cause:
            raise MroiError(_PICKLED.format(path=path)) from error
        raise MroiError(f"cannot read the descriptors in {path} ({cause}); save them again") from (
            error
        )


def spooled_rows(parts: Iterable[np.ndarray], dtype: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Joins arrays in a temporary file, which lasts for as long as any view of the result."""
    with tempfile.TemporaryFile() as file:
        for part in parts:
            file.write(np.ascontiguousarray(part, dtype).data)
        file.flush()
        return np.asarray(np.memmap(file, dtype, "r", shape=shape))


def _mapped(path: Path | str) -> np.ndarray:
    return np.asarray(np.load(path, mmap_mode="r"))


def _chosen(path: Path, arrays: Arrays) -> Descriptors:
    """A file holds one table with perhaps its names, or else a vector under each image's name."""
    if not arrays:
        raise MroiError(f"{path} holds no NumPy array; save the descriptors with np.save")
    has_images = any(Path(key).suffix.lower() in IMAGE_SUFFIXES for key in arrays)
    if has_images or len(arrays) > _MOST_BESIDE_A_TABLE:
        return _by_name(arrays)
    loaded = {key: read() for key, read in arrays.items()}
    if "names" in loaded and loaded["names"].dtype.kind in "iu":  # 7 names 7.jpg.
        loaded["names"] = loaded["names"].astype(str)
    texts = [key for key, array in loaded.items() if array.dtype.kind in "SU" and array.ndim]
    tables = [key for key, x in loaded.items() if key not in texts and not is_flat(x.shape or (1,))]
    if not tables and len(loaded) - len(texts) > 1:
        return _by_name(arrays)
    tables = tables or [key for key in loaded if key not in texts]
    table = loaded[_only(path, "descriptors", tables or texts)]
    if not texts:
        for key in (key for key, x in loaded.items() if _could_name_rows(x, table)):
            raise MroiError(
                f"the array {key} in {path} may say which image each row is of, and its numbers "
                "do not rise; save the images' names under the key names, or the table alone"
            )
        return Descriptors(table)
    names = loaded[_only(path, "names", texts)].ravel().tolist()
    return Descriptors(table, [x.decode() if isinstance(x, bytes) else x for x in names])


def _could_name_rows(array: np.ndarray, table: np.ndarray) -> bool:
    """Whether it has a different whole number for each row, as a shuffling data loader gives."""
    if array is table or array.dtype.kind not in "iu" or array.shape != table.shape[:1]:
        return False
    rising = np.unique(array)
    return len(rising) == array.size and not np.array_equal(rising, array.ravel())


def _only(path: Path, role: str, keys: list[str]) -> str:
    if len(keys) > 1 and role not in keys:
        raise MroiError(
            f"{path} has several arrays that could be the {role}: {', '.join(keys)[:200]}; "
            f"save the right one alone, or under the key {role}"
        )
    return role if role in keys else keys[0]


def _by_name(arrays: Arrays) -> Descriptors:
    readers = list(arrays.values())
    return Descriptors(None, list(arrays), lambda index: readers[index]())


def _check_size(path: Path, size: int) -> None:
    limit = min(max(MAX_COMPRESSION * path.stat().st_size, _BYTES_IN_MEMORY), MAX_ARRAY_BYTES)
    if size > limit:
        raise MroiError(
            f"an array in {path} unpacks to more than the limit of {limit >> 20:,} MB; "
            "save it as a .npy"
        )


def _zipped_arrays(path: Path, archive: zipfile.ZipFile) -> Arrays:
    def read(member: zipfile.ZipInfo) -> np.ndarray:
        _check_size(path, member.file_size)
        with archive.open(member) as packed:
            if member.file_size <= _BYTES_IN_MEMORY:
                return _small_array(packed, member.file_size)
            with tempfile.NamedTemporaryFile() as file:
                shutil.copyfileobj(packed, file)
                file.flush()
                return _mapped(file.name)

    members = archive.infolist()
    if any(member.filename.endswith(".pkl") for member in members):  # From torch.save.
        raise MroiError(_PICKLED.format(path=path))
    return {
        member.filename.removesuffix(".npy"): functools.partial(read, member)
        for member in members
        if member.filename.endswith(".npy")
    }


def _small_array(file: Any, size: int) -> np.ndarray:
    """NumPy would set aside all the memory that a header asks for before it reads any values."""
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    read_header = getattr(np.lib.format, f"read_array_header_{1 if is_first_version else 2}_0")
    shape, _, dtype = read_header(file)
    if not dtype.hasobject and math.prod(shape) * max(dtype.itemsize, 1) > size:
        raise ValueError("an array is cut off")
    file.seek(0)
    return np.lib.format.read_array(file)


def _h5py(path: Path) -> Any:
    try:
        import h5py  # type: ignore[import-untyped]
    except ImportError as error:
        raise MroiError(
            f"{path} is an HDF5 file, which needs the h5py package; install it with "
            "`pip install h5py`, or install mroi-jax with its extra `hdf5`"
        ) from error
    return h5py


def _from_hdf5(path: Path, tree: Any) -> Descriptors:
    """hloc makes a group for each image, named by its path, with its `global_descriptor` in it."""
    h5py, keys = _h5py(path), []

    def note(key: bytes, facts: Any) -> None:
        if facts.type == h5py.h5o.TYPE_DATASET:
            keys.append(key.decode())

    def read(key: str) -> np.ndarray:
        stored = tree[key]
        if stored.external or stored.is_virtual:
            raise MroiError(f"{path} keeps {key} in another file; save it all in one")
        _check_size(path, stored.nbytes)
        if h5py.check_string_dtype(stored.dtype):
            return np.array(stored.asstr("utf-8")[()], str)
        if stored.nbytes <= _BYTES_IN_MEMORY:
            return np.asarray(stored[()])
        step = max(len(stored) * _BYTES_IN_MEMORY // stored.nbytes, 1)
        parts = (stored[row : row + step] for row in range(0, len(stored), step))
        return spooled_rows(parts, stored.dtype, stored.shape)

    h5py.h5o.visit(tree.id, note, info=True)  # It follows no link to another file.
    if of_hloc := [key for key in keys if key.endswith(_HLOC_KEY)]:
        return _by_name({x.removesuffix(_HLOC_KEY): functools.partial(read, x) for x in of_hloc})
    if any(key.endswith("/keypoints") for key in keys):
        raise MroiError(
            f"{path} holds local features, and no global_descriptor; give the file that hloc "
            "writes for retrieval, such as global-feats-netvlad.h5"
        )
    return _chosen(path, {key: functools.partial(read, key) for key in keys})
