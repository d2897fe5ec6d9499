"""The pipeline's stages under other settings, beside a workspace that stays as it is.

Each result is kept under a hash of all that it depends on. So variants and studies share whatever they have in common,
and a stopped study goes on where it was.
"""

from dataclasses import dataclass
from pathlib import Path

from foresightil.files import adding_folder, remove_folder
from foresightil.pipeline.driver import stale_stages
from foresightil.pipeline.graph import SCAN, leading_to, read_graph
from foresightil.pipeline.stage import Stage
from foresightil.pipeline.stages.scan import code_files, write_scan
from foresightil.pipeline.warm import WarmStart
from foresightil.settings import Settings
from foresightil.workspace import Workspace

LAST_SHARED = "features"


@dataclass(frozen=True)
class Beside(Workspace):
    """The same episodes and features, with other settings and another `data` folder."""

    chosen: Settings
    folder: Path

    @property
    def settings(self) -> Settings:
        return self.chosen

    @property
    def data(self) -> Path:
        return self.folder / "bench"

    @property
    def sources(self) -> Path:
        return Workspace(self.root).sources

    @property
    def history(self) -> Path:
        """Thrown away, since no bundle of the user's comes from these models."""
        return self.data / "history"

    @property
    def checkpoints(self) -> Path:
        return self.folder / "checkpoints"


class Bench:
    def __init__(self, workspace: Workspace) -> None:
        """The workspace is up to date as far as its features."""
        self._own, self._graph = workspace, read_graph(workspace)
        self.folder = workspace.data / "studies"
        self._shared = [name for name in leading_to(self._graph, LAST_SHARED) if name != SCAN]
        stages, warm = set(leading_to(self._graph, "bundle")) - {SCAN}, WarmStart(workspace)
        usable = stages - {*self._shared, *stale_stages(workspace), *filter(warm.started_warm, stages)}
        same = self._empty(workspace.settings)  # its own scan is not in git, and may be missing or old
        for name in stages:
            self._link(same, name, workspace.data)
        self._theirs = {Stage(same, name).key() for name in usable}
        self.ran: list[str] = []

    def arrange(self, settings: Settings, targets: list[str]) -> tuple[Workspace, list[str]]:
        """A workspace in which these stages are made, until the next call; and the hashes that name what they made."""
        bench = self._empty(settings)
        needed, keys = {name for target in targets for name in leading_to(self._graph, target)}, []
        for name in filter(needed.__contains__, self._graph):
            if name in self._shared:
                self._link(bench, name, self._own.data)
            elif name != SCAN:
                keys.append((stage := Stage(bench, name)).key())
                self._link(bench, name, self._own.data if keys[-1] in self._theirs else self._made(stage, keys[-1]))
        return bench, keys

    def close(self) -> None:
        remove_folder(self.folder / "bench")

    def _empty(self, settings: Settings) -> Workspace:
        bench = Beside(self._own.root, settings, self.folder)
        remove_folder(bench.data)
        write_scan(bench, code_files(bench))
        return bench

    def _made(self, stage: Stage, key: str) -> Path:
        if not (kept := self.folder / "made" / f"{stage.name}-{key[:16]}").exists():
            stage.perform()
            with adding_folder(kept) as draft:
                for out in self._outs(stage.name):
                    (draft / out).parent.mkdir(exist_ok=True)
                    stage.output(out).rename(draft / out)
            stage.tidy()
            self.ran.append(stage.name)
        return kept

    def _link(self, bench: Workspace, name: str, data: Path) -> None:
        for out in self._outs(name):
            (bench.data / out).parent.mkdir(exist_ok=True)
            (bench.data / out).symlink_to(data / out)

    def _outs(self, name: str) -> list[str]:
        return [out.removeprefix("data/") for out in self._graph[name].outs]
