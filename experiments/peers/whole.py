"""The recipes of a whole layer, `lsh-conv3` and `holistic-conv3`."""

import math

import numpy as np
import torch
from scipy.linalg import hadamard  # type: ignore[import-untyped]
from torch import nn
from torch.nn import functional

import mroi_jax as mroi
from experiments.peers.caffe import TorchCaffe
from experiments.peers.hamming import Search
from experiments.peers.style import Style


class Structured(nn.Module):
    """Our structured projection."""

    def __init__(self, projection: mroi.StructuredProjection, style: Style) -> None:
        super().__init__()
        self.sources = torch.tensor(np.asarray(projection.sources)).to(style.device)
        self.signs = torch.tensor(np.asarray(projection.signs)).to(style.device)
        buckets, self.outputs = self.sources.shape[1], projection.outputs
        rows = 1 << (buckets.bit_length() // 2)
        self.left, self.right = (
            torch.tensor(hadamard(side) / side**0.5, dtype=torch.float32).to(style.device)
            for side in (rows, buckets // rows)
        )

    def forward(self, vectors: torch.Tensor) -> torch.Tensor:
        sums = (vectors[:, self.sources] * self.signs).sum(1).unflatten(1, (len(self.left), -1))
        return (self.left @ sums @ self.right).flatten(1)[:, : self.outputs]


class Dense(nn.Module):
    """The paper's Gaussian hyperplanes, given as (bits, values)."""

    def __init__(self, hyperplanes: torch.Tensor, style: Style) -> None:
        super().__init__()
        self.hyperplanes = style.weight(hyperplanes)

    def forward(self, vectors: torch.Tensor) -> torch.Tensor:
        return _products(vectors, self.hyperplanes)


class TorchWhole(nn.Module):
    def __init__(self, extractor: mroi.Extractor, projection: nn.Module, style: Style) -> None:
        super().__init__()
        self.device, self.caffe = style.device, TorchCaffe(extractor, style)
        self.network, self.project = style.program(self._network), style.program(projection)

    def describe(self, frames: np.ndarray) -> torch.Tensor:
        return self.project(self.network(torch.from_numpy(frames).to(self.device)))

    def answer(self, frames: np.ndarray, search: Search) -> np.ndarray:
        """Each frame's best (place, score), by its hashed layer."""
        bits = self.describe(frames) >= 0
        distances, ids = search(bits, 1)
        return torch.hstack([ids, (distances * (math.pi / bits.shape[1])).cos()]).cpu().numpy()

    def answer_by_floats(self, frames: np.ndarray, places: torch.Tensor) -> np.ndarray:
        cosines = _products(functional.normalize(self.describe(frames), dim=-1), places)
        return torch.stack(cosines.float().max(dim=1)[::-1], dim=1).cpu().numpy()

    def _network(self, frames: torch.Tensor) -> torch.Tensor:
        return self.caffe(frames).permute(0, 2, 3, 1).flatten(1)


def _products(vectors: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """One vector is a fifth quicker by `mv`."""
    return rows.mv(vectors[0])[None] if len(vectors) == 1 else functional.linear(vectors, rows)
