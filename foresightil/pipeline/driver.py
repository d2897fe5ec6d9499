"""Bring a workspace up to date, or say what would run. Whichever engine runs a stage, DVC records it."""

import gc
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from foresightil.errors import ForesightError
from foresightil.params_file import assign, read_settings
from foresightil.pipeline.dvc_config import configure_dvc
from foresightil.pipeline.dvc_repo import commit, undo_stopped_commit
from foresightil.pipeline.episode_changes import EpisodeChanges
from foresightil.pipeline.graph import SCAN, leading_to, read_graph, upstream
from foresightil.pipeline.leftovers import remove_leftovers
from foresightil.pipeline.pinned import unpin_parents
from foresightil.pipeline.preflight import check_settings
from foresightil.pipeline.stage import Stage
from foresightil.pipeline.stages.scan import scan_files, write_scan
from foresightil.pipeline.staleness import EPISODES_CHANGED, Staleness
from foresightil.pipeline.warm import WarmStart
from foresightil.progress import console
from foresightil.store.catalog import Catalog, build_catalog, require_any, require_enough
from foresightil.store.source_list import SourceList
from foresightil.workspace import Workspace


@dataclass(frozen=True)
class RunResult:
    ran: list[str]
    episodes_converted: int
    episodes_encoded: int
    episodes_retired: int
    """Removed from their sources since the last run."""
    episodes_excluded: int
    episodes_set_aside: int
    """Those of the excluded that are broken."""
    episodes_with_findings: int


class Run:
    """All of a run but its scheduling. An engine calls these from one thread, and takes no stage before its inputs."""

    def __init__(self, workspace: Workspace, names: list[str], catalog: Catalog, warm: bool | None) -> None:
        self.workspace, self.names = workspace, names
        self.ran, self.counts = set[str](), Counter[str]()
        self._catalog, self._warm, self._start = catalog, warm, WarmStart(workspace)
        if warm:
            self._start.begin(catalog)
        elif warm is False:
            unpin_parents(workspace)
        # Models of a warm run that was given up halfway would be neither kind.
        self._cold = warm is False or (warm is None and self._start.unfinished)
        self._scanned, self._begun = scan_files(workspace, catalog), False
        self._staleness = Staleness(workspace, self._scanned)

    def is_due(self, name: str) -> bool:
        return bool(self._staleness.reasons(name)) or (self._cold and self._start.started_warm(name))

    def begin(self, name: str) -> Stage:
        if not self._begun:
            self.counts["retired"] = EpisodeChanges.since_last_run(self.workspace, self._catalog).retired
            write_scan(self.workspace, self._scanned)
            commit(self.workspace, SCAN)
            self._begun = True
        return Stage(self.workspace, name, self._start.parent(name) if self._warm else None)

    def record(self, stage: Stage) -> None:
        """DVC records the settings that are in the file now, which must be the ones that were used."""
        now = read_settings(self.workspace.params)
        for section in read_graph(self.workspace)[stage.name].params:
            if getattr(now, section, None) != getattr(self.workspace.settings, section, None):
                raise ForesightError(f"{section} changed in params.yaml during this run. Run again.")
        # DVC appends a stage that it records for the first time, and leaves the others in place.
        later = self.names[self.names.index(stage.name) + 1 :] if self._staleness.is_new(stage.name) else []
        commit(self.workspace, stage.name, [name for name in later if name in self.ran])
        stage.tidy()
        self._staleness.committed(stage.name)
        self.ran.add(stage.name)
        self.counts += stage.counts

    def end(self) -> None:
        if "uncertainty" in self.names and "value" in self.names:
            self._start.end()


def in_turn(run: Run) -> None:
    """The DVC engine. Stages run in this process, which spares every one a start of Python and of torch."""
    for name in filter(run.is_due, run.names):
        run.record(run.begin(name).perform())
        gc.collect()  # a stage's training data hangs in reference cycles


def run_pipeline(
    workspace: Workspace,
    target: str | None = None,
    assignments: Sequence[str] = (),
    warm: bool | None = None,
    engine: Callable[[Run], None] = in_turn,
) -> RunResult:
    """`warm` goes on from the last models if True; if False, it trains again those that were started so.

    `engine` is called only if there is something to do.
    """
    names = [name for name in leading_to(read_graph(workspace), target) if name != SCAN]
    with workspace.locked():
        check_settings(read_settings(workspace.params, assignments))
        if assignments:
            assign(workspace.params, assignments)
        workspace = Workspace(workspace.root)
        remove_leftovers(workspace)
        configure_dvc(workspace.root)
        undo_stopped_commit(workspace)
        catalog = _catalog(workspace)
        (require_enough if "encoder" in names else require_any)(catalog.in_use)
        check_settings(workspace.settings, catalog.spec, catalog.taught_tasks)
        run = Run(workspace, names, catalog, warm)
        if any(map(run.is_due, names)):
            engine(run)
        run.end()
    return RunResult(
        [name for name in names if name in run.ran],
        run.counts["converted"],
        run.counts["encoded"],
        run.counts["retired"],
        episodes_excluded=len(catalog.rows) - len(catalog.in_use),
        episodes_set_aside=sum(row.set_aside for row in catalog.rows),
        episodes_with_findings=sum(bool(row.findings) for row in catalog.in_use),
    )


def stale_stages(workspace: Workspace) -> dict[str, list[str]]:
    """Why each stage would run, in the order that they would. It may be asked while a run is at work."""
    check_settings(workspace.settings)
    configure_dvc(workspace.root)
    catalog, start = _catalog(workspace), WarmStart(workspace)
    staleness, stale = Staleness(workspace, scan_files(workspace, catalog)), dict[str, list[str]]()
    for name in staleness.graph:
        reasons = [] if name == SCAN else staleness.reasons(name)
        if EPISODES_CHANGED in reasons:
            reasons[reasons.index(EPISODES_CHANGED)] = str(EpisodeChanges.since_last_run(workspace, catalog))
        if start.unfinished and start.started_warm(name):
            reasons.append("a warm run is unfinished; `run --warm` finishes it")
        if not reasons and (waits := [each for each in upstream(staleness.graph, name) if each in stale]):
            reasons = [f"it follows {', '.join(waits)}"]
        if reasons:
            stale[name] = reasons
    return stale


def _catalog(workspace: Workspace) -> Catalog:
    sources = SourceList(workspace)
    catalog = build_catalog(sources)
    for label, cause in sources.offline.items():
        if cause:
            console.print(f"The source {label} cannot be read, so the episodes that it last held are kept. {cause}")
    return catalog
