"""DROID's raw recordings, a folder each: `trajectory.h5`, and a frame for each row in `recordings/MP4/<serial>.mp4`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from foresightil.errors import BrokenEpisodeError
from foresightil.sources.clock import interval, same_rate
from foresightil.sources.hdf5.arrays import arrays, as_dict, flag, member, opened, seconds, streams, text, values
from foresightil.sources.pictures import VideoFile, as_rgb
from foresightil.sources.reader import Reader
from foresightil.sources.streams import Camera, Recording

TRAJECTORY, VIDEOS, METADATA = "trajectory.h5", "recordings/MP4", "metadata_*.json"
CONTROL_FPS = 15
STATE = ["observation/robot_state/joint_positions", "observation/robot_state/gripper_position"]
"""What openpi's DROID client sends. The cameras take their names from it too."""
CAMERAS = {"wrist": "wrist_image_left", "ext1": "exterior_image_1_left", "ext2": "exterior_image_2_left"}
OFFERED = (
    *STATE,
    "observation/robot_state/cartesian_position",
    "observation/robot_state/joint_velocities",
    *(f"action/{part}_{kind}" for part in ("joint", "cartesian", "gripper") for kind in ("position", "velocity")),
)
CLOCKS = ("observation/timestamp/control/step_start", "observation/timestamp/robot_state/read_start")
SKIPPED, ENABLED = "observation/timestamp/skip_action", "observation/controller_info/movement_enabled"
WRIST_TYPE = 0
BOTH_EYES = 3.5
"""A ZED's two views, side by side, are at least this many times as wide as high."""


class Droid(Reader):
    title = "DROID raw"

    @staticmethod
    def recognises(path: Path) -> bool:
        trajectory = path / TRAJECTORY
        if (path / "recordings").is_dir() or trajectory.is_symlink() or not trajectory.is_file():
            return path.is_dir()  # `read` checks where it leads
        with opened(trajectory) as file:
            return member(file, "observation/robot_state") is not None

    def files(self, episode: str) -> list[Path]:
        return [self.path / TRAJECTORY, *self.path.glob(METADATA), *self.path.glob("recordings/*/*")]

    def details(self, episode: str) -> str | None:
        """The recorder sorts episodes into `success/<date>/` and `failure/<date>/`, and people move them later."""
        return next((folder.name for folder in self.path.parents[:2] if folder.name in ("success", "failure")), None)

    def read(self, episode: str) -> Recording:
        metadata = next((as_dict(self.inside(path).read_bytes()) for path in sorted(self.path.glob(METADATA))), {})
        with opened(trajectory := self.inside(self.path / TRAJECTORY)) as file:
            vectors = streams(trajectory, arrays(file, *OFFERED, *_plain_action(file))).vectors
            if not (actions := [key for key in vectors if key.startswith("action")]):
                raise BrokenEpisodeError("it has no actions")
            times = next((seconds(clock) for clock in arrays(file, *CLOCKS).values()), None)
            in_control = _in_control(file, len(vectors[actions[0]].read()))
            serials, said = self._serials(file, metadata), metadata | dict(file.attrs)
        cameras, absent = {}, {}
        for name, serial in serials.items():
            try:
                cameras[name] = self._camera(serial)
            except BrokenEpisodeError as error:
                absent[name] = str(error)
        return Recording(
            # A "velocity" here is a share of the largest change that one step may make.
            vectors={key: replace(each, per_step=key.endswith("_velocity")) for key, each in vectors.items()},
            cameras=cameras,
            absent=absent,
            times=times,
            # The recorder's loop runs a little slow, by another amount in each episode.
            fps=CONTROL_FPS if times is not None and same_rate(1 / interval(times), CONTROL_FPS) else None,
            usual_fps=CONTROL_FPS,
            state=STATE if vectors.keys() >= set(STATE) else None,
            task=text(said.get("current_task")) or None,
            operator=in_control,
            succeeded=_succeeded(self.details(episode), said),
        )

    def _serials(self, file: h5py.File, metadata: dict[str, Any]) -> dict[str, str]:
        """Each camera's serial number, under a name that is the same in every lab."""
        serials = {name: text(metadata.get(f"{key}_cam_serial")) for key, name in CAMERAS.items()}
        if not all(serials.values()):
            # DROID numbers the exterior cameras in the order of their serials.
            types = {key.rpartition("/")[2]: each for key, each in arrays(file, "observation/camera_type").items()}
            wrists = [serial for serial, each in types.items() if WRIST_TYPE in values(each).ravel()[:1]]
            exteriors = [serial for serial in types if serial not in wrists]
            typed = {f"exterior_image_{number}_left": serial for number, serial in enumerate(exteriors, 1)}
            typed |= {CAMERAS["wrist"]: wrists[0]} if len(wrists) == 1 else {serial: serial for serial in wrists}
            serials = typed or {name: serial for name, serial in serials.items() if serial}
        recorded = {path.stem for path in self.path.glob("recordings/*/*") if path.suffix in (".mp4", ".svo", ".svo2")}
        unnamed = sorted(recorded - {*serials.values(), "fused"})
        return serials | {stem: stem for stem in unnamed if "stereo" not in stem and not stem.startswith(".")}

    def _camera(self, serial: str) -> Camera:
        video = self.inside(self.path / VIDEOS / f"{serial}.mp4")
        if not video.exists() and any(path.stem == serial for path in self.path.glob("recordings/SVO/*")):
            raise BrokenEpisodeError(f"camera {serial} is there only as an SVO file; export it to {VIDEOS} first")
        camera = VideoFile(video).camera()  # its own times are the sensor's 60 fps, not the rows'
        height, width = camera.size

        def left_eye() -> Iterator[np.ndarray]:
            return (as_rgb(picture)[:, : width // 2] for picture in camera.read())

        return replace(camera, size=(height, width // 2), read=left_eye) if width >= BOTH_EYES * height else camera


def _succeeded(folder: str | None, said: dict[str, Any]) -> bool | None:
    if folder == "failure" or flag(said.get("failure")):
        return False
    return folder == "success" or flag(said.get("success"))


def _plain_action(file: h5py.File) -> list[str]:
    """Some versions of the recorder keep only the command that was sent."""
    return ["action"] * isinstance(member(file, "action"), h5py.Dataset)


def _in_control(file: h5py.File, rows: int) -> np.ndarray | None:
    """While the operator lets go of the controller, rows go on and the arm is told nothing. That is not to imitate."""
    flags = arrays(file, SKIPPED, ENABLED)
    if SKIPPED not in flags and ENABLED not in flags:
        return None
    in_control = (values(flags[SKIPPED]) == 0 if SKIPPED in flags else values(flags[ENABLED]) != 0).ravel()
    if len(in_control) != rows:
        raise BrokenEpisodeError(f"it is cut off: it has {rows} actions for {len(in_control)} steps")
    return None if in_control.all() else in_control
