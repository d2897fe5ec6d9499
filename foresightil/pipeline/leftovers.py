"""What a killed process leaves half written."""

import shutil
import time
from pathlib import Path

from foresightil.files import PARTIAL
from foresightil.store.claims import is_shared
from foresightil.workspace import Workspace

ABANDONED_SECONDS = 3600


def leftovers(workspace: Workspace) -> list[Path]:
    """Call this while holding the workspace. Where others may be writing, only what has long been untouched counts."""

    def under(root: Path, *folders: str) -> list[Path]:
        return [path for folder in folders for path in root.glob(f"{folder}{PARTIAL}*")]

    own = under(workspace.root, "", "data/", "data/models/", "data/reports/", "data/raw/")
    stored = under(workspace.store, "*/", "episodes/*/", "features/*/", "history/*/", "history/checkpoints/*/")
    # `status` writes these without holding the workspace.
    shared = under(workspace.sources, "", "excluded/") + under(workspace.local, "", "listings/")
    alone = workspace.store.is_relative_to(workspace.data) and not is_shared(workspace)
    (own if alone else shared).extend(stored)
    return [*own, *(path for path in shared if age(path) > ABANDONED_SECONDS)]


def remove_leftovers(workspace: Workspace) -> None:
    for path in leftovers(workspace):
        shutil.rmtree(path, ignore_errors=True)


def age(path: Path) -> float:
    try:
        return time.time() - path.stat().st_mtime
    except FileNotFoundError:  # its writer has just finished
        return 0
