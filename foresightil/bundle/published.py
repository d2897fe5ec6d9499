"""Bundles on the Hub: their versions, and their files by way of the Hub's cache."""

import logging
import re
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

from huggingface_hub import constants, errors, hf_hub_download, try_to_load_from_cache
from huggingface_hub.file_download import repo_folder_name
from huggingface_hub.utils import disable_progress_bars

from foresightil.bundle.layout import CARD, PUBLICATION, BundleFiles
from foresightil.bundle.publication import Publication
from foresightil.errors import BundleError, HubError, HubUnavailableError
from foresightil.files import CONFIG
from foresightil.hub import COMMIT, describe, explained

LATEST = "latest"
VERSION = re.compile(r"v([1-9]\d{0,8})")
AT_ONCE = 8


@dataclass(frozen=True)
class Published:
    """One commit of a repository."""

    repo: str
    version: str
    commit: str
    online: bool = True

    @classmethod
    def find(cls, repo: str, version: str | None = None) -> Self:
        """By default the newest version. When the Hub cannot answer, the cache does."""
        version = None if version in (None, LATEST) else re.sub(r"^[vV]?(\d{1,9})$", r"v\1", str(version))
        if version and COMMIT.fullmatch(version):
            return cls(repo, version, version)
        try:
            if not version:
                return cls._newest(repo)
            with explained(repo, "model", version):
                describe(repo, "model", version)
            return cls.resolved(repo, version)
        except HubUnavailableError as error:
            for name in [version] if version else [*reversed(_cached_versions(repo)), constants.DEFAULT_REVISION]:
                if (cached := cls._cached(repo, name)) is not None:
                    if not (version or constants.HF_HUB_OFFLINE):
                        logging.getLogger(__name__).warning("The Hub does not answer. Using the cached %s.", cached)
                    return cached
            raise error

    @classmethod
    def resolved(cls, repo: str, version: str) -> Self:
        from huggingface_hub import HfApi

        with explained(repo, "model", version):
            # This also notes the version's commit in the cache.
            return cls(repo, version, HfApi().resolve_revision(repo, revision=version).resolved)

    def __str__(self) -> str:
        return f"{self.repo}@{self.version}"

    def files(self, only: Collection[str] | None = None) -> BundleFiles:
        """The list comes first, so that another kind of repository is refused before its weights are fetched."""
        with disable_progress_bars(), explained(self.repo, "model", self.version):
            if not (config := self.download(CONFIG)):
                raise BundleError(f"{self} holds no ForesightIL bundle: it has no {CONFIG}.")
            bundle = BundleFiles.open(config.parent, str(self))
            wanted = replace(bundle, hashes={n: h for n, h in bundle.hashes.items() if only is None or n in only})
            if lacking := [name for name, _ in wanted.faults()] if self.online else []:
                with ThreadPoolExecutor(AT_ONCE) as pool:
                    list(pool.map(partial(self._mend, bundle), lacking))
        return bundle

    def card(self) -> bytes | None:
        with disable_progress_bars(), suppress(HubUnavailableError), explained(self.repo, "model", self.version):
            return path.read_bytes() if (path := self.download(CARD)) else None
        return None

    def publication(self) -> Publication | None:
        """None for a commit that `publish` did not make."""
        with disable_progress_bars(), explained(self.repo, "model", self.version):
            path = self.download(PUBLICATION)
        return Publication.parse(path.read_bytes(), f"{PUBLICATION} of {self}") if path else None

    def download(self, name: str, again: bool = False) -> Path | None:
        with suppress(errors.RemoteEntryNotFoundError if self.online else errors.LocalEntryNotFoundError):
            options = {"force_download": again, "local_files_only": not self.online}
            return Path(hf_hub_download(self.repo, name, revision=self.commit, **options))  # type: ignore[call-overload]
        return None

    def _mend(self, bundle: BundleFiles, name: str) -> None:
        """The cache may have a damaged copy, under this commit or under another that has the same file."""
        self.download(name)
        if (bundle.folder / name).exists() and any(replace(bundle, hashes={name: bundle.hashes[name]}).faults()):
            self.download(name, again=True)

    @classmethod
    def _newest(cls, repo: str) -> Self:
        """Without versions, a bundle that was uploaded by other means."""
        if names := versions(repo):
            return cls.resolved(repo, names[-1])
        if (main := cls.resolved(repo, constants.DEFAULT_REVISION)).publication():
            raise HubError(f"{repo} has no version yet: its first upload broke off. `foresightil publish` finishes it.")
        return main

    @classmethod
    def _cached(cls, repo: str, version: str) -> Self | None:
        """Only one that was fetched whole: an audit takes just its records."""
        with suppress(BundleError, errors.HFValidationError):
            if isinstance(config := try_to_load_from_cache(repo, CONFIG, revision=version), str):
                bundle = BundleFiles.open(Path(config).parent)
                if all((bundle.folder / name).exists() for name in bundle.hashes):
                    return cls(repo, version, bundle.folder.name, online=False)
        return None


def versions(repo: str) -> list[str]:
    """Oldest first."""
    from huggingface_hub import HfApi

    with explained(repo, "model"):
        describe(repo, "model")
        return _in_order(tag.name for tag in HfApi().list_repo_refs(repo).tags)


def publications(repo: str) -> dict[Published, Publication | None]:
    """None for a version that something else made, such as a later release."""

    def fetch(version: str) -> tuple[Published, Publication | None]:
        found = Published.resolved(repo, version)
        with suppress(BundleError):
            return found, found.publication()
        return found, None

    names = versions(repo)
    with disable_progress_bars(), ThreadPoolExecutor(AT_ONCE) as pool:
        return dict(pool.map(fetch, names))


def version_number(version: str) -> int:
    return int(match[1]) if (match := VERSION.fullmatch(version)) else 0


def _cached_versions(repo: str) -> list[str]:
    refs = Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=repo, repo_type="model"), "refs")
    return _in_order(path.name for path in refs.glob("v*"))


def _in_order(names: Iterable[str]) -> list[str]:
    return sorted(filter(version_number, names), key=version_number)
