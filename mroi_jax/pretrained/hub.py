"""Fetches published weights from the Hugging Face hub, once."""

import dataclasses
import hashlib
from pathlib import Path

from mroi_jax.errors import MroiError


@dataclasses.dataclass(frozen=True)
class HubFile:
    """A file at a fixed commit, with the SHA-256 of its bytes."""

    repository: str
    commit: str
    filename: str
    sha256: str

    def fetch(self) -> Path:
        """Returns the checked copy in the hub's cache, downloading it if there is none."""
        import huggingface_hub

        try:
            # Given a commit, the client answers from its cache without touching the network.
            path = Path(
                huggingface_hub.hf_hub_download(
                    self.repository, self.filename, revision=self.commit
                )
            )
        except Exception as error:  # The client lets its HTTP library's own errors through.
            cause = error.strerror if isinstance(error, OSError) else None
            raise MroiError(
                f"cannot download {self.repository} from the Hugging Face hub "
                f"({cause or type(error.__cause__ or error).__name__}); connect to the network "
                f"once, or pass --weights with a folder that holds its {self.filename}"
            ) from error
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != self.sha256:
                raise MroiError(
                    f"the cached copy of {self.repository} fails its checksum; delete "
                    f"{path.resolve()} and it will be downloaded again"
                )
        return path
