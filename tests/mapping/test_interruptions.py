"""Kills, full disks, copies, and programs that use one map at once."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import mroi_jax as mroi
from experiments import kills
from mroi_jax import atomic
from mroi_jax.mapfile import database, drafts
from mroi_jax.mapfile.removing import remove
from mroi_jax.mapfile.store import Store

FORMAT_1 = Path(__file__).with_name("format_1.mroi")


@pytest.mark.parametrize("command", kills.COMMANDS)
def test_a_kill_or_a_full_disk_loses_nothing_and_repeats_nothing(command, noise, tmp_path):
    trials = kills.Trials(command, noise, tmp_path)
    for _ in range(2):
        trials.kill()
    trials.run_short()
    assert trials.seen["Times"] == 3


@pytest.mark.parametrize("command", kills.COMMANDS)
def test_a_command_that_got_through_can_be_repeated(command, noise, tmp_path):
    start, call = kills.COMMANDS[command]
    if start:
        shutil.copy(noise / start, tmp_path / "map")
    assert call(noise, tmp_path / "map") > 0
    after = kills.contents(tmp_path / "map")
    assert call(noise, tmp_path / "map") == 0
    assert kills.contents(tmp_path / "map") == after


def test_a_replacement_that_stopped_before_its_move_is_not_made_again(
    noise, noise_map, monkeypatch
):
    def build():
        return mroi.build_map(noise_map, noise / "b", kills.RECIPE, overwrite=True)

    with monkeypatch.context() as patched:
        patched.setattr(drafts, "move_database", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            build()
    assert len(kills.contents(noise_map)) == 600
    assert build() == mroi.Added(added=0, skipped=300)
    assert kills.contents(noise_map) == kills.contents(noise / "b.mroi")


def test_a_replacement_spares_a_finished_map_that_has_its_drafts_name(noise, noise_map):
    other = shutil.copy(noise / "a.mroi", noise_map.with_name("both.mroi.partial"))
    with pytest.raises(mroi.MroiError, match=r"partial .*move or delete"):
        mroi.build_map(noise_map, noise / "b", kills.RECIPE, overwrite=True)
    assert (len(kills.contents(other)), len(kills.contents(noise_map))) == (300, 600)


def test_a_half_written_copy_fails_its_check_and_gives_no_wrong_name(noise, noise_map, tmp_path):
    """A commit writes its pages in rising order, so a kill leaves the first few."""
    with contextlib.closing(Store(noise_map)) as store:
        # With free pages the file does not grow, which SQLite would notice by itself.
        remove(store, [f"b/{number}.png" for number in range(300) if number % 20])
        before, expected = noise_map.read_bytes(), [kills.contents(noise_map)]
        remove(store, ["a/3.png", "a/280.png"])
        after = noise_map.read_bytes()
    expected.append(kills.contents(noise_map))
    assert len(after) == len(before)
    pages = [
        at for at in range(0, len(after), 2048) if before[at : at + 2048] != after[at : at + 2048]
    ]
    copy, refused = tmp_path / "copy", 0
    for cut in [*pages, len(after)]:
        copy.write_bytes(after[:cut] + before[cut:])
        try:
            mroi.check_map(copy)
        except mroi.MroiError:
            refused += 1
            assert kills.wrong_answers(copy, noise, kept=expected[1]) == []
        else:
            assert kills.contents(copy) in expected
    assert 5 < refused < len(pages)


def killed_write(path):
    """The bytes of the map and of its journal in the midst of a commit, which is then undone."""
    with contextlib.closing(Store(path)) as store:
        store._connection.execute("PRAGMA cache_spill = 1")  # Pages are then written early.
        store._connection.execute("PRAGMA cache_size = 1")
        with contextlib.suppress(SystemExit), store.transaction(write=True) as writing:
            writing.execute("UPDATE places SET checksum = 0")
            writing.execute("UPDATE landmarks SET record = zeroblob(length(record))")
            torn, left = path.read_bytes(), Path(f"{path}-journal").read_bytes()
            sys.exit()
    assert torn != path.read_bytes()
    return torn, left


@pytest.mark.parametrize("backup", ["two commits older", "one commit older", "smaller", "format 1"])
def test_a_restored_backup_is_spared_the_journal_of_a_killed_writer(backup, noise, noise_map):
    journal = Path(f"{noise_map}-journal")
    saved = {"smaller": (noise / "a.mroi").read_bytes(), "format 1": FORMAT_1.read_bytes()}
    for age, name in (("two commits older", "b/0.png"), ("one commit older", "a/1.png")):
        saved[age] = noise_map.read_bytes()
        mroi.remove_places(noise_map, name)
    expected = kills.contents(noise_map)
    torn, left = killed_write(noise_map)
    journal.write_bytes(left)
    noise_map.write_bytes(saved[backup])
    for use in (mroi.PlaceMap.open, mroi.check_map):
        with pytest.raises(mroi.MroiError, match=r"journal was left .* would damage"):
            use(noise_map)
    assert noise_map.read_bytes() == saved[backup]
    noise_map.write_bytes(torn)
    assert kills.contents(noise_map) == expected


def test_a_backup_from_just_before_a_killed_write_takes_its_journal(noise_map):
    saved, expected = noise_map.read_bytes(), kills.contents(noise_map)
    Path(f"{noise_map}-journal").write_bytes(killed_write(noise_map)[1])
    noise_map.write_bytes(saved)
    assert kills.contents(noise_map) == expected


def test_a_format_1_backup_is_spared_the_journal_of_its_upgraded_self(tmp_path):
    path = Path(shutil.copy(FORMAT_1, tmp_path))
    mroi.remove_places(path, next(iter(kills.contents(path))))
    Path(f"{path}-journal").write_bytes(killed_write(path)[1])
    shutil.copy(FORMAT_1, path)
    with pytest.raises(mroi.MroiError, match=r"journal was left .* would damage"):
        mroi.check_map(path)
    assert path.read_bytes() == FORMAT_1.read_bytes()


def test_the_journal_of_a_format_1_map_is_rolled_back_though_it_has_no_token(tmp_path):
    path = Path(shutil.copy(FORMAT_1, tmp_path))
    expected = kills.contents(path)
    torn, left = killed_write(path)
    path.write_bytes(torn)
    Path(f"{path}-journal").write_bytes(left)
    assert kills.contents(path) == expected
    assert path.read_bytes() == FORMAT_1.read_bytes()


def test_the_journal_of_another_sqlite_program_is_rolled_back(noise_map):
    """To delete it, as for a foreign one, would leave the map half written for good."""
    journal, expected = Path(f"{noise_map}-journal"), kills.contents(noise_map)
    with contextlib.closing(sqlite3.connect(noise_map)) as other:
        other.execute("PRAGMA secure_delete = ON")  # Or else so few pages change that none spill.
        other.executescript(
            "PRAGMA cache_size = 10; BEGIN; DELETE FROM places; DELETE FROM landmarks"
        )
        torn, left = noise_map.read_bytes(), journal.read_bytes()
    assert torn != noise_map.read_bytes()
    noise_map.write_bytes(torn)
    journal.write_bytes(left)
    assert kills.contents(noise_map) == expected


def test_a_map_opens_read_only_and_away_from_its_images(noise, noise_map, monkeypatch):
    shutil.copy(noise / "a" / "0.png", gone := noise_map.with_name("gone.png"))
    with mroi.PlaceMap.open(noise_map) as places:
        places.remove("a")
        places.add(gone)
    gone.unlink()
    path = noise_map.rename(noise_map.with_name("moved"))
    path.chmod(0o444)
    if os.access(path, os.W_OK):  # Root writes to anything. SQLite falls back to this mode.
        monkeypatch.setattr(database, "_uri", lambda path, _: f"{path.as_uri()}?mode=ro")
    mroi.check_map(path)
    with mroi.PlaceMap.open(path) as places:
        assert places.localize(noise / "a" / "0.png")[0].place == "gone.png"
        with pytest.raises(mroi.MroiError, match="read-only"):
            places.remove("b")


def test_two_writers_and_a_remover_lose_nothing_and_a_reader_is_never_wrong(noise, tmp_path):
    path = shutil.copy(noise / "a.mroi", tmp_path / "map")

    def add(prefix):
        with mroi.PlaceMap.open(path) as places:
            return places.add(noise / "b", prefix=prefix).added

    def thin():
        return sum(mroi.remove_places(path, f"a/{number}.png") for number in range(20))

    with mroi.PlaceMap.open(path) as reader, ThreadPoolExecutor(4) as pool:
        work = [*(pool.submit(add, prefix) for prefix in ("", "", "x")), pool.submit(thin)]
        for number in range(299, 199, -1):
            assert reader.localize(noise / "a" / f"{number}.png")[0].place == f"a/{number}.png"
        first, second, other, removed = (x.result() for x in work)
    assert (first + second, other, removed) == (300, 300, 20)
    held, expected = kills.contents(path), kills.contents(noise / "both.mroi")
    assert len(held) == 880
    for name, entry in held.items():
        alone = expected[name.removeprefix("x/")]
        assert (entry.code, entry.place.frame) == (alone.code, alone.place.frame)


def test_a_query_is_answered_in_the_midst_of_a_large_write(noise, noise_places, monkeypatch):
    monkeypatch.setattr(database, "_LOCK_WAIT_SECONDS", 0)
    path = noise_places._store.path
    with contextlib.closing(Store(path)) as writer, writer.transaction(write=True) as open_write:
        open_write.execute("UPDATE global_codes SET codes = zeroblob(2000000)")
        with mroi.PlaceMap.open(path) as reader:
            assert reader.localize(noise / "b" / "5.png")[0].place == "b/5.png"
            with pytest.raises(mroi.MroiError, match=r"keeps .* locked"):
                reader.remove("a")


def test_a_second_build_of_one_map_is_refused(noise, tmp_path):
    def meanwhile(*_):
        with pytest.raises(mroi.MroiError, match="another program is writing"):
            mroi.build_map(tmp_path / "map", noise / "b", kills.RECIPE)

    mroi.build_map(tmp_path / "map", noise / "a", kills.RECIPE, on_estimate=meanwhile)
    assert kills.contents(tmp_path / "map") == kills.contents(noise / "a.mroi")


def test_a_look_at_a_map_keeps_this_processs_lock_on_it(noise_map):
    other = (
        "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).execute('BEGIN IMMEDIATE')"
    )
    with contextlib.closing(Store(noise_map)) as store, store.transaction(write=True):
        assert database.looks_like_map(noise_map)
        ended = subprocess.run([sys.executable, "-Sc", other, noise_map], capture_output=True)
    assert b"locked" in ended.stderr


def test_a_reader_of_a_replaced_map_leaves_the_new_ones_journal_alone(noise, noise_places):
    path = noise_places._store.path
    mroi.merge_maps(path, noise / "a.mroi", overwrite=True)
    with contextlib.closing(sqlite3.connect(path)) as writer:
        writer.executescript("PRAGMA cache_size = 1; BEGIN; DELETE FROM global_codes")
        with pytest.raises(mroi.MroiError, match="replaced or moved"):
            len(noise_places)
        assert os.path.exists(f"{path}-journal")


def test_a_map_is_not_replaced_in_the_midst_of_a_write(noise, noise_map, monkeypatch):
    monkeypatch.setattr(database, "_LOCK_WAIT_SECONDS", 0)
    with contextlib.closing(Store(noise_map)) as store, store.transaction(write=True) as writing:
        writing.execute("UPDATE state SET removals = 7")
        with pytest.raises(mroi.MroiError, match=r"keeps .* locked"):
            mroi.merge_maps(noise_map, noise / "a.mroi", overwrite=True)
    with contextlib.closing(Store(noise_map)) as store:
        assert (store.removals(), store.count()) == (7, 600)


def test_a_draft_that_a_kill_left_is_cleared_away(tmp_path):
    for left in (".out.csv.draft", ".out.csv.lock"):
        (tmp_path / left).write_text("half")
    with atomic.replacing(tmp_path / "out.csv") as draft, draft.open("a") as file:
        file.write("whole")
    assert {x.name: x.read_text() for x in tmp_path.iterdir()} == {"out.csv": "whole"}


def test_a_file_is_on_the_disk_before_it_takes_its_name(tmp_path, monkeypatch):
    path, synced = tmp_path / "out.csv", []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((file.read(), path.exists())))
    with atomic.replacing(path) as draft:
        draft.write_text("whole")
    assert synced == [(b"whole", False)]


@pytest.mark.parametrize("command", ["add", "remove"])
def test_a_repeat_clears_a_journal_that_a_kill_left_unfinished(command, noise, tmp_path):
    start, call = kills.COMMANDS[command]
    path = shutil.copy(noise / start, tmp_path / "map.mroi")
    journal = tmp_path / "map.mroi-journal"
    journal.write_bytes(bytes(4096))  # SQLite fills in its header last.
    assert call(noise, path) > 0
    assert not journal.exists()
