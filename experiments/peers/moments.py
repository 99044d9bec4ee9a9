"""Whitening, and the code of an image's second moments."""

import math

import torch
from torch.nn import functional

MOMENT_VALUES = 96
MOMENT_BITS = math.comb(MOMENT_VALUES, 2)

_NODES = [(1 + math.cos(math.pi * (step + 0.5) / 5)) / 2 for step in range(5)]


def whiten(cells: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return _ridge_solve(cells.to(dtype) @ cells.to(dtype).mT, cells, cells.shape[1] / 22)


def moment_bits(cells: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """For (batch, cells, `MOMENT_VALUES`), padded to an even number of words."""
    moments = cells.to(dtype).mT @ cells.to(dtype)
    levelled = _ridge_solve(moments, moments.float(), cells.shape[1] / 75)
    rows, columns = torch.triu_indices(MOMENT_VALUES, MOMENT_VALUES, 1, device=cells.device)
    return functional.pad(levelled[:, rows, columns] >= 0, (0, -MOMENT_BITS % 64))


def _ridge_solve(gram: torch.Tensor, right: torch.Tensor, ridge: float) -> torch.Tensor:
    """Chebyshev's iteration for `(gram + ridge) Y = right`."""
    reach = gram.float().norm(dim=(1, 2), keepdim=True)
    first, *others = (ridge + reach * node for node in _NODES)
    solution = right / first
    for node in others:
        solution = solution + (right - ridge * solution - gram @ solution.to(gram.dtype)) / node
    return solution
