"""Makes a new map so that an interruption loses neither the work done nor an older map."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from mroi_jax.atomic import locked
from mroi_jax.errors import MroiError
from mroi_jax.mapfile.database import check_target, create_database, move_database
from mroi_jax.mapfile.header import Header
from mroi_jax.mapfile.store import Store


def create_empty(path: Path, header: Header, *, overwrite: bool) -> None:
    """Writes a finished map of no places."""
    with locked(path, "building"):
        check_target(path, overwrite=overwrite)
        create_database(path, header, finished=True)


def check_draft_target(
    path: Path, command: bytes, *, overwrite: bool, extender: str = "add"
) -> None:
    """Raises unless `command` may make a map at `path`, or perhaps go on with one there."""
    if not _passes(path, lambda store: not store.is_finished() or store.command() == command):
        check_target(path, overwrite=overwrite, extender=extender)


@contextlib.contextmanager
def drafting(
    path: Path,
    header: Header,
    command: bytes,
    fits: Callable[[Store], bool],
    *,
    overwrite: bool,
    last_check: Callable[[], None] = lambda: None,
) -> Iterator[Store]:
    """Yields the map to fill, which is marked unfinished until the block ends.

    Beside an old map it is `PATH.partial`, and takes that one's place only then.

    Args:
        command: Tells this command from others. One that was killed after its last commit finds
            its own finished map, and ends as if it had made it now.
        fits: Whether a map that is there already holds only what this command would put in it.
        last_check: Raises if the old map must stay after all.
    """

    def resumes(draft: Path) -> bool:
        may_be_finished = draft != path or not overwrite
        return _passes(
            draft,
            lambda store: (
                (not store.is_finished() or (may_be_finished and store.command() == command))
                and not store.header.differences(header)
                and fits(store)
            ),
        )

    def check_and_finish() -> None:
        last_check()  # First, since a finished draft could not be told from a map of the user's.
        with contextlib.closing(Store(draft)) as store:
            store.mark_finished(command)

    with locked(path, "building"):
        draft, is_begun = path, resumes(path)
        if path.exists() and not is_begun:
            if not overwrite and _passes(path, _is_unfinished):
                raise MroiError(
                    f"{path} is an unfinished map of other images or settings; "
                    "repeat that command, or start again with --overwrite"
                )
            check_target(path, overwrite=overwrite)
            draft = Path(f"{path.resolve()}.partial")
            is_begun = resumes(draft)
            if draft.exists() and not (is_begun or _passes(draft, _is_unfinished)):
                raise MroiError(
                    f"{draft} is where the new map would be made, and is no unfinished map; "
                    "move or delete it"
                )
        if not is_begun:
            create_database(draft, header, finished=False, command=command)
        with contextlib.closing(Store(draft)) as store:
            yield store
            if draft == path:
                store.mark_finished(command)
        if draft != path:
            move_database(draft, path, check_and_finish)


def _is_unfinished(store: Store) -> bool:
    return not store.is_finished()


def _passes(path: Path, test: Callable[[Store], bool]) -> bool:
    with contextlib.suppress(MroiError), contextlib.closing(Store(path)) as store:
        return test(store)
    return False
