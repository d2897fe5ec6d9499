"""Lay stored episodes out as a LeRobot v3.0 dataset. Videos are copied, never encoded again."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from foresightil.files import replacing_folder, write_json
from foresightil.sources.listed import SEEN
from foresightil.spec import ACTION, STATE
from foresightil.store import statistics, video
from foresightil.store.catalog import EpisodeUse
from foresightil.store.episodes import EpisodeStore, vector_column

FILES_PER_CHUNK = 1000
EPISODES_PER_TABLE = 100
QUANTILE_ROWS = 100_000
INTERVENTION = "intervention"
_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
DATA_PATH = f"data/{_FILE}.parquet"
VIDEO_PATH = f"videos/{{video_key}}/{_FILE}.mp4"
EPISODES_PATH = "meta/episodes/chunk-000/file-000.parquet"

type Columns = dict[str, np.ndarray]


def write_lerobot_dataset(target: Path, store: EpisodeStore, episodes: Sequence[EpisodeUse]) -> None:
    with replacing_folder(target) as draft:
        writer = _Writer(draft, target, store, episodes)
        for number, group in enumerate(batched(range(len(episodes)), EPISODES_PER_TABLE)):
            writer.write_table(_place(number), group)
        writer.write_metadata()


class _Writer:
    """Holds one table's rows at a time."""

    def __init__(self, root: Path, last: Path, store: EpisodeStore, episodes: Sequence[EpisodeUse]) -> None:
        self.root, self.last, self.store, self.spec, self.episodes = root, last, store, store.spec, episodes
        self.tasks = {task: number for number, task in enumerate(sorted({episode.task for episode in episodes}))}
        self.lengths = [episode.frames for episode in episodes]
        self.starts = np.cumsum([0, *self.lengths]).tolist()
        self.has_corrections = any(episode.operator is not None for episode in episodes)
        self.has_unseen = any(episode.seen for episode in episodes)
        self.layout = {key: values[:0] for key, values in self._columns(0).items()}
        self.rows: list[dict[str, Any]] = []
        self.figures: list[np.ndarray] = []
        """Each episode's, with the columns and then the cameras' channels side by side."""
        self.sample: list[np.ndarray] = []

    def write_table(self, place: dict[str, int], numbers: Sequence[int]) -> None:
        tables = [self._columns(number) for number in numbers]
        for number, columns in zip(numbers, tables, strict=True):
            values, record = np.hstack(list(columns.values())), self.store.record(self.episodes[number])
            pixels = [record.pixels[camera] for camera in self.spec.cameras]
            self.figures.append(np.hstack([statistics.of_columns(values), *pixels]))
            every = 1 + self.starts[-1] // QUANTILE_ROWS
            self.sample.append(values[-self.starts[number] % every :: every].copy())
            self.rows.append(self._row(number, place) | {"store_digest": record.digest})
        joined = {key: np.concatenate([table[key] for table in tables]) for key in self.layout}
        # LeRobot reads a feature of one value as a scalar column.
        columns = {key: vector_column(part) if part.shape[1] > 1 else part[:, 0] for key, part in joined.items()}
        pq.write_table(pa.table(columns), self._new_file(DATA_PATH.format(**place)))

    def write_metadata(self) -> None:
        figures, table = np.stack(self.figures), pa.Table.from_pylist(self.rows)
        whole, sample = statistics.pooled(figures, self.lengths), np.concatenate(self.sample)
        whole[4:, : sample.shape[1]] = statistics.of_columns(sample)[4:]
        shapes = {key: values.shape[1:] for key, values in self.layout.items()}
        stats, stop = {}, 0
        for key, shape in (shapes | dict.fromkeys(self.spec.cameras, (3, 1, 1))).items():
            own = slice(stop, stop := stop + shape[0])
            stats[key] = {"count": [self.starts[-1]]}
            for row, name in enumerate(statistics.FIGURES):
                stats[key][name] = whole[row, own].reshape(shape).tolist()
                table = table.append_column(f"stats/{key}/{name}", _nested(figures[:, row, own], shape))
            table = table.append_column(f"stats/{key}/count", _nested(np.array(self.lengths), (1,)))
        pq.write_table(table, self._new_file(EPISODES_PATH))
        tasks = pd.DataFrame({"task_index": list(self.tasks.values())}, pd.Index(list(self.tasks), name="task"))
        tasks.to_parquet(self.root / "meta/tasks.parquet")
        write_json(self.root / "meta/stats.json", stats)
        write_json(self.root / "meta/info.json", self._info())

    def _columns(self, number: int) -> Columns:
        episode = self.episodes[number]
        state, action = self.store.steps(episode)
        frame = np.arange(episode.frames)[:, None]
        return {
            **({STATE: state} if state.size else {}),
            ACTION: action,
            **({INTERVENTION: episode.by_expert()[:, None]} if self.has_corrections else {}),
            **({SEEN: episode.was_seen()[:, None]} if self.has_unseen else {}),
            "timestamp": (frame / self.spec.fps).astype(np.float32),
            "frame_index": frame,
            "episode_index": np.full_like(frame, number),
            "index": self.starts[number] + frame,
            "task_index": np.full_like(frame, self.tasks[episode.task]),
        }

    def _row(self, number: int, table: dict[str, int]) -> dict[str, Any]:
        episode = self.episodes[number]
        row = {
            "episode_index": number,
            "episode_id": episode.id,
            "role": episode.role,
            "split": episode.split,
            "store_entry": f"{self.store.key}/{episode.entry}",
            "tasks": [episode.task],
            "length": episode.frames,
            "dataset_from_index": self.starts[number],
            "dataset_to_index": self.starts[number + 1],
            **_prefixed("data/", table),
            **_prefixed("meta/episodes/", _place(0)),
        }
        # Numbered by id and not by position: a new episode then moves no old video, and DVC hashes only the new one.
        place = {"chunk_index": int(episode.id[0], 16), "file_index": int(episode.id[1:13], 16)}
        for camera in self.spec.cameras:
            self._put_video(self.store.video(episode, camera), VIDEO_PATH.format(video_key=camera, **place))
            span = {"from_timestamp": 0.0, "to_timestamp": episode.frames / self.spec.fps}
            row |= _prefixed(f"videos/{camera}/", place | span)
        return row

    def _put_video(self, stored: Path, name: str) -> None:
        target = self._new_file(name)
        with suppress(OSError):
            ours, last = stored.stat(), (self.last / name).lstat()
            if (ours.st_size, ours.st_mtime_ns) == (last.st_size, last.st_mtime_ns):
                os.link(self.last / name, target)  # from the last dataset, so that no edit can reach the store
                return
        shutil.copy2(stored, target)

    def _info(self) -> dict[str, Any]:
        spec = self.spec
        fps = int(spec.fps) if spec.fps.is_integer() else spec.fps
        names = {STATE: spec.state_names, ACTION: spec.action_names}
        features: dict[str, Any] = {
            key: {"dtype": values.dtype.name, "shape": [values.shape[1]], "names": names.get(key)}
            for key, values in self.layout.items()
        }
        for camera, encoding in self.store.encodings.items():
            height, width = encoding.size
            stream = {"height": height, "width": width, "codec": video.CODEC, "pix_fmt": encoding.pixel_format}
            stream |= {"fps": fps, "channels": 3}
            features[camera] = {
                "dtype": "video",
                "shape": [height, width, 3],
                "names": ["height", "width", "channels"],
                "info": _prefixed("video.", stream) | {"is_depth_map": False, "has_audio": False},
            }
        return {
            "codebase_version": "v3.0",
            "robot_type": None,
            "total_episodes": len(self.episodes),
            "total_frames": self.starts[-1],
            "total_tasks": len(self.tasks),
            "chunks_size": FILES_PER_CHUNK,
            "data_files_size_in_mb": 100,
            "video_files_size_in_mb": 200,
            "fps": fps,
            "splits": {"train": f"0:{len(self.episodes)}"},
            "data_path": DATA_PATH,
            "video_path": VIDEO_PATH if spec.cameras else None,
            "features": features,
        }

    def _new_file(self, name: str) -> Path:
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        return self.root / name


def _nested(values: np.ndarray, shape: tuple[int, ...]) -> pa.Array:
    """A column whose rows are lists of this shape."""
    column = pa.array(values.ravel())
    for size in reversed(shape):
        column = pa.ListArray.from_arrays(np.arange(0, len(column) + 1, size, dtype=np.int32), column)
    return column


def _place(file_number: int) -> dict[str, int]:
    return {"chunk_index": file_number // FILES_PER_CHUNK, "file_index": file_number % FILES_PER_CHUNK}


def _prefixed(prefix: str, values: dict[str, Any]) -> dict[str, Any]:
    return {prefix + key: value for key, value in values.items()}
