"""Fits the heads of `WeightedCells` with optax: first the global code, then the matching's weights.

Both overfit within a hundred steps, so each keeps the step that did best on places held out.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from mroi_jax.kernels.fusion import l2_normalize
from mroi_jax.methods.features import Features
from mroi_jax.methods.method import Parameters
from mroi_jax.methods.weighted_cells import (
    HEAD_OUTPUTS,
    MOMENT_VALUES,
    WeightedCells,
    head_outputs,
    matching_weights,
    weighted_moments,
)
from mroi_jax.pretrained.heads import ARRAYS, BIAS_GRID
from mroi_jax.search.chance import spread_over
from mroi_jax.training.examples import Examples
from mroi_jax.training.head_inputs import HeadInputs, in_steps

_MOST_STEPS, _STEPS_A_CHECK, _CHECKS_WITHOUT_GAIN = 200, 10, 3
_PROJECTION_RATE, _WEIGHT_RATE = 1e-3, 1e-2
_PAIRS_A_STEP, _VIEWS_A_STEP, _QUERIES_A_STEP = 48, 16, 16
_MOST_JUDGED, _MOST_MATCHED = 512, 1536  # Queries.
_TEMPERATURE = 0.04
_SHARPNESS = 8  # Of the softmax over the logarithms of the candidates' scores.
_IGNORED = -1e4


class Fitted(NamedTuple):
    """Heads, and Recall@1 from 0 to 1 on the held-out queries before and after."""

    heads: Parameters
    before: float
    after: float
    queries: int


def fit_heads(inputs: HeadInputs, examples: Examples, start: Parameters) -> Fitted:
    """`start` holds the heads that are to be improved on."""
    start = {name: np.asarray(start[name]) for name in ARRAYS}
    judged = _judged_queries(examples)
    heads = _fit_moments(inputs, examples, judged, start)
    heads = _fit_matching(inputs, examples, judged, heads)
    heads = {name: np.asarray(x.astype(jnp.bfloat16), np.float32) for name, x in heads.items()}

    def recall(heads: Parameters) -> float:
        best = inputs.best_places(heads, judged, examples.is_searched[judged])
        return float(examples.is_right[judged, best].mean())

    return Fitted(heads, recall(start), recall(heads), len(judged))


def _judged_queries(examples: Examples) -> np.ndarray:
    """Real returns to a place, unless there are too few to tell anything."""
    frames, views = examples.queries(held_out=True)
    queries = frames if len(frames) >= _PAIRS_A_STEP else np.r_[frames, views]
    return _at_most(queries, _MOST_JUDGED)


def _fit_moments(
    inputs: HeadInputs, examples: Examples, judged: np.ndarray, start: Parameters
) -> Parameters:
    """InfoNCE between two images of each place, against the other places in the batch."""
    random, guide = np.random.RandomState(0), inputs.guide
    is_trained = ~examples.is_held_out[: examples.frames]
    frames, views = examples.queries(held_out=False)
    partners = _likeliest_partners(inputs, examples, start, is_trained)
    # Learning about the mean cell keeps a change of the heads from shifting all outputs alike.
    mean_cell = _mean_cell(inputs, is_trained)
    # Heads without a bias have never seen a photo, and get the mean cell as theirs.
    offset = (start["head_bias"] - mean_cell @ start["heads"]) * start["head_bias"].any()

    def as_heads(matrix: Any) -> Parameters:
        return {"heads": matrix, "head_bias": jnp.asarray(mean_cell) @ matrix + offset}

    def loss(
        matrix: jax.Array, pair: tuple[jax.Array, jax.Array], is_rival: jax.Array
    ) -> jax.Array:
        first, second = (_unit_moments(as_heads(matrix), images) for images in pair)
        logits = jnp.where(is_rival, first @ second.T / _TEMPERATURE, _IGNORED)
        return -sum(jnp.diag(jax.nn.log_softmax(logits, axis)).mean() for axis in (0, 1))  # type: ignore[return-value]

    def next_batch() -> tuple[object, ...]:
        real = min(len(frames), _PAIRS_A_STEP)
        wanted = min(len(views), _PAIRS_A_STEP + _VIEWS_A_STEP - real)
        ours = np.r_[random.permutation(frames)[:real], random.permutation(views)[:wanted]]
        theirs = np.array([random.choice(partners[image]) for image in ours])
        is_rival = examples.is_wrong[np.ix_(ours, theirs)] | np.eye(len(ours), dtype=bool)
        return (guide[ours], guide[theirs]), is_rival

    places = np.flatnonzero(~is_trained)
    is_right = examples.is_right[np.ix_(judged, places)]
    is_rival = (examples.is_wrong & examples.is_searched)[np.ix_(judged, places)]

    def held_out_loss(matrix: jax.Array) -> float:
        describe = functools.partial(_unit_moments, as_heads(matrix))
        ours, theirs = (in_steps(lambda x: describe(guide[x]), rows) for rows in (judged, places))
        return float(_ranking_loss(jnp.dot(ours, theirs.T) / _TEMPERATURE, is_right, is_rival))

    rates = np.where(np.arange(HEAD_OUTPUTS) < MOMENT_VALUES, _PROJECTION_RATE, _WEIGHT_RATE)
    heads = as_heads(_descend(start["heads"], rates[None], loss, next_batch, held_out_loss))
    if not start["heads"][:, -1].any():  # What matters to the moments is a good start for matching.
        heads = {name: x.at[..., -1].set(x[..., -2]) for name, x in heads.items()}
    return heads


def _fit_matching(
    inputs: HeadInputs, examples: Examples, judged: np.ndarray, heads: Parameters
) -> Parameters:
    """Weights change neither the candidates nor the cells' partners, which are found once."""
    method, random, features = inputs.method, np.random.RandomState(0), inputs.described(heads)
    is_trained = ~examples.is_held_out[: examples.frames]
    frames, views = examples.queries(held_out=False)
    trained = _at_most(
        frames if len(frames) >= _PAIRS_A_STEP else np.r_[frames, views], _MOST_MATCHED
    )
    cells = inputs.guide.shape[1] * inputs.guide.shape[2]
    mean_cell = _mean_cell(inputs, is_trained)
    offset = heads["head_bias"][..., -1] - mean_cell @ heads["heads"][:, -1]

    def matched(queries: np.ndarray, is_searched: np.ndarray) -> tuple[np.ndarray, ...]:
        ids, _ = inputs.candidates(features, queries, is_searched)
        find = functools.partial(_partners, method, cells)
        rows = np.arange(len(queries))
        gains, partners = in_steps(lambda x: find(features[queries[x]], features[ids[x]]), rows)
        labels = [
            np.take_along_axis(pairs[queries] & is_searched, ids, axis=1)
            for pairs in (examples.is_right, examples.is_wrong)
        ]
        return queries, ids, gains, partners, *labels

    def column_as_heads(column: jax.Array) -> Parameters:
        return {
            "heads": column[:, None],
            "head_bias": (jnp.asarray(mean_cell) @ column + offset)[..., None],
        }

    def weights_of(column: jax.Array, guide: jax.Array) -> jax.Array:
        flat = guide.reshape(-1, *guide.shape[-3:]).astype(jnp.float32)
        outputs = head_outputs(column_as_heads(column), flat, jnp.float32)
        return matching_weights(outputs).reshape(*guide.shape[:-3], cells)

    def loss(column: jax.Array, ours: jax.Array, theirs: jax.Array, *rest: jax.Array) -> jax.Array:
        return _matching_loss(weights_of(column, ours), weights_of(column, theirs), *rest)

    training = matched(trained, examples.is_searched[trained] & is_trained)
    held_out = matched(judged, examples.is_searched[judged])

    def next_batch() -> tuple[object, ...]:
        rows = random.randint(len(trained), size=_QUERIES_A_STEP)
        queries, ids, *rest = (field[rows] for field in training)
        return inputs.guide[queries], inputs.guide[ids], *rest

    weigh = jax.jit(weights_of)

    def held_out_loss(column: jax.Array) -> float:
        weights = in_steps(lambda x: weigh(column, inputs.guide[x]), np.arange(len(inputs.guide)))
        queries, ids, *rest = held_out
        return float(_matching_loss(weights[queries], weights[ids], *rest))

    column = _descend(heads["heads"][:, -1], _WEIGHT_RATE, loss, next_batch, held_out_loss)
    return {x: heads[x].at[..., -1:].set(new) for x, new in column_as_heads(column).items()}


