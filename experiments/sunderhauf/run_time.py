"""Table V: the time for the network, the hashing, and a search of 100,000 places.

python -m experiments.sunderhauf.run_time

If PyTorch is installed, hashing is also timed against its dense product.
"""

import functools
import importlib.util
from collections.abc import Callable

import jax
import numpy as np
from absl import flags

import mroi_jax as mroi
from experiments import common, runner
from mroi_jax.sources.listing import list_frames

_PLACES = flags.DEFINE_integer("places", 100_000, "Their codes are random, which costs the same.")
_FLOAT_PLACES = flags.DEFINE_integer("float_places", 10_000, "Timed, then scaled to --places.")

# Network, hashing and search of 100,000 places, in ms.
TABLE_V = {"floats": (15, None, 35_700), "4096 bits": (15, 100, 89), "8192 bits": (15, 180, 134)}
_PLACES_A_BLOCK = 64

Call = Callable[[], object]


def hash_vector(projection: mroi.StructuredProjection, vector: jax.Array) -> jax.Array:
    return mroi.pack_signs(projection(vector))


def torch_hashing(vector: np.ndarray, bits: int) -> dict[str, Call]:
    """The dense product at both precisions, with the matrix in the layout that is quicker."""
    import torch

    def call(matrix: "torch.Tensor", values: "torch.Tensor") -> object:
        with torch.inference_mode():
            return np.packbits((torch.nn.functional.linear(values, matrix) >= 0).numpy())

    matrix = torch.randn(bits, vector.size)
    return {
        f"PyTorch, dense, {name}": functools.partial(call, matrix.to(x), torch.tensor(vector).to(x))
        for name, x in (("float32", torch.float32), ("bfloat16", torch.bfloat16))
    }


def report_hashing(vector: np.ndarray, bits: int, turns: int) -> None:
    projection = mroi.StructuredProjection.draw(vector.size, bits)
    calls = {"mroi_jax, structured": common.ready(hash_vector, projection, vector)}
    if importlib.util.find_spec("torch") and not runner.QUICK.value:
        calls |= torch_hashing(vector, bits)
    times = common.time_in_turns(calls, turns=turns, repeats=3)
    ours = times["mroi_jax, structured"].median
    rows = [[name, time, time.median / ours] for name, time in times.items()]
    runner.table(["Hashing", "ms", "Times ours"], rows, f"One conv3 vector to {bits} bits")
    runner.say(f"Ours takes {common.megabytes(hash_vector, projection, vector):.1f} MB in all.")


def main() -> None:
    places, turns = runner.unless_quick(_PLACES, 1000), 1 if runner.QUICK.value else 9
    extractor = common.load("holistic-conv3")
    recipe = extractor.recipe
    frame = common.read_frames(list_frames(common.gardens("day_right"))[:1], recipe.image_size)
    query = common.describe(extractor, frame)
    vector = np.asarray(query.descriptors, np.float32)[0]
    block = query[np.zeros(_PLACES_A_BLOCK, int)]
    count = max(min(_FLOAT_PLACES.value, places) // _PLACES_A_BLOCK, 1)
    blocks = [jax.tree.map(jax.numpy.array, block) for _ in range(count)]
    score_all = jax.jit(recipe.method.score_all)

    calls: dict[str, Call] = {
        "network": common.ready(mroi.Extractor.__call__, extractor, frame),
        "floats search": lambda: jax.device_get([score_all(query, x) for x in blocks]),
    }
    for bits in (4096, 8192):
        projection = mroi.StructuredProjection.draw(vector.size, bits)
        codes = np.random.default_rng(0).integers(2**32, size=(places, bits // 32), dtype=np.uint32)
        index = mroi.HammingIndex(jax.device_put(codes))
        calls[f"{bits} bits hashing"] = common.ready(hash_vector, projection, vector)
        calls[f"{bits} bits search"] = common.ready(lambda x, y: x.search(y, 2), index, codes[:1])
    times = common.time_in_turns(calls, turns=turns, repeats=2)
    ms = {name: timing.median for name, timing in times.items()}
    ms["floats search"] *= places / (count * _PLACES_A_BLOCK)

    drawn, (axes,) = runner.figure()
    rows = []
    for name, published in TABLE_V.items():
        ours = (ms["network"], ms.get(f"{name} hashing"), ms[f"{name} search"])
        for source, stages in (("ours", ours), ("the paper's", published)):
            total = sum(stage or 0 for stage in stages)
            rows.append([f"{name}, {source}", *stages, 1000 / total])
            axes.barh(rows[-1][0], total, color="C0" if source == "ours" else "C7")
    axes.set(xscale="log", xlabel="ms a query")
    header = ["Descriptor", "Network, ms", "Hashing, ms", "Search, ms", "Queries a second"]
    scaled = f"floats were timed on {count * _PLACES_A_BLOCK:,} and scaled"
    runner.table(
        header, rows, f"Ours among {places:,} places ({scaled}); the paper's among 100,000"
    )
    runner.save(drawn)
    report_hashing(vector, 8192, turns)


if __name__ == "__main__":
    runner.run(
        main, "torch", obeys=lambda: [*common.flags_for("holistic"), runner.QUICK, common.DATA]
    )
