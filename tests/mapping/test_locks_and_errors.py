import contextlib
import sqlite3
from pathlib import PurePosixPath, PureWindowsPath

import pytest

import mroi_jax as mroi
from mroi_jax.mapfile import store
from mroi_jax.mapfile.database import sqlite_uri


def test_a_loop_over_the_places_may_use_and_edit_the_map(noise_places, monkeypatch):
    monkeypatch.setattr(store, "_ROWS_A_PAGE", 7)
    monkeypatch.setattr(store, "_SNAPSHOT_BYTES_IN_MEMORY", 1000)
    expected, seen = noise_places.places(by_traverse=True), []
    for place in noise_places.each_place():
        assert not noise_places._store._lock.locked()  # Or the next line would never return.
        seen.append((place, len(noise_places)))
        if place.name == "a/10.png":
            noise_places.remove("a")
    assert seen == list(zip(expected, [600] * 11 + [300] * 589, strict=True))


def test_an_unknown_sqlite_error_is_not_called_damage(noise_map):
    with contextlib.closing(store.Store(noise_map)) as opened:
        message = r"SQLite .* cannot use .*no such function"
        with pytest.raises(mroi.MroiError, match=message), opened.transaction() as database:
            database.execute("SELECT of_a_later_release()")


@pytest.mark.parametrize(
    ("path", "uri"),
    [
        (PureWindowsPath(r"\\nas\maps\a b.mroi"), "file:////nas/maps/a%20b.mroi"),
        (PureWindowsPath(r"C:\maps\a.mroi"), "file:///C:/maps/a.mroi"),
        (PurePosixPath("/maps/a?.mroi"), "file:///maps/a%3F.mroi"),
    ],
)
def test_a_windows_share_is_named_without_a_host(path, uri):
    assert sqlite_uri(path) == uri


def test_sqlite_opens_that_form_and_refuses_the_one_with_a_host(noise_map):
    """On POSIX, //tmp/maps is /tmp/maps, so the first folder can stand in for the host."""
    share = PureWindowsPath(f"/{noise_map.as_posix()}")
    sqlite3.connect(f"{sqlite_uri(share)}?mode=rw", uri=True).close()
    with pytest.raises(sqlite3.OperationalError, match="authority"):
        sqlite3.connect(f"{share.as_uri()}?mode=rw", uri=True)
