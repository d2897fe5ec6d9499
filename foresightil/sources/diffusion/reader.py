"""Diffusion Policy's replay buffer: `data/<key>` arrays, cut into episodes by `meta/episode_ends`."""

import math
from functools import cached_property, partial
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from foresightil.errors import BrokenEpisodeError
from foresightil.sources.diffusion.cameras import Pictures, holds_pictures, is_depth
from foresightil.sources.diffusion.files import Files, Folder, Zip
from foresightil.sources.diffusion.metadata import array_document, arrays_under, attributes, holds_numbers
from foresightil.sources.diffusion.rows import Rows
from foresightil.sources.diffusion.videos import camera_name, paired
from foresightil.sources.reader import Reader
from foresightil.sources.streams import Camera, Recording, Vector

ENDS, BUFFER, CLOCK = "meta/episode_ends", "replay_buffer.zarr", "timestamp"
BOOKKEEPING = (CLOCK, "stage", "step_idx")
MAX_EPISODES = MAX_ROWS = 1_000_000


class DiffusionZarr(Reader):
    title = "Diffusion Policy zarr"

    @staticmethod
    def recognises(path: Path) -> bool:
        if path.is_file():
            with ZipFile(path) as archive:
                return any(f"/{ENDS}/" in f"/{name}" for name in archive.namelist())
        # A folder of several stores is searched like any other.
        return (path / ENDS).exists() or (path / "videos").is_dir() or len(list(path.glob("*.zarr"))) == 1

    def episodes(self) -> list[str]:
        if not self._pictures:
            if isinstance(self._files, Zip) and self._files.holds_videos:
                raise BrokenEpisodeError("its videos cannot be read inside a zip; unpack it, and add the folder")
            if self.path.name == BUFFER and (self.path.parent / "videos").is_dir():
                raise BrokenEpisodeError(f"its videos lie beside it; add the folder {self.path.parent.name} instead")
        return [str(number) for number in range(len(self._bounds) - 1)]

    def files(self, episode: str) -> list[Path]:
        return [*self._files.paths(self._keys(episode)), *self._videos(episode)]

    def details(self, episode: str) -> object:
        start, stop = self._span(episode)
        arrays = {name: [rows.layout, min(rows.count, stop)] for name, rows in self._arrays.items()}
        checksums = self._files.checksums(self._keys(episode)) if isinstance(self._files, Zip) else None
        return [start, stop, arrays, checksums, self._rate, self._video_names]

    def read(self, episode: str) -> Recording:
        (start, stop), (fps, findings) = self._span(episode), self._rate
        times, findings = self._times(start, stop), list(findings)
        cameras: dict[str, Camera] = {}
        absent = {}
        for pictures in self._pictures:
            try:
                cameras |= pictures.cameras(start, stop)
            except BrokenEpisodeError as error:
                absent[pictures.rows.name] = str(error)
        for path in self._videos(episode):
            if (name := camera_name(path.name)) not in cameras:
                try:
                    cameras[name], noted = paired(self.inside(path), times)
                    findings += noted
                except BrokenEpisodeError as error:
                    absent[name] = str(error)
        vectors = {
            name: Vector(width=rows.width, read=partial(rows.read, start, stop))
            for name, rows in self._arrays.items()
            if rows.width and name not in BOOKKEEPING and not holds_pictures(rows)
        }
        return Recording(vectors=vectors, cameras=cameras, absent=absent, times=times, fps=fps, findings=findings)

    @cached_property
    def _store(self) -> Path:
        return self.inside(self.path if self.path.is_file() or (self.path / ENDS).exists() else self.path / BUFFER)

    @cached_property
    def _files(self) -> Files:
        return Zip(self._store, ENDS) if self._store.is_file() else Folder(self._store, self.inside)

    @cached_property
    def _arrays(self) -> dict[str, Rows]:
        arrays = [Rows(self._files, key, document) for key, document in arrays_under(self._files, "data")]
        return {rows.name: rows for rows in arrays if not (holds_pictures(rows) and is_depth(rows))}

    @cached_property
    def _pictures(self) -> list[Pictures]:
        return [Pictures(rows) for rows in self._arrays.values() if holds_pictures(rows)]

    @cached_property
    def _bounds(self) -> list[int]:
        if not (document := array_document(self._files, ENDS)):
            raise BrokenEpisodeError(f"{ENDS} is missing, or the file that describes it")
        if not (document["shape"] and holds_numbers(document) and math.prod(document["shape"]) <= MAX_EPISODES):
            raise BrokenEpisodeError(f"{ENDS} is not a list of up to {MAX_EPISODES:,} numbers")
        count = document["shape"][0]
        bounds = [0, *(Rows(self._files, ENDS, document).read(0, count).ravel().tolist() if count else [])]
        # The recorder makes room for an episode's end before it writes it.
        written = bounds if bounds[-1] else bounds[:-1]
        if not all(end % 1 == 0 for end in bounds) or written != sorted(written):
            raise BrokenEpisodeError(f"{ENDS} must be whole numbers, and must not decrease")
        return [int(end) for end in bounds]

    @cached_property
    def _rate(self) -> tuple[float | None, list[str]]:
        fps = attributes(self._files).get("fps")
        if fps is None or (type(fps) in (int, float) and 0 < fps < math.inf):
            return fps, []
        return None, [f"the store's fps is ignored: {fps!r:.40} is not a positive number"]

    @cached_property
    def _video_names(self) -> list[str]:
        """Of all episodes, so that one which lacks a video is known to."""
        folders = [self.path / "videos" / episode for episode in self.episodes()] if self._store != self.path else []
        found = {path.name for folder in folders if self.boundary.holds(folder) for path in folder.glob("[!.]*.mp4")}
        # The recorder always films, and counts its cameras from 0.
        was_filmed = {CLOCK, "stage"} <= self._arrays.keys() or (bool(folders) and folders[0].parent.exists())
        return sorted(found) or ["0.mp4"] * (was_filmed and self._store.name == BUFFER and not self._pictures)

    def _videos(self, episode: str) -> list[Path]:
        return [self._store.parent / "videos" / episode / name for name in self._video_names]

    def _span(self, episode: str) -> tuple[int, int]:
        start, stop = self._bounds[int(episode)], self._bounds[int(episode) + 1]
        if stop < start:
            raise BrokenEpisodeError(f"it is cut off: its end was never written to {ENDS}")
        if not 0 < stop - start <= MAX_ROWS:
            raise BrokenEpisodeError(
                f"it has {stop - start:,} rows" + f", and the limit is {MAX_ROWS:,}" * (stop > start)
            )
        return start, stop

    def _keys(self, episode: str) -> list[str]:
        span = self._span(episode)
        return [key for rows in self._arrays.values() for key in rows.keys(*span)]

    def _times(self, start: int, stop: int) -> np.ndarray | None:
        if CLOCK not in self._arrays or self._arrays[CLOCK].width != 1:
            return None
        times = self._arrays[CLOCK].read(start, stop)[:, 0].astype(np.float64)
        # Other writers keep a count, milliseconds or zeros under this name, and the unit is not recorded.
        step = np.median(np.diff(times)) if len(times) > 1 else np.nan
        return None if step >= 1 or step == 0 else times
