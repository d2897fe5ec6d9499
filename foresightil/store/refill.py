"""Put episodes back into the store from a dataset that was laid out from it, here or by someone else."""

import hashlib
import re
import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from foresightil.errors import DamagedError
from foresightil.files import adding_folder
from foresightil.progress import track
from foresightil.spec import ACTION, STATE
from foresightil.store.episodes import column_rows, entry_digest, finish_entry
from foresightil.store.lerobot_dataset import DATA_PATH, EPISODES_PATH, VIDEO_PATH
from foresightil.store.statistics import FIGURES
from foresightil.workspace import Workspace

_ENTRY = re.compile(r"v\d+-[0-9a-f]+/[0-9a-f]+")
_CAMERA = re.compile(r"videos/(\w[\w.-]*)/file_index")
_UNUSABLE = (FileNotFoundError, KeyError, pa.ArrowException, DamagedError)

type Opener = Callable[[str], IO[bytes]]
"""Opens one of a dataset's files by its path within it."""


def dataset_at(folder: Path) -> Opener:
    return lambda name: (folder / name).open("rb")


def local_dataset(workspace: Workspace) -> Opener:
    return dataset_at(workspace.data / "lerobot")


class LaidOut:
    """A dataset's episodes, by their numbers in it."""

    def __init__(self, open_file: Opener) -> None:
        self._open = open_file
        self._table = lru_cache(1)(self._read)

    @cached_property
    def entries(self) -> list[str]:
        """The store entry of each episode, as `key/name`."""
        with suppress(*_UNUSABLE):
            return self._read(EPISODES_PATH, ["store_entry"])["store_entry"].to_pylist()
        return []

    def copy(self, number: int, draft: Path) -> None:
        row, pixels = self._row(number), {}
        for camera, name in _videos(row).items():
            with self._open(name) as source, (draft / f"{camera}.mp4").open("wb") as copy:
                shutil.copyfileobj(source, copy)
            pixels[camera] = [np.ravel(row[f"stats/{camera}/{figure}"]).tolist() for figure in FIGURES]
        if finish_entry(draft, self._steps(row), pixels).digest != row["store_digest"]:
            raise DamagedError

    def rehash(self, number: int) -> str | None:
        """The digest that its entry would have. None if it cannot be read."""
        with suppress(*_UNUSABLE, OSError, ValueError):
            row, videos = self._row(number), {}
            for camera, name in _videos(row).items():
                with self._open(name) as file:
                    videos[camera] = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
            return entry_digest(self._steps(row), videos)
        return None

    @cached_property
    def _episodes(self) -> pa.Table:
        table = self._read(EPISODES_PATH)
        cameras = tuple(f"stats/{match[1]}/" for name in table.column_names if (match := _CAMERA.fullmatch(name)))
        return table.select([name for name in table.column_names if name.startswith(cameras) or "stats/" not in name])

    def _row(self, number: int) -> dict[str, Any]:
        return self._episodes.slice(number, 1).to_pylist()[0]

    def _steps(self, row: dict[str, Any]) -> dict[str, np.ndarray]:
        steps = self._table(DATA_PATH.format(**_place(row, "data")))
        steps = steps.slice(max(0, row["dataset_from_index"] - steps["index"][0].as_py()), row["length"])
        return {key: column_rows(steps, key) for key in (STATE, ACTION)}

    def _read(self, name: str, columns: list[str] | None = None) -> pa.Table:
        with self._open(name) as file:
            return pq.ParquetFile(file).read(columns)


def refill(store: Path, open_file: Opener, wanted: Collection[str] | None = None) -> None:
    """Copy what the store lacks, of `wanted` or of all. An episode that was altered in the dataset is passed over."""
    dataset = LaidOut(open_file)
    lacking = [
        (number, store / "episodes" / entry)
        for number, entry in enumerate(dataset.entries)
        if _ENTRY.fullmatch(entry) and (wanted is None or entry in wanted) and not (store / "episodes" / entry).exists()
    ]
    for number, folder in track(lacking, "refilling the store") if lacking else ():
        with suppress(*_UNUSABLE), adding_folder(folder) as draft:
            dataset.copy(number, draft)


def _videos(row: dict[str, Any]) -> dict[str, str]:
    cameras = [match[1] for column in row if (match := _CAMERA.fullmatch(column))]
    return {camera: VIDEO_PATH.format(video_key=camera, **_place(row, f"videos/{camera}")) for camera in cameras}


def _place(row: dict[str, Any], prefix: str) -> dict[str, int]:
    return {key: row[f"{prefix}/{key}"] for key in ("chunk_index", "file_index")}
