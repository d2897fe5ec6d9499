"""What one night remembers for the next, and whether there is anything to do. It needs neither Prefect nor the Hub."""

from collections.abc import Iterable
from contextlib import suppress

from pydantic import BaseModel

from foresightil.files import hash_value, write_text
from foresightil.params_file import read_settings
from foresightil.pipeline.fingerprint import stage_fingerprints
from foresightil.pipeline.graph import read_graph
from foresightil.store.catalog import EpisodeUse, build_catalog
from foresightil.store.source_list import SourceList
from foresightil.workspace import Workspace


class Memory(BaseModel):
    """A night that fails leaves it as it was, so the next one tries again."""

    published: set[str] = set()
    """The episodes of the last bundle that a night published, or found published."""
    refused: str | None = None
    """A hash of all that went into a refusal since then."""
    why: str = ""


class Refresh:
    def __init__(self, workspace: Workspace, repo: str, tolerances: tuple[float | None, float | None]) -> None:
        self._workspace, self._tolerances = workspace, tolerances
        self._file, self._memory = workspace.local / "nightly" / f"{hash_value(repo)[:16]}.json", Memory()
        with suppress(FileNotFoundError, ValueError):  # forgetting costs only a run with nothing to do
            self._memory = Memory.model_validate_json(self._file.read_bytes())
        self._inputs = ""

    def idle(self) -> str | None:
        """Why there is nothing to do, if that is so."""
        episodes = build_catalog(SourceList(self._workspace)).in_use
        if {episode.id for episode in episodes} <= self._memory.published:
            return "The sources have not grown."
        self._inputs = hash_value(
            [
                [episode.model_dump(include=set(EpisodeUse.model_fields)) for episode in episodes],
                read_settings(self._workspace.params).model_dump(),
                stage_fingerprints(self._workspace, read_graph(self._workspace)),
                self._tolerances,
            ]
        )
        if self._inputs == self._memory.refused:
            return f"Nothing has changed since the last refusal. {self._memory.why}"
        return None

    def published(self, episodes: Iterable[str]) -> None:
        self._keep(Memory(published=set(episodes)))

    def refused(self, why: str) -> None:
        """Of the workspace as `idle` last saw it."""
        self._keep(Memory(published=self._memory.published, refused=self._inputs, why=why))

    def _keep(self, memory: Memory) -> None:
        write_text(self._file, memory.model_dump_json())
