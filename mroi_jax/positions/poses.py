"""Turns the rotations of poses into headings, where the poses show how the camera was mounted."""

import numpy as np
from jaxtyping import Float64

_X, _Y, _Z = range(3)
_UPRIGHT = 0.8  # The mean cosine of an axis that keeps its direction.
_TILTED = 0.4  # That of a camera's down axis with the vertical, if it looks 66° down.
_LEVEL = 0.25  # The mean sine of an axis that stays horizontal.
_STEEPEST = 0.2  # A direction whose horizontal part is shorter than this has no heading.


def rotation_matrices(
    quaternions_wxyz: Float64[np.ndarray, "poses 4"],
) -> Float64[np.ndarray, "poses 3 3"]:
    """The matrix of each quaternion, whatever its length. One of length 0 gives NaN."""
    with np.errstate(all="ignore"):
        w, x, y, z = (quaternions_wxyz / np.linalg.norm(quaternions_wxyz, axis=1)[:, None]).T
    rows = [
        [0.5 - y * y - z * z, x * y - z * w, x * z + y * w],
        [x * y + z * w, 0.5 - x * x - z * z, y * z - x * w],
        [x * z - y * w, y * z + x * w, 0.5 - x * x - y * y],
    ]
    return 2 * np.array(rows).transpose(2, 0, 1)


def pose_headings(
    rotations: Float64[np.ndarray, "poses 3 3"],
    points: Float64[np.ndarray, "poses 3"],
    *,
    is_euroc: bool = False,
) -> Float64[np.ndarray, " poses"] | None:
    """Degrees clockwise from +y, or from +z in a world whose y points down. NaN is unknown.

    A file of poses says neither which way is up nor which axis the camera looks along. This gives
    None unless the poses fit one of the usual conventions.

    Args:
        rotations: Each maps the axes of the camera, or of the body that carries it, to the world's.
        points: Where each pose is.
        is_euroc: Whether the body is EuRoC's, with x up and the cameras looking along z.
    """
    known = np.isfinite(rotations).all(axis=(1, 2)) & np.isfinite(points).all(axis=1)
    if not known.any():
        return None
    mean, sway = rotations[known].mean(axis=0), np.abs(rotations[known]).mean(axis=0)
    steps = np.diff(points[known], axis=0)
    # How far the body went along each of its own axes.
    travel = np.einsum("pij,pi->j", rotations[known][:-1], steps)
    goes_along = travel > _UPRIGHT * np.linalg.norm(steps, axis=1).sum()

    if is_euroc and mean[_Z, _X] > _UPRIGHT:
        forward, north = _Z, _Y
    elif mean[_Z, _Y] < -_TILTED and sway[_Z, _X] < _LEVEL and sway[_Y, _Y] < _UPRIGHT:
        forward, north = _Z, _Y  # A camera (x right, y down) in a world with z up, as in TUM RGB-D.
    elif mean[_Z, _Z] > _UPRIGHT and goes_along[_X]:
        forward, north = _X, _Y  # A vehicle with x forward and z up, as in ROS.
    elif mean[_Y, _Y] > _UPRIGHT and goes_along[_Z]:
        forward, north = _Z, _Z  # A camera in the axes of its first frame, as in KITTI.
    else:
        return None
    eastward, northward = rotations[:, _X, forward], rotations[:, north, forward]
    is_level = np.hypot(eastward, northward) > _STEEPEST
    return np.where(is_level, np.degrees(np.arctan2(eastward, northward)), np.nan)
