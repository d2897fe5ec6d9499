"""Diffusion Policy's replay buffer: `data/<key>` arrays, cut into episodes by `meta/episode_ends`."""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import zarr
from zarr.errors import ChunkNotFoundError
from zarr.storage import LocalStore, ZipStore

from foresightil.errors import BrokenEpisodeError
from foresightil.sources.pictures import as_bytes, require_size
from foresightil.sources.reader import Reader
from foresightil.sources.streams import Camera, Recording, Vector

ENDS = "meta/episode_ends"
BATCH_BYTES = 64 << 20


class DiffusionZarr(Reader):
    title = "Diffusion Policy zarr"

    @staticmethod
    def recognises(path: Path) -> bool:
        if path.is_dir():
            return True
        with ZipFile(path) as archive:
            return any(ENDS in name for name in archive.namelist())

    @cached_property
    def _root(self) -> Any:
        return _open_zip(self.path) if self.path.is_file() else zarr.open_group(LocalStore(self.path), mode="r")

    @cached_property
    def _bounds(self) -> np.ndarray:
        bounds = np.concatenate([[0], np.asarray(self._root[ENDS][:], np.int64).ravel()])
        if (np.diff(bounds) < 0).any():
            raise BrokenEpisodeError("meta/episode_ends must not decrease")
        return bounds

    @cached_property
    def _arrays(self) -> dict[str, Any]:
        arrays = sorted(self._root["data"].arrays(), key=lambda named: named[0])
        # zarr leaves out chunks that are all zero. That is believable for a lone gripper value, and for nothing wider.
        return {
            key: array.with_config({"read_missing_chunks": math.prod(array.shape[1:]) == 1})
            for key, array in arrays
            if array.ndim and array.dtype.kind in "fiub"
        }

    def episodes(self) -> list[str]:
        return [str(number) for number in range(len(self._bounds) - 1)]

    def files(self, episode: str) -> list[Path]:
        return list(self.path.rglob("*")) or [self.path]

    def read(self, episode: str) -> Recording:
        start, end = self._bounds[int(episode) :][:2]
        vectors, cameras = {}, {}
        for key, array in self._arrays.items():
            if array.ndim < 4:
                vectors[key] = Vector(width=math.prod(array.shape[1:]), read=partial(self._vector, key, start, end))
            elif array.ndim == 4 and array.shape[3] == 3:
                size = require_size(*array.shape[1:3])
                cameras[key] = Camera(size=size, count=end - start, read=partial(self._pictures, key, start, end))
        return Recording(vectors=vectors, cameras=cameras, fps=self._root.attrs.get("fps"))

    def _vector(self, key: str, start: int, end: int) -> np.ndarray:
        return self._rows(key, start, end).reshape(end - start, math.prod(self._arrays[key].shape[1:]))

    def _pictures(self, key: str, start: int, end: int) -> Iterator[np.ndarray]:
        array = self._arrays[key]
        step = max(1, BATCH_BYTES // (math.prod(array.shape[1:]) * array.dtype.itemsize))
        for first in range(start, end, step):
            yield from as_bytes(self._rows(key, first, min(first + step, end)), key)

    def _rows(self, key: str, start: int, end: int) -> np.ndarray:
        if end > (rows := self._arrays[key].shape[0]):
            raise BrokenEpisodeError(f"it is cut off: {key} has {rows} rows, and the episode ends at row {end}")
        try:
            return self._arrays[key][start:end]
        except ChunkNotFoundError:
            raise BrokenEpisodeError(f"a chunk of {key} is missing") from None
        except Exception as error:
            raise BrokenEpisodeError(f"a chunk of {key} is damaged ({type(error).__name__})") from None


def _open_zip(path: Path) -> zarr.Group:
    """Diffusion Policy zips a store's contents; a file manager zips the folder around them."""
    with ZipFile(path) as archive:
        found = [name.partition(ENDS)[0] for name in archive.namelist() if ENDS in name]
    roots = {root for root in found if not root.startswith("__MACOSX")}
    if len(roots) != 1:
        raise BrokenEpisodeError(f"it holds {len(roots)} stores with {ENDS}, not one")
    return zarr.open_group(ZipStore(path, mode="r"), path=roots.pop(), mode="r")
