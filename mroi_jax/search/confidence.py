"""The scale of `confidence`: minus the log10 of the share of new places that match as well.

*Evidence* is the same figure before it is held to the range in which that meaning was measured.
"""

import math
from typing import Any

from mroi_jax.errors import MroiError

FALSE_ACCEPTS = 0.01
MOST_CONFIDENCE = 4

_MEASURED_FROM, _MEASURED_TO = 1, MOST_CONFIDENCE - 1
_DECADES_A_LEAD = 3.8


def evidence_for(lead: Any, by_chance: Any) -> Any:
    """For a lead over the rivals, given the lead that one new place in a hundred has."""
    return 2 + _DECADES_A_LEAD * (lead / by_chance - 1)


def as_confidence(evidence: Any) -> Any:
    """Bends both ends towards 0 and `MOST_CONFIDENCE`, which keeps the order of the matches."""
    exp = evidence.__array_namespace__().exp
    measured = evidence.clip(_MEASURED_FROM, _MEASURED_TO)
    beyond = evidence - measured
    return measured + exp(beyond.clip(max=0)) - exp(-beyond.clip(min=0))


def confidence_for_rate(false_accepts: float) -> float:
    """The confidence from which a match is accepted, for that share of new places to pass."""
    if not 0 < false_accepts < 1:
        raise MroiError(f"false_accepts is {false_accepts}; give a share between 0 and 1, as 0.01")
    return -math.log10(false_accepts)
