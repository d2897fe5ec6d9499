import json
import os
import subprocess
import sys

import numpy as np
import pytest
from helpers import new_workspace

from foresightil.errors import ForesightError
from foresightil.pipeline.recording import record_source
from foresightil.sim import simulator_spec
from foresightil.sim.rig.kinematics import Pose, joint_targets
from foresightil.sim.rig.scene import HALF_LID, HALF_OBJECT, POT_HEIGHT
from foresightil.sim.rig.simulator import Rig
from foresightil.spec import STATE

SPEC = simulator_spec("rig")
OBSERVE = "from foresightil.sim import simulator_class; simulator_class('rig')(0).observe()"


def demonstrate(seed, sloppy=False, meddle=lambda world: None):
    world, actions = Rig(seed), []
    act = world.demonstrator(np.random.default_rng(seed), sloppy)
    while not world.done:
        meddle(world)
        actions.append(act())
        world.step(actions[-1])
    return world, np.array(actions)


def hold(world, action, steps=30):
    for _ in range(steps):
        world.step(action)


def test_the_fingertips_go_to_the_pose_asked_for():
    world, pose = Rig(0), Pose(0.3, 0.1, 0.2, heading=0.4, tilt=0.3, lean=-0.2, opening=0.5)
    action = np.r_[joint_targets("left", pose), world.table.joints()[7:]]
    hold(world, action)
    assert world.table.tip("left") == pytest.approx(pose[:3], abs=1e-3)
    assert world.observe()[STATE] == pytest.approx(action, abs=1e-2)


def test_demonstrations_succeed_smoothly_and_rest_at_home_at_both_ends():
    runs = [demonstrate(seed) for seed in range(10)]
    assert sum(world.succeeded for world, _ in runs) >= 9
    assert 10 < np.median([world.steps for world, _ in runs]) / SPEC.fps < 14
    for world, actions in runs:
        assert np.ptp(np.r_[actions[:8], actions[-8:]], axis=0).max() < 1e-6
        assert world.table.joints() == pytest.approx(actions[0], abs=1e-2)
        assert abs(np.diff(np.delete(actions, [6, 13], axis=1), axis=0)).max() < 0.12


def test_sloppy_demonstrations_often_fail():
    assert sum(demonstrate(seed, sloppy=True)[0].succeeded for seed in range(16)) <= 12


def test_a_missed_grasp_is_tried_again():
    moved = []

    def move_the_cube_as_the_fingers_close(world):
        if world.table.joints()[6] < 0.9 and not moved:
            moved.append(world.table.position("cube") + np.array([0.06, 0, 0]))
            world.table.put("cube", moved[0])

    assert demonstrate(0, meddle=move_the_cube_as_the_fingers_close)[0].succeeded and moved


def test_an_episode_depends_only_on_its_seed_and_actions_and_ends_once_success_has_held():
    shown, actions = demonstrate(1)
    world, other, solved_at = Rig(1), Rig(2), []
    for action in actions:
        world.step(action)
        other.step(action)
        solved_at += [world.steps] * world.done
        if world.steps % 50 == 0:
            world.observe(), other.observe(), other.picture(200)
    assert solved_at[0] < len(actions) and world.figures() == {"score": 1, "success": 1}
    for key, value in SPEC.check(shown.observe()).items():
        np.testing.assert_array_equal(world.observe()[key], value)


@pytest.mark.parametrize(
    ("inside", "off_centre", "stages"), [(["cube", "can"], 0.015, 3), (["cube", "can"], 0.03, 2), (["can"], 0, 2)]
)
def test_success_needs_both_objects_in_the_pot_and_the_lid_seated(inside, off_centre, stages):
    world = Rig(0)
    pot = world.table.position("pot")
    assert world.figures() == {"score": 0, "success": 0}
    for thing, beside in zip(inside, (0.03, -0.03), strict=False):
        world.table.put(thing, pot + np.array([0, beside, HALF_OBJECT]))
    world.table.put("lid", pot + np.array([off_centre, 0, POT_HEIGHT + HALF_LID]))
    hold(world, world.table.joints())
    assert world.figures() == {"score": pytest.approx(stages / 3), "success": stages == 3}


def test_each_wrist_sees_its_own_object_and_the_top_sees_both_in_any_light():
    brightness = []
    for seed in range(10):
        seen = Rig(seed).observe()
        for camera, channel in (("left_wrist", 0), ("right_wrist", 2), ("top", 0), ("top", 2)):
            image = seen[f"observation.images.{camera}"].astype(int)
            assert (image[..., channel] > 2 * np.delete(image, channel, axis=-1).max(-1)).sum() > 20
        brightness.append(image.mean())
    assert np.ptp(brightness) > 20 and Rig(0).picture(256).shape == (256, 256, 3)


@pytest.mark.parametrize("action", [np.zeros(7), np.full(14, np.nan)])
def test_a_malformed_action_is_refused(action):
    with pytest.raises(ForesightError, match="14 finite joint targets"):
        Rig(0).step(action)


def test_a_recording_has_the_yam_layout_and_reads_back_as_the_rig(tmp_path):
    added = record_source(new_workspace(tmp_path / "workspace", "simulator=rig", "threads=1"), 2, "expert")
    assert added.record.kind == "YAM recorder" and added.record.scripted
    assert added.robot.unnamed == SPEC and [*added.robot.cameras] == [*SPEC.cameras]
    assert [episode.findings for episode in added.episodes] == [[], []]
    assert [*added.path.parent.iterdir()] == [added.path]
    first = min(added.path.iterdir())
    assert json.loads((first / "metadata.json").read_text())["scripted"]
    # The left arm takes the cube and the lid, and the right the can.
    for arm, grasps in (("left", 2), ("right", 1)):
        closed = np.load(first / f"action-{arm}-gripper.npy")[:, 0] < 0.5
        assert np.diff(closed).sum() == 2 * grasps


def test_nothing_is_printed_at_exit():
    done = subprocess.run([sys.executable, "-c", OBSERVE], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize("backend", ["off", "unheard-of"])
def test_without_opengl_the_error_names_the_remedy(backend):
    environment = os.environ | {"MUJOCO_GL": backend}
    done = subprocess.run([sys.executable, "-c", OBSERVE], env=environment, capture_output=True, text=True)
    assert "ForesightError: The simulator's cameras need OpenGL" in done.stderr and "libegl1" in done.stderr
