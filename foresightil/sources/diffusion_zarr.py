"""Diffusion Policy's replay buffer: `data/<key>` arrays, cut into episodes by `meta/episode_ends`."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import zarr
from zarr.errors import ChunkNotFoundError
from zarr.storage import LocalStore, ZipStore

from foresightil.errors import SourceError
from foresightil.files import replacing
from foresightil.sources.episode import BrokenEpisodeError
from foresightil.sources.reader import Reader

ENDS = "meta/episode_ends"
BATCH_BYTES = 64 << 20
MAX_IMAGE_SIDE = 4096


class DiffusionZarr(Reader):
    title = "Diffusion Policy zarr"

    def __init__(self, path: Path) -> None:
        try:
            root: Any = _open_zip(path) if path.is_file() else zarr.open_group(LocalStore(path), mode="r")
            ends = np.asarray(root[ENDS][:], np.int64)
            arrays = dict(sorted(root["data"].arrays(), key=lambda named: named[0]))
        except Exception as error:  # each codec and store raises its own kinds
            raise SourceError(f"Cannot read {path.name} as a {self.title}: {error}") from None
        self._bounds = np.concatenate([[0], ends.ravel()])
        if not ends.size:
            raise SourceError(f"{path.name} has no episodes.")
        if (np.diff(self._bounds) < 0).any():
            raise SourceError(f"{path.name}: meta/episode_ends must not decrease.")
        self.episode_count, self.fps = ends.size, root.attrs.get("fps")
        if not isinstance(self.fps, int | float | None):
            raise SourceError(f"{path.name}: the fps attribute is {self.fps!r}, not a number.")

        numeric = {key: array for key, array in arrays.items() if array.ndim and array.dtype.kind in "fiub"}
        self.images = {key: a.shape[1:3] for key, a in numeric.items() if a.ndim == 4 and a.shape[3] == 3}
        self.vectors = {key: math.prod(a.shape[1:]) for key, a in numeric.items() if a.ndim < 4}
        for key, array in numeric.items():
            if array.ndim == 4 and array.shape[1] == 3 and key not in self.images:
                raise SourceError(f"{key} has shape {array.shape}. Images must be (frames, height, width, 3).")
            if max(self.images.get(key, (0,))) > MAX_IMAGE_SIDE:
                raise SourceError(f"{key} has shape {array.shape}; the limit is {MAX_IMAGE_SIDE} pixels a side.")
        # zarr leaves out chunks that are all zero. That is believable for a lone gripper value, and for nothing wider.
        self._arrays = {
            key: array.with_config({"read_missing_chunks": self.vectors.get(key) == 1})
            for key, array in numeric.items()
        }

    @staticmethod
    def recognises(path: Path) -> bool:
        return (path / ENDS).is_dir() or (path.is_file() and path.suffix.lower() == ".zip")

    def read_vector(self, key: str, episode: int) -> np.ndarray:
        start, end = self._bounds[episode : episode + 2]
        return self._rows(key, start, end).reshape(end - start, self.vectors[key])

    def read_images(self, key: str, episode: int) -> Iterator[np.ndarray]:
        start, end = self._bounds[episode : episode + 2]
        array = self._arrays[key]
        step = max(1, BATCH_BYTES // (math.prod(array.shape[1:]) * array.dtype.itemsize))
        for first in range(start, end, step):
            yield _as_bytes(self._rows(key, first, min(first + step, end)), key)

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
        raise ValueError(f"it holds {len(roots)} stores with {ENDS}, not one")
    return zarr.open_group(ZipStore(path, mode="r"), path=roots.pop(), mode="r")


def _as_bytes(pixels: np.ndarray, key: str) -> np.ndarray:
    """Frames as uint8. Push-T's are floats from 0 to 255; floats that stay near 1 are on a scale of 0 to 1."""
    if pixels.dtype == np.uint8:
        return pixels
    low, high = pixels.min(), pixels.max()
    if not (low >= 0 and high <= 255):
        raise BrokenEpisodeError(f"{key} holds values from {low} to {high}, which are not pixels")
    if pixels.dtype.kind == "f" and high < 2:  # resizing can overshoot 1
        pixels = pixels.clip(max=1) * 255
    return np.rint(pixels).astype(np.uint8)


def write_diffusion_zarr(path: Path, episodes: Iterable[dict[str, np.ndarray]], attributes: dict[str, Any]) -> None:
    with replacing(path) as draft:
        root = zarr.create_group(draft, zarr_format=2, attributes=attributes)
        arrays: dict[str, Any] = {}
        ends = []
        for episode in episodes:
            for key, rows in episode.items():
                if key not in arrays:
                    arrays[key] = root.create_array(
                        f"data/{key}",
                        shape=(0, *rows.shape[1:]),
                        chunks=(64, *rows.shape[1:]),
                        dtype=rows.dtype,
                        config={"write_empty_chunks": True},
                    )
                end = arrays[key].append(rows)[0]
            ends.append(end)
        root.create_array(ENDS, data=np.array(ends, np.int64))
