"""Draws a synthetic street, so that the pipeline can be tried without any data."""

import itertools
from collections.abc import Iterator

import cv2
import numpy as np

FRAME_SIZE = (360, 640)

_HEIGHT = 400
_GROUND = 330
_STEP = 320  # Pixels between places: neighbouring views overlap by half.
_SKY = (150, 195, 240)

Colour = tuple[int, ...]


class Street:
    """A row of random houses, trees and cars, seen from `places` points along it."""

    def __init__(self, places: int, seed: int = 0) -> None:
        self.places = places
        self._random = np.random.RandomState(seed)
        width = places * _STEP + 2 * FRAME_SIZE[1]
        self._day = np.full((_HEIGHT, width, 3), _SKY, np.uint8)
        self._lights = np.zeros_like(self._day)
        self._box(0, _GROUND, width, _HEIGHT, (165, 160, 150))
        self._box(0, _GROUND + 22, width, _HEIGHT, (75, 75, 80))
        left = 0
        while left < width:
            left += self._house(left) + self._between(0, 40)
        for draw, spacing in ((self._tree, 420), (self._lamp, 520), (self._car, 600)):
            for x in self._random.randint(0, width, width // spacing).tolist():
                draw(x)

    def by_day(self) -> Iterator[np.ndarray]:
        """RGB frames, one for each place."""
        for place in range(self.places):
            yield _view(self._day, left=place * _STEP, top=20, zoom=1.0)

    def by_night(self) -> Iterator[np.ndarray]:
        """The same places in the dark, from a path that is further along and closer in."""
        glow = cv2.GaussianBlur(self._lights, (0, 0), 9)
        night = self._day * np.array([0.2, 0.21, 0.3], np.float32) + 0.5 * glow
        night = np.maximum(night, self._lights).astype(np.float32)
        for place in range(self.places):
            left = place * _STEP + self._between(70, 130)
            view = _view(night, left, top=self._between(35, 60), zoom=1.1)
            yield (view + self._random.normal(0, 5, view.shape)).clip(0, 255).astype(np.uint8)

    def _house(self, left: int) -> int:
        width, top = self._between(110, 260), self._between(60, 220)
        right, wall, trim = left + width, self._colour(), self._colour()
        self._box(left, top, right, _GROUND, wall)
        roof = self._between(0, 3)
        if roof == 0:
            peak = ((left + right) // 2, top - self._between(30, 70))
            cv2.fillPoly(self._day, [np.array([(left - 6, top), peak, (right + 6, top)])], trim)
        elif roof == 1:
            dome = (width // 3, self._between(25, 55))
            cv2.ellipse(self._day, ((left + right) // 2, top), dome, 0, 180, 360, trim, -1)
        self._box(left - 4, top, right + 4, top + 6, trim)

        across, up, gap = self._between(12, 34), self._between(16, 40), self._between(8, 24)
        columns = range(left + gap, right - across - 4, across + gap)
        for x, y in itertools.product(columns, range(top + 16, _GROUND - 66 - up, up + gap)):
            self._box(x - 2, y - 2, x + across + 2, y + up + 2, (235, 235, 230))
            self._box(x, y, x + across, y + up, (45, 60, 80), lit=self._random.rand() < 0.4)

        door = left + self._between(8, width - 36)
        self._box(door, _GROUND - 44, door + 26, _GROUND, trim)
        if self._random.rand() < 0.6:
            sign = "".join(self._random.choice(list("ABCDEFGHKLMNOPRSTU"), width // 36))
            self._box(left + 6, _GROUND - 68, right - 6, _GROUND - 46, (30, 30, 35))
            for layer in (self._day, self._lights):
                origin = (left + 14, _GROUND - 49)
                cv2.putText(layer, sign, origin, cv2.FONT_HERSHEY_DUPLEX, 0.7, (255, 235, 200), 2)
        return width

    def _tree(self, x: int) -> None:
        crown = _GROUND - self._between(60, 120)
        self._box(x - 4, crown, x + 4, _GROUND + 12, (85, 60, 40))
        for _ in range(14):
            centre = (x + self._between(-28, 28), crown + self._between(-34, 14))
            radius, green = self._between(10, 22), (40, self._between(90, 150), 45)
            cv2.circle(self._day, centre, radius, green, -1)
            cv2.circle(self._lights, centre, radius, (0, 0, 0), -1)

    def _lamp(self, x: int) -> None:
        self._box(x - 2, _GROUND - 120, x + 2, _GROUND + 16, (40, 40, 45))
        self._box(x - 9, _GROUND - 132, x + 9, _GROUND - 120, (230, 230, 210), lit=True)

    def _car(self, x: int) -> None:
        paint, floor = self._colour(), _GROUND + 38
        self._box(x + 20, floor - 42, x + 74, floor, paint)
        self._box(x + 26, floor - 38, x + 68, floor - 24, (170, 200, 215))
        self._box(x, floor - 22, x + 100, floor, paint)
        for wheel in (x + 22, x + 78):
            cv2.circle(self._day, (wheel, floor), 10, (20, 20, 20), -1)

    def _box(
        self, left: int, top: int, right: int, bottom: int, colour: Colour, lit: bool = False
    ) -> None:
        cv2.rectangle(self._day, (left, top), (right, bottom), colour, -1)
        light = (255, 210, 120) if lit else (0, 0, 0)
        cv2.rectangle(self._lights, (left, top), (right, bottom), light, -1)

    def _between(self, low: int, high: int) -> int:
        return int(self._random.randint(low, high))

    def _colour(self) -> Colour:
        return tuple(self._between(70, 225) for _ in range(3))


def _view(scene: np.ndarray, left: int, top: int, zoom: float) -> np.ndarray:
    height, width = (round(side / zoom) for side in FRAME_SIZE)
    return cv2.resize(scene[top : top + height, left : left + width], FRAME_SIZE[::-1])
