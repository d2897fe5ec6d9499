"""A process's one LIBERO environment. The ten tasks differ only in their test of success, so they share it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any
from xml.etree import ElementTree

import libero.libero
import mujoco
import numpy as np
from libero.libero.envs import TASK_MAPPING
from libero.libero.envs.bddl_utils import robosuite_parse_problem
from robosuite import load_controller_config
from robosuite.utils.binding_utils import MjSim
from robosuite.utils.errors import RandomizationError
from robosuite.utils.transform_utils import convert_quat

from foresightil.errors import ForesightError
from foresightil.sim import simulator_spec
from foresightil.sim.libero.arm import ARM, drive
from foresightil.sim.libero.cameras import Cameras
from foresightil.sim.libero.loading import ASSETS_VARIABLE, find_assets
from foresightil.sim.libero.suite import TASKS, definition, stored_states

SPEC = simulator_spec("libero-goal")
SIZE = max(next(iter(SPEC.cameras.values())))
PROBLEM = "libero_tabletop_manipulation"
IDLE, IDLE_STEPS = np.array([0, 0, 0, 0, 0, 0, -1.0]), 10
JOINT_SPREAD = 0.02
"""Radians: robosuite's noise on the arm's first pose, which the stored starts have."""


def settings() -> dict[str, Any]:
    return {
        "robots": ["Panda"],
        "controller_configs": load_controller_config(default_controller="OSC_POSE"),
        "control_freq": round(SPEC.fps),
        "ignore_done": True,
    }


class _Env(TASK_MAPPING[PROBLEM]):
    def _assert_problem_name(self) -> None:
        """LIBERO wants the class to bear its problem's name."""

    def _initialize_sim(self) -> None:
        spec = mujoco.MjSpec.from_string(self.model.get_xml())
        # robosuite asks for 1.2 GB to work in, and each reset writes to all of it. A step uses about 1 MB.
        spec.njmax, spec.nconmax, spec.memory = -1, -1, 64 * 2**20
        spec.visual.global_.offwidth = spec.visual.global_.offheight = SIZE  # each frame clears all of it
        self.sim = MjSim(spec.compile())
        mujoco.mj_clearCache(mujoco.mj_getCache())  # a second copy of the textures
        self.sim.forward()
        self.initialize_time(self.control_freq)


class Scene:
    def __init__(self) -> None:
        libero.libero._assets_path_cache = assets = str(find_assets())
        unused = dict.fromkeys(("use_camera_obs", "has_offscreen_renderer", "hard_reset"), False)
        try:
            with _seeded(0):
                self.env = _Env(str(definition(TASKS[0])), **settings(), **unused, initialization_noise=None)
        except (ValueError, OSError, ElementTree.ParseError) as error:
            raise ForesightError(
                f"LIBERO's scene cannot be built from the meshes in {assets}: {error}\n"
                f"Remove that folder to have them downloaded again, or set {ASSETS_VARIABLE} to a whole copy."
            ) from None
        self.model, self.data, self.robot = self.env.sim.model._model, self.env.sim.data._data, self.env.robots[0]
        self.cameras = Cameras(self.env.sim)
        self.user: object = None
        """The episode that it shows."""

    def reset(self, task: str, seed: int, stored: int | None) -> None:
        """As the benchmark does. A stored state has no place for the furniture, which `seed` moves by up to 1 cm."""
        env = self.env
        env.parsed_problem = robosuite_parse_problem(str(definition(task)))
        self.robot.gripper.current_action = np.zeros(1)  # robosuite keeps the last episode's
        with _seeded(seed):
            while True:
                with suppress(RandomizationError):
                    env.reset()
                    break
        if stored is None:
            self.data.qpos[ARM] += np.random.default_rng(seed).normal(0, JOINT_SPREAD, 7)
        else:
            states = stored_states(task)
            env.sim.set_state_from_flattened(states[stored % len(states)])
        for _ in range(IDLE_STEPS):
            self.step(IDLE)

    def step(self, action: np.ndarray) -> bool:
        """Whether the task is then done."""
        drive(self.env, action)
        self.env._post_process()  # lights the stove
        return bool(self.env._check_success())

    def hand(self) -> tuple[np.ndarray, np.ndarray]:
        """Its position, and its quaternion with the real part last."""
        turn = self.data.body(self.robot.robot_model.eef_name).xquat
        return self.data.site_xpos[self.robot.eef_site_id].copy(), convert_quat(turn, to="xyzw")

    def fingers(self) -> np.ndarray:
        return self.data.qpos[self.robot._ref_gripper_joint_pos_indexes]

    def xml(self) -> str:
        """The model, with the furniture where this episode has it."""
        root = ElementTree.fromstring(self.env.model.get_xml())
        for fixture in self.env.fixtures:
            body, (element,) = self.model.body(fixture.root_body), root.findall(f".//body[@name='{fixture.root_body}']")
            element.attrib |= {key: " ".join(map(str, getattr(body, key))) for key in ("pos", "quat")}
        return ElementTree.tostring(root, encoding="unicode")


@cache
def shared_scene() -> Scene:
    return Scene()


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """LIBERO places things with numpy's global generator."""
    before = np.random.get_state()
    np.random.seed(seed % 2**32)
    try:
        yield
    finally:
        np.random.set_state(before)
