"""Fits a multi-class kernel machine with optax.

Nyström features stand in for the kernel, as random Fourier features would, but they need far fewer
dimensions. The loss is logistic and not an SVM's hinge, because partitioning needs probabilities.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from mroi_jax.kernels.fusion import l2_normalize
from mroi_jax.networks.scenes import gaussian_kernel

MAX_ANCHORS = 1024
FOLDS = 4
_PENALTIES = (1e-3, 1e-4, 1e-5, 1e-6)
_STEPS = 60


class KernelMachine(NamedTuple):
    """The arrays of a `SceneClassifier`, and its accuracy on images that it was not fitted on."""

    centre: np.ndarray
    anchors: np.ndarray
    coefficients: np.ndarray
    accuracy: float


def fit_kernel_machine(
    vectors: Float[np.ndarray, "images views channels"], labels: Int[np.ndarray, " images"]
) -> KernelMachine:
    """Chooses the penalty by cross-validation, so that the probabilities are not too sure."""
    images, views, channels = vectors.shape
    centre = vectors.mean(axis=(0, 1))[None]
    units = np.asarray(l2_normalize(vectors.reshape(-1, channels) - centre))
    anchors = units[np.random.RandomState(0).permutation(len(units))[:MAX_ANCHORS]]
    values, axes = np.linalg.eigh(np.asarray(gaussian_kernel(anchors, anchors)).astype(float))
    whitening = (axes / np.sqrt(np.maximum(values, 1e-3))).astype(np.float32)
    features = jnp.asarray(gaussian_kernel(units, anchors) @ whitening)

    # An image's views share its fold, and each class is spread over all folds.
    folds = (np.argsort(np.argsort(labels, kind="stable")) % FOLDS).repeat(views)
    targets = np.eye(labels.max() + 1, dtype=np.float32)[labels.repeat(views)]
    # A class with many photos must not crowd out the others.
    weights = (targets / targets.sum(axis=0)).sum(axis=1)
    fit = functools.partial(_fit, features, targets)

    def held_out_logits(penalty: float) -> np.ndarray:
        by_fold = [features @ fit(weights * (folds != fold), penalty) for fold in range(FOLDS)]
        return np.stack(by_fold)[folds, np.arange(images * views)]

    logits = {penalty: held_out_logits(penalty) for penalty in _PENALTIES}
    penalty = min(logits, key=lambda x: float(_loss(logits[x], targets, weights)))
    accuracy = float(np.mean(logits[penalty][::views].argmax(axis=1) == labels))
    return KernelMachine(centre, anchors, whitening @ np.asarray(fit(weights, penalty)), accuracy)


def _loss(logits: Array | np.ndarray, targets: np.ndarray, weights: np.ndarray) -> jax.Array:
    return jnp.average(optax.softmax_cross_entropy(logits, targets), weights=weights)


@jax.jit
def _fit(
    features: Float[Array, "samples anchors"],
    targets: Float[np.ndarray, "samples classes"],
    weights: Float[np.ndarray, " samples"],
    penalty: float,
) -> Float[Array, "anchors classes"]:
    def objective(head: jax.Array) -> jax.Array:
        return _loss(features @ head, targets, weights) + penalty / 2 * jnp.square(head).sum()

    optimizer = optax.lbfgs()

    def step(_: int, carry: tuple[jax.Array, optax.OptState]) -> tuple[jax.Array, optax.OptState]:
        head, state = carry
        value, slope = optax.value_and_grad_from_state(objective)(head, state=state)
        update, state = optimizer.update(
            slope, state, head, value=value, grad=slope, value_fn=objective
        )
        return head + update, state

    head = jnp.zeros((features.shape[1], targets.shape[1]))
    return jax.lax.fori_loop(0, _STEPS, step, (head, optimizer.init(head)))[0]
