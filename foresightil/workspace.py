"""A workspace: the folder with `dvc.yaml`, `params.yaml` and `data/` for one robot."""

import getpass
import os
import platform
import shlex
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from foresightil.errors import ForesightError
from foresightil.params_file import TEMPLATES, read_settings, write_settings
from foresightil.settings import Settings

GIT_FILES = {
    ".gitignore": "/.foresightil/\n/data/*\n!/data/sources/\n",
    ".gitattributes": "/dvc.lock merge=foresightil-lock\n/data/sources/*.jsonl merge=union\n",
}


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def around(cls, folder: Path) -> Self | None:
        folders = (folder, *folder.parents)
        return next((cls(at) for at in folders if (at / "params.yaml").is_file() and (at / "dvc.yaml").is_file()), None)

    @classmethod
    def find(cls) -> Self:
        """The workspace that holds the current folder."""
        if workspace := cls.around(Path.cwd()):
            return workspace
        raise ForesightError(
            f"{Path.cwd()} is not in a workspace. Make one with `foresightil init DIR`, then `cd DIR`."
        )

    @classmethod
    def create(cls, root: Path, settings: Settings) -> Self:
        if taken := [name for name in ("params.yaml", "dvc.yaml") if (root / name).exists()]:
            raise ForesightError(f"{root} already has {' and '.join(taken)}. Choose another folder.")
        workspace = cls(root.resolve())
        workspace.sources.mkdir(parents=True, exist_ok=True)
        for name, lines in GIT_FILES.items():
            with (root / name).open("a", encoding="utf-8") as file:
                file.write(f"\n{lines}" if file.tell() else lines)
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
    def trials(self) -> Path:
        """Beside the sources' records, so that git keeps it: outcomes cannot be made again."""
        return self.sources / "trials"

    @property
    def report(self) -> Path:
        return self.data / "reports" / "report.html"

    @property
    def store(self) -> Path:
        return self.root / Path(self.settings.store).expanduser()

    @property
    def history(self) -> Path:
        return self.store / "history"

    @property
    def checkpoints(self) -> Path:
        return self.history / "checkpoints"

    @property
    def local(self) -> Path:
        """What is true only on this machine, and so stays out of git."""
        return self.root / ".foresightil"

    @property
    def attempts(self) -> Path:
        """What the Prefect engine has handed to its workers."""
        return self.local / "attempts"

    @contextmanager
    def locked(self) -> Iterator[None]:
        from filelock import FileLock, Timeout  # late: it imports asyncio, and an audit takes no lock

        self.local.mkdir(exist_ok=True)
        holder = self.local / "lock-holder"
        try:
            held = FileLock(self.local / "lock").acquire(blocking=False)
        except Timeout:
            who = holder.read_text(encoding="utf-8") if holder.exists() else ""
            raise ForesightError(f"This workspace is held by {who or 'another command'}. Wait for it.") from None
        with held:
            with suppress(OSError, KeyError, UnicodeError):  # on a full disk, `gc` must still run
                command = shlex.join([Path(sys.argv[0]).name, *sys.argv[1:]])
                process = f"process {os.getpid()} of {getpass.getuser()} on {platform.node()}"
                holder.write_text(f"`{command}`, {process}, since {time.strftime('%F %T')}", encoding="utf-8")
            yield
