"""Saves photos without registering HEIC with Pillow, so that the product must find it itself."""

import pillow_heif


def save_photo(image, path, **options):
    if "exif" in options:
        options["exif"] = options["exif"].tobytes()
    is_heic = path.suffix.lower() == ".heic"
    (pillow_heif.from_pillow(image) if is_heic else image).save(path, **options)
    return path
