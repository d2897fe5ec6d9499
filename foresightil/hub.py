"""What every use of the Hugging Face Hub shares: its names, and its failures in the user's terms."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from foresightil.errors import ForesightError, HubError, HubUnavailableError

HUB_ID = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>\S+))?")
COMMIT = re.compile(r"[0-9a-f]{40}")
ANSWER_SECONDS = 10
LOG_IN = "log in with `hf auth login` or set HF_TOKEN"

Kind = Literal["model", "dataset"]


def named_on_hub(given: Path | str, pinned: bool = False) -> re.Match[str] | None:
    """Of something that may be a path or a Hub id. "recordings/mnoday" is a slip, and must not be sent anywhere."""
    named = HUB_ID.fullmatch(given) if isinstance(given, str) else None
    if not named or Path(given).exists():
        return None
    owner = named["repo"].partition("/")[0]
    if owner == "data":  # nor may "data/bundle", typed in the wrong folder, load a stranger's controller
        return None
    return named if pinned or named["revision"] or not Path(owner).exists() else None


def describe(repo: str, kind: Kind, revision: str | None = None) -> Any:
    """Ask this first: the client's other calls wait for ever, retry for minutes, or fall back on an old answer."""
    from huggingface_hub import HfApi

    info = HfApi().repo_info(repo, repo_type=kind, revision=revision, timeout=ANSWER_SECONDS)
    if not COMMIT.fullmatch(str(info.sha)):
        raise ValueError("its answer names no commit")
    return info


@contextmanager
def explained(repo: str, kind: Kind, revision: str | None = None, writing: bool = False) -> Iterator[None]:
    try:
        yield
    except ForesightError:
        raise
    except Exception as error:  # the client raises its own errors and its HTTP library's
        raise _explanation(error, repo, kind, revision, writing) from None


def _explanation(error: BaseException, repo: str, kind: Kind, revision: str | None, writing: bool) -> HubError:
    from huggingface_hub import errors, get_token

    while not isinstance(error, errors.HfHubHTTPError | errors.OfflineModeIsEnabled) and error.__cause__:
        error = error.__cause__
    status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
    again = "it goes on from here"
    if isinstance(error, errors.HFValidationError):
        return HubError(f"{repo} is not a valid name on the Hub. {error}")
    if isinstance(error, errors.RevisionNotFoundError):
        if kind == "dataset":
            return HubError(f"The Hub's dataset {repo} has no branch, tag or commit {revision or 'main'}.")
        return HubError(f"{repo} has no version {revision}. `foresightil pull --list {repo}` shows those that it has.")
    if isinstance(error, errors.GatedRepoError):
        return HubError(f"The Hub's {kind} {repo} is gated. Ask for access on its page, and {LOG_IN}.")
    if status == 401 and (writing or not isinstance(error, errors.RepositoryNotFoundError)):
        return HubError(f"The Hub refused your token for {repo}. Make a new one on its website, and {LOG_IN}.")
    if writing and (status == 403 or isinstance(error, errors.RepositoryNotFoundError)):
        return HubError(
            f"You have no permission to write to {repo}. Check the owner's name, and that your token has write "
            f"access. {getattr(error, 'server_message', None) or ''}"
        )
    if status == 403 or isinstance(error, errors.RepositoryNotFoundError):
        private = "use a token with permission for it" if get_token() else f"there is no token here: {LOG_IN}"
        return HubError(f"{repo} is no path here, and no Hub {kind} that you may read. If it is private, {private}.")
    if writing and status in (409, 412):
        return HubError(f"Someone else changed {repo} meanwhile. Run the command again.")
    if status == 429:
        return HubUnavailableError(f"The Hub's rate limit was reached for {repo}. Try again in five minutes; {again}.")
    if (status or 0) >= 500 or isinstance(error, json.JSONDecodeError):
        what = f"server error {status}" if status else "server error, or a proxy answered in its place,"
        return HubUnavailableError(f"The Hub had a {what} for {repo}. Try again later; {again}.")
    if status:
        return HubError(f"The Hub answered with error {status} for {repo}: {_cause(error)}")
    if isinstance(error, errors.OfflineModeIsEnabled):
        return HubUnavailableError(f"{repo} needs the Hub, and HF_HUB_OFFLINE forbids asking it.")
    if isinstance(error, OSError) and error.strerror and not isinstance(error, ConnectionError | TimeoutError):
        return HubError(f"{repo} cannot be copied: {error.strerror}. HF_HOME chooses where the Hub's cache lies.")
    place = repo if writing else f"{repo} is no path here, and"
    return HubUnavailableError(
        f"{place}{':' * writing} the Hub cannot be reached ({_cause(error)}). Check the connection; {again}."
    )


def _cause(error: BaseException) -> str:
    text = getattr(error, "server_message", None) or str(error).strip().partition("\n")[0] or type(error).__name__
    return re.sub(r"Bearer \S+|\?\S+", "", text)[:200]  # a token, or a signed link's query
