"""Saves photos without registering HEIC with Pillow, so that the product must find it itself."""

import datetime
import random

import pillow_heif
from PIL import ExifTags, Image


def save_photo(image, path, **options):
    if "exif" in options:
        options["exif"] = options["exif"].tobytes()
    is_heic = path.suffix.lower() == ".heic"
    (pillow_heif.from_pillow(image) if is_heic else image).save(path, **options)
    return path


def save_timed_photos(folder, seconds):
    """Saves a JPEG of its own noise for each name, taken so many seconds after a noon or never."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, after in seconds.items():
        exif = Image.Exif()
        if after is not None:
            time = datetime.datetime(2024, 5, 31, 12) + datetime.timedelta(seconds=after)
            exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: f"{time:%Y:%m:%d %H:%M:%S}"}
        image = Image.frombytes("L", (32, 32), random.Random(name).randbytes(32 * 32))
        save_photo(image, folder / f"{name}.jpg", exif=exif)
    return folder
