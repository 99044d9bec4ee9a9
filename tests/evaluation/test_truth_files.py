import dataclasses
import io
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mroi_jax as mroi
from mroi_jax.frames.images import file_digest
from mroi_jax.sources.listing import list_frames
from tests.damage import fuzz

pytestmark = pytest.mark.usefixtures("in_scratch")


@pytest.fixture
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def listed(folder, numbers):
    """Ground truth never decodes an image, so any bytes will do."""
    Path(folder).mkdir(exist_ok=True)
    for number in numbers:
        Path(folder, f"{number}.jpg").write_text(f"{folder} {number}")
    return list_frames(folder)


def mapped(files, without=None):
    return [
        mroi.Place(x.name, file_digest(x.path), x.path.parent, x.number)
        for x in files
        if x.path.stem != str(without)
    ]


def read(path, queries=None, places=None):
    """By default, for 3 queries and 12 places."""
    queries = queries or listed("q", range(3))
    places = places or mapped(listed("m", range(12)))
    return mroi.choose_ground_truth(queries=queries, places=places, ground_truth=path)


def right_places(truth):
    return [truth.right_place(f"q/{n}.jpg") for n in range(3)]


def save_lists(lists, protocol=4):
    array = np.empty((len(lists), 2), object)
    for row, cell in enumerate(lists):
        array[row, 0], array[row, 1] = row, cell
    return save_pickle(array, array.shape, protocol)


def save_pickle(content, shape, protocol=4):
    stream = io.BytesIO()
    header = {"descr": "|O", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)
    return save_bytes("gt.npy", stream.getvalue() + pickle.dumps(content, protocol))


def save_bytes(name, content):
    Path(name).write_bytes(content)
    return name


def save_array(array):
    np.save("gt.npy", array)
    return "gt.npy"


def save_archive(**arrays):
    np.savez_compressed("gt.npz", **arrays)
    return "gt.npz"


def save_bitmap(pixels):
    Image.fromarray(pixels.astype(np.uint8)).save("gt.bmp")
    return "gt.bmp"


def hard():
    """Queries 0, 1 and 2 show places 1, 6 and 11."""
    return np.eye(12, dtype=bool)[:, 1::5]


def loops():
    """Frames 7 to 11 of a walk return to frames 0 to 4, counted from 0. Neighbours are grey."""
    return 255 * np.eye(12, k=-7) + 128 * np.eye(12, k=-1)


def positions():
    points = np.column_stack([np.arange(12) * 100.0, np.full(12, 6958000.1)])
    return {"utmQ": points[1::5] + 3, "utmDb": points, "posDistThr": 25}


WRITERS = {
    "csv": lambda: save_bytes("gt.csv", b"query,place\n0.jpg,1.jpg\n1.jpg,6.jpg\n2.jpg,11.jpg\n"),
    "lists": lambda: save_lists([[1], [6], [11]]),
    "overrun": lambda: save_lists([[1], [6], [11, 12, 13]], protocol=2),
    "NumPy cells": lambda: save_lists([np.array([1]), [np.int32(6)], range(11, 12)], protocol=2),
    "integers": lambda: save_array(np.array([[0, 1, 2], [1, 6, 11]]).T),
    "matrix": lambda: save_archive(GThard=hard()),
    "positions": lambda: save_archive(**positions()),
}


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize(
    ("unreadable", "is_moved"), [(None, True), (0, False), (3, False), (3, True)]
)
def test_an_image_left_out_of_the_map_shifts_nothing(kind, unreadable, is_moved):
    places = mapped(listed("m", range(12)), without=unreadable)
    if is_moved:
        shutil.rmtree("m")
    truth = read(WRITERS[kind](), places=places[::-1])
    assert right_places(truth) == ["m/1.jpg", "m/6.jpg", "m/11.jpg"]
    assert truth.judge("q/1.jpg", "m/7.jpg") == "wrong"
    assert "gt." in truth.rule


