"""A repository on the Hub that is about to be written to."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from huggingface_hub import CommitOperationAdd, HfApi, errors, get_token, hf_hub_download

from foresightil.bundle.layout import CARD
from foresightil.errors import HubError
from foresightil.hub import HUB_ID, LOG_IN, Kind, describe, explained


class Repository:
    def __init__(self, repo: str, kind: Kind, may_be_public: bool) -> None:
        """Only looks, so that every refusal comes before any upload."""
        if not (named := HUB_ID.fullmatch(repo)) or named["revision"]:
            raise HubError(f"Name the Hub's {kind} as OWNER/NAME, not as {repo!r}. Versions are numbered for you.")
        if not get_token():
            raise HubError(f"Publishing needs a token with write access, and there is none here: {LOG_IN}.")
        self.repo, self.kind, self.api = repo, kind, HfApi()
        self.public = self._may_be_public = may_be_public
        self.head: str | None = None
        self.files: set[str] = set()
        with self.writing(), suppress(errors.RepositoryNotFoundError):
            self._look()

    def writing(self) -> AbstractContextManager[None]:
        return explained(self.repo, self.kind, writing=True)

    def create(self) -> None:
        if not self.head:
            with self.writing():
                self.api.create_repo(self.repo, repo_type=self.kind, private=not self.public, exist_ok=True)
                self._look()  # someone may have made it meanwhile, and public

    def card(self) -> bytes | None:
        if CARD not in self.files:
            return None
        with self.writing():
            return Path(hf_hub_download(self.repo, CARD, repo_type=self.kind, revision=self.head)).read_bytes()

    def commit_at(self, revision: str) -> str | None:
        with self.writing(), suppress(errors.RevisionNotFoundError):
            return str(describe(self.repo, self.kind, revision).sha)
        return None

    def commit(self, files: Mapping[str, bytes], message: str) -> str:
        """On top of the commit that was looked at. If nothing differs, no commit is made."""
        additions = [CommitOperationAdd(name, content) for name, content in files.items()]
        with self.writing():
            made = self.api.create_commit(
                self.repo, additions, commit_message=message, repo_type=self.kind, parent_commit=self.head
            )
        self.head = made.oid
        return made.oid

    def require_files(self, commit: str, names: set[str]) -> None:
        """The Hub silently leaves out what a repository's .gitignore names."""
        with self.writing():
            lacking = names - set(self.api.list_repo_files(self.repo, revision=commit, repo_type=self.kind))
        if lacking:
            raise HubError(f"The Hub did not store {min(lacking)} in {self.repo}. Remove its .gitignore there.")

    def tag(self, name: str, commit: str) -> None:
        with self.writing():
            self.api.create_tag(self.repo, tag=name, revision=commit, repo_type=self.kind)

    def _look(self) -> None:
        info = describe(self.repo, self.kind)
        self.public = not info.private
        if self.public and not self._may_be_public:
            raise HubError(f"The Hub's {self.kind} {self.repo} is public. Give --public to publish there all the same.")
        self.head = info.sha
        self.files = set(self.api.list_repo_files(self.repo, revision=self.head, repo_type=self.kind))
