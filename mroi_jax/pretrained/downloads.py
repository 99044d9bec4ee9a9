"""Downloads published files once, and checks them."""

import dataclasses
import logging
import os
import shutil
import sys
import tarfile
from pathlib import Path, PurePosixPath

from mroi_jax.atomic import replacing
from mroi_jax.errors import MroiError


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mroi_jax"


def downloads_folder() -> Path:
    return cache_folder() / "downloads"


@dataclasses.dataclass(frozen=True)
class Download:
    """A published file.

    Attributes:
        sha1: Of what the address serves, if known.
        member: The file to take out, if the address serves a tar archive.
    """

    url: str
    licence: str
    sha1: str | None = None
    member: str | None = None

    @property
    def filename(self) -> str:
        return self.member or PurePosixPath(self.url).name

    def fetch(self, flag: str) -> Path:
        """Returns the cached file, downloading it if need be. `flag` is the way around that."""
        import pooch

        path = downloads_folder() / self.filename
        digest = self.sha1 and f"sha1:{self.sha1}"
        if path.exists() and (
            self.member or not digest or pooch.file_hash(str(path), "sha1") == self.sha1
        ):
            return path
        print(f"Downloading {self.url} (licence: {self.licence})", file=sys.stderr, flush=True)
        pooch.get_logger().setLevel(logging.WARNING)
        try:
            # pooch gives the file its name only once it is whole and its digest is right.
            name = PurePosixPath(self.url).name
            served = pooch.retrieve(self.url, digest, name, path.parent, progressbar=True)
            if self.member:
                _take_member(Path(served), path)
        except (OSError, ValueError, EOFError, tarfile.TarError) as error:
            is_digest = "does not match the known hash" in str(error)
            cause = "it has the wrong digest" if is_digest else type(error).__name__
            raise MroiError(
                f"cannot download {self.url} ({cause}); try again with a network, "
                f"or get the file elsewhere and pass {flag}"
            ) from error
        return path


def _take_member(archive: Path, path: Path) -> None:
    try:
        with tarfile.open(archive) as tar, replacing(path) as draft, draft.open("wb") as target:
            members = (m for m in tar if m.isfile() and PurePosixPath(m.name).name == path.name)
            member = next(members, None)
            if member is None or (source := tar.extractfile(member)) is None:
                raise FileNotFoundError(path.name)
            shutil.copyfileobj(source, target)
    finally:
        archive.unlink()
