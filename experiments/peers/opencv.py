"""Calls OpenCV 4's contrib build, which has BING and a Caffe reader.

OpenCV's wheels overwrite each other, so it has an environment of its own:

python3 -m venv .venv-opencv && .venv-opencv/bin/pip install "opencv-contrib-python-headless<5"
"""

import contextlib
import os
import pickle
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np


@contextlib.contextmanager
def opencv() -> Iterator[Callable[..., np.ndarray]]:
    """Yields a function that calls those of `opencv_worker` by name."""
    default = Path(__file__).parents[2] / ".venv-opencv" / "bin" / "python"
    command = [
        os.environ.get("MROI_OPENCV_PYTHON", default),
        Path(__file__).with_name("opencv_worker.py"),
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:

        def call(name: str, *arguments: object) -> np.ndarray:
            assert worker.stdin is not None
            assert worker.stdout is not None
            plain = [str(x.resolve()) if isinstance(x, Path) else x for x in arguments]
            pickle.dump((name, plain), worker.stdin)
            worker.stdin.flush()
            return pickle.load(worker.stdout)

        yield call
