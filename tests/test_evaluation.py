"""The closed loop, and multi-goal Push-T in it."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest

from foresightil import Controller
from foresightil.evaluation.closed_loop import EVALUATE, closed_loop, run_episodes
from foresightil.sim.interface import Start
from foresightil.sim.pusht_multi import MultiGoalPushT
from foresightil.spec import IMAGE, MODES, STATE

BLOCK = 143, 163, 184


def test_an_episode_is_a_robots_whatever_runs_beside_it(pusht):
    controller = Controller.from_pretrained(pusht / "data/bundle", "gated")
    with closed_loop("pusht", workers=2) as loop:
        starts = loop.starts(EVALUATE, 0, 5, controller.goals)
        many, one = (loop.evaluate(controller.decider, some, "") for some in (starts, starts[3:4]))
    assert np.array_equal(many[3].actions, one[0].actions) and many[3].figures == one[0].figures

    stock = gymnasium.make("gym_pusht/PushT-v0", obs_type="pixels_agent_pos")
    seen, _ = stock.reset(seed=starts[3].seed)
    controller.reset(starts[3].seed)
    for action in one[0].actions:
        assert np.array_equal(controller.select_action({IMAGE: seen["pixels"], STATE: seen["agent_pos"]}), action)
        seen, *_, info = stock.step(action)
    assert one[0].figures["final_coverage"] == pytest.approx(info["coverage"], abs=1e-9)


@pytest.mark.parametrize("mode", MODES)
def test_episodes_that_share_a_search_act_as_they_do_alone(pusht, mode):
    decider, starts = Controller.from_pretrained(pusht / "data/bundle", mode).decider, [*map(Start, range(3))]
    together = run_episodes(replace(decider, apart=True), "pusht", starts)
    (alone,) = run_episodes(decider, "pusht", starts[1:2])
    assert np.array_equal(together[1].actions, alone.actions)


def test_the_goal_shows_in_its_picture_and_nowhere_else():
    world, other = MultiGoalPushT(2), MultiGoalPushT(2)
    other.env.goal_pose = np.array([100.0, 100, 0])
    assert np.array_equal(world.observe()[IMAGE], other.observe()[IMAGE])
    assert len({tuple(MultiGoalPushT(seed).env.goal_pose) for seed in range(20)}) == 20

    goal, start, act = world.goal(), world.observe(), world.demonstrator(np.random.default_rng(2))
    while not world.done:
        world.step(act())
    wanted, before, after = ((each[IMAGE] == BLOCK).all(-1) for each in (goal, start, world.observe()))
    assert world.succeeded and goal.keys() == {IMAGE}
    assert (wanted & after).sum() > 0.85 * wanted.sum() > 2 * (wanted & before).sum()


def test_the_loop_aims_at_each_episodes_goal_picture(pusht):
    controller = Controller.from_pretrained(pusht / "data/bundle", "plan")
    decider = replace(controller.decider, planner=controller.decider.planner.model_copy(update={"horizon": 1}))
    (rollout,), world = run_episodes(decider, "pusht-multi", [Start(4)]), MultiGoalPushT(4)
    aimed, unaimed = (
        decider.decide([world.observe()], [decider.start(4, goal=goal)])[0].values for goal in (world.goal(), None)
    )
    assert np.array_equal(rollout.decisions[0].values, aimed) and not np.allclose(aimed, unaimed)
