"""What every format's reader offers. A reader describes streams; it never aligns, resamples, resizes or checks them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from foresightil.errors import BrokenEpisodeError
from foresightil.sources.streams import Recording
from foresightil.spec import Role


@dataclass(frozen=True)
class Boundary:
    """Where a source's files may really be, once links are followed."""

    roots: tuple[Path, ...]

    @classmethod
    def of(cls, source: Path) -> "Boundary":
        """In the Hub's cache, a snapshot's files are links to the blobs of its repository or of the whole cache."""
        for folder in (source, *source.parents):
            if folder.parent.name == "snapshots" and (repository := folder.parents[1]).name.startswith("datasets--"):
                return cls((repository.resolve(), (repository.parent / "blobs").resolve()))
        return cls((source.resolve(),))

    def holds(self, path: Path) -> bool:
        real = path.resolve()
        return any(map(real.is_relative_to, self.roots))


class Reader(ABC):
    """One file or folder in one format. Making it is cheap, and its methods may be called from several threads.

    Whatever goes wrong in `read` or in a stream sets that episode aside; in `episodes`, the whole file or folder.
    """

    title: ClassVar[str]
    role: ClassVar[Role] = "expert"
    """What its episodes are, unless the user says otherwise."""

    def __init__(self, path: Path, boundary: Boundary) -> None:
        self.path, self.boundary = path, boundary

    @staticmethod
    @abstractmethod
    def recognises(path: Path) -> bool:
        """Asked only of paths that match one of the format's markers in `formats.py`."""

    def episodes(self) -> list[str]:
        """A name for each episode, in recorded order. A file or folder that is one episode has only ""."""
        return [""]

    @abstractmethod
    def files(self, episode: str) -> Iterable[Path]:
        """The files that hold this episode. While none of them changes, it is not read again."""

    def details(self, episode: str) -> object:
        """As JSON values, what else would change it: its rows and task in an index that all episodes share."""
        return None

    @abstractmethod
    def read(self, episode: str) -> Recording: ...

    def inside(self, path: Path) -> Path:
        """Every path goes through here before it is opened."""
        if not self.boundary.holds(path):
            raise BrokenEpisodeError(f"{path.name} leads out of the source, so it is not read")
        if path.exists() and not (path.is_file() or path.is_dir()):
            raise BrokenEpisodeError(f"{path.name} is not a plain file")
        return path


def natural(name: str) -> list[str]:
    """A sort key that puts demo_2 before demo_10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
