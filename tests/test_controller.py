import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from foresightil import Controller
from foresightil.errors import BundleError, ObservationError, SettingsError
from foresightil.evaluation.closed_loop import run_episodes
from foresightil.sim.interface import Start
from foresightil.sim.pusht import PushT

IMAGE, STATE = "observation.image", "observation.state"


@pytest.fixture
def bundle(pusht):
    return pusht / "data/bundle"


def drive(controller, seed=5, steps=120):
    world, actions, decisions = PushT(seed), [], []
    controller.reset(seed=seed)
    for _ in range(steps):
        actions.append(controller.select_action(world.observe()))
        world.step(actions[-1])
        if not decisions or controller.decision is not decisions[-1]:
            decisions.append(controller.decision)
    return np.array(actions), decisions


def test_the_gate_plans_at_one_or_above_and_while_the_context_fills(bundle):
    controller = Controller.from_pretrained(bundle, mode="gated", fraction=0.5)
    later = []
    for seed in range(4):
        first, *rest = drive(controller, seed)[1]
        assert first.planned and first.gate is None
        later += rest
    assert all(decision.planned == (decision.gate >= 1) == (decision.values is not None) for decision in later)
    assert {decision.planned for decision in later} == {True, False}


@pytest.mark.parametrize(
    ("options", "planned"),
    [
        ({"mode": "policy"}, 0),
        ({"mode": "plan"}, 30),
        ({"mode": "gated", "fraction": 0}, 1),
        ({"mode": "gated", "fraction": 1}, 30),
    ],
)
def test_modes_and_fraction_are_chosen_at_load_time(bundle, options, planned):
    _, decisions = drive(Controller.from_pretrained(bundle, **options))
    assert (len(decisions), sum(decision.planned for decision in decisions)) == (30, planned)


def test_without_a_mode_the_bundle_uses_its_own(bundle):
    assert (
        Controller.from_pretrained(bundle).mode == json.loads((bundle / "calibration.json").read_text())["default_mode"]
    )


def test_planning_over_one_candidate_is_the_policy(bundle):
    alone, _ = drive(Controller.from_pretrained(bundle, mode="policy"), steps=24)
    planned, decisions = drive(Controller.from_pretrained(bundle, mode="plan", candidates=1, horizon=1), steps=24)
    assert np.allclose(alone, planned, atol=0.01)
    assert decisions[0].values.shape == (1,)


def test_select_action_decide_and_a_batch_of_simulators_agree(bundle):
    controller = Controller.from_pretrained(bundle, mode="plan")
    stepwise, _ = drive(controller, steps=16)
    world, chunks = PushT(5), []
    controller.reset(seed=5)
    for _ in range(4):
        chunks.append(controller.decide(world.observe()).actions)
        for action in chunks[-1]:
            world.step(action)
    assert np.array_equal(np.concatenate(chunks), stepwise)
    assert np.allclose(
        run_episodes(controller.decider, "pusht", [Start(4), Start(5)])[1].actions[:16], stepwise, atol=0.5
    )


def test_a_goal_image_changes_the_values(bundle):
    controller, values = Controller.from_pretrained(bundle, mode="plan"), []
    for goal in (None, PushT(9).observe()):
        controller.reset(seed=0, goal=goal)
        values.append(controller.decide(PushT(0).observe()).values)
    assert not np.allclose(*values)


def test_lists_doubles_and_reversed_views_are_taken_as_they_are(bundle):
    controller, clean, actions = Controller.from_pretrained(bundle), PushT(0).observe(), []
    bgr = clean[IMAGE][..., ::-1].copy()
    for observation in (clean, {IMAGE: bgr[..., ::-1], STATE: clean[STATE].tolist(), "other": 1}):
        controller.reset(seed=0)
        actions.append(controller.select_action(observation))
    assert np.array_equal(*actions)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({IMAGE: np.zeros((3, 96, 96), np.uint8)}, r"\(3, 96, 96\).*\(96, 96, 3\)"),
        ({IMAGE: np.zeros((96, 96, 3))}, "uint8"),
        ({STATE: np.zeros(5)}, r"\(5,\).*\(2,\)"),
        ({STATE: [1, np.nan]}, "NaN"),
        ({STATE: "here"}, "array of numbers"),
        ({IMAGE: None}, "observation.image"),
    ],
)
def test_a_wrong_observation_is_refused_and_changes_nothing(bundle, change, message):
    controller, good = Controller.from_pretrained(bundle, mode="gated"), PushT(0).observe()
    controller.reset(seed=0)
    expected = [controller.select_action(good) for _ in range(10)]
    controller.reset(seed=0)
    for action in expected:
        with pytest.raises(ObservationError, match=message):
            controller.select_action({key: value for key, value in (good | change).items() if value is not None})
        assert np.array_equal(controller.select_action(good), action)


@pytest.mark.parametrize("option", [{"mode": "fast"}, {"fraction": 30}, {"candidates": 0}, {"device": "tpu"}])
def test_a_wrong_option_is_named(bundle, option):
    with pytest.raises(SettingsError, match=next(iter(option))):
        Controller.from_pretrained(bundle, **option)


def test_every_missing_or_altered_file_is_named(bundle, tmp_path):
    copy = shutil.copytree(bundle, tmp_path / "bundle")
    for file in [path for path in copy.rglob("*") if path.is_file()]:
        name, content = file.relative_to(copy).as_posix(), file.read_bytes()
        for damage in (lambda path: path.write_bytes(path.read_bytes()[:-9]), lambda path: path.unlink()):
            damage(file)
            with pytest.raises(BundleError, match=name):
                Controller.from_pretrained(copy)
        file.write_bytes(content)
    (copy / "config.json").write_text('{"format": 2}')
    with pytest.raises(BundleError, match="Upgrade"):
        Controller.from_pretrained(copy)


def test_deciding_imports_little_beyond_torch(bundle):
    script = """
import sys, numpy
from foresightil import Controller
controller = Controller.from_pretrained(sys.argv[1])
controller.decide({key: numpy.zeros(shape, "uint8") for key, shape in controller.spec.shapes.items()})
print(*sys.modules)
"""
    loaded = subprocess.run([sys.executable, "-c", script, bundle], capture_output=True, text=True, check=True).stdout
    assert not {"dvc", "lerobot", "gym_pusht", "timm", "zarr", "huggingface_hub", "torch._dynamo"} & set(loaded.split())
