"""Vectors from Python, and the files that they are read from."""

import datetime
import zipfile

import h5py
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

import mroi_jax as mroi
from mroi_jax.sources import descriptor_files
from mroi_jax.sources.listing import list_frames
from tests.damage import capped, fuzz

COUNT, VALUES = 12, 96
TABLE = np.random.default_rng(0).normal(size=(COUNT, VALUES)).astype(np.float16)
NAMES = [f"day/{number}.jpg" for number in range(COUNT)]


@pytest.fixture
def day(tmp_path):
    """Its images were taken in the reverse order of their names."""
    (tmp_path / "day").mkdir()
    for number, name in enumerate(NAMES):
        exif, time = Image.Exif(), datetime.datetime(2026, 5, 1, 12, 59 - number)
        exif.get_ifd(0x8769)[0x9003] = time.strftime("%Y:%m:%d %H:%M:%S")
        Image.new("L", (8, 8), 20 * number).save(tmp_path / name, exif=exif)
    return tmp_path / "day"


def listed(source, descriptors, **options):
    frames = list_frames(source, options=mroi.SourceOptions(descriptors=descriptors, **options))
    return {frame.name: frame.descriptor for frame in frames}


def assert_paired(found):
    assert list(found) == NAMES[::-1]
    for name, row in zip(NAMES, TABLE, strict=True):
        assert np.corrcoef(found[name].ravel(), row)[0, 1] == pytest.approx(1)


def write_hloc(file, names=NAMES, key="global_descriptor"):
    with h5py.File(file, "w", libver="latest") as tree:
        for name, row in zip(names, TABLE, strict=False):
            tree[f"{name}/{key}"], tree[f"{name}/image_size"] = row, [8, 8]
        tree[f"night/0.jpg/{key}"] = -TABLE[0]


def write_hdf5_table(file):
    with h5py.File(file, "w") as tree:
        tree["vectors"], tree["paths"] = TABLE[::-1], NAMES[::-1]


WRITERS = {
    "npy": lambda file: np.save(file, TABLE),
    "spare axes": lambda file: np.save(file, TABLE[:, None, :, None].astype(">f8")),
    "by column": lambda file: np.save(file, np.asfortranarray(TABLE)),
    "npz": lambda file: np.savez_compressed(file, TABLE),
    "with others": lambda file: np.savez(file, descriptors=TABLE, utm=TABLE[:, :2], model="x"),
    "with names": lambda file: np.savez(file, x=TABLE[::-1], y=[f"C:\\{x}" for x in NAMES[::-1]]),
    "with numbers": lambda file: np.savez(file, x=TABLE[::-1], names=np.arange(COUNT)[::-1]),
    "with a count": lambda file: np.savez(file, x=TABLE, index=np.arange(COUNT)),
    "by name": lambda file: np.savez(file, **dict(zip(NAMES, TABLE, strict=True))),
    "by stem": lambda file: np.savez(file, **{str(n): x for n, x in enumerate(TABLE)}),
    "hloc": write_hloc,
    "hdf5 table": write_hdf5_table,
}


def written(folder, write):
    with (path := folder / "vectors").open("w+b") as file:
        write(file)
    return path


@pytest.mark.parametrize("bytes_in_memory", [2**26, 500])
@pytest.mark.parametrize("kind", WRITERS)
def test_files_pair_by_name_or_natural_order(day, kind, bytes_in_memory, monkeypatch):
    monkeypatch.setattr(descriptor_files, "_BYTES_IN_MEMORY", bytes_in_memory)
    assert_paired(listed(day, written(day.parent, WRITERS[kind])))


def test_arrays_pair_likewise(day):
    by_path = {day.parent / name: row for name, row in zip(NAMES, TABLE, strict=True)}
    for given in (TABLE, jnp.asarray(TABLE), TABLE.tolist(), by_path):
        assert_paired(listed(day, given))


def test_only_kept_frames_need_a_named_descriptor(day):
    path = written(day.parent, lambda file: write_hloc(file, NAMES[1:]))
    assert len(listed(day, path, every_nth=2)) == COUNT // 2
    with pytest.raises(mroi.MroiError, match=r"1 of the 12 images, such as day/0\.jpg"):
        listed(day, path)


