import dataclasses
import os
from pathlib import Path

import mroi_jax as mroi
from mroi_jax.frames.images import Picture, file_digest
from mroi_jax.report.photos import place_photos, query_photos
from mroi_jax.sources.listing import list_frames
from tests.sources.clips import number_shown, write_clip


def as_places(files):
    return [mroi.Place(file.name, file.digest(), file.traverse) for file in files]


def test_a_moved_or_changed_image_is_not_shown(day_copy):
    places = as_places(list_frames(day_copy, prefix="monday")[:3])
    (day_copy / "0.jpg").replace(day_copy / "1.jpg")
    assert list(place_photos(places)) == ["monday/day/2.jpg"]


def test_frames_of_a_video_are_shown_until_it_changes(tmp_path):
    frames = list_frames(write_clip(tmp_path / "clip.mp4"))
    chosen = [frames[31], frames[7]]
    by_name = {frame.name: photo for frame, photo in query_photos(chosen).items()}
    for photos in (place_photos(as_places(chosen)), by_name):
        shown = {name: number_shown(Picture(x, b"", (0, 0))) for name, x in photos.items()}
        assert shown == {"clip.mp4#7": 7, "clip.mp4#31": 31}
    write_clip(tmp_path / "clip.mp4", "mpeg4", stamps=range(20))
    assert not place_photos(as_places(chosen))


def test_a_strangers_map_pulls_in_no_other_file(street, tmp_path):
    (tmp_path / "notes.jpg").write_text("private")
    for pipe in ("pipe.jpg", "pipe.mp4"):
        os.mkfifo(tmp_path / pipe)
    place = mroi.Place("notes.jpg", file_digest(tmp_path / "notes.jpg"), tmp_path)
    changes = [
        {},
        {"name": "0.jpg", "folder": street / "day"},
        {"name": "pipe.jpg"},
        {"name": "pipe.mp4#0", "folder": tmp_path / "pipe.mp4"},
        {"name": "notes.mp4#0", "folder": tmp_path / "notes.jpg"},
        {"name": "zero", "folder": Path("/dev")},
        {"name": "nul\0.jpg"},
        {"name": ".."},
        {"folder": None},
    ]
    assert not place_photos([dataclasses.replace(place, **change) for change in changes])
