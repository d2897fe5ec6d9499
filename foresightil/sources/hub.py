"""Datasets on the Hugging Face Hub."""

import re
from pathlib import Path

from foresightil.errors import SourceError

HUB_ID = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>\S+))?")


def fetch(repo: str, revision: str | None) -> tuple[Path, str]:
    """The dataset's folder in the Hub's cache, and the hash of the commit that it holds."""
    from huggingface_hub import snapshot_download

    try:
        folder = Path(snapshot_download(repo, repo_type="dataset", revision=revision))
    except Exception as error:  # the client raises its own errors and its HTTP library's
        raise SourceError(f"{repo} is no file or folder here, and cannot be fetched from the Hub: {error}") from None
    return folder, folder.name
