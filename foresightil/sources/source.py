"""A file or folder as the user gave it: the recordings in it, whichever reader they need."""

import errno
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from foresightil.errors import BrokenEpisodeError, ForesightError, SourceError
from foresightil.files import hash_value, signature
from foresightil.sources.formats import KNOWN, reader_for
from foresightil.sources.reader import Boundary, Reader, natural
from foresightil.sources.streams import Recording

OUR_TROUBLES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EMFILE, errno.ENFILE, errno.ENOMEM)
MAX_DEPTH = 8
MAX_PARTS_DEPTH = 4
MAX_EPISODES = 1_000_000
ARCHIVES = (".tar", ".gz", ".tgz", ".zip", ".7z", ".xz", ".zst", ".bz2", ".rar")


@contextmanager
def reading() -> Iterator[None]:
    """Each library has its own errors for a bad file, and any of them costs only that episode."""
    try:
        yield
    except BrokenEpisodeError, MemoryError:
        raise
    except ForesightError as error:
        raise BrokenEpisodeError(str(error).rstrip(".")) from None
    except Exception as error:
        if getattr(error, "errno", None) in OUR_TROUBLES:
            raise
        # An OSError's own text holds the full path, and reasons are shared through git.
        cause = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
        raise BrokenEpisodeError(f"it is cut off or damaged ({cause[:200]})") from None


@dataclass(frozen=True)
class Found:
    """One episode of a source, not yet read."""

    name: str
    reader: Reader | None
    key: str = ""
    fault: str = ""

    def stamp(self) -> str:
        """Changes when the episode may have."""
        with reading():
            reader = self._reader()
            return hash_value([signature(reader.path, reader.files(self.key)), reader.details(self.key)])

    def read(self) -> Recording:
        with reading():
            return self._reader().read(self.key)

    def _reader(self) -> Reader:
        if not self.reader:
            raise BrokenEpisodeError(self.fault)
        return self.reader


class Source:
    def __init__(self, path: Path, title: str | None = None, known: Collection[str] = ()) -> None:
        """With `title`, other formats are set aside. The files and folders in `known` were recognised before."""
        if not path.exists():
            raise SourceError(f"{path} does not exist.")
        self.path, self._boundary, self._wanted = path, Boundary.of(path), title
        self._examples: dict[str, Path] = {}
        self._known = set(known)
        self._kind: type[Reader] | None = None
        self.parts: list[str] = []
        self.episodes: list[Found] = []
        self._search(path, 0)
        if len(self._examples) > 1:
            kinds = "".join(f"\n  {kind}, such as {example}" for kind, example in self._examples.items())
            raise SourceError(f"{path} holds recordings in several formats. Add each kind by itself:{kinds}")
        if not self.episodes:
            raise SourceError(self._why_empty())
        self.title = next(iter(self._examples), title or "")
        self.role = (self._kind or Reader).role

    def episode(self, name: str) -> Found:
        return self._by_name.get(name) or Found(name, None, fault="it is gone from its source")

    @cached_property
    def _by_name(self) -> dict[str, Found]:
        return {found.name: found for found in self.episodes}

    def __reduce__(self) -> tuple[object, ...]:
        """Readers hold locks and open files, so another process opens the source for itself."""
        return Source, (self.path, self.title, self.parts)

    def _search(self, path: Path, depth: int) -> None:
        name = path.relative_to(self.path).as_posix().encode(errors="backslashreplace").decode() if depth else ""
        try:
            with reading():
                if not self._boundary.holds(path):
                    raise BrokenEpisodeError(f"it is a link that leads out of the source; add {path.name} by itself")
                if kind := self._recognise(path, name):
                    self._take(kind, path, name)
                # A linked folder inside the source is searched where it really is.
                descends = not kind and path.is_dir() and not path.is_symlink() and depth < MAX_DEPTH
                children = sorted(path.iterdir(), key=lambda child: natural(child.name)) if descends else []
        except BrokenEpisodeError as error:
            self.episodes.append(Found(name or path.name, None, fault=str(error)))
            return
        if len(self.episodes) > MAX_EPISODES:
            raise SourceError(f"{self.path} holds more than the limit of {MAX_EPISODES:,} episodes.")
        for child in children:
            if not child.name.startswith((".", "__MACOSX")):
                self._search(child, depth + 1)

    def _recognise(self, path: Path, name: str) -> type[Reader] | None:
        was_known = name in self._known and (path.is_file() or any(path.glob("[!.]*")))
        if self._kind and was_known:  # which spares opening thousands of files to find ten new ones
            return self._kind
        kind = reader_for(path) if path.is_file() or path.is_dir() else None
        if was_known and not kind:
            self.parts.append(name)
            raise BrokenEpisodeError(f"it has lost what made it a {self._wanted} recording")
        return kind

    def _take(self, kind: type[Reader], path: Path, name: str) -> None:
        if self._wanted not in (None, kind.title):
            raise BrokenEpisodeError(f"it is in another format ({kind.title}); move it out, and add it by itself")
        self._examples.setdefault(kind.title, path)
        self._kind = kind
        self.parts.append(name)
        reader = kind(path, self._boundary)
        for key in reader.episodes():
            self.episodes.append(Found("/".join(filter(None, [name, key])) or path.name, reader, key))

    def _why_empty(self) -> str:
        if self._examples:
            return f"{self.path.name} has no episodes."
        with suppress(Exception):
            if whole := next((at for at in self.path.parents[:MAX_PARTS_DEPTH] if reader_for(at)), None):
                return f"{self.path.name} is only a part of a recording. Add {whole}."
        if self.path.suffix.lower() in ARCHIVES:
            return f"{self.path.name} is an archive. Unpack it, and add the folder."
        return f"{self.path} is not in a format that can be read, and holds none within {MAX_DEPTH} folders: {KNOWN}."
