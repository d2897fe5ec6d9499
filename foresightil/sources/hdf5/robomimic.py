"""robomimic's HDF5 layout, which LIBERO and Isaac Lab share: `data/demo_N/{obs,actions}`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from foresightil.errors import BrokenEpisodeError
from foresightil.sources.hdf5.arrays import arrays, as_dict, flag, member, opened, positive, streams, text, values
from foresightil.sources.pictures import as_rgb
from foresightil.sources.reader import Reader, natural
from foresightil.sources.streams import Camera, Recording, Vector

ACTIONS = "actions"
OTHER_ACTIONS = ("actions_abs", "processed_actions", "action_dict")
USUAL_FPS = 20
"""robosuite's, and so LIBERO's."""
LIBERO_CAMERAS = ("obs/agentview_rgb", "obs/eye_in_hand_rgb")
LIBERO_STATE = ["obs/ee_states", "obs/gripper_states"]
"""The hand's position and axis-angle, and two fingers: the 8 values that openpi's and LeRobot's clients send."""
CLEARLY_CLOSER = 4
# What only a simulator knows, and Isaac Lab's copy of the last action.
_NOT_THE_ROBOT = re.compile(r"object|cube|actions?$")
_LIBERO_FILE = re.compile(r"(?:[A-Z_]+SCENE\d+_)?(?P<task>[a-z]+(?:_[a-z0-9]+){2,})_demo")


class Robomimic(Reader):
    title = "robomimic, LIBERO or Isaac Lab HDF5"

    @staticmethod
    def recognises(path: Path) -> bool:
        if not path.is_file():
            return False
        with opened(path) as file:
            data = member(file, "data")
            if not isinstance(data, h5py.Group):
                return False
            if "env_args" in data.attrs or any(name.startswith("demo") for name in data):
                return True
            return any(member(data, f"{name}/{ACTIONS}") is not None for name in data)

    def episodes(self) -> list[str]:
        with opened(self.inside(self.path)) as file:
            data = member(file, "data")
            return sorted((name for name in data if _is_demo(data, name)), key=natural)

    def files(self, episode: str) -> list[Path]:
        # Nothing short of its content shows that a demo was not edited in place.
        return [self.path]

    def read(self, episode: str) -> Recording:
        with opened(self.inside(self.path)) as file:
            data, demo = member(file, "data"), member(file, f"data/{episode}")
            observed = _observed(data, demo)
            found = streams(self.path, observed | arrays(demo, ACTIONS, *OTHER_ACTIONS))
            if not (actions := [key for key in found.vectors if key.partition("/")[0] == ACTIONS]):
                raise BrokenEpisodeError("it has no actions")
            arguments = as_dict(data.attrs.get("env_args"))
            settings = as_dict(arguments.get("env_kwargs")) or as_dict(data.attrs.get("env_info"))
            is_libero = _is_libero(data, observed)
            deltas = _delta_settings(settings.get("controller_configs"))
            per_step = any(deltas) if deltas else is_libero or "-Rel-" in text(arguments.get("env_name"))
            for key in found.vectors:
                if (per_step and key in actions) or key.startswith("action_dict/rel_"):
                    found.vectors[key] = replace(found.vectors[key], per_step=True)
            sensed = [key for key in found.vectors if key in observed]
            recording = Recording(
                vectors=found.vectors,
                cameras=found.cameras,
                absent=found.absent,
                fps=_rate(data, arguments, settings),
                usual_fps=USUAL_FPS if is_libero or "robots" in settings else None,
                state=None if len(sensed) > 1 else [key for key in sensed if not _NOT_THE_ROBOT.search(key)],
                action=actions if len(actions) == 1 else None,
                task=_task(data, demo, arguments),
                succeeded=flag(demo.attrs.get("success")),
            )
            return self._as_libero(recording, data, demo) if is_libero else recording

    def _as_libero(self, recording: Recording, data: h5py.Group, demo: h5py.Group) -> Recording:
        late = _observes_after_acting(data, demo)
        bottom_up = text(data.attrs.get("macros_image_convention")) != "opencv"
        seen, done = (slice(-1), slice(1, None)) if late else (slice(None), slice(None))
        # The benchmark takes a task's words from this name. Its definitions word some otherwise, and the regenerated
        # files keep no text.
        named = _LIBERO_FILE.fullmatch(self.path.stem)
        return replace(
            recording,
            vectors={
                key: _rows(each, seen if key.startswith("obs") else done) for key, each in recording.vectors.items()
            },
            cameras={key: _turned(each, bottom_up, each.count - late) for key, each in recording.cameras.items()},
            state=LIBERO_STATE if recording.vectors.keys() >= set(LIBERO_STATE) else recording.state,
            task=named["task"].replace("_", " ") if named else recording.task,
        )


