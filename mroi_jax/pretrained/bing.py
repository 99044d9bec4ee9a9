"""BING's trained model, from the files that opencv_contrib ships."""

import dataclasses
import os
from pathlib import Path
from typing import Self

import cv2
import jax
import numpy as np
from jaxtyping import Array, Int32, UInt8

from mroi_jax.errors import MroiError
from mroi_jax.kernels.bing import BingModel, propose_boxes
from mroi_jax.pretrained.downloads import Download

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

    @classmethod
    def load(cls, folder: str | os.PathLike[str] | None = None) -> Self:
        """Reads the model from a folder, or downloads it on first use."""
        weights, sizes, calibration = (
            _matrix(file.fetch("--bing_model") if folder is None else Path(folder, file.filename))
            for file in FILES
        )
        sizes = sizes.ravel().astype(int)
        fits = weights.size == 64 and calibration.shape == (len(sizes), 2)
        if not fits or not set(sizes.tolist()) <= set(range(36)):
            raise MroiError(f"the files in {folder} are not one BING model; copy them again")
        parts = (weights.ravel(), sizes, *calibration.T)
        return cls(*(tuple(part.tolist()) for part in parts))

    def __call__(
        self, image_rgb: UInt8[Array | np.ndarray, "height width 3"], count: int = 100
    ) -> Int32[Array, "count 4"]:
        """The best boxes first, as 0-based, inclusive xyxy.

        If a small image has fewer than `count`, the best box fills the rest.
        """
        return propose_boxes(self, image_rgb, count)[0]


def _matrix(path: Path) -> np.ndarray:
    cure = "pass --bing_model with opencv_contrib's ObjectnessTrainedModel folder"
    if not path.is_file():
        raise MroiError(f"there is no {path}; {cure}")
    try:
        storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_READ)
        matrix = storage.getFirstTopLevelNode().mat()
    except (cv2.error, SystemError):  # OpenCV's constructors raise the second.
        matrix = None
    if matrix is None:
        raise MroiError(f"{path} is cut off or is not part of a BING model; {cure}")
    return matrix
