"""What is asked of DVC itself: to hash and record outputs, and to fetch those of other commits."""

import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, redirect_stdout, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

from foresightil.errors import ForesightError
from foresightil.files import replacing
from foresightil.pipeline.git import commits_of, is_tracked
from foresightil.workspace import Workspace

LOCK = "dvc.lock"
MAX_PAST_COMMITS = 50


@contextmanager
def open_repo(workspace: Workspace) -> Iterator[Any]:
    """The workspace's DVC repository, with DVC's own chatter and analytics off."""
    # Imported late: DVC takes longer to load than a run with nothing to do may take in all.
    from dvc.repo import Repo

    _quieten()
    with chdir(workspace.root), redirect_stdout(sys.stderr), _failures(), Repo(str(workspace.root)) as repo:
        yield repo


def lock_file(workspace: Workspace) -> Path:
    """DVC rewrites its lock file in place, so while a copy of the one before exists, that is the whole one."""
    return before if (before := _lock_before(workspace)).exists() else workspace.root / LOCK


def commit(workspace: Workspace, stage: str, after: Sequence[str] = ()) -> None:
    """Record a stage that has just run, and put its outputs in DVC's cache.

    `after` are stages that overtook it. They are listed after it, so that the lock file does not show who was faster.
    """
    lock = workspace.root / LOCK
    with replacing(_lock_before(workspace)) as draft:
        draft.write_bytes(lock.read_bytes() if lock.exists() else b"")
    with open_repo(workspace) as repo:
        repo.commit(stage, force=True, relink=False)
        if after:
            _move_last(lock, after)
    _lock_before(workspace).unlink()


def undo_stopped_commit(workspace: Workspace) -> None:
    if (before := _lock_before(workspace)).exists():
        (workspace.root / ".dvc" / "tmp" / "rwlock").unlink(missing_ok=True)  # also rewritten in place
        if before.stat().st_size:
            before.replace(workspace.root / LOCK)
        else:
            (workspace.root / LOCK).unlink(missing_ok=True)
            before.unlink()


def hash_output(workspace: Workspace, path: str) -> str:
    from dvc_data.hashfile.build import build

    with open_repo(workspace) as repo:
        built = build(repo.cache.local, str(workspace.root / path), repo.fs, "md5", dry_run=True, ignore=repo.dvcignore)
        return str(built[2].hash_info.value)


@contextmanager
def freeing_replaced_latents(workspace: Workspace) -> Iterator[None]:
    """DVC keeps every version, and a retrained encoder changes them all. They can be made again from the rest."""

    def chunks() -> set[str]:
        # A lock file that a stopped run left broken is the next run's to mend.
        with suppress(ForesightError), open_repo(workspace) as repo:
            files = repo.find_outs_by_path("data/latents")[0].get_obj() or ()
            # Its small files may be another output's too.
            return {repo.cache.local.oid_to_path(name.value) for path, _, name in files if path[:2] == ("latents", "c")}
        return set()

    before = chunks()
    try:
        yield
    finally:
        for path in before - (chunks() or before):
            Path(path).unlink(missing_ok=True)


def past_datasets(workspace: Workspace) -> Iterator[Any]:
    """For each commit's `data/lerobot`, what opens its files from DVC's cache or remote.

    After a merge the lock file names one side's dataset, and the other side's episodes are only in its commit.
    """
    if not is_tracked(workspace.root):
        return
    from dvc.api import DVCFileSystem

    def open_file(files: Any, name: str) -> IO[bytes]:
        with _failures():
            return files.open(f"data/lerobot/{name}", "rb")

    # Today's remotes: a commit's own may be none yet, or a server that has since moved.
    with open_repo(workspace) as repo:
        remotes = {"config": {"remote": repo.config["remote"]}, "remote": repo.config["core"].get("remote")}
    for commit_hash in commits_of(workspace.root, LOCK, MAX_PAST_COMMITS):
        with _failures():
            files = DVCFileSystem(str(workspace.root), rev=commit_hash, **remotes)
        yield partial(open_file, files)


def _move_last(lock: Path, stages: Sequence[str]) -> None:
    from dvc.utils.serialize import modify_yaml

    with modify_yaml(str(lock)) as content:
        for stage in stages:
            content["stages"][stage] = content["stages"].pop(stage)


def _quieten() -> None:
    """After DVC is imported, which sets its own level."""
    os.environ["DVC_NO_ANALYTICS"] = "1"
    logging.getLogger("dvc").setLevel(logging.CRITICAL)


@contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except ForesightError, OSError:
        raise
    except Exception as error:  # DVC's own, and those of its databases when the disk is full
        raise ForesightError(f"DVC: {error} {error.__cause__ or ''}".strip()) from None


def _lock_before(workspace: Workspace) -> Path:
    return workspace.local / f"{LOCK}.before"
