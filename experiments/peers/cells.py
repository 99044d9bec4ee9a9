"""`default` and `accurate`, from uint8 frames to the best place.

They serve one shape of frame, look for no surround, take the nearest codes as the shortlist,
repeats included, and give no confidence. All that is a little less work than ours.
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from experiments.peers.dinov2 import Dinov2
from experiments.peers.hamming import Search, Shortlister, agreements
from experiments.peers.moments import MOMENT_BITS, MOMENT_VALUES, moment_bits, whiten
from experiments.peers.style import Style

_HEAVIEST = 31
_WEIGHT_GAIN = 8
_WEIGHT_POWER = 0.3
_MOMENTS_IN_SCORE = 2
_MIDDLE = ((0.15, 0.75), (0.2, 0.8))

# Each image's whitened cells, their weights, and the bits of its global code.
Described = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


class Places(NamedTuple):
    """The packed global codes, and the packed codes and the weights of the cells."""

    codes: torch.Tensor
    landmarks: torch.Tensor
    weights: torch.Tensor


def area_matrix(old: int, new: int, device: Any = "cpu") -> torch.Tensor:
    """Row i holds the share that each old pixel has in new pixel i."""
    edges = torch.arange(new + 1, dtype=torch.float64, device=device) * old / new
    covered = (edges[:, None] - torch.arange(old, device=device)).clamp(0, 1)
    return (covered.diff(dim=0) * new / old).float()


def tile_matrix(grid: tuple[int, int], tilings: Any, device: Any) -> torch.Tensor:
    """Averages cells on each coarse grid, and centres that grid."""
    poolings = [torch.kron(*map(area_matrix, grid, tiling, (device, device))) for tiling in tilings]
    return torch.cat([pooling - pooling.mean(0) for pooling in poolings])


class TorchCells(nn.Module):
    """Runs the tensors and settings from `export.export_cells`."""

    def __init__(self, model: dict[str, Any], style: Style) -> None:
        super().__init__()
        self.style, self.settings, self.grid = style, model["settings"], model["settings"]["grid"]
        self.dinov2 = Dinov2(model["network"], style)
        self.projection = style.weight(model["projection"])
        self.bias = model["position_bias"].to(style.device)
        self.heads = style.weight(model["heads"])
        self.head_bias = model["head_bias"].to(style.device)
        self.shortlist = Shortlister(self.settings["code_parts"], self.settings["shortlist"], style)
        self.tiles = tile_matrix(self.grid, self.settings["global_grids"], style.device)
        windows = functional.avg_pool2d(torch.ones(1, *self.grid), 3, 1, 1, divisor_override=1)
        gains = windows.flatten() * len(self.projection) / 2 - self.settings["chance"]
        self.gains_with_itself = gains.to(style.device)
        rows, columns = (
            ((centres := torch.arange(length) + 0.5) > start * length) & (centres < stop * length)
            for length, (start, stop) in zip(self.grid, _MIDDLE, strict=True)
        )
        self.in_middle = (rows[:, None] & columns).flatten().float().to(style.device)
        self.network = style.program(self._network)
        self.describe = style.program(self._describe)
        self.match = style.program(self._match)
        self._from_frames = style.pipeline(lambda x, *rest: self._best(self.network(x), *rest))

    def answer(self, frames: np.ndarray, search: Search, places: Places) -> np.ndarray:
        """Each frame's best (place, score)."""
        return self._from_frames(torch.from_numpy(frames), search, places).cpu().numpy()

    def answer_layers(self, layers: torch.Tensor, search: Search, places: Places) -> np.ndarray:
        return self._best(layers, search, places).cpu().numpy()

    def _best(self, layers: torch.Tensor, search: Search, places: Places) -> torch.Tensor:
        cells, weights, bits = self.describe(layers)
        distances, ids = self.shortlist(bits, search, places.codes)
        matching = self.scores(cells, weights, places.landmarks[ids], places.weights[ids])
        scores = (matching * (-2 * _MOMENTS_IN_SCORE / MOMENT_BITS * distances).exp()).sqrt()
        scores, best = scores.max(dim=1, keepdim=True)
        return torch.hstack([ids.gather(1, best), scores])

    def scores(self, *sides: torch.Tensor) -> torch.Tensor:
        """From the queries' cells and weights, and their candidates' codes and weights.

        A CPU takes one query at a time, which fits in its cache.
        """
        step = 1 if self.style.device == "cpu" else len(sides[0])
        return torch.cat(list(map(self.match, *(side.split(step) for side in sides))))

    def _network(self, frames: torch.Tensor) -> torch.Tensor:
        size = self.settings["image_size"]
        if frames.shape[1:3] != size:
            rows, columns = (
                area_matrix(old, new, frames.device).half()
                for old, new in zip(frames.shape[1:3], size, strict=True)
            )
            frames = (rows @ frames.permute(0, 3, 1, 2).half() @ columns.T).permute(0, 2, 3, 1)
        return self.dinov2(frames, self.settings["layers"])

    def _describe(self, layers: torch.Tensor) -> Described:
        layers, dtype = layers.float(), self.style.dtype
        layers = functional.normalize(layers - layers.mean(-1, keepdim=True), dim=-1)
        cells = layers[:-1].permute(1, 2, 0, 3).flatten(2)
        cells = (cells - cells.mean(1, keepdim=True)).to(dtype)
        cells = functional.normalize(functional.linear(cells, self.projection) - self.bias, dim=-1)
        cells = functional.normalize(whiten(cells, dtype), dim=-1)
        tiles = (self.tiles @ cells[..., : self.settings["tile_bits"]]).flatten(1)

        outputs = functional.linear(layers[-1].to(dtype), self.heads) - self.head_bias
        in_moments, in_matching = (_WEIGHT_GAIN * outputs[..., MOMENT_VALUES:]).sigmoid().unbind(-1)
        values = functional.normalize(outputs[..., :MOMENT_VALUES], dim=-1)
        moments = moment_bits(values * 2 * in_moments[..., None], dtype)
        weights = (in_matching**_WEIGHT_POWER * _HEAVIEST).round().clamp(min=1)
        return cells, weights, torch.cat([moments, tiles >= 0], dim=1)

    def _match(
        self,
        cells: torch.Tensor,
        weights: torch.Tensor,
        candidates: torch.Tensor,
        their_weights: torch.Tensor,
    ) -> torch.Tensor:
        """Places come last, so that the sums over windows run across them in vectors."""
        (rows, columns), (batch, count, _) = self.grid, cells.shape
        places = candidates[:, :, :count].transpose(1, 2).flatten(1, 2)
        pairs = agreements(cells >= 0, places, self.style) / 2
        pairs = pairs.view(batch, rows, columns, rows, columns, -1)
        pairs = functional.pad(pairs, (0, 0, *(1,) * 8))
        pairs = reduce(torch.add, [pairs[:, i : i + rows, :, i : i + rows] for i in range(3)])
        pairs = reduce(
            torch.add, [pairs[:, :, i : i + columns, :, i : i + columns] for i in range(3)]
        )
        agreement = pairs.flatten(3, 4).flatten(1, 2)
        theirs = their_weights[:, :, :count].mT.float()
        # The partner's weight rides in the low bits, since `amax` is much quicker than `max`.
        levels, penalty = _HEAVIEST + 1, self.settings["lag_penalty"]
        costs = penalty * agreement.amax(dim=1) + self.settings["chance"]
        offsets = theirs - levels * costs
        best = (levels * (1 + penalty) * agreement + offsets[:, None]).amax(dim=2).clamp(min=0)
        evidence = (best / levels).floor() * (best % levels) * weights[..., None]
        most = weights.square() * self.gains_with_itself

        in_place = ((1 + penalty) * agreement.diagonal(dim1=1, dim2=2).mT - costs).clamp(min=0)
        unmoved = (1 - self.in_middle) @ (in_place * theirs * weights[..., None])
        rate = self.in_middle @ evidence / (most @ self.in_middle)[:, None]
        allowed = rate * (1 + rate) / 2 * (most @ (1 - self.in_middle))[:, None]
        total = evidence.sum(1) - (unmoved - allowed).clamp(min=0)
        return total / (most.sum(1)[:, None] * (self.gains_with_itself @ theirs.square())).sqrt()
