"""The recipes of cells, such as `default`, from uint8 frames to the best place.

They serve one shape of frame, take the nearest codes as the shortlist, repeats included, and give
no confidence. All that is a little less work than ours.
"""

from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from experiments.peers.dinov2 import Dinov2
from experiments.peers.hamming import Search, agreements
from experiments.peers.style import Style


def area_matrix(old: int, new: int) -> torch.Tensor:
    """Row i holds the share that each old pixel has in new pixel i."""
    edges = torch.arange(new + 1, dtype=torch.float64) * old / new
    covered = (edges[:, None] - torch.arange(old)).clamp(0, 1)
    return (covered.diff(dim=0) * new / old).float()


def tile_matrix(grid: tuple[int, int], tilings: Any) -> torch.Tensor:
    """Averages cells on each coarse grid, and centres that grid."""
    poolings = [torch.kron(*map(area_matrix, grid, tiling)) for tiling in tilings]
    return torch.cat([pooling - pooling.mean(0) for pooling in poolings])


class TorchCells(nn.Module):
    """Runs the tensors and settings from `export.export_cells`."""

    def __init__(self, model: dict[str, Any], style: Style) -> None:
        super().__init__()
        self.style, self.settings, self.grid = style, model["settings"], model["settings"]["grid"]
        self.dinov2 = Dinov2(model["network"], style)
        self.projection = style.weight(model["projection"])
        self.bias = model["position_bias"].to(style.device)
        self.tiles = tile_matrix(self.grid, self.settings["global_grids"]).to(style.device)
        self.network = style.program(self._network)
        self.describe = style.program(self._describe)
        self.match = style.program(self._match)

    def answer(self, frames: np.ndarray, search: Search, landmarks: torch.Tensor) -> np.ndarray:
        """Each frame's best (place, score). `landmarks` are all the places' packed codes."""
        cells = self.describe(self.network(torch.from_numpy(frames).to(self.style.device)))
        return self.answer_cells(cells, search, landmarks)

    def answer_cells(
        self, cells: torch.Tensor, search: Search, landmarks: torch.Tensor
    ) -> np.ndarray:
        _, shortlist = search(self.global_bits(cells), self.settings["shortlist"])
        scores, best = self.scores(cells, landmarks[shortlist]).max(dim=1, keepdim=True)
        return torch.hstack([shortlist.gather(1, best), scores]).cpu().numpy()

    def global_bits(self, cells: torch.Tensor) -> torch.Tensor:
        return (self.tiles @ cells[..., : self.settings["global_bits_a_cell"]]).flatten(1) >= 0

    def scores(self, cells: torch.Tensor, candidates: torch.Tensor) -> torch.Tensor:
        """A CPU takes one query at a time, which fits in its cache."""
        step = 1 if self.style.device == "cpu" else len(cells)
        return torch.cat(list(map(self.match, cells.split(step), candidates.split(step))))

    def _network(self, frames: torch.Tensor) -> torch.Tensor:
        size = self.settings["image_size"]
        if frames.shape[1:3] != size:
            rows, columns = (
                area_matrix(old, new).to(frames.device, torch.float16)
                for old, new in zip(frames.shape[1:3], size, strict=True)
            )
            frames = (rows @ frames.permute(0, 3, 1, 2).half() @ columns.T).permute(0, 2, 3, 1)
        return self.dinov2(frames, self.settings["layers"])

    def _describe(self, layers: torch.Tensor) -> torch.Tensor:
        layers = layers.float()
        layers = functional.normalize(layers - layers.mean(-1, keepdim=True), dim=-1)
        cells = layers.permute(1, 2, 0, 3).flatten(2)
        cells = (cells - cells.mean(1, keepdim=True)).to(self.style.dtype)
        cells = functional.linear(cells, self.projection) - self.bias
        return functional.normalize(self._whiten(functional.normalize(cells, dim=-1)), dim=-1)

    def _whiten(self, cells: torch.Tensor) -> torch.Tensor:
        dtype, ridge = self.style.dtype, self.settings["ridge"]
        gram = cells.to(dtype) @ cells.to(dtype).mT
        reach = gram.float().norm(dim=(1, 2), keepdim=True)
        first, *others = (ridge + reach * node for node in self.settings["nodes"])
        solution = cells / first
        for node in others:
            solution = solution + (cells - ridge * solution - gram @ solution.to(dtype)) / node
        return solution

    def _match(self, cells: torch.Tensor, candidates: torch.Tensor) -> torch.Tensor:
        """Places come last, so that the sums over windows run across them in vectors."""
        (rows, columns), (batch, count, bits) = self.grid, cells.shape
        places = candidates[:, :, :count].transpose(1, 2).flatten(1, 2)
        pairs = agreements(cells >= 0, places, self.style) / 2
        pairs = pairs.view(batch, rows, columns, rows, columns, -1)
        pairs = functional.pad(pairs, (0, 0, *(1,) * 8))
        pairs = reduce(torch.add, [pairs[:, i : i + rows, :, i : i + rows] for i in range(3)])
        pairs = reduce(
            torch.add, [pairs[:, :, i : i + columns, :, i : i + columns] for i in range(3)]
        )
        agreement = pairs.flatten(3, 4).flatten(1, 2)
        lag = agreement.amax(dim=1, keepdim=True) - agreement
        worth = (agreement - self.settings["lag_penalty"] * lag).amax(dim=2)
        chance = self.settings["chance"]
        with_itself = (3 * rows - 2) * (3 * columns - 2) * bits / 2 - chance * count
        return (worth - chance).clamp(min=0).sum(1) / with_itself