def test_images_listed_against_the_natural_order_are_refused(day):
    with pytest.raises(mroi.MroiError, match="natural order"):
        listed(sorted(day.iterdir()), TABLE)
    with pytest.raises(mroi.MroiError, match="listed twice"):
        listed([day, day], np.vstack([TABLE, TABLE]))


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda file: None, "is not a .npy"),
        (lambda file: np.savez(file, a=TABLE, b=TABLE), "several arrays"),
        (lambda file: np.savez(file, a=TABLE, b=np.array(NAMES, object)), "pickled"),
        (lambda file: np.savez(file, a=TABLE, b=NAMES[1:]), "12 rows, but there are 11 names"),
        (lambda file: np.savez(file, a=TABLE, b=NAMES[:6] * 2), "two descriptors"),
        (lambda file: np.savez(file, **{"a.jpg": TABLE[0]}), "names none of the images"),
        (lambda file: np.savez(file, **{"0": TABLE[0], "1": TABLE[1, 1:]}), "one length"),
        (lambda file: write_hloc(file, key="keypoints"), "local features"),
    ],
)
def test_bad_files_name_their_fault(day, write, cause):
    with pytest.raises(mroi.MroiError, match=cause):
        listed(day, written(day.parent, write))


def test_rows_beside_shuffled_numbers_are_not_paired_by_order(day):
    file = written(day.parent, lambda x: np.savez(x, x=TABLE[::-1], ids=np.arange(COUNT)[::-1]))
    with pytest.raises(mroi.MroiError, match=r"ids .* under the key names"):
        listed(day, file)


def test_a_small_file_cannot_ask_for_much_memory(day):
    header = {"descr": "<f4", "fortran_order": False, "shape": (COUNT, 2**28)}
    with zipfile.ZipFile(day / "a.npz", "w") as archive, archive.open("a.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, header)
    with h5py.File(day / "a.h5", "w") as tree:
        tree.create_dataset("a", header["shape"], "f4")
    for name, cause in (("a.npz", "cut off"), ("a.h5", "limit")):
        with capped(), pytest.raises(mroi.MroiError, match=cause):
            listed(day, day / name)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["npy", "npz", "with names", "hloc"])
def test_damaged_files_are_read_or_refused(day, kind):
    frames, path = list_frames(day), written(day.parent, WRITERS[kind])
    fuzz(path, lambda: listed(frames, path))


def test_images_are_not_decoded(day):
    (day / "3.jpg").write_bytes(b"no image")
    assert mroi.build_map(day / "day.mroi", day, descriptors=TABLE).added == COUNT
    with mroi.PlaceMap.open(day / "day.mroi") as places:
        assert {x: y[0].place for x, y in places.query(day, descriptors=TABLE)} == {
            name: name for name in NAMES
        }


def test_a_vector_stands_in_for_an_image(tmp_path):
    def stream(buffer):
        for number, buffer[:] in enumerate(TABLE):
            yield mroi.Frame(f"walk/{number}", buffer)

    mroi.build_map(tmp_path / "walk.mroi", stream(np.empty(VALUES)))
    with mroi.PlaceMap.open(tmp_path / "walk.mroi") as places:
        assert places.add_image(-TABLE[:1], "other").added == 1
        assert places.add_image(np.zeros(VALUES), "blank").blank == 1
        for scale in (1, 1e-200, 1e200):
            (match,) = places.localize(TABLE[5].astype(float) * scale)
            assert (match.place, match.score) == ("walk/5", pytest.approx(1, abs=1e-3))
        assert places.localize((-TABLE[0]).tolist())[0].place == "other"
        for bad, cause in ((np.zeros((9, 9, 3), np.uint8), "has none"), (TABLE[0] * np.nan, "NaN")):
            with pytest.raises(mroi.MroiError, match=cause):
                places.localize(bad)


@pytest.mark.parametrize("shared", [0, 4])
def test_acceptance_needs_no_centring_and_survives_a_stop(shared):
    """With a shared part of 4, unrelated vectors have a cosine of 0.94."""
    random = np.random.default_rng(0)
    views = random.normal(size=(320, VALUES))
    mapped = np.repeat(views[:120], [1] * 5 + [40] + [1] * 114, axis=0)
    asked = np.vstack([views[:20], views[120:]])

    def frames(table):
        noisy = table + shared + 0.2 * random.normal(size=table.shape)
        return [mroi.Frame(f"walk/{number}", row) for number, row in enumerate(noisy)]

    with mroi.PlaceMap.temporary(mroi.descriptor_extractor(VALUES)) as places:
        places.add(frames(mapped))
        accepted = [matches[0].accepted for _, matches in places.query(frames(asked))]
    assert all(accepted[:20])
    assert np.mean(accepted[20:]) <= 0.03
