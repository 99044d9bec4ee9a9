"""`PlaceMap`: the places that a user has seen, and the answer to "where is this?"."""

import contextlib
import dataclasses
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from jax.typing import ArrayLike
from PIL import Image

from mroi_jax.errors import MroiError
from mroi_jax.extraction.calibration import FALSE_ACCEPTS, least_confidence
from mroi_jax.extraction.extractor import ChannelOrder, Extractor
from mroi_jax.extraction.loading import load_extractor
from mroi_jax.formats.batches import OnUnreadable
from mroi_jax.formats.image_file import by_traverse, require_one_route
from mroi_jax.formats.images import array_digest
from mroi_jax.formats.options import SourceOptions
from mroi_jax.formats.positions import Position
from mroi_jax.formats.results import Match
from mroi_jax.formats.sources import Source, Sources, list_images
from mroi_jax.mapping import rows
from mroi_jax.mapping.adding import Added, add_files, help_to_add
from mroi_jax.mapping.answering import Answerer
from mroi_jax.mapping.database import check_target
from mroi_jax.mapping.describing import describe_image, describe_places, frame_of
from mroi_jax.mapping.device_map import DeviceMap
from mroi_jax.mapping.drafts import create_empty
from mroi_jax.mapping.layout import Header, projection_digest
from mroi_jax.mapping.processes import leads, least_of, spans_processes
from mroi_jax.mapping.removing import remove
from mroi_jax.mapping.resident import load_map
from mroi_jax.mapping.rows import Place, stored_name
from mroi_jax.mapping.sequence import SequenceLocalizer
from mroi_jax.mapping.sharing import check_alike, check_same_map, describe_together, spread
from mroi_jax.mapping.store import Store, StoreOwner
from mroi_jax.networks.precision import Precision
from mroi_jax.pretrained.catalogue import NETWORKS


