"""The YAM vendor's recorder: a folder for each episode, with a row of every array and video for each control step.

Its stations also write an MCAP file for each arm, in which every stream keeps its own clock.
"""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from foresightil.errors import BrokenEpisodeError
from foresightil.sources.listed import DISCARDED
from foresightil.sources.pictures import VideoFile
from foresightil.sources.reader import Reader
from foresightil.sources.streams import Camera, Recording, Vector
from foresightil.sources.yam.layout import ARMS, RECORDED, STREAMED, layout

FLAG, METADATA, JOINTS, VIDEOS = "write_complete.flag", "metadata.json", "[!.]*-joint_pos.npy", "[!.]*-images-*.mp4"
USUAL_FPS = 30
PAUSE = 2.5
"""A wait of this many usual intervals is more than a camera and the control loop falling out of step."""


class Yam(Reader):
    title = "YAM recorder"

    @staticmethod
    def recognises(path: Path) -> bool:
        has_own_files = any(path.glob(JOINTS)) or any(path.glob(VIDEOS))
        return has_own_files and not any(path.glob(f"*/{JOINTS}"))

    def files(self, episode: str) -> list[Path]:
        return list(self.path.iterdir())

    def read(self, episode: str) -> Recording:
        if not (self.path / FLAG).exists():
            raise BrokenEpisodeError(f"it is cut off: the recorder never wrote {FLAG}")
        if (self.path / "discarded.flag").exists():
            raise BrokenEpisodeError(DISCARDED)
        streams = [path for arm in ARMS if (path := self.path / f"{arm}.mcap").exists()]
        return self._streams(streams) if streams and not any(self.path.glob(JOINTS)) else self._rows()

    def _rows(self) -> Recording:
        metadata = self._metadata()
        found = [path.name.removesuffix("-joint_pos.npy") for path in self.path.glob(JOINTS)]
        arms = sorted(metadata.get("arm_names") or found)
        needed = [pattern.format(arm) for arm in arms for pattern in RECORDED]
        vectors = {key: self._vector(key) for key in needed}
        for key in sorted({path.stem for path in self.path.glob("[!.]*.npy")} - vectors.keys()):
            with suppress(BrokenEpisodeError):  # what other people's versions add may be anything
                vectors |= {} if "timestamp" in key else {key: self._vector(key)}
        if not (roles := layout(vectors, RECORDED, arms)):
            raise BrokenEpisodeError("it has no joint positions")
        declared = [(each["role"], key) for each in metadata.get("cameras") or [] for key in each["image_keys"]]
        cameras, absent = self._cameras(declared, lambda _: None)
        rows, frames = len(self._array(needed[0])), metadata.get("num_frames")
        return Recording(
            vectors=vectors,
            cameras=cameras,
            absent=absent,
            times=self._row_times({role for role, _ in declared}, rows),
            fps=float(metadata.get("control_hz") or 0) or None,
            usual_fps=USUAL_FPS,
            state=roles[0],
            action=roles[1],
            task=str(metadata.get("task_name") or ""),
            findings=[f"{METADATA} says {frames} frames, and there are {rows}"] * (frames not in (None, 0, rows)),
        )

    def _streams(self, paths: list[Path]) -> Recording:
        # Imported late: the usual folder needs none of the bag libraries.
        from foresightil.sources.ros.topics import Bag
        from foresightil.sources.ros.vectors import bag_vectors

        bag = Bag([self.inside(path) for path in paths])
        vectors = bag_vectors(bag)
        state, action = layout(vectors, STREAMED) or (None, None)
        # Beside these files, the cameras' times are in seconds.
        cameras, absent = self._cameras([], lambda role: self._array(f"{role}-timestamp").ravel() - bag.start / 1e9)
        task = str(self._metadata().get("task_name") or "") if (self.path / METADATA).exists() else bag.task
        return Recording(
            vectors=vectors,
            cameras=cameras,
            absent=absent,
            state=state,
            action=action,
            task=task,
            findings=bag.findings,
        )

    def _metadata(self) -> dict[str, Any]:
        if not self.inside(path := self.path / METADATA).is_file():
            raise BrokenEpisodeError(f"its {METADATA} is missing")
        with suppress(ValueError):
            if isinstance(metadata := json.loads(path.read_bytes()), dict):
                return metadata
        raise BrokenEpisodeError(f"its {METADATA} is cut off or damaged")

    def _array(self, key: str) -> np.ndarray:
        if not self.inside(path := self.path / f"{key}.npy").is_file():
            raise BrokenEpisodeError(f"{path.name} is missing")
        with suppress(ValueError, EOFError):
            # Mapped, so that a header cannot claim more than the file holds.
            array = np.load(path, mmap_mode="r", allow_pickle=False)
            if isinstance(array, np.ndarray) and array.ndim and array.dtype.kind in "fiub":
                return array
        raise BrokenEpisodeError(f"{path.name} is cut off, or is not an array of numbers")

    def _vector(self, key: str) -> Vector:
        width = math.prod(self._array(key).shape[1:])
        return Vector(width=width, read=partial(self._values, key, width))

    def _values(self, key: str, width: int) -> np.ndarray:
        return np.array(self._array(key)).reshape(-1, width)

    def _cameras(
        self, declared: list[tuple[str, str]], times: Callable[[str], np.ndarray | None]
    ) -> tuple[dict[str, Camera], dict[str, str]]:
        present = [(role, key) for path in self.path.glob(VIDEOS) for role, _, key in [path.stem.partition("-images-")]]
        cameras, absent = {}, {}
        for role, key in sorted({*declared, *present}):
            name = role if key == "rgb" else f"{role}_{key}"  # a stereo camera has a video for each eye
            try:
                if key != "depth":
                    video = VideoFile(self.inside(self.path / f"{role}-images-{key}.mp4"))
                    cameras[name] = video.camera(times=times(role))
            except BrokenEpisodeError as error:
                absent[name] = str(error)
        return cameras, absent

    def _row_times(self, roles: set[str], rows: int) -> np.ndarray | None:
        keys = [key for role in sorted(roles) if (self.path / f"{(key := f'{role}-timestamp')}.npy").exists()]
        clocks = [np.array(self._array(key), np.float64).ravel() / 1000 for key in keys]
        for key, clock in zip(keys, clocks, strict=True):
            if len(clock) != rows:
                raise BrokenEpisodeError(f"{key}.npy has {len(clock)} times for {rows} rows")
            if not (np.diff(clock) >= 0).all():
                return clock  # which is then refused, with the place
        return _steadied(np.max(clocks, axis=0)) if clocks else None


def _steadied(captured: np.ndarray) -> np.ndarray | None:
    """The control loop's clock, from when each row's newest picture was taken.

    The loop is steady and takes whichever picture is there, so these times repeat and skip where no row does. They
    show its real rate, and where it paused.
    """
    steps = np.diff(captured)
    if not len(moved := np.flatnonzero(steps > 0)):
        return None
    # After a camera has stalled, its clock leaps although the loop went on.
    paused = (steps > PAUSE * np.median(steps[moved])) & (np.append(1, steps[:-1]) > 0)
    counted = ~paused & (np.arange(len(steps)) <= moved[-1])
    return np.append(0, np.where(paused, steps, steps[counted].mean()).cumsum())