def _descend(
    start: Any,
    rates: np.ndarray | float,
    loss: Callable[..., jax.Array],
    next_batch: Callable[[], tuple[object, ...]],
    held_out_loss: Callable[[jax.Array], float],
) -> jax.Array:
    """Runs Adam until the held-out loss stops falling, and returns the values at its lowest."""
    optimizer = optax.adam(1.0)

    @jax.jit
    def step(values: jax.Array, state: optax.OptState, *batch: object) -> tuple[jax.Array, Any]:
        updates, state = optimizer.update(jax.grad(loss)(values, *batch), state)
        return values + rates * updates, state

    values = jnp.asarray(start)
    state, checks = optimizer.init(values), [(held_out_loss(values), values)]
    for _ in range(_MOST_STEPS // _STEPS_A_CHECK):
        for _ in range(_STEPS_A_CHECK):
            values, state = step(values, state, *next_batch())
        checks.append((held_out_loss(values), values))
        best = int(np.nanargmin([checked for checked, _ in checks]))
        if len(checks) - best > _CHECKS_WITHOUT_GAIN:
            break
    return checks[best][1]


def _likeliest_partners(
    inputs: HeadInputs, examples: Examples, heads: Parameters, is_trained: np.ndarray
) -> list[np.ndarray]:
    """For each image, the half of the frames close to it that look most like it.

    A position does not say which way the camera faced, so the others may show nothing in common.
    """
    codes = np.asarray(inputs.described(heads).global_code)[:, : inputs.method.code_parts[0]]
    partners = []
    for code, is_close in zip(codes, examples.is_close & is_trained, strict=True):
        close = np.flatnonzero(is_close)
        distances = np.bitwise_count(codes[close] ^ code).sum(axis=1)
        partners.append(close[np.argsort(distances)[: -(-len(close) // 2)]])
    return partners


def _mean_cell(inputs: HeadInputs, is_trained: np.ndarray) -> np.ndarray:
    """By position. Frames without positions stand for any photo, if there are enough of them."""
    is_unplaced = is_trained & np.array([frame.position is None for frame in inputs.frames])
    chosen = np.flatnonzero(is_unplaced if is_unplaced.sum() >= _MOST_JUDGED else is_trained)
    mean = inputs.guide[_at_most(chosen, 2 * _MOST_JUDGED)].mean(axis=0, dtype=np.float32)
    return np.asarray(jax.image.resize(mean, (*BIAS_GRID, mean.shape[-1]), "linear"))


def _at_most(rows: np.ndarray, count: int) -> np.ndarray:
    return rows[spread_over(len(rows), count)]


@jax.jit
def _unit_moments(heads: Parameters, guide: jax.Array) -> jax.Array:
    outputs = head_outputs(heads, guide.astype(jnp.float32), jnp.float32)
    return l2_normalize(weighted_moments(outputs, jnp.float32))


@functools.partial(jax.jit, static_argnames=("method", "cells"))
def _partners(
    method: WeightedCells, cells: int, queries: Features, candidates: Features
) -> tuple[jax.Array, jax.Array]:
    gains, partners = jax.lax.map(lambda pair: method.best_partners(*pair), (queries, candidates))
    return gains[:, :cells].swapaxes(1, 2), partners[:, :cells].swapaxes(1, 2).clip(max=cells - 1)


@jax.jit
def _matching_loss(
    ours: jax.Array,
    theirs: jax.Array,
    gains: jax.Array,
    partners: jax.Array,
    is_right: jax.Array,
    is_wrong: jax.Array,
) -> jax.Array:
    """`ours` and `theirs` are the weights of the cells of each query, and of its candidates."""
    of_partners = jnp.take_along_axis(theirs, partners.astype(jnp.int32), axis=2)
    total = (gains * ours[:, None] * of_partners).sum(axis=2)
    norms = jnp.square(ours).sum(axis=1)[:, None] * jnp.square(theirs).sum(axis=2)
    return _ranking_loss(_SHARPNESS * jnp.log(1 + total * jax.lax.rsqrt(norms)), is_right, is_wrong)


@jax.jit
def _ranking_loss(logits: jax.Array, is_right: jax.Array, is_wrong: jax.Array) -> jax.Array:
    """Minus the log of the right places' share of a softmax, over the queries that have any."""
    of_all, of_right = (
        jax.nn.logsumexp(jnp.where(is_counted, logits, _IGNORED), axis=1)
        for is_counted in (is_right | is_wrong, is_right)
    )
    has_right = is_right.any(axis=1)
    return jnp.where(has_right, of_all - of_right, 0).sum() / jnp.maximum(has_right.sum(), 1)
