"""What a killed process leaves half written."""

import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from foresightil.files import PARTIAL, remove_folder
from foresightil.store.claims import is_shared
from foresightil.workspace import Workspace

ABANDONED_SECONDS = 3600
WORKSPACE_FOLDERS = ("", "data/", "data/models/", "data/reports/", "data/raw/")
STORE_FOLDERS = ("*/", "episodes/*/", "features/*/", "history/*/", "history/checkpoints/*/")


def leftovers(workspace: Workspace) -> list[Path]:
    """Call this while holding the workspace. Where others may be writing, only what has long been untouched counts."""
    # Attempts come first: without its folder, one that is still alive can write nothing more.
    own = [*workspace.attempts.glob("*"), *_drafts(workspace.root, WORKSPACE_FOLDERS)]
    stored = _drafts(workspace.store, STORE_FOLDERS)
    # `status` writes these without holding the workspace.
    shared = _drafts(workspace.sources, ("", "excluded/")) + _drafts(workspace.local, ("", "listings/"))
    alone = workspace.store.is_relative_to(workspace.data) and not is_shared(workspace)
    (own if alone else shared).extend(stored)
    return [*own, *(path for path in shared if age(path) > ABANDONED_SECONDS)]


def remove_leftovers(workspace: Workspace) -> None:
    for path in leftovers(workspace):
        shutil.rmtree(path, ignore_errors=True)


def remove_drafts(workspace: Workspace, permit: str) -> None:
    """Those of one attempt, or of all whose permits' names start with `permit`. Others may be writing meanwhile."""
    for path in _drafts(workspace.root, WORKSPACE_FOLDERS, permit) + _drafts(workspace.store, STORE_FOLDERS, permit):
        with suppress(OSError):
            remove_folder(path)


def _drafts(root: Path, folders: Iterable[str], permit: str = "") -> list[Path]:
    return [path for folder in folders for path in root.glob(f"{folder}{PARTIAL}{permit}*")]


def age(path: Path) -> float:
    try:
        return time.time() - path.stat().st_mtime
    except FileNotFoundError:  # its writer has just finished
        return 0
