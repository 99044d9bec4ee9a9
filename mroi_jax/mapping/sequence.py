"""`SequenceLocalizer`: places the frames of a moving camera, each with the help of those before."""

from jax.typing import ArrayLike
from PIL import Image

from mroi_jax.extraction.extractor import ChannelOrder, Extractor
from mroi_jax.formats.results import Match
from mroi_jax.formats.sources import Source
from mroi_jax.mapping.answering import Answerer
from mroi_jax.mapping.describing import describe_image


class SequenceLocalizer:
    """Get one from `PlaceMap.sequence`, one for each camera. Its work a frame is constant."""

    def __init__(self, extractor: Extractor, answerer: Answerer, least: float) -> None:
        answerer.check_route()
        self._extractor, self._answerer, self._least = extractor, answerer, least
        self.reset()

    def reset(self) -> None:
        """Forgets the frames so far."""
        self._follow = self._answerer.follower(self._least)

    def localize(
        self,
        image_rgb: ArrayLike | Image.Image | Source,
        top_k: int = 1,
        *,
        channel_order: ChannelOrder = "rgb",
    ) -> list[Match]:
        """Takes the next frame, and returns its likeliest places."""
        query = describe_image(self._extractor, image_rgb, channel_order)
        return self._follow(query, top_k)
