"""Put episodes back into the store from a dataset that was laid out from it, here or by someone else."""

import re
import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from foresightil.errors import DamagedError
from foresightil.files import adding_folder
from foresightil.progress import track
from foresightil.spec import ACTION, STATE
from foresightil.store.episodes import column_rows, finish_entry
from foresightil.store.lerobot_dataset import DATA_PATH, EPISODES_PATH, VIDEO_PATH
from foresightil.store.statistics import FIGURES
from foresightil.workspace import Workspace

_ENTRY = re.compile(r"v\d+-[0-9a-f]+/[0-9a-f]+")
_CAMERA = re.compile(r"videos/(\w[\w.-]*)/file_index")
_UNUSABLE = (FileNotFoundError, KeyError, pa.ArrowException, DamagedError)

type Opener = Callable[[str], IO[bytes]]
"""Opens one of a dataset's files by its path within it."""


def local_dataset(workspace: Workspace) -> Opener:
    return lambda name: (workspace.data / "lerobot" / name).open("rb")


def dataset_entries(open_file: Opener) -> list[str]:
    """The store entry of each episode, as `key/name`."""
    with suppress(*_UNUSABLE), open_file(EPISODES_PATH) as file:
        return pq.ParquetFile(file).read(["store_entry"])["store_entry"].to_pylist()
    return []


def refill(store: Path, open_file: Opener, wanted: Collection[str] | None = None) -> int:
    """Copy what the store lacks, of `wanted` or of all. An episode that was altered in the dataset is passed over."""
    lacking = [
        number
        for number, entry in enumerate(dataset_entries(open_file))
        if _ENTRY.fullmatch(entry) and (wanted is None or entry in wanted) and not (store / "episodes" / entry).exists()
    ]
    if not lacking:
        return 0

    @lru_cache(1)
    def table(name: str) -> pa.Table:
        with open_file(name) as file:
            return pq.ParquetFile(file).read()

    episodes, done = table(EPISODES_PATH), 0
    for number in track(lacking, "refilling the store"):
        row = episodes.slice(number, 1).to_pylist()[0]
        with suppress(*_UNUSABLE), adding_folder(store / "episodes" / row["store_entry"]) as draft:
            steps = table(DATA_PATH.format(**_place(row, "data")))
            steps = steps.slice(max(0, row["dataset_from_index"] - steps["index"][0].as_py()), row["length"])
            pixels = {match[1]: _copy_video(row, match[1], open_file, draft) for match in _matches(row)}
            record = finish_entry(draft, {key: column_rows(steps, key) for key in (STATE, ACTION)}, pixels)
            if record.digest != row["store_digest"]:
                raise DamagedError
            done += 1
    return done


def _matches(row: dict[str, Any]) -> list[re.Match[str]]:
    return [match for column in row if (match := _CAMERA.fullmatch(column))]


def _copy_video(row: dict[str, Any], camera: str, open_file: Opener, draft: Path) -> list[list[float]]:
    """Returns the camera's statistics."""
    name = VIDEO_PATH.format(video_key=camera, **_place(row, f"videos/{camera}"))
    with open_file(name) as source, (draft / f"{camera}.mp4").open("wb") as copy:
        shutil.copyfileobj(source, copy)
    return [np.ravel(row[f"stats/{camera}/{figure}"]).tolist() for figure in FIGURES]


def _place(row: dict[str, Any], prefix: str) -> dict[str, int]:
    return {key: row[f"{prefix}/{key}"] for key in ("chunk_index", "file_index")}
