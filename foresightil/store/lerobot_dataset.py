"""Lay stored episodes out as a LeRobot v3.0 dataset. Videos are copied, never encoded again."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from foresightil.files import write_json
from foresightil.spec import ACTION, STATE, RobotSpec
from foresightil.store import video
from foresightil.store.catalog import EpisodeUse
from foresightil.store.episodes import EpisodeStore, vector_column

FILES_PER_CHUNK = 1000
EPISODES_PER_TABLE = 200
QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
DATA_PATH = f"data/{_FILE}.parquet"
VIDEO_PATH = f"videos/{{video_key}}/{_FILE}.mp4"

type Columns = dict[str, np.ndarray]
type Stats = dict[str, dict[str, Any]]


def write_lerobot_dataset(root: Path, store: EpisodeStore, episodes: Sequence[EpisodeUse]) -> None:
    spec = store.spec
    tasks = sorted({episode.task for episode in episodes})
    tables: list[Columns] = []
    rows, start = [], 0
    totals = {camera: np.zeros((3, 256), np.int64) for camera in spec.cameras}
    for number, episode in enumerate(episodes):
        tables.append(_columns(store, episode, number, start, tasks.index(episode.task)))
        stats = _column_stats(tables[-1])
        row = {
            "episode_index": number,
            "episode_id": episode.id,
            "tasks": [episode.task],
            "length": episode.frames,
            "dataset_from_index": start,
            "dataset_to_index": (start := start + episode.frames),
            **_prefixed("data", _place(number // EPISODES_PER_TABLE)),
            **_prefixed("meta/episodes", _place(0)),
        }
        for camera in spec.cameras:
            target = _new_file(root, VIDEO_PATH.format(video_key=camera, **_place(number)))
            shutil.copyfile(store.video(episode.id, camera), target)
            span = {"from_timestamp": 0.0, "to_timestamp": episode.frames / spec.fps}
            row |= _prefixed(f"videos/{camera}", _place(number) | span)
            histogram = store.histogram(episode.id, camera)
            totals[camera] += histogram
            stats[camera] = _image_stats(histogram, episode.frames)
        for key, figures in stats.items():
            row |= _prefixed(f"stats/{key}", figures)
        rows.append(row)

    for first in range(0, len(tables), EPISODES_PER_TABLE):
        columns = _joined(tables[first : first + EPISODES_PER_TABLE]).items()
        # LeRobot reads a feature of one value as a scalar column.
        table = pa.table({key: vector_column(part) if part.shape[1] > 1 else part[:, 0] for key, part in columns})
        pq.write_table(table, _new_file(root, DATA_PATH.format(**_place(first // EPISODES_PER_TABLE))))
    pq.write_table(pa.Table.from_pylist(rows), _new_file(root, f"meta/episodes/{_FILE.format(**_place(0))}.parquet"))
    pd.DataFrame({"task_index": range(len(tasks))}, pd.Index(tasks, name="task")).to_parquet(
        root / "meta/tasks.parquet"
    )
    image_stats = {camera: _image_stats(histogram, start) for camera, histogram in totals.items()}
    write_json(root / "meta/stats.json", _column_stats(_joined(tables)) | image_stats)
    write_json(root / "meta/info.json", _info(spec, tables[0], len(episodes), start, len(tasks)))


def _columns(store: EpisodeStore, episode: EpisodeUse, number: int, start: int, task: int) -> Columns:
    state, action = store.steps(episode.id)
    frame = np.arange(episode.frames)[:, None]
    return {
        **({STATE: state} if state.size else {}),
        ACTION: action,
        "timestamp": (frame / store.spec.fps).astype(np.float32),
        "frame_index": frame,
        "episode_index": np.full_like(frame, number),
        "index": start + frame,
        "task_index": np.full_like(frame, task),
    }


def _info(spec: RobotSpec, columns: Columns, episodes: int, frames: int, tasks: int) -> dict[str, Any]:
    fps = int(spec.fps) if spec.fps.is_integer() else spec.fps
    features: dict[str, Any] = {
        key: {"dtype": values.dtype.name, "shape": [values.shape[1]], "names": None} for key, values in columns.items()
    }
    for camera, (height, width) in spec.cameras.items():
        stream = {"height": height, "width": width, "codec": video.CODEC, "pix_fmt": video.PIXEL_FORMAT, "fps": fps}
        features[camera] = {
            "dtype": "video",
            "shape": [height, width, 3],
            "names": ["height", "width", "channels"],
            "info": _prefixed("video", stream | {"channels": 3}, ".") | {"is_depth_map": False, "has_audio": False},
        }
    return {
        "codebase_version": "v3.0",
        "robot_type": None,
        "total_episodes": episodes,
        "total_frames": frames,
        "total_tasks": tasks,
        "chunks_size": FILES_PER_CHUNK,
        "fps": fps,
        "splits": {"train": f"0:{episodes}"},
        "data_path": DATA_PATH,
        "video_path": VIDEO_PATH if spec.cameras else None,
        "features": features,
    }


def _column_stats(columns: Columns) -> Stats:
    stats = {}
    for key, values in columns.items():
        exact = values.astype(np.float64)
        figures = {"min": exact.min(0), "max": exact.max(0), "mean": exact.mean(0), "std": exact.std(0)}
        figures |= dict(zip(QUANTILES, np.quantile(exact, list(QUANTILES.values()), axis=0), strict=True))
        stats[key] = {name: figure.tolist() for name, figure in figures.items()} | {"count": [len(values)]}
    return stats


def _image_stats(histogram: np.ndarray, frames: int) -> dict[str, Any]:
    levels, shares = np.linspace(0, 1, 256), histogram / histogram.sum(1, keepdims=True)
    mean = shares @ levels
    figures = {
        "min": levels[(histogram > 0).argmax(1)],
        "max": levels[255 - (histogram > 0)[:, ::-1].argmax(1)],
        "mean": mean,
        "std": np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(1)),
        **{name: levels[(shares.cumsum(1) >= share).argmax(1)] for name, share in QUANTILES.items()},
    }
    return {name: figure.reshape(3, 1, 1).tolist() for name, figure in figures.items()} | {"count": [frames]}


def _joined(tables: list[Columns]) -> Columns:
    return {key: np.concatenate([table[key] for table in tables]) for key in tables[0]}


def _place(file_number: int) -> dict[str, Any]:
    return {"chunk_index": file_number // FILES_PER_CHUNK, "file_index": file_number % FILES_PER_CHUNK}


def _prefixed(prefix: str, values: dict[str, Any], separator: str = "/") -> dict[str, Any]:
    return {f"{prefix}{separator}{key}": value for key, value in values.items()}


def _new_file(root: Path, name: str) -> Path:
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    return root / name
