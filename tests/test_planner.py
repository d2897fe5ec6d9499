"""The planner under hand-made models: a point on a line that moves by its action."""

from dataclasses import dataclass

import pytest
import torch

from foresightil.bundle.parts import Lookahead
from foresightil.control.planner import plan
from foresightil.models.aim import Aim
from foresightil.models.base import Layout
from foresightil.models.world_model import Prediction
from foresightil.settings import PlannerSettings


class Line:
    """Trusts itself for moves up to 2."""

    calls = 0

    def __call__(self, context, chunk):
        self.calls += 1
        return Prediction(context[:, -1] + chunk, chunk, (chunk.abs() - 2).clamp(min=0))

    def doubt(self, prediction):
        return prediction.deviation.flatten()


@dataclass
class Mover:
    aim: Aim | None

    def __call__(self, context, goal, noise):
        return noise


def first_moves(moves, goals, world=None, aim=None, outcome=None, past=(), **settings):
    noise = torch.tensor(moves, dtype=torch.float32).expand(len(goals), -1, -1)[..., None, None]
    start, goals = torch.zeros(len(goals), 2, 1, 1), torch.tensor(goals, dtype=torch.float32)[:, None]
    chunks, _ = plan(
        Mover(aim),
        Lookahead(world or Line(), lambda latent, goal: -(latent[:, 0] - goal).abs().flatten(), outcome=outcome),
        PlannerSettings(**settings),
        start,
        goals[:, None],
        goals,
        torch.tensor(past, dtype=torch.float32).view(1, -1, 1, 1).expand(len(goals), -1, -1, -1) if past else None,
        noise,
    )
    return chunks.flatten().tolist()


def test_each_episode_gets_its_own_best_candidate_from_one_batch():
    world = Line()
    assert first_moves([[1, 1, 1], [-1, -1, -1], [0, 0, 0]], goals=[5, -5, 0], world=world) == [1, -1, 0]
    assert world.calls == 3


def test_the_terminal_value_ignores_the_way_there():
    moves = [[1.5, 0, 0], [-1, 1, 2]]
    assert first_moves(moves, goals=[2], rank_by="sum") == [1.5]
    assert first_moves(moves, goals=[2], rank_by="terminal") == [-1]


def test_pessimism_turns_down_a_promise_that_the_models_disagree_on():
    moves = [[2, 0], [5, 0]]
    assert first_moves(moves, goals=[5], pessimism=0.0) == [5]
    assert first_moves(moves, goals=[5], pessimism=3.0) == [2]


def test_arrival_prefers_hitting_the_goal_once_to_staying_near_it():
    moves, aim = [[1.7, 0], [1, 1]], Aim(Layout(visual=0, state=1, action=1, context=2, chunk=1, execute=1, stride=1))
    aim.weights.fill_(10)
    assert first_moves(moves, goals=[2], aim=aim, arrival=0.0) == [pytest.approx(1.7)]
    assert first_moves(moves, goals=[2], aim=aim) == [1]


def test_outcomes_outweigh_the_value_where_they_disagree():
    def succeeds_at_one(latent, goal):
        return (latent == 1).flatten().float()

    assert first_moves([[2, 0], [1, 0]], goals=[2]) == [2]
    assert first_moves([[2, 0], [1, 0]], goals=[2], outcome=succeeds_at_one) == [1]


def test_impatience_takes_a_detour_from_where_the_episode_has_lingered_unless_that_is_the_goal():
    moves, hovering, passing = [[0, 0], [-0.5, 0]], [0] * 10, range(-9, 1)
    assert first_moves(moves, goals=[5], past=hovering) == [0]
    assert first_moves(moves, goals=[5, 0], past=hovering, impatience=2.0) == [-0.5, 0]
    assert first_moves(moves, goals=[5], past=passing, impatience=2.0) == [0]
