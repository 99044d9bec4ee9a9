"""Exact search among packed codes: by faiss on a CPU, and by PyTorch on a GPU."""

import os
import timeit
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from experiments.peers.style import Style

# From the queries' bits, and how many to find, to the distances and ids of the nearest codes.
Search = Callable[[torch.Tensor, int], tuple[torch.Tensor, torch.Tensor]]

_POOL = 8  # Times the shortlist.
_CODES_A_PIECE = 4096  # Unpacked all at once, they would take four times the memory of the table.


def as_words(codes: Any, device: str) -> torch.Tensor:
    """PyTorch cannot shift uint32."""
    return torch.tensor(np.asarray(codes).view(np.int32), device=device)


def signs(words: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Unpacks int32 words to values of -1 and 1."""
    masks = 1 << torch.arange(32, device=words.device, dtype=torch.int32)
    return torch.where(words[..., None] & masks != 0, 1.0, -1.0).to(dtype).flatten(-2)


def agreements(bits: torch.Tensor, words: torch.Tensor, style: Style) -> torch.Tensor:
    """For (batch, n, bits) and packed (batch, m, words): equal bits less unequal, (batch, n, m)."""
    ours = torch.where(bits, 1.0, -1.0)
    if (style.device, style.dtype, len(bits)) == ("cpu", torch.bfloat16, 1):
        # As exact, and twice as quick.
        return torch._int_mm(ours[0].char(), signs(words[0], torch.int8).T)[None].float()
    return (ours.to(style.dtype) @ signs(words, style.dtype).mT).float()


def pack(bits: torch.Tensor) -> torch.Tensor:
    shifts = torch.arange(32, device=bits.device, dtype=torch.int32)
    return (bits.unflatten(-1, (-1, 32)).int() << shifts).sum(-1, dtype=torch.int32)


def count_bits(words: torch.Tensor) -> torch.Tensor:
    """PyTorch has no population count, but its compiler fuses these steps into one kernel."""
    words = words - ((words >> 1) & 0x55555555)
    words = (words & 0x33333333) + ((words >> 2) & 0x33333333)
    counts = (((words + (words >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24
    return counts.sum(-1, dtype=torch.int32)


class Shortlister:
    """Searches by whole codes. Their parts then take turns to pick from the nearest."""

    def __init__(self, parts: Sequence[int], length: int, style: Style) -> None:
        self._parts, self._length = list(parts), length
        self._in_turns = style.program(self._take_turns)

    def __call__(
        self, bits: torch.Tensor, search: Search, codes: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The distances of the first part, and the ids. `codes` are those that `search` reads."""
        _, pool = search(bits, min(_POOL * self._length, len(codes)))
        return self._in_turns(bits, codes[pool], pool)

    def _take_turns(
        self, bits: torch.Tensor, codes: torch.Tensor, pool: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        parts = (pack(bits)[:, None] ^ codes).split(self._parts, dim=-1)
        distances = torch.stack([count_bits(part) for part in parts], dim=-1)
        ranks = distances.argsort(dim=1, stable=True).argsort(dim=1)
        turns = ranks * len(parts) + torch.arange(len(parts), device=pool.device)
        chosen = turns.amin(-1).argsort(dim=1)[:, : self._length]
        return distances[..., 0].gather(1, chosen), pool.gather(1, chosen)


def search_by_index(index: Any) -> Search:
    def search(bits: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
        distances, ids = index.search(np.packbits(bits.numpy(), axis=1, bitorder="little"), count)
        return torch.from_numpy(distances), torch.from_numpy(ids)

    return search


def flat_index(codes: np.ndarray, *, use_heap: bool = True) -> Any:
    import faiss

    index: Any = faiss.IndexBinaryFlat(32 * codes.shape[1])
    index.use_heap = use_heap
    index.query_batch_size = 1024  # One pass over the codes for any batch here.
    index.add(np.ascontiguousarray(codes).view(np.uint8))
    return index


class Shards:
    """A shard a core, since faiss gives a query one thread.

    Once faiss's own `IndexBinaryShards` has run, PyTorch's networks take a quarter longer, as
    OpenMP has more threads than cores. These workers start none.
    """

    def __init__(self, codes: np.ndarray, *, use_heap: bool) -> None:
        import faiss

        parts = np.array_split(codes, os.cpu_count() or 1)
        self._indexes = [flat_index(part, use_heap=use_heap) for part in parts]
        self._starts = np.cumsum([0, *map(len, parts[:-1])])[:, None, None]
        self._pool = ThreadPoolExecutor(len(parts), "", faiss.omp_set_num_threads, (1,))

    def search(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        found = self._pool.map(lambda index: index.search(queries, count), self._indexes)
        distances, ids = map(np.stack, zip(*found, strict=True))
        distances, ids = np.hstack(list(distances)), np.hstack(list(ids + self._starts))
        order = distances.argsort(axis=1, kind="stable")[:, :count]
        return np.take_along_axis(distances, order, 1), np.take_along_axis(ids, order, 1)


def searches(codes: np.ndarray, device: str) -> dict[str, Search]:
    """Each way that may be the quickest. The first is the one that people write."""
    if device == "cuda":
        compiled = Style(device=device, is_compiled=True)
        return {
            "PyTorch, a product of signs": search_by_signs(codes, Style(device=device)),
            "PyTorch, a product of signs, compiled": search_by_signs(codes, compiled),
            "PyTorch, a count of bits, compiled": search_by_count(codes, compiled),
        }
    return {
        "faiss": search_by_index(flat_index(codes)),
        "faiss, counting sort": search_by_index(flat_index(codes, use_heap=False)),
        "faiss, a shard a core": search_by_index(Shards(codes, use_heap=True)),
        "faiss, shards and counting sort": search_by_index(Shards(codes, use_heap=False)),
    }


def quickest_search(codes: np.ndarray, device: str) -> Search:
    """Tries all `searches` on the first batch of each size, and keeps to the quickest."""
    candidates = searches(codes, device).values()
    chosen: dict[int, Search] = {}

    def search(bits: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
        def seconds(candidate: Search) -> float:
            # In a pipeline, PyTorch's threads are still spinning when the search starts.
            timer = timeit.Timer(lambda: candidate(bits, count)[1].cpu(), torch.ones(2**18).sum)
            return min(timer.repeat(repeat=5, number=1))

        if len(bits) not in chosen:
            chosen[len(bits)] = min(candidates, key=seconds)
        return chosen[len(bits)](bits, count)

    return search


def search_by_signs(codes: np.ndarray, style: Style) -> Search:
    # float16 holds every even number to 4096, so only the nearest codes' distances are rounded.
    pieces = as_words(codes, style.device).split(_CODES_A_PIECE)
    table = torch.cat([signs(piece, torch.float16) for piece in pieces])

    def distances(bits: torch.Tensor) -> torch.Tensor:
        return (bits.shape[1] - (torch.where(bits, 1.0, -1.0).half() @ table.T).int()) // 2

    return _nearest(distances, style)


def search_by_count(codes: np.ndarray, style: Style) -> Search:
    table = as_words(codes, style.device)

    return _nearest(lambda bits: count_bits(pack(bits)[:, None] ^ table), style)


def _nearest(distances: Callable[[torch.Tensor], torch.Tensor], style: Style) -> Search:
    program = style.program(
        lambda bits, count: torch.stack(distances(bits).topk(count, largest=False))
    )
    return lambda bits, count: tuple(program(bits, count))
