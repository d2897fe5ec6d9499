"""The plugin under LeRobot's own commands and functions."""

import json
import os
import subprocess
import sys
from pathlib import Path
from threading import Event

import lerobot_policy_foresightil  # noqa: F401  (registers the policy)
import numpy as np
import pytest
import torch
from helpers import SCRIPTS, new_workspace, reaching, run_in_process, write_zarr
from lerobot.configs import PreTrainedConfig

from foresightil import Controller
from foresightil.bundle.layout import BundleFiles, listed, write_files
from foresightil.errors import ObservationError, SettingsError
from foresightil.files import read_json
from foresightil.pipeline.intake import add_source
from foresightil.pipeline.publishing import publish
from foresightil.sim.pusht import PushT
from foresightil.sources.recorded.layout import STEPS
from foresightil.spec import IMAGE, STATE
from foresightil.workspace import Workspace

JOINTS = ["x.pos", "y.pos"]
CAMERA = json.dumps({"observation.images.top": IMAGE})


@pytest.fixture(scope="module")
def bundle(pusht):
    return pusht / "data/bundle"


@pytest.fixture(scope="module")
def named(bundle, tmp_path_factory):
    """The same models, as if the recordings had named their joints."""
    parts, folder = BundleFiles.open(bundle).read_all(), tmp_path_factory.mktemp("named")
    encoder = json.loads(parts["encoder/config.json"])
    encoder["spec"] |= {"state_names": JOINTS, "action_names": JOINTS}
    write_files(folder, listed(parts | {"encoder/config.json": json.dumps(encoder).encode()}))
    return folder


def command(name, folder, *arguments):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent), "HF_HOME": str(folder / "hf")}
    done = subprocess.run([SCRIPTS / name, *arguments], cwd=folder, env=environment, capture_output=True, text=True)
    assert not done.returncode, done.stdout + done.stderr


def load(path, *options, revision=None):
    from lerobot.policies import get_policy_class  # late: it takes seconds, and only one test process needs it

    config = PreTrainedConfig.from_pretrained(path, revision=revision, cli_overrides=list(options))
    return get_policy_class(config.type).from_pretrained(path, config=config)


def batch_of(*observations):
    from lerobot.envs import prepare_canonical_observation

    return prepare_canonical_observation({key: np.stack([o[key] for o in observations]) for key in observations[0]})


def in_process(bundle, start, seed, steps, mode=None, **options):
    """The Controller's actions in our simulator, and that simulator at the end."""
    controller, world, actions = Controller.from_pretrained(bundle, mode, **options), PushT(start), []
    controller.reset(seed)
    while len(actions) < steps and not world.done:
        actions.append(controller.select_action(world.observe()))
        world.step(actions[-1])
    return np.array(actions), world


def recordings(folder):
    return [[json.loads(line) for line in path.read_text().splitlines()] for path in sorted(folder.glob(f"*/{STEPS}"))]


@pytest.fixture
def set_up_rollout(tmp_path, monkeypatch):
    """All that lerobot-rollout does before its first tick."""
    import lerobot_robot_mock  # noqa: F401
    from lerobot.configs import parser
    from lerobot.rollout import RolloutConfig, build_rollout_context

    @parser.wrap()
    def build(config: RolloutConfig):
        return build_rollout_context(config, Event())

    def set_up(path, *options):
        robot = "--robot.type=mock_pusher", f"--robot.calibration_dir={tmp_path}", f"--rename_map={CAMERA}"
        robot += (f"--robot.log={tmp_path / 'actions.json'}",)
        monkeypatch.setattr(sys, "argv", ["test", f"--policy.path={path}", *robot, *options])
        return build()

    return set_up


