"""LeRobot datasets, v2.0 to v3.0. Many come from other tools, so the metadata is a claim and the files are the fact."""

import re
import threading
from collections import Counter
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from foresightil.errors import BrokenEpisodeError
from foresightil.sources.lerobot.layout import Layout
from foresightil.sources.lerobot.meta import Metadata, first_text, number
from foresightil.sources.lerobot.stills import picture_columns, still_camera, still_files
from foresightil.sources.lerobot.tables import Rows, nesting
from foresightil.sources.lerobot.videos import Videos
from foresightil.sources.listed import SEEN
from foresightil.sources.reader import Boundary, Reader
from foresightil.sources.streams import Camera, Recording, Vector

STATES, ACTIONS = ("observation.state", "observation/state", "state"), ("action", "actions")
TASK_COLUMNS = ("task", "language_instruction", "prompt")
SUCCESS_COLUMNS = ("next.success", "success", "is_success", "is_episode_successful", "episode_success")
BOOKKEEPING = re.compile(
    r"(.*[._])?(index|timestamps?|intervention)|(next|annotation|complementary_info)[._].*"
    r"|reward|discount|done|success|truncated|is_(first|last|terminal)|__index_level_\d+__"
)


class LeRobot(Reader):
    title = "LeRobot"

    def __init__(self, path: Path, boundary: Boundary) -> None:
        super().__init__(path, boundary)
        self._lock = threading.Lock()
        self._surveyed: tuple[Layout, Videos] | None = None

    @staticmethod
    def recognises(path: Path) -> bool:
        return True

    def episodes(self) -> list[str]:
        return list(self._survey()[0].places)

    def files(self, episode: str) -> list[Path]:
        (layout, videos), rows = self._survey(), self._rows(episode)
        names = []
        for key in self._camera_keys(rows):
            if clip := videos.clip(int(episode), key):
                names.append(clip.file)
            elif layout.has_stills:  # otherwise there is no need to open a table's pictures
                names += still_files(layout, int(episode), rows, key)
        return [rows.table.path, *(self.path / name for name in names)]

    def details(self, episode: str) -> object:
        (layout, videos), rows = self._survey(), self._rows(episode)
        clips = {key: videos.clip(int(episode), key) for key in self._camera_keys(rows)}
        return {
            "rows": [rows.start, rows.stop, layout.meta.claim(int(episode), "length")],
            "clips": {key: clip and [clip.file, clip.start, clip.end] for key, clip in clips.items()},
            "names": {key: layout.meta.features.get(key, {}).get("names") for key in self._vector_keys(rows)},
            "fps": layout.meta.fps,
            "task": self._task(episode, rows),
            "findings": self._false_claims(episode, rows),
            "succeeded": self._succeeded(rows),  # which another episode's file can change
        }

    def read(self, episode: str) -> Recording:
        meta, rows = self._survey()[0].meta, self._rows(episode)
        times, findings = rows.scalars("timestamp"), self._false_claims(episode, rows)
        if times is not None and not _can_be_seconds(times, meta.fps):
            times = None
            findings.append("its timestamps stand still or are not in seconds, so the declared rate is used")
        vectors, cameras, absent = {}, {}, {}
        for key in self._vector_keys(rows):
            if width := rows.width(key):
                vectors[key] = Vector(width=width, read=partial(rows.numbers, key), names=meta.names(key, width))
        for key in self._camera_keys(rows):
            try:
                cameras[key] = self._camera(int(episode), rows, key, times, findings)
            except BrokenEpisodeError as error:
                absent[key] = str(error)
        findings += [f"{key} has pictures and is not in info.json" for key in cameras if key not in meta.features]
        intervention, seen = rows.scalars("intervention"), rows.scalars(SEEN)
        return Recording(
            vectors=vectors,
            cameras=cameras,
            absent=absent,
            times=times,
            fps=meta.fps,
            state=[key for key in STATES if key in vectors][:1] or None,
            action=[key for key in ACTIONS if key in vectors][:1] or None,
            task=self._task(episode, rows),
            operator=None if intervention is None else intervention > 0,
            succeeded=self._succeeded(rows),
            seen=None if seen is None else seen > 0,
            findings=findings,
        )

    def _survey(self) -> tuple[Layout, Videos]:
        with self._lock:
            if not self._surveyed:
                layout = Layout(self.path, Metadata(self.path, self.inside), self.inside)
                self._surveyed = layout, Videos(layout)
            return self._surveyed

    def _rows(self, episode: str) -> Rows:
        rows = self._survey()[0].rows(episode)
        if not len(rows):
            raise BrokenEpisodeError("it has no rows")
        if not episode.isdigit():
            raise BrokenEpisodeError("neither its rows nor meta/episodes say which episodes it holds")
        return rows

    def _vector_keys(self, rows: Rows) -> list[str]:
        meta = self._survey()[0].meta
        numeric = [key for key, kind in rows.table.kinds.items() if nesting(kind) in (0, 1, 2)]
        return [key for key in numeric if not (BOOKKEEPING.fullmatch(key) or key in meta.cameras or meta.is_depth(key))]

    def _camera_keys(self, rows: Rows) -> list[str]:
        layout = self._survey()[0]
        return list(dict.fromkeys([*layout.cameras, *picture_columns(layout, rows)]))

    def _camera(self, episode: int, rows: Rows, key: str, times: np.ndarray | None, findings: list[str]) -> Camera:
        layout, videos = self._survey()
        if not (clip := videos.clip(episode, key)):
            if camera := still_camera(layout, episode, rows, key):
                return camera
            if layout.meta.features.get(key, {}).get("dtype") == "image":
                raise BrokenEpisodeError(f"the pictures of {key} are neither in its table nor under images/")
            raise BrokenEpisodeError(videos.why_missing(episode, key))
        if times is None and layout.meta.fps:
            times = np.arange(len(rows)) / layout.meta.fps
        # Rows that end before their video were trimmed if the metadata knows their number, and otherwise cut off.
        camera, frames = videos.camera(clip, times, may_outlast=layout.meta.claim(episode, "length") == len(rows))
        if abs(frames - len(rows)) > 1:
            findings.append(f"{key} is matched to the rows by time: {frames} frames for {len(rows)} rows")
        return camera

    def _task(self, episode: str, rows: Rows) -> str | None:
        """That of most rows, as LeRobot keeps a task for each."""
        meta, indices = self._survey()[0].meta, rows.scalars("task_index")
        indexed = None if indices is None else meta.tasks.get(Counter(indices.tolist()).most_common(1)[0][0])
        written = (first_text(next(rows.cells(key))[0].as_py()) for key in TASK_COLUMNS if key in rows.table.kinds)
        return indexed or first_text(meta.episodes.get(int(episode), {}).get("tasks")) or next(written, None)

    def _succeeded(self, rows: Rows) -> bool | None:
        said = _success_in(rows)
        return None if said is False and not self._marks_successes else said

    @cached_property
    def _marks_successes(self) -> bool:
        """Converters write the column whether or not they know: it is false throughout LeRobot's own Push-T."""
        for episode in self.episodes():
            with suppress(BrokenEpisodeError):
                if _success_in(self._rows(episode)):
                    return True
        return False

    def _false_claims(self, episode: str, rows: Rows) -> list[str]:
        layout, findings = self._survey()[0], []
        if (length := layout.meta.claim(int(episode), "length")) not in (None, len(rows)):
            findings.append(f"its length is not the declared one: {length:.0f} rows declared, {len(rows)} found")
        # Only the first episode carries this, or every append to such a dataset would have all of them read again.
        total, found = number(layout.meta.info.get("total_episodes")), len(layout.places)
        if episode == next(iter(layout.places)) and total not in (None, found):
            findings.append(f"info.json miscounts the episodes: {total:.0f} declared, {found} found")
        return findings


def _success_in(rows: Rows) -> bool | None:
    """A column may be true from the moment of success, at the last row only, or throughout."""
    for key in SUCCESS_COLUMNS:
        with suppress(BrokenEpisodeError):  # a column that nobody filled
            if (marks := rows.scalars(key)) is not None and (said := set(marks[~np.isnan(marks)].tolist())):
                return 1 in said if said <= {0, 1} else None
    return None


def _can_be_seconds(times: np.ndarray, fps: float | None) -> bool:
    """Tools that keep no time write zeros, frame numbers, or a date that float32 rounds to minutes."""
    step = np.median(np.diff(times)) if len(times) > 1 else np.nan
    return not (np.isnan(times).all() or step == 0 or (step >= 1 and fps and fps > 2))
