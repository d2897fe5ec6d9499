"""Bring a workspace up to date through DVC, or say what would run."""

import logging
import os
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dvc.exceptions import DvcException
from dvc.repo import Repo
from dvc.stage.exceptions import StageCmdFailedError

from foresightil.errors import ForesightError
from foresightil.params_file import assign, read_settings
from foresightil.pipeline.dvc_config import configure_dvc
from foresightil.pipeline.preflight import check_settings
from foresightil.pipeline.stage import require_stage, run_stage
from foresightil.store.catalog import Catalog, build_catalog, read_catalog, require_enough
from foresightil.store.source_list import SourceList
from foresightil.workspace import Workspace

SCAN = "scan"


@dataclass(frozen=True)
class RunResult:
    ran: list[str]
    episodes_converted: int
    episodes_encoded: int
    episodes_set_aside: int


def run_pipeline(workspace: Workspace, target: str | None = None, assignments: Sequence[str] = ()) -> RunResult:
    if target:
        require_stage(workspace, target)
    with workspace.locked():
        settings = read_settings(workspace.params, assignments)
        check_settings(settings)
        if assignments:
            assign(workspace.params, assignments)
        catalog = build_catalog(SourceList(workspace))
        require_enough(catalog.in_use)
        check_settings(settings, catalog.spec)
        before = _store_entries(workspace)
        with open_repo(workspace) as repo:
            stages = repo.reproduce(target, run_cache=False)
        converted, encoded = (len(now - then) for now, then in zip(_store_entries(workspace), before, strict=True))
    ran = [stage.name for stage in stages if stage.name != SCAN]
    return RunResult(ran, converted, encoded, len(catalog.rows) - len(catalog.in_use))


def stale_stages(workspace: Workspace) -> dict[str, list[str]]:
    """Why each stage would run, in the order that they would."""
    check_settings(workspace.settings)
    with workspace.locked():
        run_stage(workspace, SCAN)
        with open_repo(workspace) as repo:
            changes, graph = repo.status(), repo.index.graph
            stale: dict[str, list[str]] = {}
            for stage in repo.index.stages:
                if stage.name == SCAN:
                    continue
                reasons = list(_reasons(workspace, stage.name, changes.get(stage.name, [])))
                if not all(out.hash_info for out in stage.outs):
                    reasons = ["it has not run yet"]
                if not reasons and (waits := [up.name for up in graph.successors(stage) if up.name in stale]):
                    reasons = [f"it follows {', '.join(waits)}"]
                if reasons:
                    stale[stage.name] = reasons
    return stale


@contextmanager
def open_repo(workspace: Workspace) -> Iterator[Repo]:
    """The workspace's DVC repository, made if need be, with DVC's own chatter and analytics off."""
    os.environ["DVC_NO_ANALYTICS"] = "1"
    scripts = sysconfig.get_path("scripts")  # so that stages find this foresightil without an activated environment
    os.environ["PATH"] = os.pathsep.join([scripts, os.environ.get("PATH", os.defpath)])
    logging.getLogger("dvc").setLevel(logging.CRITICAL)
    try:
        with chdir(workspace.root), redirect_stdout(sys.stderr):
            configure_dvc(workspace.root)
            with Repo(str(workspace.root)) as repo:
                yield repo
    except DvcException as error:
        if isinstance(error.__cause__, StageCmdFailedError):
            raise ForesightError(f"Stopped: {error.msg}. Its earlier output is unchanged.") from None
        raise ForesightError(f"DVC: {error} {error.__cause__ or ''}") from None


def _store_entries(workspace: Workspace) -> list[set[Path]]:
    return [set((workspace.store / kind).glob("*/[!.]*")) for kind in ("episodes", "features")]


def _reasons(workspace: Workspace, stage: str, changes: list[Any]) -> Iterator[str]:
    for change in changes:
        if isinstance(change, str):
            yield change
            continue
        for path, how in change.get("changed deps", {}).items():
            if isinstance(how, dict):
                yield f"settings changed: {', '.join(sorted(how))}"
            elif Path(path).parts[-2:] == ("code", stage):
                yield "its code changed"
            elif Path(path).name == "episodes.json":
                yield _episode_changes(workspace)
            else:
                yield f"{path} changed"
        yield from (f"{path} is {how}" for path, how in change.get("changed outs", {}).items())


def _episode_changes(workspace: Workspace) -> str:
    if not (table := workspace.data / "catalog.parquet").exists():
        return "the episodes changed"
    scanned = Catalog.model_validate_json((workspace.data / "scan" / "episodes.json").read_bytes())
    now, then = ({row.id: row for row in catalog.in_use} for catalog in (scanned, read_catalog(table)))
    counts = {
        "new": len(now.keys() - then),
        "removed": len(then.keys() - now),
        "changed": sum(row != then.get(key, row) for key, row in now.items()),
    }
    told = [f"{count} {kind} episode{'s' * (count != 1)}" for kind, count in counts.items() if count]
    return ", ".join(told) or "the episodes changed"