def _is_demo(data: h5py.Group, name: str) -> bool:
    return name.startswith("demo_") or member(data, f"{name}/{ACTIONS}") is not None


def _observed(data: h5py.Group, demo: h5py.Group) -> dict[str, h5py.Dataset]:
    if observed := arrays(demo, "obs"):
        return observed
    if not isinstance(member(demo, "states"), h5py.Dataset):
        raise BrokenEpisodeError("it has no observations")
    script = "robomimic's dataset_states_to_obs.py"
    if "problem_info" in data.attrs:
        script = "LIBERO's create_dataset.py"
    elif "env_args" not in data.attrs:
        script = "robomimic's convert_robosuite.py and then its dataset_states_to_obs.py"
    raise BrokenEpisodeError(f"it holds only simulator states; observations must be extracted first, with {script}")


def _rate(data: h5py.Group, arguments: dict[str, Any], settings: dict[str, Any]) -> float | None:
    simulation = as_dict(arguments.get("sim_args"))
    tick, ticks = positive(simulation.get("dt")), positive(simulation.get("decimation"))
    if tick and ticks:
        return round(1 / (tick * ticks), 2)
    return positive(settings.get("control_freq")) or positive(data.attrs.get("fps"))


def _delta_settings(controller: object) -> list[bool]:
    """For each controller that says so, whether it takes changes. robosuite 1.5 nests one for each body part."""
    if isinstance(controller, list):
        return [each for part in controller for each in _delta_settings(part)]
    if not isinstance(controller, dict):
        return []
    if "input_type" in controller:
        return [controller["input_type"] == "delta"]
    if "control_delta" in controller:
        return [bool(controller["control_delta"])]
    return _delta_settings(list(controller.values()))


def _task(data: h5py.Group, demo: h5py.Group, arguments: dict[str, Any]) -> str | None:
    said = (
        as_dict(demo.attrs.get("ep_meta")).get("lang"),
        as_dict(data.attrs.get("problem_info")).get("language_instruction"),
        arguments.get("lang"),
        arguments.get("prompt"),
    )
    for words in said:
        if task := text(" ".join(map(text, words)) if isinstance(words, list) else words).strip('"'):
            return task
    return None


def _is_libero(data: h5py.Group, observed: dict[str, h5py.Dataset]) -> bool:
    if "macros_image_convention" in data.attrs:
        return True
    has_camera = any(key in observed for key in LIBERO_CAMERAS)
    has_state = all(key in observed for key in LIBERO_STATE)
    return (has_camera or has_state) if "problem_info" in data.attrs else (has_camera and has_state)


def _observes_after_acting(data: h5py.Group, demo: h5py.Group) -> bool:
    """LIBERO's own files do, and OpenVLA's regeneration, which has no attributes, does not.

    Other regenerations copy the attributes, so the joints are asked first: row t of `states` is the simulator before
    action t, starting with its time and the arm's joints.
    """
    found = [member(demo, key) for key in ("obs/joint_states", "states")]
    if all(isinstance(array, h5py.Dataset) and array.ndim == 2 for array in found):
        joints, states = map(values, found)
        before = states[:, 1 : 1 + joints.shape[1]]
        if before.shape == joints.shape and len(joints) > 2:
            same, following = (np.median(abs(joints[:-1] - rows).sum(1)) for rows in (before[:-1], before[1:]))
            if max(same, following) > CLEARLY_CLOSER * min(same, following):
                return bool(following < same)
    return any(key in data.attrs for key in ("macros_image_convention", "problem_info", "env_args"))


def _rows(vector: Vector, rows: slice) -> Vector:
    return replace(vector, read=lambda: vector.read()[rows])


def _turned(camera: Camera, bottom_up: bool, count: int) -> Camera:
    """Half a turn from what MuJoCo renders. That also mirrors it, but it is what LIBERO's usual clients send."""

    def read() -> Iterator[np.ndarray]:
        for _, picture in zip(range(count), camera.read(), strict=False):
            yield as_rgb(picture)[:: -1 if bottom_up else 1].take(columns, axis=1)

    columns = np.arange(camera.size[1])[::-1]  # taking is faster than copying a reversed view
    return replace(camera, count=count, read=read)
