import numpy as np

import mroi_jax as mroi
from mroi_jax.sources.listing import list_frames
from mroi_jax.training.examples import Examples, frames_to_view
from mroi_jax.training.views import other_view

PIXELS = np.zeros((8, 8, 3), np.uint8)
NO_VIEWS = np.array([], int)


def drive(name, count, start=0.0):
    """Frames ten metres apart."""
    positions = (mroi.Local(start + 10 * step, 0.0) for step in range(count))
    return [mroi.Frame(f"{name}/{n}", PIXELS, position=x) for n, x in enumerate(positions)]


def walk(name, count):
    return [mroi.Frame(f"{name}/{n}", PIXELS) for n in range(count)]


def test_positions_pair_a_frame_with_other_traverses_only():
    frames = [*drive("monday", 50), *drive("friday", 50, start=1)]
    examples = Examples.of(list_frames(frames), NO_VIEWS, radius=25)

    assert np.flatnonzero(examples.is_right[10]).tolist() == [58, 59, 60, 61, 62]
    assert np.flatnonzero(examples.is_close[10]).tolist() == [59, 60, 61]
    assert np.flatnonzero(~examples.is_wrong[10]).tolist() == [*range(6, 15), *range(56, 64)]


def test_without_positions_only_views_have_partners():
    examples = Examples.of(list_frames(walk("hall", 50)), np.array([20]), radius=25)

    assert not examples.is_right[:50].any()
    assert np.flatnonzero(examples.is_right[50]).tolist() == [18, 19, 20, 21, 22]
    assert np.flatnonzero(~examples.is_wrong[50]).tolist() == list(range(12, 29))


def test_a_place_is_held_out_in_every_traverse_and_view():
    frames = list_frames([*drive("monday", 50), *drive("friday", 50, start=1)])
    examples = Examples.of(frames, np.array([0, 49]), radius=25)

    monday, friday, views = np.split(examples.is_held_out, [50, 100])
    assert np.flatnonzero(monday).tolist() in ([*range(10)], [*range(40, 50)])
    np.testing.assert_array_equal(friday, monday)
    np.testing.assert_array_equal(views, monday[[0, 49]])
    trained, judged = (np.hstack(examples.queries(held_out=side)) for side in (False, True))
    assert sorted([*trained, *judged]) == list(range(102))
    assert examples.is_held_out[judged].all()


def test_frames_without_positions_get_views_first():
    frames = list_frames([*drive("street", 20), *walk("hall", 5)])

    assert set(frames_to_view(frames, 8)) > {20, 21, 22, 23, 24}


def test_a_view_is_seeded_and_differs_from_its_photo():
    photo = np.random.RandomState(0).randint(256, size=(28, 42, 3), dtype=np.uint8)
    first, again, other = (other_view(photo, np.random.RandomState(seed)) for seed in (1, 1, 2))

    assert (first.shape, first.dtype) == (photo.shape, photo.dtype)
    np.testing.assert_array_equal(first, again)
    assert (first != other).mean() > 0.9
    assert (first != photo).mean() > 0.9
