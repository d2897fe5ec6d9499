import gymnasium
import numpy as np
import pytest

from foresightil.sim.pusht import PushT


def demonstrate(world, style):
    act, path = world.demonstrator(np.random.default_rng(style)), []
    while not world.done:
        path.append(act())
        world.step(path[-1])
    return np.array(path)


@pytest.mark.parametrize("seed", [0, 1])
def test_it_is_gym_pusht_step_for_step(seed):
    ours, stock = PushT(seed), gymnasium.make("gym_pusht/PushT-v0", obs_type="pixels_agent_pos")
    stock.reset(seed=seed)
    for action in demonstrate(PushT(seed), style=0):
        ours.step(action)
        observation, _, solved, _, info = stock.step(action)
        assert (ours.coverage, ours.succeeded) == (pytest.approx(info["coverage"], abs=1e-9), solved)
        assert np.array_equal(ours.observe()["observation.image"], observation["pixels"])
        assert np.allclose(ours.observe()["observation.state"], observation["agent_pos"])
    assert ours.figures()["score"] == 1


def test_the_demonstrator_takes_any_goal_pose():
    rng, solved = np.random.default_rng(0), 0
    for seed in range(20):
        world = PushT(seed, goal_pose=(*rng.uniform(170, 340, 2), rng.uniform(-np.pi, np.pi)))
        demonstrate(world, style=seed)
        solved += world.succeeded
    assert solved >= 17


def test_demonstrations_from_one_start_take_different_routes():
    paths = [demonstrate(PushT(3), style) for style in range(8)]
    gaps = [np.linalg.norm(a[:, None] - b, axis=-1).min(1).max() for a in paths for b in paths]
    assert max(gaps) > 60  # some path goes where another never comes near
    assert len({len(path) for path in paths}) > 4


def test_one_start_scores_the_same_to_the_last_digit():
    worlds = [PushT(5) for _ in range(16)]  # all alive, so that their shapes lie at different addresses
    for world in worlds:
        act = world.demonstrator(np.random.default_rng(0))
        while not world.done:
            world.step(act())
    assert len({world.max_coverage for world in worlds}) == 1
