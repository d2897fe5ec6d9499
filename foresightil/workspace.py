"""A workspace: the folder with `dvc.yaml`, `params.yaml` and `data/` for one robot."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from foresightil.errors import ForesightError
from foresightil.params_file import TEMPLATES, read_settings, write_settings
from foresightil.settings import Settings

GITIGNORE = "/.foresightil/\n/data/*\n!/data/sources/\n"


@dataclass(frozen=True)
class Workspace:
    root: Path

    @staticmethod
    def root_above() -> Path | None:
        folders = (Path.cwd(), *Path.cwd().parents)
        return next((at for at in folders if (at / "params.yaml").is_file() and (at / "dvc.yaml").is_file()), None)

    @classmethod
    def find(cls) -> Self:
        """The workspace that holds the current folder."""
        if root := cls.root_above():
            return cls(root)
        raise ForesightError(
            f"{Path.cwd()} is not in a workspace. Make one with `foresightil init DIR`, then `cd DIR`."
        )

    @classmethod
    def create(cls, root: Path, settings: Settings) -> Self:
        if taken := [name for name in ("params.yaml", "dvc.yaml") if (root / name).exists()]:
            raise ForesightError(f"{root} already has {' and '.join(taken)}. Choose another folder.")
        workspace = cls(root.resolve())
        workspace.sources.mkdir(parents=True, exist_ok=True)
        with (root / ".gitignore").open("a", encoding="utf-8") as ignored:
            ignored.write(f"\n{GITIGNORE}" if ignored.tell() else GITIGNORE)
        shutil.copyfile(TEMPLATES / "dvc.yaml", root / "dvc.yaml")
        write_settings(workspace.params, settings)
        return workspace

    @cached_property
    def settings(self) -> Settings:
        return read_settings(self.params)

    @property
    def params(self) -> Path:
        return self.root / "params.yaml"

    @property
    def data(self) -> Path:
        return self.root / "data"

    @property
    def sources(self) -> Path:
        return self.data / "sources"

    @property
    def store(self) -> Path:
        return self.root / Path(self.settings.store).expanduser()

    @property
    def local(self) -> Path:
        """What is true only on this machine, and so stays out of git."""
        return self.root / ".foresightil"

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.local.mkdir(exist_ok=True)
        try:
            held = FileLock(self.local / "lock").acquire(blocking=False)
        except Timeout:
            raise ForesightError(f"Another foresightil command is at work in {self.root}. Wait for it.") from None
        with held:
            yield