def test_lerobot_eval_scores_each_episode_as_our_simulator_does(bundle, tmp_path):
    # Two batches of two. The seeds are of starts where the block covers part of the target, so no score is 0.
    seed, steps = 220, 30
    options = "--eval.n_episodes=4", "--eval.batch_size=2", "--eval.use_async_envs=false", f"--seed={seed}"
    policy = f"--policy.path={bundle}", "--policy.mode=plan", "--policy.candidates=4"
    limit = f"--env.episode_length={steps}"
    command("lerobot-eval", tmp_path, *policy, "--env.type=pusht", limit, *options, "--output_dir=out")
    episodes = read_json(tmp_path / "out/eval_info.json")["per_task"][0]["metrics"]["per_episode"]
    assert [episode["seed"] for episode in episodes] == list(range(seed, seed + 4))
    for episode in episodes:
        actions, world = in_process(bundle, episode["seed"], episode["seed"], steps, "plan", candidates=4)
        assert episode["max_reward"] == pytest.approx(world.figures()["score"], abs=1e-6)
        assert episode["success"] == world.succeeded
        again, rewards = PushT(episode["seed"]), []
        for action in actions:
            again.step(action)
            rewards.append(min(1, again.coverage / 0.95))
        assert episode["sum_reward"] == pytest.approx(sum(rewards), abs=1e-4)
    assert all(episode["max_reward"] for episode in episodes)


def test_in_lerobots_simulator_each_episode_of_each_batch_has_the_controllers_very_actions(bundle, monkeypatch):
    from lerobot.envs import make_env, make_env_config
    from lerobot.policies import make_pre_post_processors
    from lerobot.scripts.lerobot_eval import rollout

    # Start 1 succeeds at its first step, and the other episode of its batch goes on.
    monkeypatch.setattr("gym_pusht.envs.PushTEnv._get_coverage", lambda env: float(env.np_random_seed == 1))
    policy, simulator = load(bundle, "--seed=7", "--mode=gated"), make_env_config("pusht", episode_length=25)
    (envs,) = make_env(simulator, n_envs=2).values()
    processors = *simulator.get_env_processors(), *make_pre_post_processors(policy.config, bundle)
    batches = [rollout(envs[0], policy, *processors, seeds=seeds) for seeds in ([0, 1], [2, 3])]
    actions, done = (torch.cat([batch[key] for batch in batches]) for key in ("action", "done"))
    lengths = (done.int().argmax(1) + 1).tolist()
    assert lengths == [25, 1, 25, 25]
    for start, length in enumerate(lengths):
        assert np.array_equal(actions[start, :length], in_process(bundle, start, 7 + start, length, "gated")[0])


def test_lerobot_rollout_drives_a_robot_whose_joints_are_in_another_order(named, tmp_path):
    from lerobot_robot_mock import START

    robot = "--robot.type=mock_pusher", "--robot.discover_packages_path=lerobot_robot_mock", f"--rename_map={CAMERA}"
    policy = f"--policy.path={named}", "--policy.seed=5", "--policy.record=trials", "--task=anything"
    command(
        "lerobot-rollout", tmp_path, *robot, *policy, "--fps=10", "--duration=2", "--return_to_initial_position=false"
    )
    got = np.array(read_json(tmp_path / "actions.json"), np.float32)
    assert 5 <= len(got) <= 21
    assert np.array_equal(got, in_process(named, START, 5, len(got))[0])
    ((*steps, last),) = recordings(tmp_path / "trials")
    assert np.array_equal(np.concatenate([step["actions"] for step in steps]).astype(np.float32), got)
    assert last == {"closed": True}


def test_joints_without_names_are_taken_in_the_order_given(bundle, set_up_rollout):
    context = set_up_rollout(bundle, "--fps=10", "--policy.action_names=x.pos,y.pos")
    assert context.data.ordered_action_keys == JOINTS
    assert context.data.dataset_features[STATE]["names"] == ["belt.vel", "y.pos", "x.pos"]
    assert context.policy.preprocessor({STATE: torch.tensor([0, 2, 1])})[STATE].tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("has_names", "options", "message"),
    [
        (True, [], "Give --fps=10"),
        (False, ["--fps=10"], "without names.*--policy.action_names"),
        (True, ["--fps=10", "--policy.action_names=x,y"], r"named \['x', 'y'\].*\['y.pos', 'x.pos'\]"),
        (True, ["--fps=10", "--policy.state_names=x.pos,x.pos"], "--policy.state_names"),
        (True, ["--fps=10", "--policy.task=dance"], "no goal 'dance'"),
        (True, ["--fps=10", "--inference.type=rtc"], "each control step in turn.*--inference.type=sync"),
    ],
)
def test_a_rollout_that_would_go_wrong_is_refused_before_the_robot_connects(
    bundle, named, set_up_rollout, monkeypatch, has_names, options, message
):
    monkeypatch.setattr("lerobot_robot_mock.MockPusher.connect", lambda _: pytest.fail("it connected"))
    with pytest.raises(ValueError, match=message):
        set_up_rollout(named if has_names else bundle, *options)


