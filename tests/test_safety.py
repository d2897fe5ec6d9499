"""Whatever a half-trained policy asks for, the robot gets only what the demonstrations did."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import new_workspace, run_in_process, write_zarr
from hypothesis import given
from hypothesis import strategies as st

from foresightil import Controller
from foresightil.bundle.parts import Curve
from foresightil.control.holding import HeldFraction
from foresightil.errors import ObservationError
from foresightil.models.limits import MARGIN, ActionLimits
from foresightil.models.rotations import Rotations
from foresightil.pipeline.intake import add_source
from foresightil.spec import STATE

JOINTS, ROLL, TURN, GRIPPER, PARKED = slice(2), 2, slice(3, 7), 7, 8


def wrapped(angle):
    return (angle + math.pi) % (2 * math.pi) - math.pi


def demonstration(seed):
    """Two joints, a roll about pi, a quaternion written with w above 0, a gripper and a joint that never moves."""
    rng, time = np.random.default_rng(seed), np.linspace(0, 1, 41)[:, None]
    joints = rng.uniform(0.5, 1.5, 2) + time * rng.uniform(-0.4, 0.4, 2)
    roll = wrapped(math.pi + rng.uniform(0.1, 0.3) * (2 * time - 1))
    turn = np.hstack([0.2 * time - 0.1, 1 + 0 * time, 0.3 * time, rng.uniform(-0.2, 0.2) * time])
    turn *= np.where(turn[:, :1] < 0, -1, 1) / np.linalg.norm(turn, axis=1, keepdims=True)
    path = np.hstack([joints, roll, turn, time > 0.5, 0.3 + 0 * time]).astype("f4")
    return {"state": path[:-1], "action": path[1:]}


SHOWN = np.stack([demonstration(seed)["action"] for seed in range(12)])
LOW, HIGH = SHOWN[..., JOINTS].min((0, 1)), SHOWN[..., JOINTS].max((0, 1))
STEP = abs(np.diff(SHOWN[..., JOINTS], axis=1)).max((0, 1)) + 1e-6
START = demonstration(0)["state"][0]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    root = tmp_path_factory.mktemp("arm")
    workspace = new_workspace(root, "dataset.held_out=0", "threads=1")
    add_source(workspace, write_zarr(root / "a.zarr", [demonstration(seed) for seed in range(12)]), {"fps": 10})
    run_in_process(workspace)
    return Controller.from_pretrained(workspace.data / "bundle").bundle


def at(*joints):
    return {STATE: np.r_[joints, START[2:]]}


poses = st.tuples(*(st.floats(low - 0.1, high + 0.1) for low, high in zip(LOW.tolist(), HIGH.tolist(), strict=True)))


@given(st.lists(poses, min_size=1, max_size=4), st.sampled_from(["policy", "plan"]), st.integers(1, 16))
def test_no_step_is_bigger_than_the_demonstrations_took(bundle, measured, mode, steps):
    controller = Controller(bundle, mode, steps=steps, check_wiring=False)
    controller.reset(seed=0)
    decisions = [controller.decide(at(*pose)) for pose in measured]
    executed = np.concatenate([decision.actions for decision in decisions] + [decisions[-1].chunk[steps:]])
    joints = np.vstack([measured[0], executed[:, JOINTS]])
    assert (abs(np.diff(joints, axis=0)) <= STEP).all()
    assert (joints >= np.minimum(LOW, measured[0]) - 1e-6).all() and (
        joints <= np.maximum(HIGH, measured[0]) + 1e-6
    ).all()
    assert set(executed[:, GRIPPER]) <= {0, 1} and (executed[:, PARKED] == START[PARKED]).all()


def test_a_leap_of_the_state_is_followed_slowly_and_a_reset_starts_from_the_pose(bundle):
    controller = Controller(bundle)
    controller.decide(at(*LOW))
    decision = controller.decide(at(*HIGH))
    assert decision.limited and (decision.actions[:, JOINTS] < LOW + 17 * STEP).all()
    controller.reset()
    assert (abs(controller.select_action(at(*HIGH))[JOINTS] - HIGH) <= STEP).all()


def test_deciding_in_the_middle_of_a_chunk_goes_on_from_the_last_action_that_was_handed_out(bundle):
    controller = Controller(bundle)
    controller.decide(at(*LOW))
    last = controller.select_action(at(*HIGH))
    assert (abs(controller.decide(at(*HIGH)).actions[0] - last)[JOINTS] <= STEP).all()


def limits_of(state, actions, frames=50):
    limits = ActionLimits(state.shape[1], actions.shape[1])
    limits.fit(
        torch.tensor(state).float(), torch.tensor(actions).float(), torch.arange(len(state)) % frames < frames - 1
    )
    return limits


def test_velocities_start_from_rest_wherever_the_robot_is():
    speeds = np.concatenate([np.sin(np.linspace(0, math.pi, 50))[:, None] * [side, 0.5] for side in (1, -1, 0.5)])
    limits = limits_of(np.c_[speeds.cumsum(0), np.random.default_rng(0).normal(0, 1e-4, 150)], speeds)
    state = torch.tensor([[40.0, -9, 0.01]])
    first = limits.slowed(torch.ones(4, 2) / 2, limits.pose(state)[0], first=True)[0]
    assert not limits.out_of_reach(state).any() and torch.allclose(first, limits.step, atol=1e-3)


def test_a_move_that_corrects_a_tilt_is_not_its_target():
    rng, (tilt, moves) = np.random.default_rng(0), np.zeros((2, 301))
    for step in range(300):
        moves[step] = tilt[step] + rng.normal(0, 0.02)
        tilt[step + 1] = tilt[step] - moves[step] / 2 + 0.05 * np.sin(step / 9)
    reach = np.sin(np.arange(301) / 20)
    limits = limits_of(np.c_[np.zeros(301), np.ones(301), tilt, reach][:-1], np.c_[moves[:-1], reach[1:]], frames=300)
    assert limits.targets.tolist() == [False, True]


def test_an_idle_arm_that_sags_and_trembles_is_held_where_it_is():
    rng, reach = np.random.default_rng(0), np.tile(np.linspace(0, 1, 50), 3)[:, None]
    actions = np.hstack([reach, np.full((150, 2), 0.3)])
    limits = limits_of(actions + np.array([0, 0.02, 0.02]) + rng.normal(0, 3e-4, (150, 3)), actions)
    near, far = torch.tensor([[0, 0.35, 0.32], [0, 0.8, 0.32]])
    assert limits.out_of_reach(torch.stack([near, far])).any(1).tolist() == [False, True]
    held = limits.slowed(torch.tensor(actions[:9]).float(), limits.pose(near), first=True)
    assert torch.allclose(held[:, 1], torch.tensor(0.33), atol=2e-3)


def test_an_angle_that_almost_wrapped_and_a_quaternion_that_never_flipped_may_do_so_live():
    shown = torch.tensor(np.c_[np.linspace(3.05, 3.135, 20), demonstration(0)["state"][:20, TURN]]).float()
    rotations = Rotations(5)
    rotations.fit(shown, torch.arange(20) < 19)
    live = torch.cat([torch.tensor([-3.14]), -shown[-1, 1:]])
    assert torch.equal(rotations.continuous(shown), shown)
    assert torch.allclose(rotations.continuous(live), shown[-1], atol=0.01)


def test_a_start_beyond_the_margin_is_refused_and_one_within_it_is_led_in(bundle):
    controller, span = Controller(bundle), HIGH - LOW
    with pytest.raises(ObservationError, match=r"without a jump: value 0 is"):
        controller.decide(at(HIGH[0] + 1.5 * MARGIN * span[0], 1))
    first = controller.decide(at(start := HIGH[0] + 0.9 * MARGIN * span[0], 1)).actions[:, 0]
    assert np.allclose(np.diff(np.r_[start, first]), -STEP[0], atol=1e-5)


def test_degrees_are_refused_at_any_step(bundle):
    controller = Controller(bundle, check_wiring=False)
    for _ in range(3):
        with pytest.raises(ObservationError, match="degrees where training had radians"):
            controller.select_action(at(*np.degrees(START[JOINTS])))
        controller.select_action({STATE: START})


def test_a_rotation_means_the_same_however_it_is_written(bundle):
    controller, other = Controller(bundle, "plan"), START.copy()
    other[ROLL], other[TURN] = START[ROLL] - 2 * math.pi, -START[TURN]
    chunks = []
    for state in (START, other):
        controller.reset(seed=0)
        chunks.append(np.concatenate([controller.decide({STATE: state}).actions for _ in range(4)]))
    assert np.allclose(*chunks, atol=1e-4)
    roll, turn = chunks[0][:, ROLL], chunks[0][:, TURN]
    assert (
        (abs(roll) <= math.pi).all() and (abs(roll) > math.pi - 0.31).all() and abs(wrapped(np.diff(roll))).max() < 0.02
    )
    assert np.allclose(np.linalg.norm(turn, axis=1), 1, atol=0.01) and (abs(turn[:, 1]) > 0.9).all()


@pytest.mark.parametrize("mode", ["plan", "gated"])
def test_past_its_deadline_it_gives_the_policys_proposal_and_says_so(bundle, mode):
    def first(mode, **options):
        controller = Controller(bundle, mode, **options)
        controller.reset(seed=3)
        return controller.decide({STATE: START})

    alone, late, in_time = first("policy"), first(mode, deadline=0), first(mode, deadline=10)
    assert (late.late, late.planned, late.values) == (True, False, None) and np.array_equal(late.actions, alone.actions)
    assert (in_time.late, in_time.planned, alone.late) == (False, True, False)
    assert np.array_equal(in_time.actions, first(mode).actions)


def test_the_held_fraction_survives_a_shift_that_throws_the_threshold_off(bundle):
    lowered = bundle.calibration.model_copy(update={"thresholds": [each / 3 for each in bundle.calibration.thresholds]})
    bundle, states = (
        replace(bundle, calibration=lowered),
        np.concatenate([demonstration(n)["state"] for n in range(13)]),
    )
    shares = {}
    for hold in (False, True):
        controller, planned = Controller(bundle, "gated", fraction=0.3, hold_fraction=hold), []
        for number, state in enumerate(states[:500]):
            if number % 40 == 0:  # a client that connects again for each episode
                controller = controller.fork()
                controller.reset(seed=number)
            planned.append(controller.decide({STATE: state}).planned)
        shares[hold] = np.mean(planned)
    assert abs(shares[True] - 0.3) <= 0.02 < 0.1 < abs(shares[False] - 0.3)


@given(st.floats(0.1, 0.95), st.lists(st.integers(-8, 8), min_size=4, max_size=4), st.sampled_from([0, 0.3, 2]))
def test_any_500_decisions_are_within_two_points_and_the_highest_scores_plan(fraction, shifts, spread):
    held = HeldFraction(fraction, Curve(thresholds=np.geomspace(3, 0.3, 101).tolist()))
    scores = np.exp(np.repeat(shifts, 300) + np.random.default_rng(0).normal(0, spread, 1200))
    planned = []
    for score in scores:
        planned.append(score >= held.threshold)
        held.count(score, planned[-1])
    assert abs(np.convolve(planned, np.ones(500) / 500, "valid") - fraction).max() <= 0.02
    if spread:
        last, settled = np.array(planned[-100:]), np.log(scores[-100:])
        assert last.all() or settled[last].mean() > settled[~last].mean() + spread / 2