@pytest.mark.parametrize("kind", ["lists", "overrun", "matrix", "positions"])
def test_a_first_image_that_is_gone_is_not_guessed(kind):
    with pytest.raises(mroi.MroiError, match=r"shifted|12 places"):
        read(WRITERS[kind](), places=mapped(listed("m", range(1, 12))))


@pytest.mark.parametrize("kind", ["lists", "matrix"])
def test_an_index_is_a_position_and_not_a_stem(kind):
    stems = [3 + n**2 for n in range(12)]
    truth = read(WRITERS[kind](), places=mapped(listed("m", stems)))
    assert right_places(truth) == [f"m/{stems[n]}.jpg" for n in (1, 6, 11)]


def test_a_deleted_query_keeps_its_row():
    truth = read(save_lists([[0], [1], [2], [11]]), listed("q", [0, 1, 3]))
    assert truth.right_place("q/3.jpg") == "m/11.jpg"
    assert truth.notes == ["Missing queries, whose indices were kept free: 1"]


def test_minus_one_is_no_place_and_overruns_get_one_note():
    truth = read(save_lists([[-1], np.array([]), [10, 11, 12, 13]]))
    assert right_places(truth) == [None, None, "m/11.jpg"]
    assert truth.notes == ["Indices in gt.npy that lie outside the map, dropped: 2, such as 12"]


def test_a_pickle_is_never_run():
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    with pytest.raises(mroi.MroiError, match=r"would call \w+\.mkdir"):
        read(save_lists([[1], Trap(), [2]]))
    assert not Path("ran").exists()


def test_utm_names_need_no_option():
    queries, places = listed("q", ["@0@0@"]), listed("m", ["@0@25@", "@0@26@"])
    truth = mroi.choose_ground_truth(queries=queries, places=places)
    assert [truth.judge(queries[0].name, x.name) for x in places] == ["right", "wrong"]
    assert "25 m" in truth.rule


def test_soft_cells_are_ignored():
    truth = read(save_archive(GThard=hard(), GTsoft=hard() | np.roll(hard(), -1, axis=0)))
    assert [truth.judge("q/1.jpg", f"m/{n}.jpg") for n in (4, 5, 6)] == [
        "wrong",
        "ignored",
        "right",
    ]
    assert truth.most_ignored == 1


@pytest.mark.parametrize(
    "text",
    [
        "0,1\n2,11\n1,\n",
        "\ufeffSurvey;\r\n;\r\nReference;Query image\r\nC:\\m\\1.JPG;q\\0.jpg\r\n11;./q/2.jpg\r\n",
        "q/0.jpg m/1.jpg\nq/2.jpg m/11.jpg\n",
    ],
)
def test_a_table_as_people_save_it(text):
    assert right_places(read(save_bytes("gt.csv", text.encode()))) == ["m/1.jpg", None, "m/11.jpg"]


def test_names_that_a_table_gets_wrong_are_pointed_out():
    truth = read(save_bytes("gt.csv", b"0,1\n1,typo\nother,2\n"))
    assert [note.rpartition(" ")[2] for note in truth.notes] == ["other", "typo", "q/2.jpg"]


@pytest.mark.parametrize("scale", [1, 255])
def test_a_walk_against_its_own_map_counts_only_earlier_frames(scale):
    walk = listed("w", range(1, 13))
    symmetric = (loops() + loops().T + 255 * np.eye(12)) // scale
    truth = read(save_bitmap(symmetric), walk, mapped(walk, without=1))
    verdicts = [truth.judge("w/9.jpg", f"w/{n}.jpg") for n in (2, 3, 8, 9, 10)]
    assert verdicts == [
        "right",
        "wrong",
        "ignored" if scale == 1 else "wrong",
        "ignored",
        "ignored",
    ]
    assert [truth.has_positive(x.name) for x in walk] == [False] * 8 + [True] * 4


@pytest.mark.parametrize("unreadable", [None, 1, 6])
def test_a_walk_split_into_a_map_and_queries(unreadable):
    places = mapped(listed("m", range(1, 7)), without=unreadable)
    truth = read(save_bitmap(loops()), listed("q", range(7, 13)), places)
    assert (truth.right_place("q/7.jpg"), truth.right_place("q/9.jpg")) == (None, "m/2.jpg")


