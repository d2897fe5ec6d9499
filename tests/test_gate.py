"""Following a plan, and the signals that decide when to make the next."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import reached
from test_learning import POLICY, trainer, trajectories  # noqa: F401

from foresightil import Controller
from foresightil.bundle.parts import Lookahead
from foresightil.control.decider import Decider
from foresightil.models.encoder import Encoder, EncoderConfig
from foresightil.pipeline.driver import run_pipeline
from foresightil.settings import BenefitSettings, PlannerSettings, ValueSettings, WorldModelSettings
from foresightil.spec import IMAGE, STATE, RobotSpec
from foresightil.training.benefit import train_benefit
from foresightil.training.loop import Trainer
from foresightil.training.policy import train_policy
from foresightil.training.splits import splits
from foresightil.training.value import train_value
from foresightil.training.world_model import train_world_model

# ruff: noqa: F811


def corridor(seed):
    """Along x to the goal: surely before the middle, and after it dithering, so that only there a search can help."""
    rng, places, moves = np.random.default_rng(seed), [np.array([-1.0, 0])], []
    while places[-1][0] < 1:
        move = np.array([1.0 if places[-1][0] < 0 else rng.choice([-1.0, 2.0]), 0])
        for _ in range(2):
            moves.append(move)
            places.append(places[-1] + 0.04 * move)
    return {"state": np.array(places[:-1]), "action": np.array(moves)}


@pytest.fixture(scope="module")
def parts():
    torch.manual_seed(0)
    data = trajectories([*map(corridor, range(50))])
    (split,), own = splits(data.episodes), Trainer("policy", data.device)
    policy, _ = train_policy(own, data, POLICY, False)
    world_model = train_world_model(own, data, split, WorldModelSettings(steps=200, width=32))
    value = train_value(own, data, split, ValueSettings(steps=200, width=32, discount=0.95), False)
    spec = RobotSpec(fps=10, cameras={}, state_size=2, action_size=2)
    encoder = Encoder(EncoderConfig(spec=spec, layout=data.layout, backbone=None, keypoints=1, width=4))
    planner = PlannerSettings(candidates=16, horizon=3, pessimism=0.0)
    return data, split, Decider(encoder, policy, Lookahead(world_model, value), "plan", planner)


def at(x, data):
    return torch.tensor([[[x, 0.0]]], device=data.device)


def test_the_benefit_head_finds_where_a_search_helps(parts, trainer):
    data, split, decider = parts
    head, metrics = train_benefit(trainer, data, decider, False, split, BenefitSettings(searches=1000))
    assert metrics["held_out_rank_correlation"] > 0.5
    scoring = replace(decider, mode="policy", lookahead=replace(decider.lookahead, benefit=head))

    def mean_score(x):
        sessions = [scoring.start(seed) for seed in range(50)]
        for place in (x - 0.08, x):
            scores = scoring.choose(at(place, data).expand(50, -1, -1), sessions).scores
        return np.mean(scores)

    assert mean_score(0.4) > 2 * mean_score(-0.7)


@pytest.mark.parametrize("follow", [True, False])
def test_after_a_search_the_policy_goes_on_with_the_winner_until_it_runs_out(parts, follow):
    data, _, decider = parts
    planning = replace(decider, planner=decider.planner.model_copy(update={"follow": follow, "candidates": 64}))
    direct, sessions = replace(planning, mode="policy", signal="random"), [planning.start(seed) for seed in range(40)]
    latents, forward = at(0.3, data).expand(40, -1, -1), []
    for each in (planning, direct, direct, direct):
        choice = each.choose(latents, sessions)
        latents = decider.lookahead.world_model(choice.context, choice.chunks).latent
        forward.append(float((choice.chunks[:, 0, 0] > 0.5).float().mean()))
    assert forward[0] > 0.9 and forward[3] < 0.8
    assert (min(forward[1:3]) > 0.9) == follow


def test_a_gate_that_accumulates_plans_where_one_that_does_not_never_would(parts):
    data, _, decider = parts

    def choices(**changes):
        gated = replace(decider, **{"mode": "gated", "signal": "random", "threshold": 2.0} | changes)
        session = gated.start(0)
        return [gated.choose(at(0.3, data), [session]) for _ in range(40)][1:]

    assert not any(choice.ranks for choice in choices())
    for mode in ("gated", "policy"):
        total, reached_at = 0, []
        for choice in choices(accumulate=True, mode=mode):
            total += choice.signals[0]
            assert choice.scores[0] == pytest.approx(total)
            assert bool(choice.ranks) == (total >= 2 and mode == "gated")
            reached_at.append(total >= 2)
            total *= total < 2
        assert 6 < sum(reached_at) < 12


def test_persistent_noise_keeps_its_spread_and_is_shared_along_a_candidate(parts):
    decider = replace(parts[2], planner=PlannerSettings(horizon=2, persistence=0.6, temperature=0.5))
    noise = decider._candidates([np.random.default_rng(0)], 4000)[0, :, :, 0]
    assert noise.std() == pytest.approx(0.5, abs=0.02)
    assert noise.T.corrcoef()[0, 1] == pytest.approx(0.6, abs=0.04)


def test_the_signal_is_a_setting_that_retrains_nothing(reacher_copy):
    def scores():
        controller, (episode,) = Controller.from_pretrained(reacher_copy.data / "bundle", "gated"), reached([77])
        controller.reset(0)
        seen = [{IMAGE: episode["img"][frame], STATE: episode["state"][frame]} for frame in (0, 8, 13)]
        return controller.bundle.calibration.signal, [controller.decide(each).score for each in seen]

    signal, by_benefit = scores()
    assert (signal, by_benefit[0]) == ("benefit", None) and min(by_benefit[1:]) > 0
    assert run_pipeline(reacher_copy, "bundle", ["gate.signal=error"]).ran == ["calibrate", "bundle"]
    assert scores()[0] == "error" and scores()[1] != by_benefit
    run_pipeline(reacher_copy, "bundle", ["gate.signal=random", "gate.fraction=0.6"])
    calibration = Controller.from_pretrained(reacher_copy.data / "bundle").bundle.calibration
    assert calibration.threshold(0.99) < 0.1 < calibration.threshold(0.6)
