"""Downloads published files once, and checks them."""

import dataclasses
import errno
import hashlib
import os
import shutil
import sys
import tarfile
import zlib
from pathlib import Path, PurePosixPath

from mroi_jax.errors import MroiError
from mroi_jax.pretrained.drafts import drafting_in

_BYTES_A_CHUNK = 2**16  # pooch would flush after every kilobyte.
_DISK_FAILURES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)
_TEMPORARY_STATUSES = (408, 429)  # A timeout, and too many requests.


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mroi_jax"


def downloads_folder() -> Path:
    return cache_folder() / "downloads"


def file_digest(path: Path, algorithm: str) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def check_disk(error: Exception, folder: Path | str, variable: str = "XDG_CACHE_HOME") -> None:
    """Raises if the disk caused `error`, which a better network would not mend."""
    if isinstance(error, OSError) and error.errno in _DISK_FAILURES:
        raise MroiError(
            f"cannot write in {folder} ({error.strerror}); make room there and run this again, "
            f"or set {variable} to another folder"
        ) from error


def cause_and_cure(error: Exception, cause: str, way_around: str) -> str:
    """Ends the message for a failed download. If a server answered, the network is not at fault."""
    import http.client

    # The HTTP errors of both pooch and the Hugging Face client carry the server's response.
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status is None:
        return f"({cause}); try again with a network, or {way_around}"
    answer = f"{status} {http.client.responses.get(status, '')}".strip()
    is_temporary = status in _TEMPORARY_STATUSES or status >= 500
    cure = f"try again later, or {way_around}" if is_temporary else way_around
    return f"(the server answered {answer}); {cure}"


@dataclasses.dataclass(frozen=True)
class Download:
    """A published file.

    Attributes:
        sha1: Of the file, if known.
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
        path = downloads_folder() / self.filename
        if self._is_at(path):
            return path
        try:
            with drafting_in(path.parent) as draft:
                if not self._is_at(path):  # Another process may have been at it meanwhile.
                    self._download(draft).replace(path)
        except (OSError, ValueError, EOFError, tarfile.TarError, zlib.error) as error:
            check_disk(error, path.parent)
            cause = str(error) if isinstance(error, MroiError) else type(error).__name__
            ending = cause_and_cure(error, cause, f"get the file elsewhere and pass {flag}")
            raise MroiError(f"cannot download {self.url} {ending}") from error
        return path

    def _is_at(self, path: Path) -> bool:
        return path.exists() and (self.sha1 is None or file_digest(path, "sha1") == self.sha1)

    def _download(self, folder: Path) -> Path:
        from pooch import HTTPDownloader

        print(f"Downloading {self.url} (licence: {self.licence})", file=sys.stderr, flush=True)
        path = folder / "served"
        download = HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=_BYTES_A_CHUNK)
        download(self.url, path, None)
        if self.member:
            path = _take_member(path, self.member)
        if not self._is_at(path):
            raise MroiError("it has the wrong digest")
        return path


def _take_member(archive: Path, name: str) -> Path:
    with tarfile.open(archive) as tar, archive.with_name(name).open("wb") as target:
        member = next((m for m in tar if m.isfile() and PurePosixPath(m.name).name == name), None)
        if member is None or (source := tar.extractfile(member)) is None:
            raise MroiError(f"it holds no {name}")
        shutil.copyfileobj(source, target)
    return archive.with_name(name)
