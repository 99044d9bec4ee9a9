"""`PlaceMap`: the places that a user has seen, and the answer to "where is this?"."""

import contextlib
import itertools
import math
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import jax
from jax.typing import ArrayLike
from PIL import Image

from mroi_jax.adding import Adder, asks_to_place, count_blank
from mroi_jax.answering import answer_at_once, answer_batches, describe_places, require_same_map
from mroi_jax.distributed import Job
from mroi_jax.errors import MroiError
from mroi_jax.extraction.batching import full_batch
from mroi_jax.extraction.describing import (
    Described,
    describe_frames,
    describe_image,
    on_devices,
    require_same_work,
    size_to_read,
)
from mroi_jax.extraction.extractor import ChannelOrder, Extractor
from mroi_jax.extraction.live import describe_each, warm_up
from mroi_jax.extraction.loading import load_extractor
from mroi_jax.frames.coordinates import Position
from mroi_jax.frames.frame import AnyImage, Frame, by_traverse, require_one_route
from mroi_jax.frames.names import stored_name
from mroi_jax.frames.options import SourceOptions
from mroi_jax.mapfile.database import check_target
from mroi_jax.mapfile.drafts import create_empty
from mroi_jax.mapfile.extractors import extractor_for, require_own_extractor
from mroi_jax.mapfile.header import Header
from mroi_jax.mapfile.places import Added, Place
from mroi_jax.mapfile.removing import remove
from mroi_jax.mapfile.store import Store, StoreOwner
from mroi_jax.networks.precision import Precision
from mroi_jax.results.matches import Answer, Match
from mroi_jax.search.areas import area_of_image, check_within, fit_for_areas, require_positions
from mroi_jax.search.confidence import FALSE_ACCEPTS, confidence_for_rate
from mroi_jax.search.device_map import DeviceMap
from mroi_jax.search.index import Index
from mroi_jax.search.rotations import quarter_turns
from mroi_jax.sequences.localizer import SequenceLocalizer, require_route
from mroi_jax.sources.cameras import as_live
from mroi_jax.sources.listing import Sources, frame_groups, open_sources
from mroi_jax.sources.reading import OnUnreadable


