"""Datasets on the Hugging Face Hub."""

import re
from contextlib import suppress
from pathlib import Path

from foresightil.errors import SourceError

HUB_ID = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>\S+))?")
COMMIT = re.compile(r"[0-9a-f]{40}")
ANSWER_SECONDS = 10


def fetch(repo: str, revision: str | None) -> tuple[Path, str]:
    """The dataset's folder in the Hub's cache, and the hash of the commit that it holds.

    With no revision it is `main`. LeRobot reads the tag of its format's version, which each of its uploads moves to
    `main`; other tools' uploads and edits on the Hub leave that tag behind, or never make it.
    """
    from huggingface_hub import HfApi, snapshot_download

    try:
        if revision and COMMIT.fullmatch(revision) and (folder := _cached(repo, revision)):
            return folder, revision
        # Asked first and once: a download retries for minutes, or falls back on whichever commit it last saw.
        commit = str(HfApi().dataset_info(repo, revision=revision, timeout=ANSWER_SECONDS, expand=["sha"]).sha)
        if not COMMIT.fullmatch(commit):
            raise ValueError("its answer names no commit")
        return Path(snapshot_download(repo, repo_type="dataset", revision=commit)), commit
    except Exception as error:  # the client raises its own errors and its HTTP library's
        raise SourceError(_explained(error, repo, revision)) from None


def _cached(repo: str, commit: str) -> Path | None:
    """Only a snapshot that is known to be whole: the client checks one against its list of files, if it has that."""
    from huggingface_hub import errors, get_cached_repo_tree, snapshot_download

    with suppress(errors.CachedRepoTreeNotFoundError, errors.LocalEntryNotFoundError):
        get_cached_repo_tree(repo, repo_type="dataset", revision=commit)
        return Path(snapshot_download(repo, repo_type="dataset", revision=commit, local_files_only=True))
    return None


def _explained(error: BaseException, repo: str, revision: str | None) -> str:
    from huggingface_hub import errors

    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
    log_in = "log in with `hf auth login` or set HF_TOKEN"
    if isinstance(error, errors.RevisionNotFoundError):
        return f"The Hub's dataset {repo} has no branch, tag or commit {revision or 'main'}."
    if isinstance(error, errors.GatedRepoError):
        return f"The Hub's dataset {repo} is gated. Ask for access on its page, and {log_in}."
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError) or status in (401, 403):
        return f"{repo} is no file or folder here, and no Hub dataset that you may read. If it is private, {log_in}."
    if status == 429:
        return f"The Hub's rate limit stopped the download of {repo}. Try again in five minutes; it goes on from here."
    if status:
        return f"The Hub answered with error {status} for {repo}. Try again later; the download goes on from here."
    if isinstance(error, errors.OfflineModeIsEnabled):
        return f"{repo} is not on this machine, and HF_HUB_OFFLINE forbids asking the Hub."
    if isinstance(error, OSError) and error.strerror:
        return f"{repo} cannot be saved in the Hub's cache: {error.strerror}. HF_HOME chooses another place."
    cause = str(error).partition("\n")[0][:200] or type(error).__name__
    return f"{repo} is no file or folder here, and the Hub cannot be reached ({cause}). Check the connection."
