"""Record a simulator's scripted demonstrator."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from foresightil.errors import ForesightError
from foresightil.progress import track
from foresightil.seeds import derive_seed
from foresightil.sim import simulator_class
from foresightil.spec import ACTION
from foresightil.workers import worker_pool

MAX_ATTEMPTS = 20


def record_episodes(
    simulator: str, episodes: int, seed: int, sloppy: bool, workers: int
) -> Iterator[dict[str, np.ndarray]]:
    """Episodes as arrays named `action`, `state` and after each camera."""
    record = partial(_record, simulator, sloppy, seed)
    with worker_pool(workers) as pool:
        yield from track(pool.map(record, range(episodes)), "scripted demonstrations", episodes)


def _record(simulator: str, sloppy: bool, seed: int, number: int) -> dict[str, np.ndarray]:
    """A failed demonstration is thrown away and made again from another start, as a person would. Play is kept."""
    for attempt in range(MAX_ATTEMPTS):
        start = derive_seed(seed, number, attempt)
        world = simulator_class(simulator)(start)
        act, rows = world.demonstrator(np.random.default_rng([start, 1]), sloppy), defaultdict(list)
        while True:
            action = act()
            for key, value in {**world.observe(), ACTION: action}.items():
                rows[key.rpartition(".")[2]].append(value)
            if world.done:  # after the last row, so that the goal itself is in the recording
                break
            world.step(action)
        if world.succeeded or sloppy:
            return {key: np.stack(values) for key, values in rows.items()}
    raise ForesightError(f"The scripted demonstrator of {simulator} failed {MAX_ATTEMPTS} times in a row.")
