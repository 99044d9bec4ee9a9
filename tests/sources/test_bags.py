"""ROS bags as sources: their kinds, topics, clocks and positions."""

import contextlib
import math
import shutil
import sqlite3
import sys
import tracemalloc

import numpy as np
import pytest

from experiments.bag_writing import KINDS, recording
from mroi_jax import MroiError
from mroi_jax.frames.coordinates import Local
from mroi_jax.frames.options import SourceOptions
from mroi_jax.sources import bag_files
from mroi_jax.sources.listing import Listing, list_frames
from mroi_jax.sources.reading import read_batches
from tests.damage import fuzz
from tests.sources.bags import SIZE, START, file_bytes, scene, write_drive


def listed(path, **options):
    return list_frames(path, options=SourceOptions(**options))


def pixels_of(frames, **keywords):
    return [x.pixels_rgb for batch in read_batches(frames, SIZE, 2, **keywords) for _, x in batch]


def assert_is_the_drive(frames, name, numbers=range(4)):
    assert [x.name for x in frames] == [f"{name}#{number}" for number in numbers]
    assert frames[0].time == "2023-11-14T22:13:20.500000+00:00"
    expected = [48.00005 + number * 1e-4 for number in numbers]
    assert [x.position.latitude for x in frames] == pytest.approx(expected, abs=1e-9)
    assert {x.placed_by for x in frames} == {"/fix"}
    np.testing.assert_array_equal(pixels_of(frames), [scene(number) for number in numbers])


@pytest.mark.parametrize(
    ("kind", "compression"),
    [
        *((kind, None) for kind in KINDS),
        *[("ros1", "BZ2"), ("ros1", "LZ4")],
        *[("sqlite", "FILE"), ("sqlite", "MESSAGE"), ("mcap", "STORAGE")],
    ],
)
def test_each_kind_of_bag_gives_placed_frames(tmp_path, kind, compression):
    assert_is_the_drive(listed(write_drive(tmp_path, kind, compression)), "drive.bag")


@pytest.mark.parametrize(("kind", "name"), [("sqlite", "drive.db3"), ("mcap", "drive.mcap")])
def test_a_file_needs_no_folder_or_metadata(tmp_path, kind, name):
    folder = write_drive(tmp_path, kind)
    (folder / "metadata.yaml").unlink()
    assert_is_the_drive(listed(folder / name), name)
    assert_is_the_drive(listed(folder), f"drive/{name}")


@pytest.mark.parametrize("kind", ["sqlite", "mcap"])
def test_a_path_may_hold_the_signs_of_a_url(tmp_path, kind):
    (parent := tmp_path / "run #2? 100%41").mkdir()
    folder = write_drive(tmp_path, kind).rename(parent / "drive")
    assert_is_the_drive(listed(folder), "drive.bag")


def test_a_bag_needs_no_definitions_of_its_messages(tmp_path):
    folder = write_drive(tmp_path, "sqlite")
    with contextlib.closing(sqlite3.connect(folder / "drive.db3")) as database:
        database.executescript("DROP TABLE message_definitions; DROP TABLE schema")
    assert_is_the_drive(listed(folder), "drive.bag")


def test_a_split_bag_is_one_traverse_and_a_lost_part_is_told(tmp_path):
    folder = write_drive(tmp_path, "mcap", frames=2)
    (tmp_path / "later").mkdir()
    later = write_drive(tmp_path / "later", "mcap", frames=2, first=2)
    shutil.move(later / "drive.mcap", folder / "later.mcap")
    metadata = folder / "metadata.yaml"
    whole = metadata.read_text().replace("message_count: 2", "message_count: 4")
    metadata.write_text(whole)
    with pytest.raises(MroiError, match="lacks 2 of the images"):
        pixels_of(listed(folder))
    metadata.write_text(whole.replace("  - drive.mcap", "  - drive.mcap\n  - later.mcap"))
    assert_is_the_drive(listed(folder), "drive.bag")


def test_a_folder_stands_for_its_bags_unless_it_holds_photos(tmp_path):
    write_drive(tmp_path, "ros1", frames=1).rename(tmp_path / "old.bag")
    folder = write_drive(tmp_path, "mcap", frames=1)
    names = [x.name.partition("/")[2] for x in listed(tmp_path)]
    assert names == ["old.bag#0", "drive.bag#0"]
    (folder / "plot.jpg").write_bytes(file_bytes(scene(0)))
    assert [x.name for x in listed(folder)] == ["drive.bag#0"]
    passed_over = Listing.of([tmp_path], SourceOptions()).passed_over
    assert passed_over == {tmp_path / "old.bag": "bag", folder: "bag"}


