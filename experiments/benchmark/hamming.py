"""Exact top-10 search among random codes."""

import dataclasses
import operator
from collections.abc import Iterator

import jax.numpy as jnp
import numpy as np
import torch

import mroi_jax as mroi
from experiments.benchmark import inputs
from experiments.benchmark.contenders import jitted, peer
from experiments.benchmark.contest import Claim, Contest
from experiments.benchmark.limits import Cost
from experiments.peers.hamming import as_words, searches, signs

TOP_K = 10


def contests() -> Iterator[Contest]:
    random, count = np.random.default_rng(0), inputs.large_map()
    for bits in (4096, 8192):
        codes = random.integers(2**32, size=(count, bits // 32), dtype=np.uint32)
        index, peers = mroi.HammingIndex(jnp.asarray(codes)), searches(codes, inputs.device())
        for batch in (1, 64):
            queries = random.integers(2**32, size=(batch, bits // 32), dtype=np.uint32)
            as_bits = signs(as_words(queries, inputs.device()), torch.float32) > 0
            work = f"Hamming top-{TOP_K} of {count:,}, {bits} bits, batch {batch}"
            claim = Claim(target=2, headline=work)
            ours = jitted(
                claim, lambda index, queries: index.search(queries, TOP_K), index, queries
            )
            yield Contest(
                work,
                # Ties may go to different ids, so the distances are compared.
                [dataclasses.replace(ours, as_array=lambda found: np.asarray(found[0]))],
                [
                    peer(name, search, as_bits, TOP_K, layout=operator.itemgetter(0))
                    for name, search in peers.items()
                ],
                np.array_equal,
                items=batch,
                cost=Cost(words=batch * codes.size, bytes=codes.nbytes),
            )
