"""In a workspace that reproduces a warm-started bundle, the parents that its models must go on from."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from foresightil.files import copy_folder, hash_value, read_json, remove_folder, write_text
from foresightil.progress import console
from foresightil.workspace import Workspace

IMMATERIAL: Any = dict.fromkeys(
    ("device", "threads", "store", "resources", "source", "simulator", "planner", "gate", "evaluation", "decoder"), True
)
IMMATERIAL["features"] = {"backbone": {"weights", "revision"}}


def pin_parents(workspace: Workspace, parents: Mapping[str, Path], episodes: Iterable[Mapping[str, Any]]) -> None:
    for stage, folder in parents.items():
        copy_folder(folder, _folder(workspace) / stage)
    write_text(_folder(workspace) / "purpose", _purpose(workspace, episodes))


def pinned_parent(workspace: Workspace, stage: str) -> Path | None:
    """Only while the episodes and settings are the bundle's: a parent cannot unlearn an episode that was excluded."""
    if not (parent := _folder(workspace) / stage).is_dir():
        return None
    purpose = _purpose(workspace, read_json(workspace.data / "features.json")["episodes"])
    if purpose == (_folder(workspace) / "purpose").read_text(encoding="utf-8"):
        return parent
    console.print(f"The episodes or settings are no longer the reproduced bundle's, so {stage} trains from the start.")
    return None


def unpin_parents(workspace: Workspace) -> None:
    remove_folder(_folder(workspace))


def _purpose(workspace: Workspace, episodes: Iterable[Mapping[str, Any]]) -> str:
    uses = [[episode[key] for key in ("id", "role", "task", "split")] for episode in episodes]
    return hash_value([uses, workspace.settings.model_dump(exclude=IMMATERIAL)])


def _folder(workspace: Workspace) -> Path:
    return workspace.local / "parents"
