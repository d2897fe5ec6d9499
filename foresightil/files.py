"""Writes that appear whole or not at all, and content hashes."""

import hashlib
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from foresightil.errors import ForesightError, WorkerError

CONFIG, WEIGHTS = "config.json", "model.safetensors"
"""A model's two files, as the Hub names them."""
HASH_SHOWN = 12
"""The characters of a hash that people are shown."""
PARTIAL = ".partial-"
"""Starts the name of work in progress, which only a killed process leaves behind."""
_permits: list[Path] = []


@contextmanager
def permitted_by(permit: Path) -> Iterator[None]:
    """This process's writes land only while `permit` exists, and their drafts carry its name.

    So whoever removes the permit, and then those drafts, is safe from a process that they can no longer reach.
    """
    _permits.append(permit)
    try:
        yield
    finally:
        _permits.pop()


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path to build a file or folder at. It replaces `target` only if the block finishes."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=_draft_prefix()) as scratch:
        draft = Path(scratch, "new")
        yield draft
        _require_permit()
        if target.is_dir():
            target.rename(Path(scratch, "old"))
        draft.replace(target)


@contextmanager
def replacing_folder(target: Path) -> Iterator[Path]:
    with replacing(target) as draft:
        draft.mkdir()
        yield draft


@contextmanager
def adding_folder(target: Path) -> Iterator[Path]:
    """For a folder that is named by its content: if another process finishes the same one first, that one stays."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = _partial_beside(target)
    draft.mkdir()
    try:
        yield draft
        _require_permit()
        try:
            draft.rename(target)
        except OSError:
            if not target.is_dir():
                raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def remove_folder(folder: Path) -> None:
    """Renamed first, so that no half of it is ever taken for the whole. It need not exist."""
    with suppress(FileNotFoundError):
        shutil.rmtree(folder.rename(_partial_beside(folder)))


def _partial_beside(path: Path) -> Path:
    return path.with_name(_draft_prefix() + uuid.uuid4().hex)


def _draft_prefix() -> str:
    return PARTIAL + "".join(permit.name for permit in _permits)


def _require_permit() -> None:
    if not all(permit.exists() for permit in _permits):
        raise WorkerError("This work was given up for lost, so its result is dropped.")


def copy_folder(source: Path, target: Path) -> None:
    with adding_folder(target) as draft:
        shutil.copytree(source, draft, dirs_exist_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def require_format(found: int, supported: int, what: object, error: type[ForesightError] = ForesightError) -> None:
    if found > supported:
        raise error(f"{what} has format {found}, and this release reads up to {supported}. Upgrade foresightil.")


def hash_value(value: Any) -> str:
    return hash_bytes(json.dumps(value, sort_keys=True).encode())


def hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_files(folder: Path) -> dict[str, str]:
    return {name: hash_file(folder / name) for name in file_names(folder)}


def file_names(folder: Path) -> list[str]:
    """Without what is hidden, as file browsers' and git's files are."""
    names = (file.relative_to(folder).as_posix() for file in sorted(folder.rglob("*")) if file.is_file())
    return [name for name in names if "/." not in f"/{name}"]


def signature(root: Path, files: Iterable[Path | str] | None = None) -> str:
    """Changes when any of `files` does, by default all under `root`, without reading them. Moving `root` keeps it."""
    if files is None:
        files = [os.path.join(at, name) for at, _, names in os.walk(root) for name in names] or [root]  # noqa: PTH118
    stats, prefix = [], str(root)
    for file in sorted(map(str, files)):
        with suppress(OSError):  # a file that is gone counts by its absence
            stat = os.stat(file)  # noqa: PTH116  (twice as fast as through Path)
            stats.append((file.removeprefix(prefix), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return hash_value(stats)


def short(digest: str | None) -> str:
    return digest[:HASH_SHOWN] if digest else "-"
