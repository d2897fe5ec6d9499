"""LIBERO Goal, held to the stock environment, and its recordings to what the simulator shows."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import REPOSITORY, foresightil, foresightil_json, new_workspace
from huggingface_hub import constants
from painted import read_source

if not find_spec("libero"):
    pytest.skip("the libero extra is not installed", allow_module_level=True)

from foresightil.errors import ForesightError, HubError, SettingsError
from foresightil.files import file_names
from foresightil.pipeline.recording import record_source
from foresightil.sim import require_fit
from foresightil.sim.interface import Start
from foresightil.sim.libero.demonstrator import SCRIPTS
from foresightil.sim.libero.loading import ASSETS, ASSETS_REPO, ASSETS_VARIABLE, find_assets
from foresightil.sim.libero.scene import IDLE, Scene, shared_scene
from foresightil.sim.libero.simulator import LiberoGoal
from foresightil.sim.libero.suite import TASKS, definition, stored_states
from foresightil.spec import STATE

MESHES = REPOSITORY.parent / "shared/data/libero-goal-assets"
PLATE, KNOB, CHEESE = "put the bowl on the plate", "turn on the stove", "put the cream cheese in the bowl"


@pytest.fixture(scope="module")
def meshes():
    if not MESHES.exists():
        pytest.skip(f"LIBERO's meshes are not in {MESHES}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(ASSETS_VARIABLE, str(MESHES))
        yield
    if shared_scene.cache_info().currsize:
        shared_scene().cameras.context.gl_ctx.make_current()  # robosuite frees from whichever context is current
        shared_scene().env.close()
        shared_scene.cache_clear()


@pytest.fixture(scope="module")
def recorded(meshes, tmp_path_factory):
    workspace = new_workspace(tmp_path_factory.mktemp("libero") / "recorded", "threads=1", recipe="libero-goal")
    return record_source(workspace, 2, "expert", [PLATE, CHEESE])


def demonstrated(start, sloppy=False, steps=LiberoGoal.max_steps):
    world, actions = LiberoGoal.begin(start), []
    act = world.demonstrator(np.random.default_rng(start.seed), sloppy)
    while not world.done and world.steps < steps:
        actions.append(act())
        world.step(actions[-1])
    return world, np.array(actions)


def physics(world):
    return world.scene.env.sim.get_state().flatten()


def stock_environment(task):
    from libero.libero.envs import OffScreenRenderEnv

    return OffScreenRenderEnv(bddl_file_name=str(definition(task)), use_camera_obs=False, hard_reset=False)


def test_the_tasks_are_the_benchmarks_and_share_one_scene():
    from libero.libero.benchmark import get_benchmark
    from libero.libero.envs.bddl_utils import robosuite_parse_problem

    assert tuple(task.language for task in get_benchmark("libero_goal")().tasks) == TASKS
    problems = [robosuite_parse_problem(str(definition(task))) for task in TASKS]
    for problem in problems:
        differing = {key for key, value in problem.items() if value != problems[0][key]}
        assert differing <= {"goal_state", "language_instruction", "obj_of_interest"}
    assert len({str(problem["goal_state"]) for problem in problems}) == 10


def test_an_episode_is_stock_liberos_as_lerobot_shows_it(meshes):
    from lerobot.sim.integrations.libero import canonical_observation

    start = Start(7, KNOB, stored=53)  # it passes over the mirror, and lights the stove
    actions = demonstrated(start)[1]
    world, stock = LiberoGoal.begin(start), stock_environment(KNOB)
    context = stock.sim._render_context_offscreen.gl_ctx
    stock.seed(start.seed)
    stock.reset()
    stock.set_init_state(stored_states(KNOB)[3])
    for _ in range(10):
        stock.step(IDLE)
    differing = 0
    for left, action in enumerate(actions, 1 - len(actions)):
        world.step(action)
        assert stock.step(action.tolist())[2] == world.succeeded == (not left)
        assert np.array_equal(physics(world), stock.get_sim_state())
        if left % 8 == 0:
            ours, sensed = world.observe(), stock.env._get_observations(force_update=True)
            context.make_current()
            cameras = {"image": "agentview", "wrist_image": "robot0_eye_in_hand"}
            pixels = {name: stock.sim.render(128, 128, camera_name=camera) for name, camera in cameras.items()}
            hand = {"pos": sensed["robot0_eef_pos"], "quat": sensed["robot0_eef_quat"]}
            robot = {"eef": hand, "gripper": {"qpos": sensed["robot0_gripper_qpos"]}}
            theirs = canonical_observation({"pixels": pixels, "robot_state": robot})
            assert ours.keys() == theirs.keys()
            assert ours[STATE] == pytest.approx(theirs[STATE], abs=1e-5)
            differing += sum((ours[key] != theirs[key]).any(-1).sum() for key in ours if key != STATE)
    stock.close()
    assert differing <= 3  # Mesa settles a sliver's facing by the batch that it comes in


@pytest.mark.parametrize("stored", [None, 4])
def test_an_episode_does_not_depend_on_those_before_it(meshes, stored):
    def episode():
        world, _ = demonstrated(Start(1, PLATE, stored), steps=12)
        return {**world.observe(), "physics": physics(world)}

    first = episode()
    assert demonstrated(Start(2, KNOB))[0].succeeded  # the stove is lit, the gripper shut, the furniture elsewhere
    np.random.seed(5)
    np.testing.assert_equal(episode(), first)
    assert np.random.random() == np.random.RandomState(5).random()


def test_only_stored_starts_are_the_benchmarks(meshes):
    def bowl(seed, stored):
        return LiberoGoal.begin(Start(seed, PLATE, stored)).scene.data.body("akita_black_bowl_1_main").xpos[:2].copy()

    benchmark = stored_states(PLATE)[:, 10:12]
    for seed, stored in ((0, 3), (1, 3), (0, 58)):
        assert bowl(seed, stored) == pytest.approx(benchmark[stored % 50], abs=1e-4)
    drawn = [bowl(seed, None) for seed in (2**59, 2**59 + 1)]
    assert all(
        np.linalg.norm(np.r_[benchmark, [one]] - other, axis=1).min() > 1e-4 for one, other in (drawn, drawn[::-1])
    )


def test_an_episode_that_lost_the_scene_says_so(meshes):
    first, _ = LiberoGoal(0), LiberoGoal(1)
    with pytest.raises(RuntimeError, match="Another LIBERO episode"):
        first.step(IDLE)


@pytest.mark.parametrize("task", SCRIPTS)
def test_a_script_does_its_task_in_varied_ways(meshes, task):
    world, actions = demonstrated(Start(0, task, stored=0))
    assert world.figures() == {"score": 1, "success": 1}
    assert 60 < len(actions) < 160
    assert abs(actions).max() <= 1
    assert set(actions[:, 6]) == {-1, 1}
    assert abs(demonstrated(Start(1, task, stored=0), steps=20)[1] - actions[:20]).max() > 0.05


def test_a_sloppy_script_sometimes_fails(meshes):
    assert not all(demonstrated(Start(seed, PLATE), sloppy=True, steps=150)[0].succeeded for seed in range(6))


def test_a_recording_has_liberos_layout(recorded):
    assert sorted(path.name for path in recorded.path.iterdir()) == [
        "put_the_bowl_on_the_plate_demo.hdf5",
        "put_the_cream_cheese_in_the_bowl_demo.hdf5",
    ]
    with h5py.File(recorded.path / "put_the_bowl_on_the_plate_demo.hdf5") as file:
        data, demo = file["data"], file["data/demo_0"]
        assert set(demo) == {"obs", "actions", "states", "robot_states", "rewards", "dones"}
        assert {key: array.shape[1:] for key, array in demo["obs"].items()} == {
            **dict.fromkeys(["agentview_rgb", "eye_in_hand_rgb"], (128, 128, 3)),
            **{"ee_pos": (3,), "ee_ori": (3,), "ee_states": (6,), "gripper_states": (2,), "joint_states": (7,)},
        }
        assert data.attrs["scripted"]
        assert (data.attrs["num_demos"], data.attrs["total"]) == (1, len(demo["actions"]))
        assert json.loads(data.attrs["env_args"])["env_kwargs"]["controller_configs"]["type"] == "OSC_POSE"
        # Each row's observation is the next row's state, and the table is in the first lines of a picture.
        assert np.array_equal(demo["obs/joint_states"][:-1], demo["states"][1:, 1:8])
        red = demo["obs/agentview_rgb"][0, ..., 0]
        assert red[:8].mean() > red[-8:].mean() + 30


def test_the_simulator_shows_what_the_reader_yields(recorded):
    require_fit("libero-goal", recorded.robot)
    path = recorded.path / "put_the_cream_cheese_in_the_bowl_demo.hdf5"
    with h5py.File(path) as file:
        seed, states = int(file["data/demo_0"].attrs["seed"]), file["data/demo_0/states"][1:]
    (episode,) = read_source(path, cameras=recorded.record.mapping.cameras).episodes
    world = LiberoGoal.begin(Start(seed, episode.task))
    world.scene.step(IDLE)
    for row, action in enumerate(episode.action):
        assert np.array_equal(physics(world), states[row])
        if row % 10 == 0 or world.done:
            pictures = {key: frames[row] for key, frames in episode.pictures.items()}
            np.testing.assert_equal(world.observe(), {**pictures, STATE: episode.state[row]})
        assert world.succeeded == (row == len(episode.action) - 1)
        world.step(action)


def test_a_fresh_workspace_adds_the_folder_with_no_options(recorded, tmp_path):
    foresightil(tmp_path, "init", "fresh", "--recipe", "libero-goal")
    foresightil(tmp_path / "fresh", "add", recorded.path)
    ids = {episode["id"] for episode in foresightil_json(tmp_path / "fresh", "episodes")}
    assert ids == {episode.id for episode in recorded.episodes}
    assert {episode.task for episode in recorded.episodes} == {PLATE, CHEESE}


def test_a_task_without_a_script_is_refused_before_anything_is_written(tmp_path):
    workspace = new_workspace(tmp_path / "a", recipe="libero-goal")
    with pytest.raises(SettingsError, match=f"No script.*Choose from: {PLATE}"):
        record_source(workspace, 1, "expert", [PLATE, TASKS[0]])
    assert not list((workspace.data / "raw").glob("*"))
    with pytest.raises(SettingsError, match="has no task 'dance'"):
        LiberoGoal.begin(Start(0, "dance"))


def test_loading_prints_nothing_and_leaves_the_home_folder_alone(tmp_path):
    command = [sys.executable, "-c", "import foresightil.sim.libero.simulator"]
    done = subprocess.run(command, env=os.environ | {"HOME": str(tmp_path)}, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert not (tmp_path / ".libero").exists()


def test_meshes_are_downloaded_once_and_their_lack_is_explained(tmp_path, monkeypatch, hub):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", tmp_path / "assets")
    monkeypatch.setenv(ASSETS_VARIABLE, str(tmp_path))
    with pytest.raises(ForesightError, match=f"{ASSETS_VARIABLE} names .* lacks LIBERO's scenes/"):
        find_assets()
    monkeypatch.delenv(ASSETS_VARIABLE)
    with pytest.raises(HubError, match=f"(?s)meshes could not be downloaded.*Or set {ASSETS_VARIABLE}"):
        find_assets()

    needed = {pattern.replace("*", "visual/part.msh"): b"cut" for pattern in ASSETS}
    hub.commit(ASSETS_REPO, needed | {"scenes/kitchen.xml": b""})
    folder, asked = find_assets(), len(hub.requests)
    assert file_names(folder) == sorted(needed, key=Path)
    assert (find_assets(), len(hub.requests)) == (folder, asked)
    monkeypatch.setattr("libero.libero._assets_path_cache", None)
    with pytest.raises(ForesightError, match="cannot be built from the meshes"):
        Scene()
