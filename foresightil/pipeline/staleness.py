"""Why a stage would run. It is what `dvc status` says, without loading DVC while no output has been touched."""

import hashlib
from collections.abc import Iterator
from functools import reduce
from typing import Any

from foresightil.errors import ForesightError, SettingsError
from foresightil.files import read_json, signature, write_json
from foresightil.params_file import read_yaml
from foresightil.pipeline.dvc_repo import hash_output, lock_file
from foresightil.pipeline.graph import read_graph
from foresightil.workspace import Workspace

SCANNED = "data/scan/"
EPISODES_CHANGED = "the episodes changed"


class Staleness:
    def __init__(self, workspace: Workspace, scanned: dict[str, bytes]) -> None:
        self.workspace, self.graph = workspace, read_graph(workspace)
        self._scanned = {SCANNED + name: _md5(content) for name, content in scanned.items()}
        self._params, self._locked = read_yaml(workspace.params), _read_lock(workspace)
        self._memo_file = workspace.local / "hashes.json"
        self._memo: dict[str, list[str]] = read_json(self._memo_file) if self._memo_file.exists() else {}
        self._hashes: dict[str, str | None] = {}

    def reasons(self, name: str) -> list[str]:
        """Its own reasons, as its inputs are now."""
        if self.is_new(name):
            return ["it has not run yet"]
        return list(dict.fromkeys(self._changes(name, self._locked[name])))

    def is_new(self, name: str) -> bool:
        return name not in self._locked

    def committed(self, name: str) -> None:
        """Take in what DVC has just recorded for a stage."""
        self._locked = _read_lock(self.workspace)
        for out in self._locked[name]["outs"]:
            self._remember(out["path"], signature(self.workspace.root / out["path"]), out["md5"])

    def _changes(self, name: str, locked: dict[str, Any]) -> Iterator[str]:
        stage = self.graph[name]
        then = {each["path"]: each.get("md5") for each in (*locked.get("deps", []), *locked.get("outs", []))}
        for path in stage.deps:
            if self._hash(path) != then.get(path, ""):
                known = {f"{SCANNED}code/{name}": "its code changed", f"{SCANNED}episodes.json": EPISODES_CHANGED}
                known[f"{SCANNED}trials"] = "the trials changed"
                yield known.get(path, f"{path} changed")
        params = locked.get("params", {}).get("params.yaml", {})
        now = {key: reduce(lambda section, part: section[part], key.split("."), self._params) for key in stage.params}
        if named := [each for key, value in now.items() for each in _differing(key, params.get(key, ...), value)]:
            yield f"settings changed: {', '.join(named)}"
        for path in stage.outs:
            if self._hash(path) != then.get(path, ""):
                yield f"{path} is {'modified' if self._hash(path) else 'missing'}"

    def _hash(self, path: str) -> str | None:
        if path not in self._hashes:
            at = self.workspace.root / path
            if path.startswith(SCANNED):
                self._hashes[path] = self._scanned.get(path)
            elif not at.is_dir():
                self._hashes[path] = _md5(at.read_bytes()) if at.exists() else None
            elif (known := self._memo.get(path)) and known[0] == signature(at):
                self._hashes[path] = known[1]
            else:
                self._remember(path, signature(at), hash_output(self.workspace, path))
        return self._hashes[path]

    def _remember(self, path: str, files: str, md5: str) -> None:
        self._hashes[path], self._memo[path] = md5, [files, md5]
        write_json(self._memo_file, self._memo)


def _read_lock(workspace: Workspace) -> dict[str, Any]:
    path = lock_file(workspace)
    try:
        return ((read_yaml(path) if path.exists() else None) or {}).get("stages", {})
    except SettingsError, AttributeError:
        raise ForesightError(
            "dvc.lock is damaged, or half merged. Take either side, as with `git checkout --ours dvc.lock`, and run."
        ) from None


def _differing(key: str, then: Any, now: Any) -> Iterator[str]:
    if isinstance(then, dict) and isinstance(now, dict):
        for name in then | now:
            yield from _differing(f"{key}.{name}", then.get(name, ...), now.get(name, ...))
    elif then != now:
        yield key


def _md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()
