"""Converted episodes. Each is immutable: one parquet table, one mp4 per camera, and a record of them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import astuple
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from foresightil.errors import BrokenEpisodeError, DamagedError
from foresightil.files import adding_folder, hash_bytes, hash_file, hash_value, remove_folder
from foresightil.progress import track
from foresightil.sources.episode import Episode
from foresightil.sources.pictures import as_rgb
from foresightil.sources.source import Source
from foresightil.sources.streams import Picture
from foresightil.spec import ACTION, STATE, RobotSpec
from foresightil.store import statistics
from foresightil.store.catalog import EpisodeUse
from foresightil.store.listing import Reading, Seen
from foresightil.store.video import CODEC, Encoding, read_frames, write_video
from foresightil.workers import Spread, side_by_side

FORMAT = 1
STEPS, RECORD = "steps.parquet", "entry.json"
HISTOGRAM_FRAMES, HISTOGRAM_SIDE = 32, 48
FRAMES_AT_ONCE = 32


class EntryRecord(BaseModel):
    digest: str
    """Of its values and videos, so that a copy from elsewhere can be checked."""
    sizes: dict[str, int]
    pixels: dict[str, list[list[float]]]
    """Each camera's statistics."""


class EpisodeStore:
    def __init__(self, store: Path, spec: RobotSpec, crf: int | None) -> None:
        self.spec = spec
        self.encodings = {camera: Encoding.suiting(size, crf) for camera, size in spec.cameras.items()}
        shape = [spec.unnamed.model_dump(), CODEC, [astuple(each) for each in self.encodings.values()]]
        self.key = f"v{FORMAT}-{hash_value(shape)[:12]}"
        self.folder = store / "episodes" / self.key

    def __contains__(self, episode: EpisodeUse) -> bool:
        """Whether it is there, with every file at its full length. What is there only in part is thrown away."""
        if not (entry := self.folder / episode.entry).exists():
            return False  # with nothing dropped: another process may be about to put it there
        try:
            if all((entry / name).stat().st_size == size for name, size in self.record(episode).sizes.items()):
                return True
        except FileNotFoundError, ValueError:
            pass
        self.drop(episode)
        return False

    def drop(self, episode: EpisodeUse) -> None:
        remove_folder(self.folder / episode.entry)

    def put(self, use: EpisodeUse, episode: Episode, confirm: Callable[[], None]) -> None:
        """`confirm` may still stop it, once everything has been read."""
        with adding_folder(self.folder / use.entry) as draft:
            pixels = {}
            for camera, encoding in self.encodings.items():
                histogram = np.zeros((3, 256), np.int64)
                pictures = _counting(episode.pictures(camera), use.frames, histogram)
                write_video(draft / f"{camera}.mp4", pictures, self.spec.fps, encoding)
                pixels[camera] = statistics.of_pixels(histogram).tolist()
            finish_entry(draft, {STATE: episode.state, ACTION: episode.action}, pixels)
            confirm()

    def record(self, episode: EpisodeUse) -> EntryRecord:
        return EntryRecord.model_validate_json((self.folder / episode.entry / RECORD).read_bytes())

    def steps(self, episode: EpisodeUse) -> tuple[np.ndarray, np.ndarray]:
        """State and action, a row per frame."""
        with self._dropping_if_damaged(episode):
            file = pq.ParquetFile(self.folder / episode.entry / STEPS, page_checksum_verification=True)
            table = file.read(use_threads=False)
        return column_rows(table, STATE), column_rows(table, ACTION)

    def pictures(self, episode: EpisodeUse, camera: str, frames: Iterable[int]) -> list[np.ndarray]:
        with self._dropping_if_damaged(episode):
            return list(read_frames(self.video(episode, camera), frames))

    def views(self, episode: EpisodeUse, frames: Iterable[int]) -> Iterator[dict[str, np.ndarray]]:
        """Every camera's picture at each of these frames, of which only a few are held at a time."""
        for batch in batched(frames, FRAMES_AT_ONCE):
            decoded = {camera: self.pictures(episode, camera, batch) for camera in self.spec.cameras}
            yield from ({camera: pictures[row] for camera, pictures in decoded.items()} for row in range(len(batch)))

    def video(self, episode: EpisodeUse, camera: str) -> Path:
        return self.folder / episode.entry / f"{camera}.mp4"

    @contextmanager
    def _dropping_if_damaged(self, episode: EpisodeUse) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException, DamagedError) as error:
            self.drop(episode)
            path = self.folder / episode.entry
            raise DamagedError(f"{path} was damaged ({error}). Run again, and it is converted anew.") from None


