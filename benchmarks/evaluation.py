"""Episodes per second of our evaluation, against a plain loop over stock gym-pusht with images.

uv run python benchmarks/evaluation.py BUNDLE [--episodes N]
"""

import argparse
import time
from collections.abc import Sequence

import gym_pusht  # noqa: F401
import gymnasium
import numpy as np

from foresightil import Controller
from foresightil.evaluation.closed_loop import EVALUATE, closed_loop, seeds
from foresightil.sim.interface import Start
from foresightil.spec import IMAGE, MODES, STATE


def plain_loop(controller: Controller, starts: Sequence[int]) -> list[np.ndarray]:
    env, trajectories = gymnasium.make("gym_pusht/PushT-v0", obs_type="pixels_agent_pos"), []
    for seed in starts:
        (seen, _), actions, done = env.reset(seed=seed), [], False
        controller.reset(seed)
        while not done:
            actions.append(controller.select_action({IMAGE: seen["pixels"], STATE: seen["agent_pos"]}))
            seen, _, solved, out_of_time, _ = env.step(actions[-1])
            done = solved or out_of_time
        trajectories.append(np.array(actions))
    return trajectories


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", help="of the pusht recipe: a folder or a Hub id")
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--mode", choices=MODES, action="append", help="default: all three")
    options = parser.parse_args()
    starts = seeds(EVALUATE, 2027, options.episodes)
    their_total = our_total = 0.0
    for mode in options.mode or MODES:
        controller, began = Controller.from_pretrained(options.bundle, mode), time.perf_counter()
        theirs, switched = plain_loop(controller, starts), time.perf_counter()
        with closed_loop("pusht") as loop:  # starting the workers counts
            ours = loop.evaluate(controller.decider, [*map(Start, starts)], mode)
            their_rate, our_rate = len(starts) / (switched - began), len(starts) / (time.perf_counter() - switched)
        same = sum(np.array_equal(one.actions, other) for one, other in zip(ours, theirs, strict=True))
        print(
            f"{mode:6} plain loop {their_rate:.2f} episodes/s, ours {our_rate:.2f}: {our_rate / their_rate:.1f} times; "
            f"{same} of {len(starts)} trajectories are the same to the last digit",
            flush=True,
        )
        their_total, our_total = their_total + 1 / their_rate, our_total + 1 / our_rate
    print(f"these modes in turn, as `evaluate` runs them: {their_total / our_total:.1f} times")


if __name__ == "__main__":
    main()
