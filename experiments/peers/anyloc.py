"""Place recognition in the manner of AnyLoc (Keetha et al. 2023): VLAD over DINOv2's values."""

import numpy as np
import torch
from torch.nn import functional

from experiments.peers.dinov2 import Dinov2, Tensors
from experiments.peers.style import Style

CLUSTERS = 32
_KMEANS_STEPS = 30


class AnyLoc:
    """Takes `block`'s value facet from the tensors that `dinov2.prepare` gives."""

    def __init__(self, tensors: Tensors, block: int, style: Style) -> None:
        self._network, self._block, self._device = Dinov2(tensors, style), block, style.device
        self._facet = style.program(self._network.value_facet)

    def cells(self, frames: np.ndarray) -> torch.Tensor:
        return self._facet(torch.from_numpy(frames).to(self._device), self._block)


def fit_vocabulary(cells: torch.Tensor) -> torch.Tensor:
    """k-means by cosine, on all cells of the map's images."""
    cells = functional.normalize(cells.flatten(0, 1).float(), dim=-1)
    chosen = torch.randperm(len(cells), generator=torch.Generator().manual_seed(0))[:CLUSTERS]
    centres = cells[chosen]
    for _ in range(_KMEANS_STEPS):
        members = _members(cells, centres)
        centres = members.mT @ cells / members.sum(0).clamp(min=1)[:, None]
    return centres


def vlad(cells: torch.Tensor, centres: torch.Tensor) -> torch.Tensor:
    """Sums each cluster's residuals, and normalises each sum and then the whole."""
    cells = functional.normalize(cells.float(), dim=-1)
    members = _members(cells, centres)
    residuals = members.mT @ cells - members.sum(1)[..., None] * centres
    return functional.normalize(functional.normalize(residuals, dim=-1).flatten(1), dim=-1)


def _members(cells: torch.Tensor, centres: torch.Tensor) -> torch.Tensor:
    nearest = (cells @ functional.normalize(centres, dim=-1).T).argmax(-1)
    return functional.one_hot(nearest, len(centres)).float()
