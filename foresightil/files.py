"""Writes that appear whole or not at all, and content hashes."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from foresightil.errors import ForesightError

CONFIG, WEIGHTS = "config.json", "model.safetensors"
"""A model's two files, as the Hub names them."""


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path to build a file or folder at. It replaces `target` only if the block finishes."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as scratch:
        draft = Path(scratch, "new")
        yield draft
        if target.is_dir():
            target.rename(Path(scratch, "old"))
        draft.replace(target)


@contextmanager
def replacing_folder(target: Path) -> Iterator[Path]:
    with replacing(target) as draft:
        draft.mkdir()
        yield draft


def copy_folder(source: Path, target: Path) -> None:
    with replacing(target) as draft:
        shutil.copytree(source, draft)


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
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_files(folder: Path) -> dict[str, str]:
    return {
        file.relative_to(folder).as_posix(): hash_file(file) for file in sorted(folder.rglob("*")) if file.is_file()
    }


def hash_path(path: Path) -> str:
    return hash_value(hash_files(path)) if path.is_dir() else hash_file(path)
