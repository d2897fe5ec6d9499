"""Fill a new workspace's store with a lineage's episodes, from wherever they can still be found."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from foresightil.audit.stored import Stored
from foresightil.bundle.records import HubCommit
from foresightil.errors import ForesightError
from foresightil.files import copy_folder
from foresightil.hub import describe, explained
from foresightil.pipeline.dvc_repo import past_datasets
from foresightil.progress import track
from foresightil.sources.hub import fetch
from foresightil.store.catalog import EpisodeUse
from foresightil.store.episodes import convert_episodes, rehash
from foresightil.store.refill import Opener, dataset_at, local_dataset, refill
from foresightil.store.source_list import SourceList
from foresightil.workspace import Workspace


class Gatherer:
    """Converted copies come before recordings: they are the very bytes that training read."""

    def __init__(self, stored: Stored, target: Workspace) -> None:
        self.stored, self.target, self.store = stored, target, stored.store(target)
        self.missing = [use for use in stored.uses if use not in self.store]
        self.troubles: list[str] = []

    def gather(self, workspaces: Sequence[Workspace], folders: Sequence[Path]) -> None:
        publication, sources = self.stored.subject.publication, self.stored.subject.inventory.sources
        for workspace in workspaces:
            self._from_store(workspace)
            self._from_dataset(local_dataset(workspace))
        for folder in folders:
            self._from_dataset(dataset_at(folder))
        if self.missing and publication and publication.dataset:
            with self._trying():
                self._from_dataset(_on_hub(publication.dataset))
        for workspace in workspaces:
            with self._trying():
                for dataset in past_datasets(workspace) if self.missing else ():
                    self._from_dataset(dataset)
                    if not self.missing:
                        break
        for label, source in sources.items():
            for path in [*folders, *filter(None, (SourceList(each).location(label) for each in workspaces))]:
                self._from_recordings(label, path)
            if source.hub and self._lacking(label):
                with self._trying():
                    self._from_recordings(label, fetch(source.hub.repo, source.hub.commit)[0])

    def _from_store(self, workspace: Workspace) -> None:
        theirs = self.stored.store(workspace).folder
        if here := [use for use in self.missing if (theirs / use.entry).is_dir()]:
            with self._trying():
                for use in track(here, "copying episodes"):
                    if rehash(theirs / use.entry, self.stored.robot.cameras) == self.stored.hashes[use.id]:
                        copy_folder(theirs / use.entry, self.store.folder / use.entry)

    def _from_dataset(self, open_file: Opener) -> None:
        if self.missing:
            with self._trying(), suppress(NotADirectoryError):
                refill(self.target.store, open_file, {f"{self.store.key}/{use.entry}" for use in self.missing})

    def _from_recordings(self, label: str, path: Path) -> None:
        if self._lacking(label):
            with self._trying():
                workers = self.target.settings.threads
                convert_episodes(*self.stored.reread(path, label, workers), self.store, self.missing, workers)

    def _lacking(self, label: str) -> list[EpisodeUse]:
        return [use for use in self.missing if self.stored.labels[use.id] == label]

    @contextmanager
    def _trying(self) -> Iterator[None]:
        try:
            yield
        except ForesightError as error:
            self.troubles.append(str(error))
        self.missing = [use for use in self.missing if use not in self.store]


def _on_hub(dataset: HubCommit) -> Opener:
    """Fetches only the files that are opened."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils import disable_progress_bars

    def open_file(name: str) -> IO[bytes]:
        with disable_progress_bars(), explained(dataset.repo, "dataset", dataset.commit):
            return Path(hf_hub_download(dataset.repo, name, repo_type="dataset", revision=dataset.commit)).open("rb")

    with explained(dataset.repo, "dataset", dataset.commit):
        describe(dataset.repo, "dataset", dataset.commit)
    return open_file
