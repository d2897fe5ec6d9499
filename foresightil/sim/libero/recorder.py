"""Save scripted demonstrations as LIBERO's create_dataset.py saves those of people: one HDF5 file for each task."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from robosuite.utils.transform_utils import quat2axisangle

from foresightil.sim.libero.arm import ARM
from foresightil.sim.libero.demonstrator import SCRIPTS, script
from foresightil.sim.libero.scene import IDLE, PROBLEM, SIZE, settings
from foresightil.sim.libero.simulator import CAMERAS, LiberoGoal
from foresightil.sim.libero.suite import SUITE, definition, file_stem


class Demo(NamedTuple):
    task: str
    arrays: dict[str, np.ndarray]
    attributes: dict[str, Any]


def scripted_tasks(chosen: Sequence[str]) -> list[str]:
    for task in chosen:
        script(task)
    return list(dict.fromkeys(chosen or SCRIPTS))


def take_demo(world: LiberoGoal, act: Callable[[], np.ndarray]) -> Demo:
    """Row t holds the simulator's state, the action taken in it, and what was seen after that action.

    A reader pairs each picture with the next row's action, and so loses the first action and the last picture. An idle
    step before the episode and one more step after it keep its start and its goal.
    """
    rows, scene = defaultdict(list), world.scene

    def add_row(action: np.ndarray, step: Callable[[np.ndarray], object]) -> None:
        before, action = scene.env.sim.get_state().flatten(), action.astype(np.float64)
        step(action)
        (place, turn), fingers = scene.hand(), scene.fingers()
        row = {
            "actions": action,
            "states": before,
            "robot_states": np.r_[fingers, place, turn],
            "obs/ee_pos": place,
            "obs/ee_ori": (axis_angle := quat2axisangle(turn)),
            "obs/ee_states": np.r_[place, axis_angle],
            "obs/gripper_states": fingers,
            "obs/joint_states": scene.data.qpos[ARM].copy(),
        }
        for camera in CAMERAS.values():
            row[f"obs/{camera.removeprefix('robot0_')}_rgb"] = scene.cameras.render(camera, SIZE)
        for key, value in row.items():
            rows[key].append(value)

    add_row(IDLE, scene.step)
    while not world.done:
        add_row(act(), world.step)
    add_row(act(), scene.step)

    arrays = {key: np.stack(values) for key, values in rows.items()}
    arrays["dones"] = np.zeros(count := len(arrays["actions"]), np.uint8)
    arrays["dones"][-1] = 1
    arrays["rewards"] = arrays["dones"] * np.uint8(world.succeeded)
    attributes = {"num_samples": count, "model_file": scene.xml(), "init_state": arrays["states"][0]}
    return Demo(world.task, arrays, attributes | {"seed": world.seed, "success": world.succeeded})


def append_demo(folder: Path, demo: Demo, marks: dict[str, Any]) -> None:
    with h5py.File(folder / f"{file_stem(demo.task)}_demo.hdf5", "a") as file:
        if "data" not in file:
            file.create_group("data").attrs.update(_file_attributes(demo.task) | marks | {"total": 0})
        data = file["data"]
        group = data.create_group(f"demo_{len(data)}")
        group.update(demo.arrays)
        group.attrs.update(demo.attributes)
        data.attrs.update(num_demos=len(data), total=data.attrs["total"] + demo.attributes["num_samples"])


def _file_attributes(task: str) -> dict[str, str]:
    name, file = PROBLEM.title(), f"libero/libero/bddl_files/{SUITE}/{definition(task).name}"
    cameras = {"camera_names": list(CAMERAS.values()), "camera_heights": SIZE, "camera_widths": SIZE}
    arguments = {"type": 1, "env_name": name, "problem_name": PROBLEM, "bddl_file": file}
    return {
        "env_name": name,
        "problem_info": json.dumps({"problem_name": PROBLEM, "domain_name": "robosuite", "language_instruction": task}),
        "macros_image_convention": "opengl",
        "bddl_file_name": file,
        "bddl_file_content": definition(task).read_text(),
        "env_args": json.dumps(arguments | {"env_kwargs": settings() | cameras | {"bddl_file_name": file}}),
    }
