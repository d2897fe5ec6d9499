"""Which entries each workspace uses, so that one's `gc` spares those of others that share the store."""

import os
from collections.abc import Iterable
from pathlib import Path

from foresightil.files import hash_value, read_json, write_json
from foresightil.workspace import Workspace


def claim(workspace: Workspace, kind: str, entries: Iterable[str]) -> None:
    """`entries` are named as `key/name`."""
    values = {"format": 1, "workspace": _whereabouts(workspace), "entries": sorted(entries)}
    write_json(_file(workspace, kind), values)


def own_claim(workspace: Workspace, kind: str) -> set[str]:
    return set(read_json(file)["entries"]) if (file := _file(workspace, kind)).exists() else set()


def other_claims(workspace: Workspace, kind: str) -> set[str]:
    return {entry for file in _others(workspace, kind) for entry in read_json(file)["entries"]}


def is_shared(workspace: Workspace) -> bool:
    return bool(_others(workspace, "episodes"))


def _others(workspace: Workspace, kind: str) -> list[Path]:
    own = _file(workspace, kind)
    return [file for file in own.parent.glob(f"{kind}-*.json") if file != own]


def _file(workspace: Workspace, kind: str) -> Path:
    return workspace.store / "claims" / f"{kind}-{hash_value(_whereabouts(workspace))[:12]}.json"


def _whereabouts(workspace: Workspace) -> str:
    """As seen from the store, which stays the same when a workspace moves with its store inside it."""
    return os.path.relpath(workspace.root.resolve(), workspace.store.resolve())
