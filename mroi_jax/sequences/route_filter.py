"""A Bayes filter for where a camera is along a map's routes, or that it is on none.

It keeps a hypothesis only for the places that the last frame was scored against, so its work does
not grow with the map. Each hypothesis learns its own speed, and how steady that has been.
"""

import numpy as np

from mroi_jax.mapfile.route import Route

# The chances, in one frame:
_LEAVE = 0.02  # to leave the route, or to jump along it;
_ENTER = 0.1  # to join it somewhere;
_CHANGE = 0.05  # to stop, turn back or skip frames.

_SHARPNESS = 0.45  # Under 1, since the errors of successive frames are not independent.
_SURPRISE = 1.0  # A place that matches no better than a random one loses this many decades.
_STAYING = 0.4
_LEARNING = 0.1  # How far one frame moves a speed and its wobble.
_FIRST_WOBBLE = 2.0
_LEAST_WOBBLE = 0.15
_LEADERS = 8
_REACH = np.arange(-6, 7)
_NEAR = 3  # Steps.


class RouteFilter:
    """Call `expected` before scoring a frame, and `update` after. The route may grow between."""

    def __init__(self) -> None:
        self._place_ids = np.empty(0, int)
        self._belief, self._speed, self._wobble = np.empty((3, 0))
        self._off_route = 1.0

    def expected(self, route: Route) -> np.ndarray:
        """The ids of the places that the next frame may show, the likeliest first."""
        leaders = np.argsort(-self._belief)[:_LEADERS]
        here = route.stops[self._place_ids[leaders]]
        ahead = here + self._speed[leaders].round().astype(int)
        stops = np.unique(np.add.outer([here, ahead], _REACH).clip(0, len(route) - 1))
        flow, _ = self._flow(route, stops)
        return route.place_ids[stops[np.argsort(-flow.sum(axis=0))]]

    def update(
        self, route: Route, place_ids: np.ndarray, evidence: np.ndarray | None, novelty: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Takes in a frame. Returns the log10 of each place's belief, and of the odds on it.

        The odds are those of being near the place, against being off the route. What lies on other
        traverses may be the same place, so it counts neither way.

        Args:
            evidence: Of the frame alone for each place, or None if it is blank.
            novelty: From 0 to 1. A view that repeats the last one may move the belief along the
                route, but it is no further evidence of being on it.
        """
        stops = route.stops[place_ids]
        flow, steps = self._flow(route, stops)
        off_route = self._off_route + novelty * (
            _LEAVE * self._belief.sum() - _ENTER * self._off_route
        )
        entering = _ENTER * off_route / len(route)
        prior = flow.sum(axis=0) + entering
        belief = prior.copy()
        if evidence is not None:
            # One random place reaches an evidence c with a chance of about 10**-c / places.
            decades = _SHARPNESS * (evidence.astype(float) + np.log10(len(route))) - _SURPRISE
            belief *= 10 ** decades.clip(-_SURPRISE, 20)
        # Some places look a little like everything. A view that changes, yet keeps matching the
        # same place, has more likely found one of those.
        staying = (flow * (steps == 0)).sum(axis=0) @ (belief / prior) / belief.sum()
        belief *= _STAYING**staying
        belief *= (max(self._belief.sum(), 1e-30) / belief.sum()) ** (1 - novelty)

        errors, wobble = steps - self._speed[:, None], self._wobble[:, None]
        # An unsteady hypothesis learns faster, and a new one takes its first step as its speed.
        gain = np.clip(wobble / (_FIRST_WOBBLE + abs(self._speed[:, None])), _LEARNING, 1)
        self._speed = (flow * (self._speed[:, None] + gain * errors)).sum(axis=0) / prior
        wobble = (flow * (wobble + _LEARNING * (abs(errors) - wobble))).sum(axis=0)
        self._wobble = np.maximum((wobble + entering * _FIRST_WOBBLE) / prior, _LEAST_WOBBLE)

        total = belief.sum() + off_route
        self._place_ids, self._belief = place_ids, belief / total
        self._off_route = max(off_route / total, 1e-30)
        is_near = abs(stops[:, None] - stops[None]) <= _NEAR * np.maximum(abs(self._speed), 1)
        is_near &= route.traverses[stops][:, None] == route.traverses[stops][None]
        return np.log10(self._belief), np.log10(is_near @ self._belief / self._off_route)

    def _flow(self, route: Route, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The belief that passes from each hypothesis to each stop, and the step that it takes."""
        origins = route.stops[self._place_ids]
        steps = stops[None] - origins[:, None]
        speed, wobble = self._speed[:, None], self._wobble[:, None]
        chance = (1 - _CHANGE) * _spread(steps - speed, wobble)
        chance += _CHANGE * _spread(steps, 1 + abs(speed))
        is_joined = route.traverses[origins][:, None] == route.traverses[stops][None]
        return self._belief[:, None] * chance.clip(min=0) * is_joined, steps


def _spread(offsets: np.ndarray, width: np.ndarray) -> np.ndarray:
    """The share of Student's t (2 degrees of freedom) that rounds to each offset."""
    upper, lower = offsets + 0.5, offsets - 0.5
    return (upper / np.hypot(upper, width) - lower / np.hypot(lower, width)) / 2