def test_a_bitmap_is_not_about_two_traverses():
    with pytest.raises(mroi.MroiError, match="one walk"):
        read(save_bitmap(loops()), listed("q", range(12)))


def test_rtabmaps_own_bitmap(data):
    walk = list_frames(data / "rtabmap_loop" / "images")
    truth = read(data / "rtabmap_loop" / "ground_truth.bmp", walk, walk)
    assert sum(truth.has_positive(x.name) for x in walk) == 44


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda: "nowhere.csv", "no file"),
        (lambda: save_bytes("gt.mat", b""), "not a known kind"),
        (lambda: save_bytes("gt.csv", b"m/1.jpg,q/0.jpg\n"), "swap the columns"),
        (lambda: save_bytes("gt.csv", b"a.jpg,b.jpg\n"), "about other files"),
        (lambda: save_bytes("gt.csv", b"query,place\n0,\n"), "empty column"),
        (lambda: save_bytes("gt.csv", b"0,1,2\n"), "two columns"),
        (lambda: save_lists([[1]] * 12), "swapped"),
        (lambda: save_lists([[1]] * 4), "for 4 queries, not 3"),
        (lambda: save_lists([[1], [2], [40]]), "about 41 places"),
        (lambda: save_lists([[-1]] * 3), "no query has a right place"),
        (lambda: save_lists([[1], ["2"], [3]]), "lists of integers"),
        (lambda: save_lists([[1], {2}, [3]]), "lists of integers"),
        (lambda: save_lists([[1], range(10**12), [3]]), "limit"),
        (lambda: save_array(np.zeros((2, 3), int)), "transpose"),
        (lambda: save_array(np.ones((3, 2), int)), "count the queries"),
        (lambda: save_archive(GThard=hard().T), "transposed"),
        (lambda: save_archive(GThard=hard()[1:]), "3 queries and 11 places"),
        (lambda: save_archive(GThard=hard(), GTsoft=hard().T), "one shape"),
        (lambda: save_archive(GThard=hard() * 0.5), "0 and 1"),
        (lambda: save_archive(GThard=hard().astype(object)), "cannot read"),
        (lambda: save_archive(GT=hard()), "neither GThard"),
        (lambda: save_archive(**{key: np.transpose(x) for key, x in positions().items()}), "shape"),
        (lambda: save_bitmap(loops().T), "transposed"),
        (lambda: save_bitmap(loops()[1:]), "11 rows and 12 columns"),
    ],
)
def test_unfit_ground_truth_is_refused_with_its_cause(write, message):
    with pytest.raises(mroi.MroiError, match=message):
        read(write())


def test_a_bitmap_of_another_size_is_refused():
    walk = listed("w", range(10))
    with pytest.raises(mroi.MroiError, match="12 frames, but the map and the queries hold 10"):
        read(save_bitmap(loops()), walk, walk)


@pytest.mark.filterwarnings("ignore")  # NumPy and Pillow remark on some damaged headers.
@pytest.mark.parametrize("kind", [*WRITERS, "bitmap"])
def test_a_damaged_file_gives_a_result_or_our_own_error(kind):
    path = save_bitmap(loops()) if kind == "bitmap" else WRITERS[kind]()
    places = mapped(listed("m", range(12)))
    queries = list_frames("m") if kind == "bitmap" else listed("q", range(3))
    fuzz(path, lambda: read(path, queries, places))


@pytest.mark.parametrize("places", [4, 3])
def test_a_bitmap_counts_names_without_numbers_in_natural_order(places):
    by_stem = {x.path.stem: x for x in listed("w", "abcd")}
    queries = [dataclasses.replace(by_stem[x], number=n) for n, x in enumerate("bcda")]
    pixels = np.zeros((4, 4), np.uint8)
    pixels[3, 1] = 255
    Image.fromarray(pixels).save("gt.bmp")
    truth = read("gt.bmp", queries, mapped(queries[:places]))
    assert [truth.right_place(f"w/{x}.jpg") for x in "abcd"] == [None, None, None, "w/b.jpg"]
