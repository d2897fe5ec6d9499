"""Where a LeRobot dataset's episodes really are. A path from its metadata only chooses among the files found."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np

from foresightil.errors import BrokenEpisodeError
from foresightil.sources.lerobot.meta import Metadata
from foresightil.sources.lerobot.tables import Rows, table_at
from foresightil.sources.reader import natural

VIDEOS, STILLS = (".mp4", ".mkv", ".mov", ".avi", ".webm"), (".png", ".jpg", ".jpeg")
_OWN = re.compile(r"(?:^|/)(?:episode[_-]?)?(\d+)\.\w+$")
_SHARED = re.compile(r"chunk[_-](\d+)/(?:.*/)?file[_-](\d+)\.\w+$")
_CHUNK = re.compile(r"chunk[_-]\d+")
_STILL = re.compile(r"(?:images|videos)/(.+)/episode[_-]?(\d+)/[^/]+")


@dataclass(frozen=True)
class Place:
    file: str
    start: int = 0
    stop: int | None = None
    """None: the episode has the file to itself, or the file cannot be read."""


class Layout:
    def __init__(self, root: Path, meta: Metadata, inside: Callable[[Path], Path]) -> None:
        self.root, self.meta, self._inside = root, meta, inside
        inside(root / "data")
        names = sorted(self._walk(root, "", follow=True), key=natural)
        self.places = self._places([name for name in names if name.endswith(".parquet")])
        """Under each episode's name: its index or, for a damaged file that nothing describes, the file's."""
        self._videos = {name: _camera_of(name) for name in names if name.lower().endswith(VIDEOS)}
        self._numbered: dict[tuple[str, object], str] = {}
        self.stills: dict[tuple[str, int], list[str]] = defaultdict(list)
        for name, camera in self._videos.items():
            if camera and (numbers := _shared_number(name) or _own_number(name)) is not None:
                self._numbered.setdefault((camera, numbers), name)
        stills = [name for name in names if name.lower().endswith(STILLS)]
        self.has_stills = bool(stills)
        for name in stills:
            if found := _STILL.fullmatch(name):
                self.stills[found[1], int(found[2])].append(name)

    @cached_property
    def cameras(self) -> list[str]:
        """Those declared, then those that only have a folder. One that most episodes lack is a leftover."""
        episodes = [int(name) for name in self.places if name.isdigit()]
        claimed = {self._videos.get(self.video(each, key) or "") for key in self.meta.cameras for each in episodes}
        found = {key for key, _ in self._numbered} - claimed | {key for key, _ in self.stills}

        def is_usual(key: str) -> bool:
            filmed = [each for each in episodes if self.video(each, key) or (key, each) in self.stills]
            return 2 * len(filmed) > len(episodes)

        keys = [*self.meta.cameras, *filter(is_usual, sorted(found - {*self.meta.cameras}))]
        return [key for key in keys if not self.meta.is_depth(key)]

    def path(self, name: str) -> Path:
        return self._inside(self.root / name)

    def rows(self, episode: str) -> Rows:
        place, *others = self.places[episode]
        if others:
            raise BrokenEpisodeError(f"its rows are in more than one place: {place.file} and {others[0].file}")
        table = table_at(self.path(place.file))
        return Rows(table, place.start, table.rows if place.stop is None else place.stop)

    def video(self, episode: int, key: str) -> str | None:
        declared = self.meta.path("video_path", episode, key)
        # A template that leaves the camera out would give every camera the same file.
        if declared in self._videos and (key in declared or self.meta.cameras == [key]):
            return declared
        return self._numbered.get((key, self.meta.file(episode, f"videos/{key}") or episode))

    def shared_videos(self, key: str) -> list[str]:
        return [name for (camera, _), name in self._numbered.items() if camera == key and is_shared(name)]

    def _walk(self, folder: Path, prefix: str, follow: bool) -> Iterator[str]:
        """Links to folders are followed one deep, and never upwards."""
        _, folders, files = next(folder.walk(follow_symlinks=True), (folder, [], []))
        yield from (prefix + name for name in files if not name.startswith("."))
        for name in folders:
            is_link = (folder / name).is_symlink()
            if is_link and (not follow or folder.resolve().is_relative_to((folder / name).resolve())):
                continue
            if not name.startswith(".") and prefix + name != "meta":
                with suppress(BrokenEpisodeError):
                    yield from self._walk(self._inside(folder / name), f"{prefix}{name}/", follow and not is_link)

    def _places(self, tables: list[str]) -> dict[str, list[Place]]:
        tables = [name for name in tables if name.startswith("data/")] or tables
        own = {name: index for name in tables if (index := _own_number(name)) is not None}
        shared = [name for name in tables if name not in own]
        places = defaultdict(list)
        # An upload replaces files and deletes none, so those of an earlier version may still be there.
        if own and not (shared and self.meta.version == 3):
            for name, index in own.items():
                places[str(index)].append(Place(name))
        else:
            for episode, place in (each for name in shared for each in self._episodes_in(name)):
                places[episode].append(place)
        for episode, found in places.items():
            if len(found) > 1 and episode.isdigit():
                places[episode] = [each for each in found if self._is_declared(int(episode), each.file)] or found
        return {episode: places[episode] for episode in sorted(places, key=natural)}

    def _is_declared(self, episode: int, name: str) -> bool:
        numbers = self.meta.file(episode, "data")
        return numbers == _shared_number(name) if numbers else name == self.meta.path("data_path", episode)

    def _episodes_in(self, name: str) -> list[tuple[str, Place]]:
        try:
            table = table_at(self.path(name))
            indices = Rows(table, 0, table.rows).scalars("episode_index")
        except BrokenEpisodeError:  # it is raised again for each episode
            table, indices = None, None
        if indices is not None and (indices >= 0).all():
            edges = [0, *(np.flatnonzero(np.diff(indices)) + 1).tolist(), len(indices)]
            return [(str(int(indices[start])), Place(name, start, stop)) for start, stop in pairwise(edges)]
        declared = [episode for episode in sorted(self.meta.episodes) if self._is_declared(episode, name)]
        edges = np.cumsum([0, *(int(self.meta.claim(episode, "length") or 0) for episode in declared)]).tolist()
        if table and edges[-1] == table.rows:
            return [(str(each), Place(name, *span)) for each, span in zip(declared, pairwise(edges), strict=True)]
        return [(str(episode), Place(name)) for episode in (declared if declared and not table else [name])]


def is_shared(video: str) -> bool:
    return bool(_SHARED.search(video))


def _own_number(name: str) -> int | None:
    return int(found[1]) if (found := _OWN.search(name)) else None


def _shared_number(name: str) -> tuple[int, int] | None:
    return (int(found[1]), int(found[2])) if (found := _SHARED.search(name)) else None


def _camera_of(video: str) -> str:
    top, *folders = video.split("/")
    return "/".join(each for each in folders[:-1] if not _CHUNK.fullmatch(each)) if top == "videos" else ""
