"""The constants that turn a score into a confidence."""

import dataclasses
import math

import jax
import jax.numpy as jnp

from mroi_jax.errors import MroiError

FALSE_ACCEPTS = 0.01


@dataclasses.dataclass(frozen=True)
class Calibration:
    """What the best wrong place scores for a new place. experiments.calibration fits it.

    Attributes:
        floor: The lowest background that is assumed.
        prior: The background of a map that holds nothing but the best place and its repeats.
        ceiling: The highest. Places that score higher are taken for other views of the best one.
        threshold: What one new place in a hundred reaches, at the floor.
        exponent: The threshold grows with the background to this power.
        spread: A rate ten times lower raises the threshold's logarithm by this.
    """

    floor: float
    prior: float
    ceiling: float
    threshold: float
    exponent: float
    spread: float

    def __post_init__(self) -> None:
        if not (0 < self.floor <= self.ceiling and self.threshold > 0 and self.spread > 0):
            raise MroiError(f"{self} needs positive constants, and a floor under its ceiling")

    def confidence(self, scores: jax.Array, background: jax.Array) -> jax.Array:
        """Minus the log10 of the share of new places that score as well: 2 is one in a hundred."""
        background = jnp.where(background > 0, background, self.prior)
        level = jnp.clip(background, self.floor, self.ceiling) / self.floor
        above = jnp.log(jnp.maximum(scores / self.threshold, 1e-3) / level**self.exponent)
        return confidence_for_rate(FALSE_ACCEPTS) + above / self.spread


def confidence_for_rate(false_accepts: float) -> float:
    """The confidence from which a match is accepted, for that share of new places to pass."""
    if not 0 < false_accepts < 1:
        raise MroiError(f"false_accepts is {false_accepts}; give a share between 0 and 1, as 0.01")
    return -math.log10(false_accepts)
