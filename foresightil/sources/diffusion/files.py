"""The files of a zarr store by key, in a folder or a zip, without ever leaving the source."""

import json
import stat
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from zarr.storage import LocalStore, StorePath, ZipStore

from foresightil.errors import BrokenEpisodeError

MAX_DOCUMENT_BYTES = 16 << 20


class Files(ABC):
    root: StorePath
    """For zarr itself, which may be asked only for keys whose `size` is known."""

    @abstractmethod
    def names(self, key: str) -> list[str]:
        """What a folder of the store holds."""

    @abstractmethod
    def size(self, key: str) -> int | None:
        """None if there is no such file."""

    @abstractmethod
    def read(self, key: str) -> bytes:
        """Only after `size`, which is the guard."""

    def paths(self, keys: Iterable[str]) -> list[Path]:
        """What shows a change of these keys: either their files, or their `checksums`."""
        return []

    def checksums(self, keys: Iterable[str]) -> list[int | None]:
        return []

    def document(self, key: str) -> dict[str, Any] | None:
        if (size := self.size(key)) is None:
            return None
        try:
            document = json.loads(self.read(key)) if size <= MAX_DOCUMENT_BYTES else None
        except ValueError:
            document = None
        if not isinstance(document, dict):
            raise BrokenEpisodeError(f"{key} is damaged")
        return document


class Folder(Files):
    def __init__(self, path: Path, inside: Callable[[Path], Path]) -> None:
        self._path, self._inside, self.root = path, inside, StorePath(LocalStore(path, read_only=True))
        # Resolving a path takes longer than decoding a small chunk.
        self._folder = cache(lambda key: inside(path / key))

    def names(self, key: str) -> list[str]:
        folder = self._folder(key)
        return sorted(child.name for child in folder.iterdir()) if folder.is_dir() else []

    def size(self, key: str) -> int | None:
        folder, _, name = key.rpartition("/")
        path = self._folder(folder) / name
        try:
            if not stat.S_ISREG((found := path.lstat()).st_mode):
                found = self._inside(path).stat()
        except FileNotFoundError, NotADirectoryError:
            return None
        return found.st_size if stat.S_ISREG(found.st_mode) else None

    def read(self, key: str) -> bytes:
        return (self._path / key).read_bytes()

    def paths(self, keys: Iterable[str]) -> list[Path]:
        return [self._path / key for key in keys]


class Zip(Files):
    def __init__(self, path: Path, marker: str) -> None:
        """The store is where the folder `marker` is: its writer zips the contents, a file manager the folder."""
        self._archive = ZipFile(path)
        members = [each for each in self._archive.infolist() if not each.filename.startswith("__MACOSX")]
        roots = {each.filename.partition(marker)[0] for each in members if f"/{marker}/" in f"/{each.filename}"}
        if len(roots) != 1:
            raise BrokenEpisodeError(f"it holds {len(roots)} stores, not one; unpack it, and add the folder")
        prefix = roots.pop()
        self.root = StorePath(ZipStore(path, mode="r"), prefix)
        self.holds_videos = any("/videos/" in f"/{m.filename}" and m.filename.endswith(".mp4") for m in members)
        self._members = {m.filename.removeprefix(prefix): m for m in members if m.filename.startswith(prefix)}
        self._names: dict[str, set[str]] = defaultdict(set)
        for key in self._members:
            while key:
                key, _, name = key.rstrip("/").rpartition("/")
                self._names[key].add(name)

    def names(self, key: str) -> list[str]:
        return sorted(self._names.get(key, ()))

    def size(self, key: str) -> int | None:
        return self._members[key].file_size if key in self._members else None

    def read(self, key: str) -> bytes:
        with self._archive.open(member := self._members[key]) as file:
            return file.read(member.file_size)

    def checksums(self, keys: Iterable[str]) -> list[int | None]:
        return [self._members[key].CRC if key in self._members else None for key in keys]
