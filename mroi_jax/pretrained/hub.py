"""Fetches published weights from the Hugging Face hub, once."""

import dataclasses
from pathlib import Path

from mroi_jax.errors import MroiError
from mroi_jax.pretrained.downloads import cause_and_cure, check_disk, file_digest


@dataclasses.dataclass(frozen=True)
class HubFile:
    """A file at a fixed commit, with the SHA-256 of its bytes. Without those, it is the latest."""

    repository: str
    commit: str | None
    filename: str
    sha256: str | None

    def fetch(self) -> Path:
        """Returns the checked copy in the hub's cache, downloading it if there is none."""
        from huggingface_hub import try_to_load_from_cache

        # hf_hub_download reads the cache too, but may contact the hub first.
        cached = try_to_load_from_cache(self.repository, self.filename, revision=self.commit)
        path = Path(cached if isinstance(cached, str) else self._download())
        if self.sha256 is not None and file_digest(path, "sha256") != self.sha256:
            raise MroiError(
                f"the cached copy of {self.repository} fails its checksum; delete "
                f"{path.resolve()} and it will be downloaded again"
            )
        return path

    def _download(self) -> str:
        from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url

        try:
            # Without a network this fails at once, where the download would retry for 25 seconds.
            url = hf_hub_url(self.repository, self.filename, revision=self.commit)
            get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT)
            return hf_hub_download(self.repository, self.filename, revision=self.commit)
        except Exception as error:  # The client lets its HTTP library's own errors through.
            check_disk(error, constants.HF_HUB_CACHE, "HF_HUB_CACHE")
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            way_around = f"pass --weights with a folder holding its {self.filename}"
            raise MroiError(
                f"cannot download {self.repository} from the Hugging Face hub "
                f"{cause_and_cure(error, cause, way_around)}"
            ) from error
