"""Gives every process of a run the bundle's DINOv2 in place of the hub's.

Python imports a file of this name as it starts, so it reaches the commands that tests run too.
"""

import os
from pathlib import Path

from mroi_jax.pretrained.hub import HubFile


def _from_the_bundle(file: HubFile) -> Path:
    return Path(os.environ["MROI_TEST_DATA"], "models", Path(file.repository).name, file.filename)


HubFile.fetch = _from_the_bundle  # type: ignore[assignment]
