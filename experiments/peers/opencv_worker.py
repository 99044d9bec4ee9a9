"""Answers calls to OpenCV 4's contrib build, in the environment that `opencv.py` starts it in."""

import os
import pickle
import sys
import tempfile
from typing import Any

import cv2
import numpy as np

contrib: Any = cv2
_models: dict[str, Any] = {}


def bing(image_bgr: np.ndarray, model: str) -> np.ndarray:
    if model not in _models:
        _models[model] = contrib.saliency.ObjectnessBING_create()
        _models[model].setTrainingPath(model)
        _models[model].setBBResDir(os.getcwd())
    return np.reshape(_models[model].computeSaliency(image_bgr)[1], (-1, 4)) - 1


def caffe(prototxt: str, caffemodel: str, inputs: np.ndarray, layer: str) -> np.ndarray:
    net = contrib.dnn.readNetFromCaffe(prototxt, caffemodel)
    net.setInput(inputs)
    return np.array(net.forward(layer))


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # BING prints its timings.
    with tempfile.TemporaryDirectory() as folder:  # It also writes its boxes to a file.
        os.chdir(folder)
        while sys.stdin.buffer.peek():  # type: ignore[union-attr]
            name, arguments = pickle.load(sys.stdin.buffer)
            pickle.dump(globals()[name](*arguments), answers)
            answers.flush()
