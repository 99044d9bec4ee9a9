"""Things that travel with a camera, painted onto RGB frames of any size."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from experiments import common

_DASHBOARD_SHARE = 0.2
_BAR_SHARE = 0.14
_CIRCLE_RADIUS = 0.58  # Of the height.


def dashboard(frame: np.ndarray) -> np.ndarray:
    """A real one, from the foot of a London photo."""
    path = Path(common.DATA.value).parent / "inputs" / "dashboard" / "new" / "0.jpg"
    photo = cv2.resize(cv2.imread(str(path))[..., ::-1], frame.shape[1::-1])  # type: ignore[index]
    top = round((1 - _DASHBOARD_SHARE) * len(frame))
    return np.concatenate([frame[:top], photo[top:]])


def bars(frame: np.ndarray) -> np.ndarray:
    side = round(_BAR_SHARE * frame.shape[1])
    return np.pad(frame[:, side:-side], ((0, 0), (side, side), (0, 0)))


def circle(frame: np.ndarray) -> np.ndarray:
    height, width = frame.shape[:2]
    y, x = np.ogrid[:height, :width]
    return frame * (np.hypot(y - height / 2, x - width / 2) < _CIRCLE_RADIUS * height)[..., None]


def caption(frame: np.ndarray) -> np.ndarray:
    written, height = frame.copy(), len(frame)
    for text, baseline in (("FLEET 17  FRONT CAMERA", 0.1), ("2019-11-18 15:45  38 km/h", 0.95)):
        corner = (height // 20, round(baseline * height))
        for colour, thickness in ((0, 5), (255, 2)):
            style = (cv2.FONT_HERSHEY_SIMPLEX, height / 330, (colour,) * 3)
            cv2.putText(written, text, corner, *style, max(thickness * height // 300, 1))
    return written


OVERLAYS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    paint.__name__: paint for paint in (dashboard, bars, circle, caption)
}