def convert_episodes(
    source: Source,
    reading: Reading,
    seen: Seen,
    store: EpisodeStore,
    wanted: Iterable[EpisodeUse],
    workers: int,
    spread: Spread | None = None,
) -> int:
    """Those of `wanted` that were seen in the source. Returns how many."""
    by_entry = {use.entry: use for use in wanted}
    # In the source's own order, in which neighbours share chunks and files.
    listed = ((each.name, by_entry.pop(each.entry, None)) for each in seen.readable)
    if not (here := [(name, seen.stamps[name], use) for name, use in listed if use]):
        return 0
    converted = (spread or side_by_side)(partial(_convert, source, reading, store), here, workers)
    return len(list(track(converted, f"converting {source.path.name}", len(here))))


def _convert(source: Source, reading: Reading, store: EpisodeStore, listed: tuple[str, str, EpisodeUse]) -> None:
    """`listed` has its name in the source, and its stamp from when it was given its id."""
    name, stamp, use = listed
    if use in store:
        return
    found = source.episode(name)

    def confirm() -> None:
        # A recorder may be writing to the same files.
        if found.stamp() != stamp and reading.listed(found).id != use.id:
            raise BrokenEpisodeError(f"the content of {name} changed")

    episode = reading.episode(found)
    if (len(episode.action), episode.timing) != (use.frames, use.timing):
        raise BrokenEpisodeError(f"the length of {name} changed")
    store.put(use, episode, confirm)


def finish_entry(draft: Path, steps: Mapping[str, np.ndarray], pixels: dict[str, list[list[float]]]) -> EntryRecord:
    """Add the table and the record to a folder that has the videos."""
    table = pa.table({key: vector_column(rows) for key, rows in steps.items() if rows.shape[1]})
    pq.write_table(table, draft / STEPS, write_page_checksum=True, write_statistics=False, use_dictionary=False)
    record = EntryRecord(
        digest=entry_digest(steps, _hash_videos(draft, pixels)),
        sizes={file.name: file.stat().st_size for file in sorted(draft.iterdir())},
        pixels=pixels,
    )
    (draft / RECORD).write_text(record.model_dump_json(), encoding="utf-8")
    return record


def rehash(entry: Path, cameras: Iterable[str]) -> str | None:
    """An entry's digest, from its files as they are now. None if they cannot be read."""
    try:
        table = pq.ParquetFile(entry / STEPS).read(use_threads=False)
        return entry_digest({key: column_rows(table, key) for key in (STATE, ACTION)}, _hash_videos(entry, cameras))
    except OSError, ValueError, pa.ArrowException:
        return None


def entry_digest(steps: Mapping[str, np.ndarray], videos: Mapping[str, str]) -> str:
    """`videos` has the hash of each camera's."""
    return hash_value([hash_bytes(b"".join(rows.astype("<f4").tobytes() for rows in steps.values())), videos])


def _hash_videos(entry: Path, cameras: Iterable[str]) -> dict[str, str]:
    return {camera: hash_file(entry / f"{camera}.mp4") for camera in cameras}


def vector_column(rows: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])


def column_rows(table: pa.Table, key: str) -> np.ndarray:
    """A column of vectors or of numbers as (rows, width). One that is not there has width 0."""
    if key not in table.column_names:
        return np.zeros((len(table), 0), np.float32)
    column = table[key].combine_chunks()
    return np.array(column if pa.types.is_floating(column.type) else column.flatten()).reshape(len(table), -1)


def _counting(pictures: Iterator[Picture], frames: int, histogram: np.ndarray) -> Iterator[Picture]:
    """Passes them on, and counts the levels in a grid of pixels of an even sample."""
    sampled = {(2 * part + 1) * frames // (2 * HISTOGRAM_FRAMES) for part in range(HISTOGRAM_FRAMES)}
    for number, picture in enumerate(pictures):
        if number in sampled:
            pixels = as_rgb(picture)
            step = max(1, min(pixels.shape[:2]) // HISTOGRAM_SIDE)
            for channel, counts in enumerate(histogram):
                counts += np.bincount(pixels[::step, ::step, channel].ravel(), minlength=256)
        yield picture