def test_every_byte_of_an_image_comes_back_and_other_scales_are_refused(bundle, monkeypatch):
    policy, seen = load(bundle), []
    monkeypatch.setattr(Controller, "select_action", lambda _, observation: seen.append(observation) or np.zeros(2))
    image = np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8)
    batch = batch_of({IMAGE: image, STATE: np.zeros(2)})
    policy.select_action(batch)
    assert seen[0][IMAGE].dtype == np.uint8
    assert np.array_equal(seen[0][IMAGE], image)
    with pytest.raises(ObservationError, match="from 0 to 1"):
        policy.select_action(batch | {IMAGE: batch[IMAGE] * 255})
    with pytest.raises(ObservationError, match="--rename_map"):
        policy.select_action({STATE: batch[STATE], "observation.images.top": batch[IMAGE]})


def test_options_reach_the_controller_and_a_reset_finishes_the_recording(bundle, tmp_path):
    options = "--mode=plan", "--fraction=0.6", "--candidates=3", "--deadline=1e-9", f"--record={tmp_path}"
    policy, seen = load(bundle, *options), PushT(0).observe()
    policy.select_action(batch_of(seen))
    (episode,) = policy.episodes
    assert (episode.mode, episode.fraction, episode.decision.late) == ("plan", 0.6, True)
    policy.reset()
    ((_, last),) = recordings(tmp_path)
    assert last == {"closed": True}
    with pytest.raises(SettingsError, match="batch_size=1"):
        policy.select_action(batch_of(seen, seen))


@pytest.mark.usefixtures("pusht")  # keeps it in the process that has imported LeRobot's policies
def test_the_task_text_picks_each_environments_goal_and_a_new_one_starts_an_episode(tmp_path):
    workspace = new_workspace(tmp_path / "robot", "dataset.held_out=0.5")
    for task, target in {"north": (0, 0.9), "south": (0, -0.9)}.items():
        source = write_zarr(tmp_path / f"{task}.zarr", [reaching(n, target) for n in range(7)])
        add_source(workspace, source, {"fps": 10}, task=task)
    run_in_process(workspace)
    policy, seen = load(workspace.data / "bundle", "--seed=0"), {STATE: np.array([0.1, 0.1], np.float32)}

    def first_action(seed, task):
        policy.controller.reset(seed, task=task)
        return policy.controller.select_action(seen)

    batch = batch_of(seen, seen)
    with pytest.raises(SettingsError, match="north"):
        policy.select_action(batch | {"task": ["north", "west"]})
    actions = policy.select_action(batch | {"task": ["south", "north"]})
    assert np.array_equal(actions, [first_action(0, "south"), first_action(1, "north")])
    assert not np.array_equal(actions[0], first_action(0, "north"))
    assert np.array_equal(policy.select_action(batch | {"task": "north"})[0], first_action(2, "north"))


def test_a_hub_id_loads_with_or_without_a_version(hub, pusht_copy):
    publish(Workspace(pusht_copy), "someone/pusht")
    ours = BundleFiles.open(pusht_copy / "data/bundle").id
    assert load("someone/pusht", revision="v1").controller.bundle.id == ours
    assert load("someone/pusht").controller.bundle.id == ours


def test_importing_it_loads_no_model_and_training_is_refused_without_a_traceback():
    script = """
import sys
sys.argv[0] = "lerobot-train"
import lerobot.configs
before = set(sys.modules)
from lerobot_policy_foresightil import ForesightILConfig
print(*(name for name in set(sys.modules) - before if not name.startswith("lerobot_policy_foresightil")))
ForesightILConfig(device="cpu").get_optimizer_preset()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert set(done.stdout.split()) == {"foresightil", "foresightil.errors"}
    assert done.returncode == 1
    assert done.stderr.startswith("Error: LeRobot can run a ForesightIL bundle")
    assert "`foresightil run`" in done.stderr
