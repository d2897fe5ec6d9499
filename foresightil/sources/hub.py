"""Datasets on the Hugging Face Hub."""

from contextlib import suppress
from pathlib import Path

from foresightil.errors import HubError, SourceError
from foresightil.hub import COMMIT, describe, explained


def fetch(repo: str, revision: str | None) -> tuple[Path, str]:
    """The dataset's folder in the Hub's cache, and the hash of the commit that it holds.

    With no revision it is `main`. LeRobot reads the tag of its format's version, which each of its uploads moves to
    `main`; other tools' uploads and edits on the Hub leave that tag behind, or never make it.
    """
    from huggingface_hub import snapshot_download

    try:
        with explained(repo, "dataset", revision):
            if revision and COMMIT.fullmatch(revision) and (folder := _cached(repo, revision)):
                return folder, revision
            commit = describe(repo, "dataset", revision).sha
            return Path(snapshot_download(repo, repo_type="dataset", revision=commit)), commit
    except HubError as error:
        raise SourceError(str(error)) from None


def _cached(repo: str, commit: str) -> Path | None:
    """Only a snapshot that is known to be whole: the client checks one against its list of files, if it has that."""
    from huggingface_hub import errors, get_cached_repo_tree, snapshot_download

    with suppress(errors.CachedRepoTreeNotFoundError, errors.LocalEntryNotFoundError):
        get_cached_repo_tree(repo, repo_type="dataset", revision=commit)
        return Path(snapshot_download(repo, repo_type="dataset", revision=commit, local_files_only=True))
    return None
