"""What the report concludes from hand-made results, and the actions that it probes with."""

import numpy as np
import pytest
import torch

from foresightil.bundle.parts import Calibration
from foresightil.evaluation.statistics import auroc, roc_curve
from foresightil.models.limits import ActionLimits
from foresightil.report.answer import answer
from foresightil.report.comparison import Arm, Comparison
from foresightil.report.probes import variants
from foresightil.settings import PlannerSettings

DEFAULT = Calibration(
    thresholds=[1, 0], fraction=0.3, planner=PlannerSettings(), simulator=None, default_mode="gated", reason=""
)


def arm(fraction, **figures):
    mode = {0: "policy", 1: "plan"}.get(fraction, "gated")
    return Arm(mode=mode, fraction=fraction, planned=fraction, seconds=None, figures=figures)


def simulated(scores, starts=100, successes=()):
    """Each p's mean score is as given, with noise that leaves a difference of 0.01 to chance and not one of 0.1."""
    rng, arms = np.random.default_rng(0), []
    for fraction, score in scores.items():
        noise = rng.normal(0, 0.1, starts)
        success = np.arange(starts) < dict(successes).get(fraction, 0)
        arms.append(arm(fraction, score=(score + noise - noise.mean()).tolist(), success=success.tolist()))
    return Comparison("", "", arms, paired=True)


def tried(successes):
    arms = [arm(fraction, success=[number < count for number in range(20)]) for fraction, count in successes.items()]
    return Comparison("", "", arms, paired=False, options={"candidates": 4})


@pytest.mark.parametrize(
    ("comparisons", "effect", "fraction"),
    [
        ([], "unmeasured", 0.3),
        ([tried({0.3: 20, 1: 0})], "unmeasured", 0.3),
        ([simulated({0: 0.6, 0.3: 0.8, 1: 0.81})], "helps", 0.3),
        ([simulated({0: 0.6, 0.3: 0.7, 1: 0.8})], "helps", 1),
        ([simulated({0: 0.6, 0.1: 0.7, 0.3: 0.79, 0.6: 0.8, 1: 0.8})], "helps", 0.3),
        ([simulated({0: 0.6, 0.3: 0.8, 1: 0.81}, successes={0.3: 50, 1: 80})], "helps", 1),
        ([simulated({0: 0.6, 0.3: 0.8, 1: 0.4})], "helps", 0.3),
        ([simulated({0: 0.6, 0.3: 0.6, 1: 0.4})], "harms", 0),
        ([simulated({0: 0.6, 0.3: 0.61, 1: 0.61})], "unclear", 0.3),
        ([simulated({0: 0.6, 1: 0.8}, successes={0: 50})], "unclear", 0.3),
        ([simulated({0: 0.1, 0.3: 0.9, 1: 0.9}, starts=5)], "unclear", 0.3),
        ([tried({0: 12, 0.3: 16})], "unclear", 0.3),
        ([tried({0: 18, 1: 4}), simulated({0: 0.6, 1: 0.8})], "harms", 0),
        ([tried({0: 12, 1: 13}), simulated({0: 0.6, 1: 0.8})], "helps", 1),
    ],
)
def test_it_advises_the_cheapest_p_that_was_measured_to_be_as_good_as_any(comparisons, effect, fraction):
    found = answer(comparisons, DEFAULT)
    assert (found.effect, found.fraction) == (effect, fraction)


def test_its_advice_repeats_the_options_that_the_trials_ran_with():
    assert answer([tried({0: 4, 0.5: 18})], DEFAULT).options == {"mode": "gated", "fraction": 0.5, "candidates": 4}


def test_the_area_under_the_drawn_roc_is_the_stated_one():
    rng = np.random.default_rng(0)
    scores = rng.integers(5, size=200)
    marked = scores + rng.normal(size=200) > 3
    others, hits = roc_curve(scores, marked)
    assert np.trapezoid(hits, others) == pytest.approx(auroc(scores, marked))


@pytest.mark.parametrize("targets", [True, False])
def test_probes_hold_shift_square_to_the_motion_and_move_only_the_gripper(targets):
    limits = ActionLimits(4, 4)
    limits.low[:], limits.high[:], limits.step[:], limits.targets[:] = -9, 9, 20, targets
    along = torch.linspace(0, 1, 6) if targets else torch.ones(6)
    actions = along[:, None] * torch.tensor([3.0, 0, 4, 5])
    probes = variants(actions, limits, torch.ones(4), ["x", "y", "z", "left_gripper"])
    assert (probes["first action held"] == actions[0]).all()
    assert torch.allclose(probes["shifted to one side"] - actions, torch.tensor([0.8, 0, -0.6, 0]), atol=1e-6)
    assert torch.allclose(probes["shifted to one side"] + probes["shifted to the other"], 2 * actions, atol=1e-6)
    zeroed = [each[-1].tolist() for title, each in probes.items() if title.startswith("zero")]
    assert zeroed == ([] if targets else [[0, 0, 0, 5]])
    for end, value in {"lowest": -9, "highest": 9}.items():
        probe = probes[f"gripper at its {end}"]
        assert probe[:, :3].equal(actions[:, :3]) and (probe[:, 3] == value).all()
    assert not any("gripper" in title for title in variants(actions, limits, torch.ones(4), "abcd"))