class PlaceMap(StoreOwner):
    """A map file with its extractor. Get one from `create` or `open`, and close it after use."""

    def __init__(
        self, store: Store, extractor: Extractor, devices: Sequence[Any] | None = None
    ) -> None:
        self.extractor, self._mesh = spread(extractor, devices)
        self._store = store
        self._answerer = Answerer(store, self._mesh)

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
        *,
        weights: str | os.PathLike[str] | None = None,
        scene_weights: str | os.PathLike[str] | None = None,
        precision: Precision = "auto",
        devices: Sequence[Any] | None = None,
    ) -> Self:
        """Opens a map with the settings that it records.

        `weights` finds weights that moved, and `scene_weights` those of a scene classifier that
        has its own. `devices` share each batch and the map; if they belong to several processes,
        all of those must make the same calls.
        """
        store = Store(Path(path))
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(store.close)
            store.require_finished()
            extractor = _extractor_for(store, weights, scene_weights, precision)
            on_failure.pop_all()
        return cls(store, extractor, devices)

    @property
    def comparisons(self) -> int:
        """How many times a search has compared a query with a place, since the map was opened."""
        return self._answerer.comparisons

    def any_position(self) -> Position | None:
        """The position of one of the places that have one."""
        return self._store.any_position()

    def places(self, *, by_traverse: bool = False) -> list[Place]:
        """Every place, by its id in a `Ranking`: the order added, but for what `remove` moves.

        `by_traverse` lists traverse after traverse, in the order added, whatever was removed.
        """
        return self._store.places(by_traverse=by_traverse)

    def each_place(self, *, placed: bool = True) -> Generator[Place, None, None]:
        """As `places(by_traverse=True)`, one at a time, and with positions only if `placed`.

        Use it up or close it before any other call.
        """
        with self._store.transaction() as database:
            yield from rows.places(
                database, 0, rows.count(database), by_traverse=True, placed=placed
            )

    def add(
        self,
        sources: Sources,
        *,
        prefix: str = "",
        on_unreadable: OnUnreadable | None = None,
        progress: bool = False,
        **options: Any,
    ) -> Added:
        """Adds images, videos and folders, skipping what is in the map under the same name.

        An unreadable image raises, unless `on_unreadable` is given to receive its error.
        `options` are those of `SourceOptions`. `positions` also moves the places that are skipped.
        """
        files = list_images(sources, prefix, SourceOptions(**options))
        if not leads(self._mesh):
            return help_to_add(self.extractor, files, self._mesh)
        return add_files(
            self._store,
            self.extractor,
            files,
            move_known=bool(options.get("positions")),
            on_unreadable=on_unreadable,
            progress=progress,
            mesh=self._mesh,
        )

    def add_image(
        self,
        image_rgb: ArrayLike | Image.Image,
        name: str,
        *,
        position: Position | None = None,
        channel_order: ChannelOrder = "rgb",
    ) -> Added:
        """Adds a frame from memory. A name such as "walk/17" puts it next in traverse "walk"."""
        name = stored_name(name)
        features = describe_image(self.extractor, image_rgb, channel_order)
        added = self._store.append(
            [Place(name, array_digest(image_rgb), position=position)], features
        )
        return Added(added, skipped=1 - added)

    def remove(self, names: str | Iterable[str]) -> int:
        """Removes places and whole traverses by name, all or none, and counts the places.

        The last places take the ids that are freed, so a `to_device` copy must be made again.
        """
        return remove(self._store, names)

    def localize(
        self,
        image_rgb: ArrayLike | Image.Image | Source,
        top_k: int = 1,
        *,
        false_accepts: float = FALSE_ACCEPTS,
        channel_order: ChannelOrder = "rgb",
    ) -> list[Match]:
        """Returns the `top_k` best places for an image or its path, or as many as there are.

        `false_accepts` is the share of images from new places whose best match may be accepted.
        """
        frame = frame_of(self.extractor, image_rgb, channel_order)
        return self._answerer.alone(self.extractor, frame, top_k, least_confidence(false_accepts))

    def sequence(self, *, false_accepts: float = FALSE_ACCEPTS) -> SequenceLocalizer:
        """Starts to follow a camera, whose frames then come one at a time."""
        return SequenceLocalizer(self.extractor, self._answerer, least_confidence(false_accepts))

    def query(
        self,
        sources: Sources,
        top_k: int = 1,
        *,
        sequence: bool = False,
        false_accepts: float = FALSE_ACCEPTS,
        on_unreadable: OnUnreadable | None = None,
        progress: bool = False,
        **options: Any,
    ) -> Iterator[tuple[str, list[Match]]]:
        """Localizes sources in batches, yielding the name and matches of each image or frame.

        With `sequence`, the earlier frames of a traverse help to place each one.
        """
        # All is checked here, so that a mistake raises before the first answer is asked for.
        least = least_confidence(false_accepts)
        options.setdefault("read_exif", False)
        files = list_images(sources, options=SourceOptions(**options))
        if sequence:
            self._answerer.check_route()
            for traverse in by_traverse(files):
                require_one_route(traverse, "--sequence")
        if spans_processes(self._mesh):
            check_same_map(self._mesh, self._store)
            check_alike(self._mesh, self.extractor, files, (top_k, sequence, least))
        batches = describe_together(
            self._mesh, self.extractor, files, on_unreadable=on_unreadable, progress=progress
        )
        if sequence:
            return self._answerer.by_traverse(batches, top_k, least)
        return self._answerer.each_alone(batches, top_k, least, queries=len(files))

    def query_own(
        self, top_k: int = 1, *, progress: bool = False
    ) -> Iterator[tuple[str, list[Match]]]:
        """Localizes each of the map's places from its stored codes. It will find itself too."""
        batches = describe_places(self._store, progress=progress)
        return self._answerer.each_alone(
            batches, top_k, least_confidence(FALSE_ACCEPTS), queries=len(self)
        )

    def to_device(self) -> DeviceMap:
        """Copies the whole map to its device, or splits it between them, for `localize_frames`."""
        return self._answerer.steadily(
            lambda _: load_map(
                self._store, least_of(self._mesh, len(self)), self._mesh, spare=False
            )
        )


def _extractor_for(
    store: Store,
    weights: str | os.PathLike[str] | None,
    scene_weights: str | os.PathLike[str] | None,
    precision: Precision,
) -> Extractor:
    header, classifier = store.header, store.header.scene_classifier
    if scene_weights is not None:
        if classifier is None:
            raise MroiError(f"{store.path} has no scene classifier; leave out --scene_weights")
        classifier = dataclasses.replace(classifier, weights_location=os.fspath(scene_weights))
    if weights is None and header.weights_location is not None:
        is_published = header.weights_digest == NETWORKS[header.recipe.network].published_digest
        if os.path.exists(header.weights_location) or not is_published:
            weights = header.weights_location
    extractor = load_extractor(
        header.recipe,
        weights=weights,
        precision=precision,
        projection=header.projection,
        position_bias=header.position_bias,
        bing_model=header.bing,
        scene_classifier=classifier,
    )
    if extractor.network.digest != header.weights_digest:
        raise MroiError(
            f"the weights {f'at {weights}' if weights else 'as published'} differ from those that "
            f"built {store.path}; pass --weights with the map's own, or build the map again"
        )
    if (extractor.recipe, projection_digest(extractor)) != (
        header.recipe,
        header.projection_digest,
    ):
        raise MroiError(f"the codes of {store.path} cannot be made again; build the map again")
    return extractor