class PlaceMap(StoreOwner):
    """A map file with its extractor. Get one from `create` or `open`, and close it after use."""

    def __init__(
        self, store: Store, extractor: Extractor, devices: Sequence[Any] | None = None
    ) -> None:
        # A copy of the pytree, so that later changes to the caller's dicts do not reach the map.
        copy = jax.tree.map(lambda array: array, extractor)
        self._extractor, self._job = on_devices(copy, Job.on(devices))
        self._store, self._index = store, Index(store, self._job)

    @classmethod
    def create(
        cls,
        path: str | os.PathLike[str],
        extractor: Extractor | None = None,
        *,
        overwrite: bool = False,
    ) -> Self:
        """Makes an empty map for `extractor`, or for the default recipe."""
        path = Path(path)
        check_target(path, overwrite=overwrite)
        extractor = extractor or load_extractor()
        create_empty(path, Header.of(extractor), overwrite=overwrite)
        return cls(Store(path), extractor)

    @classmethod
    def temporary(cls, extractor: Extractor | None = None) -> Self:
        """Makes an empty map that is deleted when it is closed."""
        extractor = extractor or load_extractor()
        return cls(Store.temporary(Header.of(extractor)), extractor)

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str],
        extractor: Extractor | None = None,
        *,
        weights: str | os.PathLike[str] | None = None,
        scene_weights: str | os.PathLike[str] | None = None,
        precision: Precision = "auto",
        devices: Sequence[Any] | None = None,
    ) -> Self:
        """Opens a map with the settings that it records. Other weights than its own are refused.

        Args:
            extractor: The one that built the map, or one just like it. By default it is loaded.
            weights: Finds weights that moved, or a saved extractor.
            scene_weights: Likewise, for a scene classifier that has its own.
            devices: They share each batch and the map. If they belong to several processes, all
                of those must make the same calls.
        """
        if extractor is not None and (weights or scene_weights or precision != "auto"):
            raise MroiError("an extractor brings its own weights and precision; leave those out")
        store = Store(Path(path))
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(store.close)
            store.require_finished()
            if extractor is None:
                extractor = extractor_for(store, weights, scene_weights, precision)
            else:
                require_own_extractor(store, extractor)
            opened = cls(store, extractor, devices)
            on_failure.pop_all()
        return opened

    @property
    def extractor(self) -> Extractor:
        """The extractor that describes images for this map. No other would match its codes."""
        return self._extractor

    @property
    def comparisons(self) -> int:
        """How many times a search has compared a query with a place, since the map was opened."""
        return self._index.comparisons

    def any_position(self) -> Position | None:
        """The position of one of the places that have one."""
        return self._store.any_position()

    def has_namesakes(self) -> bool:
        """Whether two traverses share a name, so that only `Match.traverse` tells them apart."""
        return self._store.has_namesakes()

    def places(self, *, by_traverse: bool = False) -> list[Place]:
        """Every place, by its id in a `Ranking`: the order added, but for what `remove` moves.

        `by_traverse` lists traverse after traverse, in the order added, whatever was removed.
        """
        return self._store.places(by_traverse=by_traverse)

    def each_place(self, *, placed: bool = True) -> Generator[Place, None, None]:
        """Yields the places one traverse after another, with their positions only if `placed`.

        It lists the map as it was at the start, so the loop may use and edit the map.
        """
        return self._store.each_place(by_traverse=True, with_positions=placed)

    def add(
        self,
        sources: Sources,
        *,
        prefix: str = "",
        on_unreadable: OnUnreadable | None = None,
        progress: bool = False,
        **options: Any,
    ) -> Added:
        """Adds images, videos, folders or frames, skipping what is in the map under the same name.

        An unreadable image raises, unless `on_unreadable` is given to receive its error.
        `options` are those of `SourceOptions`. `positions` also places the skipped images anew.
        """
        chosen, store = SourceOptions(**options), self._store if self._job.leads else None
        move_known = asks_to_place(chosen)
        adder = Adder(store, self._extractor, self._job, move_known, on_unreadable, progress)
        return adder.add_sources(sources, prefix, chosen)

    def add_image(
        self,
        image_rgb: ArrayLike | Image.Image,
        name: str,
        *,
        position: Position | None = None,
        heading: float | None = None,
        channel_order: ChannelOrder = "rgb",
    ) -> Added:
        """Adds a frame from memory. A name such as "walk/17" puts it next in traverse "walk".

        A map of descriptors takes a vector in place of the image.
        """
        name = stored_name(name)
        features = describe_image(self._extractor, image_rgb, channel_order)
        place = Place(name, Frame(name, image_rgb).digest(), position=position, heading=heading)
        added = self._store.append([place], features)
        return Added(added, skipped=1 - added, blank=added * count_blank(features))

    def remove(self, names: str | Iterable[str]) -> int:
        """Removes places and whole traverses by name, all or none, and counts the places.

        The last places take the ids that are freed, so a `to_device` copy must be made again.
        """
        return remove(self._store, names)

    def localize(
        self,
        image_rgb: AnyImage,
        top_k: int = 1,
        *,
        false_accepts: float = FALSE_ACCEPTS,
        rotations: int = 1,
        within: float | None = None,
        position: Position | None = None,
        channel_order: ChannelOrder = "rgb",
    ) -> list[Match]:
        """Returns the `top_k` best places for an image or its path, or as many as there are.

        `false_accepts` is the share of images from new places whose best match may be accepted.
        With `rotations=4`, the image is tried at each quarter turn. With `within`, only places
        that many metres from `position` are answers. An image file may bring its own position.
        A map of descriptors takes a vector in place of the image.
        """
        self._index.expected_queries = math.inf  # A camera's further frames will follow.
        confidence_for_rate(false_accepts)
        area = area_of_image(image_rgb, position, within)
        query = describe_image(self._extractor, image_rgb, channel_order, quarter_turns(rotations))
        batch = Described([Frame("", image_rgb, position=area.centre if area else None)], query)
        ((_, matches),) = answer_batches(
            self._index, [batch], top_k, false_accepts, rotations=rotations, within=within
        )
        return matches

    def sequence(self, *, false_accepts: float = FALSE_ACCEPTS) -> SequenceLocalizer:
        """Starts to follow a camera, whose frames then come one at a time."""
        return SequenceLocalizer(self._extractor, self._index, false_accepts)

    def query(
        self,
        sources: Sources,
        top_k: int = 1,
        *,
        sequence: bool = False,
        false_accepts: float = FALSE_ACCEPTS,
        rotations: int = 1,
        within: float | None = None,
        on_unreadable: OnUnreadable | None = None,
        progress: bool = False,
        **options: Any,
    ) -> Iterator[Answer]:
        """Localizes sources in batches, yielding the name and matches of each image or frame.

        With `sequence`, the earlier frames of a traverse help to place each one. With
        `rotations=4`, each frame is tried at each quarter turn. With `within`, a frame that has a
        position is answered only with places that many metres from it. A `LiveSource`, or the
        address of a `Camera`, is answered one frame at a time.
        """
        extractor, job, turns = self._extractor, self._job, quarter_turns(rotations)
        size_for = size_to_read(extractor, turns)

        def describe(frames: Sequence[Frame]) -> Iterator[Described]:
            for traverse in by_traverse(frames) if sequence else ():
                require_one_route(traverse, "--sequence")
            require_same_work(
                job, extractor, frames, (top_k, sequence, false_accepts, turns, within)
            )
            self._index.expected_queries += 0 if sequence else len(frames)
            return describe_frames(
                extractor,
                frames,
                job,
                turns=turns,
                on_unreadable=on_unreadable,
                progress=progress,
                needs_digests=False,
            )

        def answer(batches: Iterable[Described]) -> Iterator[Answer]:
            return answer_batches(
                self._index,
                batches,
                top_k,
                false_accepts,
                sequence=sequence,
                rotations=rotations,
                within=within,
            )

        # The checks run here, so that a mistake raises before the first answer is asked for.
        confidence_for_rate(false_accepts)
        options.setdefault("read_exif", within is not None)
        check_within(self._store, within)
        if sequence:
            require_route(self._index)
        if live := as_live(sources):
            if job.has_several_processes:
                raise MroiError("a live source needs one process; leave out --coordinator")
            coming = fit_for_areas(self._store, live.frames(SourceOptions(**options)), within)
            described = describe_each(extractor, coming, turns, on_unreadable)
            self._index.expected_queries = math.inf
            trial = warm_up(extractor, turns)
            for position in {None, self.any_position() if within else None}:
                list(answer([Described([Frame("", "", position=position)], trial)]))
            return answer_at_once(answer, described, sequence=sequence)
        frames = open_sources(sources, "", SourceOptions(**options), size_for)
        if within is not None and isinstance(frames, list):
            require_positions(self._store, frames)
        require_same_map(job, self._store)
        groups = map(describe, frame_groups(frames, full_batch(extractor), size_for))
        return answer(itertools.chain(next(groups), itertools.chain.from_iterable(groups)))

    def query_own(self, top_k: int = 1, *, progress: bool = False) -> Iterator[Answer]:
        """Localizes each of the map's places from its stored codes. It will find itself too."""
        self._index.expected_queries += len(self)
        batches = describe_places(self._store, progress=progress)
        return answer_batches(self._index, batches, top_k, FALSE_ACCEPTS)

    def to_device(self) -> DeviceMap:
        """Copies the whole map to its device, or splits it between them, for `localize_frames`."""
        return self._index.to_device()
