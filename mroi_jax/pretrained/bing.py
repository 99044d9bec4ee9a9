"""BING's trained model, from the files that opencv_contrib ships."""

import contextlib
import dataclasses
import gzip
import os
import re
import zlib
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Array, Int32, UInt8

from mroi_jax.errors import MroiError
from mroi_jax.kernels.bing import BingModel, propose_boxes
from mroi_jax.pretrained.downloads import Download

MAX_UNPACKED_BYTES = 2**16  # The largest of the files unpacks to 1 kB.

_MATRIX = re.compile(r"dt: ([if])\s+data: \[([^\[\]]*)\]")
_FOLDER = (
    "https://raw.githubusercontent.com/opencv/opencv_contrib/"
    "2a5154a4479e841aa1282ef83d139c4870d17b8f/modules/saliency/samples/ObjectnessTrainedModel"
)
FILES = [
    Download(f"{_FOLDER}/ObjNessB2W8MAXBGR.{part}.yml.gz", "Apache-2.0", sha1)
    for part, sha1 in (
        ("wS1", "331762a48468ee517edc206bc041495f1ecaf6e0"),
        ("idx", "609e873c06e49df2ddb21efc225f1734445b0e0b"),
        ("wS2", "63d3613c1d70bc1ff8db8166041f62d720b551da"),
    )
]


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Bing(BingModel):
    """Proposes the boxes that are likeliest to hold an object, on the device."""

    def __post_init__(self) -> None:
        sizes = set(self.sizes)
        counts = {len(sizes), len(self.sizes), len(self.slopes), len(self.offsets)}
        numbers = (*self.filter, *self.slopes, *self.offsets)
        if not (
            len(self.filter) == 64
            and len(counts) == 1
            and sizes
            and all(type(size) is int and 0 <= size < 36 for size in sizes)
            and all(isinstance(x, int | float) and abs(x) < 1e9 for x in numbers)
        ):
            raise MroiError("the parts of the BING model do not fit together; copy its files again")

    @classmethod
    def load(cls, folder: str | os.PathLike[str] | None = None) -> Self:
        """Reads the model from a folder, or downloads it on first use."""
        weights, sizes, calibration = (
            _matrix(file.fetch("--bing_model") if folder is None else Path(folder, file.filename))
            for file in FILES
        )
        return cls(weights, sizes, slopes=calibration[::2], offsets=calibration[1::2])

    @classmethod
    def of(cls, model: "Self | np.ndarray | str | os.PathLike[str] | None") -> Self:
        """A model as it is, from the numbers of `to_array`, or as `load` finds it."""
        if isinstance(model, np.ndarray):
            numbers = tuple(model.astype(float).ravel().tolist())
            weights, rest = numbers[:64], numbers[64:]
            sizes = tuple(int(size) if size.is_integer() else -1 for size in rest[::3])
            return cls(weights, sizes, slopes=rest[1::3], offsets=rest[2::3])
        return cls.load(model) if isinstance(model, str | os.PathLike | None) else model

    def to_array(self) -> np.ndarray:
        """The filter, then each size with its slope and its offset."""
        return np.append(self.filter, np.transpose([self.sizes, self.slopes, self.offsets]))

    def __call__(
        self, image_rgb: UInt8[Array | np.ndarray, "height width 3"], count: int = 100
    ) -> Int32[Array, "count 4"]:
        """The best boxes first, as 0-based, inclusive xyxy.

        If a small image has fewer than `count`, the best box fills the rest.
        """
        return propose_boxes(self, image_rgb, count)[0]


def _matrix(path: Path) -> tuple[Any, ...]:
    """Its values, row by row. OpenCV's own parser has no limit on size or on nesting."""
    cure = "pass --bing_model with opencv_contrib's ObjectnessTrainedModel folder"
    if not path.is_file():
        raise MroiError(f"there is no {path}; {cure}")
    with contextlib.suppress(OSError, EOFError, zlib.error, ValueError, ArithmeticError):
        with gzip.open(path) as file:
            content = file.read(MAX_UNPACKED_BYTES + 1)
        if len(content) <= MAX_UNPACKED_BYTES and (found := _MATRIX.search(content.decode())):
            dtype = np.int32 if found[1] == "i" else np.float32
            with np.errstate(over="raise"):
                return tuple(np.array(found[2].split(","), dtype).tolist())
    raise MroiError(f"{path} is cut off or is not part of a BING model; {cure}")
