"""The baselines and the other values learn what they should, and the ceiling's truth is true."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import reaching
from test_learning import POLICY, trainer, trajectories  # noqa: F401

from foresightil.control.decider import Decider
from foresightil.evaluation.closed_loop import seeds
from foresightil.evaluation.statistics import rank_correlation
from foresightil.params_file import assign
from foresightil.pipeline.model_stage import ModelStage
from foresightil.pipeline.planning import planning_decider
from foresightil.pipeline.stage import Stage
from foresightil.sim.pusht import PushT
from foresightil.studies.parts import with_part
from foresightil.studies.parts.baseline import stride_actions
from foresightil.studies.parts.hiql import train_hiql
from foresightil.studies.parts.ldp import train_ldp
from foresightil.training.imitation import Imitation
from foresightil.training.policy import train_policy
from foresightil.workspace import Workspace

# ruff: noqa: F811


@pytest.mark.parametrize("name", ["hiql", "ldp"])
def test_a_baseline_heads_for_the_goal_as_the_demonstrations_do(trainer, name):
    data = trajectories([reaching(seed) for seed in range(40)])
    policy, _ = train_policy(trainer, data, POLICY.model_copy(update={"steps": 1, "flow_steps": 2}), False)
    decider, frames = Decider(None, policy), data.transitions(data.experts("train"))
    if name == "hiql":
        model = train_hiql(trainer, data, frames, decider, POLICY)
    else:
        model = train_ldp(trainer, Imitation(data, POLICY, False), frames, decider)
    at = data.transitions(data.experts("held_out"))
    chunks = model(
        data.context(at), policy.goals.expand(len(at), -1, -1), at.new_zeros(len(at), model.noise_size).float()
    )
    ours, theirs = chunks[:, : data.layout.stride].flatten(1), stride_actions(data, at)
    assert chunks.shape == data.chunk(at).shape
    assert (ours - theirs).square().mean() < 0.3 * theirs.var()


def planner_with(root, *parts):
    work = ModelStage(Stage(Workspace(root), "benefit"))
    decider = planning_decider(work, outcome=False)
    for part in parts:
        decider = with_part(part, work, decider)
    return work, decider


@pytest.mark.parametrize("part", ["latent-mse", "temporal-regression", "metric-temporal-regression"])
def test_each_value_rises_along_an_unseen_episode(reacher_copy, part):
    assign(reacher_copy.params, ["value.steps=100"])
    work, decider = planner_with(reacher_copy.root, part)
    data, value = work.trajectories("latents"), decider.lookahead.value
    episodes = [data.frames([each]) for each in data.experts("held_out")]
    assert (
        np.mean([rank_correlation(value(data.latent(at), value.goals.expand(len(at), -1)), at) for at in episodes])
        > 0.4
    )


def test_the_true_dynamics_foresee_what_then_happens_and_the_true_coverage_ranks_by_it(pusht):
    _, decider = planner_with(pusht, "true-dynamics", "true-coverage")
    changes = {"candidates": 3, "horizon": 1, "arrival": 0.0}
    decider, world = replace(decider, planner=decider.planner.model_copy(update=changes)), PushT(3)
    session, covered = decider.start(3), []
    while not world.done and world.steps < 80:
        (decision,) = decider.decide([world.observe()], [session])
        for action in decision.actions:
            world.step(action)
        assert session.twin.coverage == world.coverage
        assert decision.limited or decision.values.max() == pytest.approx(world.coverage, abs=0.01)
        covered.append(world.coverage)
    assert max(covered) > 0


def test_the_reward_predictor_reads_the_true_reward_from_a_latent(pusht_copy):
    assign(pusht_copy / "params.yaml", ["value.steps=200", "resources.simulators=1"])
    _, decider = planner_with(pusht_copy, "gpc-reward")
    worlds, value = [*map(PushT, seeds("probe", 0, 4))], decider.lookahead.value
    with torch.inference_mode():
        guessed = value(decider.encode([world.observe() for world in worlds])[0], value.goals.expand(4, -1))
    assert np.corrcoef(guessed, [world.reward() for world in worlds])[0, 1] > 0.7
