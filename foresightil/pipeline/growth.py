"""Whether a workspace's sources have grown, and whether they are still being written."""

import time

from foresightil.files import signature
from foresightil.pipeline.episode_changes import EpisodeChanges
from foresightil.pipeline.graph import SCAN, leading_to
from foresightil.pipeline.stages.scan import scan_files
from foresightil.pipeline.staleness import Staleness
from foresightil.progress import console
from foresightil.store.catalog import Catalog, build_catalog
from foresightil.store.source_list import SourceList
from foresightil.workspace import Workspace

MAX_WAITS = 60


def only_grown(workspace: Workspace) -> bool:
    """Whether the bundle would be up to date, but for episodes that have come since it was made."""
    listed = workspace.data / "scan" / "episodes.json"
    changes = EpisodeChanges.since_last_run(workspace, build_catalog(SourceList(workspace)))
    if not listed.exists() or changes.retired or changes.excluded or changes.changed:
        return False
    staleness = Staleness(workspace, scan_files(workspace, Catalog.model_validate_json(listed.read_bytes())))
    return not any(staleness.reasons(name) for name in leading_to(staleness.graph, "bundle") if name != SCAN)


def wait_for_rest(workspace: Workspace, seconds: float) -> list[str]:
    """Until no source has changed for that long, since half a recording can look like a whole, shorter one.

    A recorder may never rest, so this gives up in the end. Returns the sources' signatures.
    """
    now = source_signatures(workspace)
    for _ in range(MAX_WAITS):
        time.sleep(seconds)
        before, now = now, source_signatures(workspace)
        if before == now:
            break
        console.print("A source is still being written. Waiting for it.")
    return now


def source_signatures(workspace: Workspace) -> list[str]:
    sources = SourceList(workspace)
    return [signature(path) for label in sources.records() if (path := sources.location(label))]