@pytest.mark.parametrize("kind", KINDS)
def test_frames_are_read_in_any_order_though_they_share_a_time(tmp_path, kind):
    with recording(path := tmp_path / "a.bag", kind) as bag:
        for number in range(6):
            bag.image(START + number, scene(number), logged=START + number // 3)
    frames, order = listed(path), [4, 5, 1, 1, 3, 0, 2]
    np.testing.assert_array_equal(pixels_of([frames[x] for x in order]), [scene(x) for x in order])
    picture = frames[4].reader.read(SIZE)
    assert (picture.digest, picture.source_size) == (frames[4].digest(), SIZE)


@pytest.mark.parametrize("kind", KINDS)
def test_only_a_few_images_are_in_memory_at_a_time(tmp_path, kind):
    pixels = np.zeros((400, 500), np.uint8)
    with recording(path := tmp_path / "a.bag", kind) as bag:
        for number in range(150):
            bag.image(START + number, pixels, "mono8")
    listed(path)  # The library is loaded before memory is traced.
    tracemalloc.start()
    count = len(pixels_of(listed(path)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (count, peak < 50 * pixels.nbytes) == (150, True)


def test_thinning_keeps_the_numbers(tmp_path):
    assert_is_the_drive(listed(write_drive(tmp_path), every_metres=20), "drive.bag", [0, 2])


def test_several_cameras_are_listed_and_one_is_chosen(tmp_path):
    with recording(path := tmp_path / "a.bag") as bag:
        bag.image(START, scene(0), topic="/left")
        bag.image(START, scene(1), topic="/right")
    with pytest.raises(MroiError, match=r"/left \(1\), /right \(1\); choose one with --topic"):
        listed(path)
    with pytest.raises(MroiError, match="choose from /left, /right"):
        listed(path, topic="/rear")
    np.testing.assert_array_equal(pixels_of(listed(path, topic="right")), [scene(1)])


def test_a_bag_without_a_camera_is_refused(tmp_path):
    with recording(path := tmp_path / "a.bag") as bag:
        bag.fix(START, 48)
    with pytest.raises(MroiError, match="no Image or CompressedImage"):
        listed(path)


@pytest.mark.parametrize(
    ("kind", "heading"),
    [
        ("Odometry", 330),
        ("PoseStamped", 330),
        ("PoseWithCovarianceStamped", 330),
        ("TransformStamped", 330),
        ("PointStamped", None),
    ],
)
def test_poses_give_local_positions_and_headings(tmp_path, kind, heading):
    turned_left_by_120 = (0, 0, math.sin(math.pi / 3), math.cos(math.pi / 3))
    with recording(path := tmp_path / "a.bag") as bag:
        bag.pose(10, 0, turned_left_by_120, kind=kind)
        bag.image(10.25, scene(0))
        bag.pose(11, 4, turned_left_by_120, kind=kind)
    (frame,) = listed(path, position_topic="/odom")
    assert (frame.position, frame.time, frame.seconds) == (Local(1, 2, 3), None, 10.25)
    assert frame.heading == pytest.approx(heading)


@pytest.mark.parametrize(
    ("xyzw", "child", "heading"),
    [
        ((0, 0, 0, 1), "base_link", 90),
        ((-0.5, 0.5, -0.5, 0.5), "camera_optical_frame", 90),
        ((0, 0.7, 0, 0.7), "straight_down", None),
        ((0, 0, 0, 0), "unset", None),
    ],
)
def test_the_heading_is_that_of_the_axis_that_faces_forward(tmp_path, xyzw, child, heading):
    with recording(path := tmp_path / "a.bag") as bag:
        bag.image(10, scene(0))
        for seconds in (10, 11):
            bag.pose(seconds, 0, xyzw, child=child)
    assert listed(path)[0].heading == pytest.approx(heading)


def write_robot(path, *, status=0, odometry=("/odom",)):
    with recording(path) as bag:
        for step in range(3):
            bag.image(START + step, scene(step))
            bag.fix(START + step, 48, status=status)
            bag.pose(START + step, 99, kind="PoseStamped", topic="/goal_pose")
            for scale, topic in enumerate(odometry, start=1):
                bag.pose(START + step, scale * step, topic=topic)
    return path


def test_satellites_come_before_odometry_and_a_goal_is_no_position(tmp_path):
    assert listed(write_robot(tmp_path / "a.bag"))[2].position == (48, 11)
    assert listed(write_robot(tmp_path / "b.bag", status=-1))[2].position == Local(2, 2, 3)
    assert listed(write_robot(tmp_path / "c.bag", status=-1, odometry=()))[2].position is None
    with pytest.raises(MroiError, match=r"/fix in .* has no valid position"):
        listed(tmp_path / "b.bag", position_topic="/fix")


def test_two_topics_of_one_kind_need_a_choice_unless_no_position_is_wanted(tmp_path):
    path = write_robot(tmp_path / "a.bag", status=-1, odometry=("/odom", "/vio"))
    with pytest.raises(MroiError, match="/odom, /vio; choose one with --position_topic"):
        listed(path)
    assert listed(path, position_topic="/vio")[2].position.x == 4
    assert listed(path, read_exif=False)[2].position is None
    (tmp_path / "log.csv").write_text("frame,x,y\n0,5,0\n1,6,0\n2,7,0\n")
    assert listed(path, positions=tmp_path / "log.csv")[2].position.x == 7


@pytest.mark.parametrize("bad", [(math.nan, math.nan), (0, 0), (200, 11)])
def test_a_fix_that_cannot_be_true_is_dropped(tmp_path, bad):
    with recording(path := tmp_path / "a.bag") as bag:
        bag.fix(START, 48)
        bag.fix(START + 1, *bad)
        bag.image(START + 1, scene(0))
        bag.fix(START + 2, 48.0002)
    assert listed(path)[0].position == pytest.approx((48.0001, 11), abs=1e-9)


@pytest.mark.parametrize(
    ("image_times", "fix_times"),
    [
        pytest.param(lambda now: (now, now + 3), lambda now: (now, now), id="images come late"),
        pytest.param(lambda now: (0, now), lambda now: (now, now), id="unset stamps"),
        pytest.param(lambda now: (now, now), lambda now: (START, now), id="stuck stamps"),
        pytest.param(lambda now: (now - START + 7, now), lambda now: (now, now), id="from boot"),
        pytest.param(lambda now: (now, now), lambda now: (now + 18, now), id="GPS time"),
        pytest.param(lambda now: (now, now + 9e6), lambda now: (now, now + 9e6), id="replayed"),
        pytest.param(lambda now: (now, START + 99), lambda now: (now, START + 999), id="converted"),
    ],
)
def test_frames_meet_their_fixes_whatever_the_clocks(tmp_path, image_times, fix_times):
    with recording(path := tmp_path / "a.bag") as bag:
        for step in range(30):
            stamp, logged = image_times(START + step)
            bag.image(stamp, scene(0), logged=logged)
            stamp, logged = fix_times(START + step)
            bag.fix(stamp, 48 + step * 1e-4, logged=logged)
    frames = listed(path)
    assert [x.position.latitude for x in frames] == pytest.approx(
        48 + np.arange(30) / 1e4, abs=1e-9
    )
    assert frames[1].time == "2023-11-14T22:13:21+00:00"


def test_a_damaged_frame_is_named_and_the_rest_go_on(tmp_path):
    with recording(path := tmp_path / "a.bag") as bag:
        bag.compressed(START, file_bytes(scene(0))[:700])
        bag.compressed(START + 1, file_bytes(scene(1)))
    errors = []
    assert len(pixels_of(listed(path), on_unreadable=errors.append)) == 1
    assert [str(error)[:33] for error in errors] == ["cannot decode frame 0 of /camera "]


def test_a_bag_that_has_gone_costs_only_its_frames(tmp_path):
    frames, errors = listed(path := write_drive(tmp_path)), []
    path.unlink()
    assert (pixels_of(frames, on_unreadable=errors.append), len(errors)) == ([], 4)


def test_a_recording_that_was_cut_short_gets_the_cure(tmp_path):
    path = write_drive(tmp_path)
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(MroiError, match=r"cannot read the bag .* `rosbag reindex`"):
        listed(path)


def test_a_topic_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(bag_files, "MAX_MESSAGES", 3)
    with pytest.raises(MroiError, match="has 4 messages, past the limit of 3"):
        listed(write_drive(tmp_path))


def test_the_missing_library_is_named(tmp_path, monkeypatch):
    path = write_drive(tmp_path)
    monkeypatch.setitem(sys.modules, "rosbags", None)
    with pytest.raises(MroiError, match="pip install rosbags"):
        listed(path)


@pytest.mark.parametrize("name", ["a.bag", "sqlite/sqlite.db3", "mcap/mcap.mcap"])
def test_damage_gives_a_clear_error_or_frames(tmp_path, name):
    top = name.partition("/")[0]
    with recording(tmp_path / top, top if "/" in name else "ros1") as bag:
        for step in range(20):
            bag.image(START + step, scene(step)[:2, :2])
            bag.fix(START + step, 48)
    fuzz(tmp_path / name, lambda: pixels_of(listed(tmp_path / name)))


def test_bags_from_real_robots(data):
    (photo,) = listed(data / "devices" / "ros1_compressed.bag")
    assert (photo.name, photo.time) == ("ros1_compressed.bag#0", "2017-04-08T20:12:40.314066+00:00")
    assert photo.reader.read(SIZE).source_size == (960, 1280)
    frames = listed(data / "devices" / "ros2_images")
    assert [(x.name, x.seconds) for x in frames] == [(f"ros2_images.bag#{n}", n) for n in range(3)]
    assert frames[2].reader.read((2, 2)).pixels_rgb[..., 0].tolist() == [[0, 128], [128, 255]]
