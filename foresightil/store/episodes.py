"""Converted episodes. Each is immutable: one parquet table, and one mp4 per camera."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from foresightil.errors import ForesightError
from foresightil.files import hash_value, replacing_folder
from foresightil.sources.episode import Episode
from foresightil.spec import ACTION, STATE, RobotSpec
from foresightil.store import video

FORMAT = 1
HISTOGRAM_PIXELS_PER_SIDE = 48


class EpisodeStore:
    def __init__(self, store: Path, spec: RobotSpec, crf: int) -> None:
        self.spec, self.crf = spec, crf
        self.key = f"v{FORMAT}-{hash_value([spec.model_dump(), video.CODEC, video.PIXEL_FORMAT, crf])[:12]}"
        self.folder = store / "episodes" / self.key

    def __contains__(self, episode_id: str) -> bool:
        return (self.folder / episode_id).is_dir()

    def put(self, episode_id: str, episode: Episode) -> None:
        with replacing_folder(self.folder / episode_id) as draft:
            columns = {STATE: episode.state, ACTION: episode.action}
            table = pa.table({key: vector_column(rows) for key, rows in columns.items() if rows.shape[1]})
            pq.write_table(table, draft / "steps.parquet")
            for camera, read in episode.cameras.items():
                histogram = np.zeros((3, 256), np.int64)
                video.write_video(draft / f"{camera}.mp4", _counting(read(), histogram), self.spec.fps, self.crf)
                np.save(draft / f"{camera}.histogram.npy", histogram)

    def steps(self, episode_id: str) -> tuple[np.ndarray, np.ndarray]:
        """State and action, a row per frame."""
        table = pq.ParquetFile(require_entry(self.folder / episode_id) / "steps.parquet").read()

        def rows(key: str, width: int) -> np.ndarray:
            values = table[key].combine_chunks().flatten() if width else []
            return np.array(values, np.float32).reshape(len(table), width)

        return rows(STATE, self.spec.state_size), rows(ACTION, self.spec.action_size)

    def video(self, episode_id: str, camera: str) -> Path:
        return require_entry(self.folder / episode_id) / f"{camera}.mp4"

    def histogram(self, episode_id: str, camera: str) -> np.ndarray:
        """How often each of the 256 levels occurs in each colour channel, over a grid of pixels."""
        return np.load(self.folder / episode_id / f"{camera}.histogram.npy")


def vector_column(rows: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])


def require_entry(entry: Path) -> Path:
    if not entry.is_dir():
        raise ForesightError(f"The store lacks {entry}. Refill it with `dvc repro --force convert features`.")
    return entry


def _counting(batches: Iterator[np.ndarray], histogram: np.ndarray) -> Iterator[np.ndarray]:
    for batch in batches:
        step = max(1, min(batch.shape[1:3]) // HISTOGRAM_PIXELS_PER_SIDE)
        for channel, counts in enumerate(histogram):
            counts += np.bincount(batch[:, ::step, ::step, channel].ravel(), minlength=256)
        yield from batch
