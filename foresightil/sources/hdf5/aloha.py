"""ALOHA's and ACT's HDF5, an episode to a file: `observations/{qpos,images/<camera>}` and `action`."""

import re
from pathlib import Path

import h5py
import numpy as np

from foresightil.errors import BrokenEpisodeError
from foresightil.sources.hdf5.arrays import arrays, flag, member, opened, positive, seconds, streams, text, values
from foresightil.sources.reader import Reader
from foresightil.sources.streams import Recording, Vector

STATE, IMAGES, BASE = "observations/qpos", "observations/images", "base_action"
USUAL_FPS = 50
ARM_JOINTS = 6
# ALOHA's own recorder writes none of these; those derived from it do.
RATE_KEYS = ("fps", "frame_rate", "control_freq", "control_frequency", "frequency", "hz")
TASK_KEYS = ("language_instruction", "instruction", "language_raw", "prompt", "task_description", "task")
_CLOCK = re.compile(r"(observations/)?time(s|_?stamps?)?(_[mun]?s)?")


class Aloha(Reader):
    title = "ALOHA HDF5"

    @staticmethod
    def recognises(path: Path) -> bool:
        if not path.is_file():
            return False
        with opened(path) as file:
            return any(member(file, key) is not None for key in (STATE, IMAGES))

    def files(self, episode: str) -> list[Path]:
        return [self.path]

    def read(self, episode: str) -> Recording:
        with opened(self.inside(self.path)) as file:
            everything = arrays(file, *file)
            clocks = [key for key in everything if _CLOCK.fullmatch(key)]
            not_streams = {*clocks, *RATE_KEYS, *TASK_KEYS, "compress_len"}
            found = streams(self.path, {key: array for key, array in everything.items() if key not in not_streams})
            if not any("action" in key for key in found.vectors.keys() - {BASE}):
                raise BrokenEpisodeError("it has no action")
            action = [key for key in ("action", "actions") if key in found.vectors][:1]
            if action and STATE in found.vectors:
                _require_written_end(found.vectors[STATE], found.vectors[action[0]])
            times = seconds(everything[clocks[0]]) if clocks else None
            return Recording(
                vectors=found.vectors,
                cameras=found.cameras,
                absent=found.absent,
                times=times,
                fps=_rate(file, everything),
                usual_fps=USUAL_FPS,
                state=[STATE] if STATE in found.vectors else None,
                # Mobile ALOHA drives while it reaches, and its own trainer joins the two in this order.
                action=action + [BASE] * (BASE in found.vectors) if action else None,
                task=next(filter(None, (text(_said(file, everything, key)) for key in TASK_KEYS)), None),
                succeeded=flag(file.attrs.get("success")),
                findings=[f"{key} is not used: it does not tick like a clock" for key in clocks[:1] if times is None],
            )


def _said(file: h5py.File, everything: dict[str, h5py.Dataset], key: str) -> object:
    return values(everything[key]) if key in everything else file.attrs.get(key)


def _rate(file: h5py.File, everything: dict[str, h5py.Dataset]) -> float | None:
    step = positive(file.attrs.get("dt"))
    rates = (positive(_said(file, everything, key)) for key in RATE_KEYS)
    return next(filter(None, rates), round(1 / step, 2) if step and step < 1 else None)


def _require_written_end(state: Vector, action: Vector) -> None:
    """An array without chunks does not show how much of it was written, but no arm ends with every value exactly 0."""
    if state.width >= ARM_JOINTS:
        written = [vector.read().any(axis=1) for vector in (state, action)]
        if all(rows.any() and not rows[-1] for rows in written):
            last = np.flatnonzero(written[0])[-1]
            raise BrokenEpisodeError(f"it is cut off: its state and action are all zeros from frame {last + 1}")
