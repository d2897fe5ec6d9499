"""GELLO: a folder for each episode, and in it a pickle for each step, named by its time.

The recorder saves an observation with the command that it is about to send, so the rows are aligned as they are.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from foresightil.errors import BrokenEpisodeError
from foresightil.sources.gello.plain_pickle import load_fields
from foresightil.sources.pictures import as_bytes, require_size, white_level
from foresightil.sources.reader import Reader
from foresightil.sources.streams import Camera, Recording, Vector

STATE, ACTION, CAMERA = "joint_positions", "control", "_rgb"
MAX_WIDTH = 4096
# Colons do not survive every drive, and a whole second is written without a fraction.
_NAME = re.compile(r"(\d{4})-(\d\d)-(\d\d)[T _](\d\d)\D?(\d\d)\D?(\d\d)(?:[._-](\d{1,6}))?\.pkl", re.ASCII)


@dataclass(frozen=True)
class _Seen:
    """What is kept of a picture until it is needed."""

    shape: tuple[int, ...]
    brightest: float


class Gello(Reader):
    title = "GELLO"

    @staticmethod
    def recognises(path: Path) -> bool:
        steps, loaded = _steps(path), []
        for _, file in steps[:3]:
            with suppress(BrokenEpisodeError):
                if file.is_file() and not file.is_symlink():  # where a link may lead is not known here
                    loaded.append(load_fields(file))
        if loaded:
            return any(STATE in step or ACTION in step for step in loaded)
        # Nothing else writes several pickles a second, so this is an episode, and a broken one.
        return any((later - earlier).total_seconds() < 1 for (earlier, _), (later, _) in pairwise(steps))

    def files(self, episode: str) -> list[Path]:
        return [file for _, file in _steps(self.path)]

    def read(self, episode: str) -> Recording:
        times, files = zip(*_steps(self.path), strict=True)
        steps = [self._without_pictures(file) for file in files]
        vectors, cameras, absent = {}, {}, {}
        for key in sorted({key for step in steps for key in step}):
            column = [step.get(key) for step in steps]
            if key.endswith(CAMERA):
                try:
                    cameras[key] = self._camera(key, column, files)
                except BrokenEpisodeError as error:
                    absent[key] = str(error)
            elif width := next((len(values) for values in column if values is not None), 0):
                vectors[key] = Vector(width=width, read=partial(_stacked, key, column, width))
        # The recorder commands every joint, the gripper among them. If these differ, it was changed, so ask.
        is_stock = STATE in vectors and ACTION in vectors and vectors[STATE].width == vectors[ACTION].width
        return Recording(
            vectors=vectors,
            cameras=cameras,
            absent=absent,
            times=np.array([(time - times[0]).total_seconds() for time in times]),
            state=[STATE] if is_stock else None,
            action=[ACTION] if ACTION in vectors else None,
        )

    def _without_pictures(self, file: Path) -> dict[str, Any]:
        fields = load_fields(self.inside(file)).items()
        kept = {key: _seen if key.endswith(CAMERA) else _numbers for key, _ in fields if not key.endswith("_depth")}
        return {key: kept[key](value) for key, value in fields if key in kept}

    def _camera(self, key: str, column: list[Any], files: tuple[Path, ...]) -> Camera:
        if None in column:
            raise BrokenEpisodeError(f"{key} has no picture at step {column.index(None)}")
        if len(shape := column[0].shape) != 3 or shape[2] != 3:
            raise BrokenEpisodeError(f"{key} is {' x '.join(map(str, shape))}, not height x width x 3")
        white = white_level(max(seen.brightest for seen in column))
        return Camera(size=require_size(*shape[:2]), count=len(files), read=partial(self._pictures, key, files, white))

    def _pictures(self, key: str, files: tuple[Path, ...], white: int) -> Iterator[np.ndarray]:
        """The camera's driver has made them RGB, and turned them upright."""
        for file in files:
            yield as_bytes(load_fields(self.inside(file))[key], key, white)


def _steps(folder: Path) -> list[tuple[datetime, Path]]:
    steps = []
    for file in folder.iterdir():
        if match := _NAME.fullmatch(file.name):
            with suppress(ValueError):  # only like a date
                time = "{}-{}-{}T{}:{}:{}.{}".format(*match.groups("0"))
                steps.append((datetime.fromisoformat(time), file))
    return sorted(steps)


def _seen(value: object) -> _Seen | None:
    if not (isinstance(value, np.ndarray) and value.size and value.dtype.kind in "fiu"):
        return None
    return _Seen(value.shape, value.max() if value.dtype.kind == "f" else 255)


def _numbers(value: object) -> np.ndarray | None:
    if isinstance(value, list | tuple) and all(isinstance(each, int | float) for each in value):
        value = np.array(value)
    if not isinstance(value, np.ndarray | int | float):
        return None
    values = np.asarray(value)
    return values.ravel().astype(np.float64) if values.dtype.kind in "fiub" and values.size <= MAX_WIDTH else None


def _stacked(key: str, column: list[Any], width: int) -> np.ndarray:
    for step, values in enumerate(column):
        if values is None or len(values) != width:
            raise BrokenEpisodeError(
                f"{key} has {0 if values is None else len(values)} of {width} values at step {step}"
            )
    return np.stack(column)
