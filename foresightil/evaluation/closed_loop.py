"""Run a decider in a simulator, many episodes at a time."""

import pickle
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import batched, chain
from pathlib import Path

import numpy as np

from foresightil.control.decider import Decider, Decision
from foresightil.models.device import prepare_process
from foresightil.progress import track
from foresightil.seeds import derive_seed
from foresightil.sim import require_fit, simulator_class
from foresightil.workers import worker_pool

GROUP = 10
"""Episodes that share a batch. It is fixed, so that results do not depend on the number of workers."""


@dataclass
class Rollout:
    start: int
    decisions: list[Decision] = field(default_factory=list)
    latents: list[np.ndarray] = field(default_factory=list)
    """One for each decision, if they were asked for."""
    actions: list[np.ndarray] = field(default_factory=list)
    """One for each step, as executed."""
    figures: dict[str, float] = field(default_factory=dict)


def starts(purpose: str, seed: int, count: int) -> list[int]:
    return [derive_seed(purpose, seed, number) for number in range(count)]


def planned_fraction(rollouts: Sequence[Rollout]) -> float:
    return float(np.mean([decision.planned for rollout in rollouts for decision in rollout.decisions]))


@dataclass(frozen=True)
class ClosedLoop:
    simulator: str
    pool: ProcessPoolExecutor

    def run(
        self, decider: Decider, seeds: Sequence[int], label: str, action_noise: float = 0, keep_latents: bool = False
    ) -> list[Rollout]:
        require_fit(self.simulator, decider.encoder.config.spec)
        # A file that each worker reads once. Torch would use shared memory, of which containers have little.
        with tempfile.NamedTemporaryFile() as file:
            pickle.dump(decider, file)
            file.flush()
            run_group = partial(_run_pickled, Path(file.name), self.simulator, action_noise, keep_latents)
            return list(track(chain.from_iterable(self.pool.map(run_group, batched(seeds, GROUP))), label, len(seeds)))


@contextmanager
def closed_loop(simulator: str, workers: int) -> Iterator[ClosedLoop]:
    with worker_pool(workers, partial(prepare_process, threads=1)) as pool:
        yield ClosedLoop(simulator, pool)


@lru_cache(1)
def _unpickled(file: Path) -> Decider:
    return pickle.loads(file.read_bytes())


def _run_pickled(file: Path, simulator: str, noise: float, keep_latents: bool, seeds: Sequence[int]) -> list[Rollout]:
    return run_episodes(_unpickled(file), simulator, seeds, noise, keep_latents)


def run_episodes(
    decider: Decider, simulator: str, seeds: Sequence[int], action_noise: float = 0, keep_latents: bool = False
) -> list[Rollout]:
    worlds = [simulator_class(simulator)(seed) for seed in seeds]
    # A simulator has one task; of a bundle with several, it stands for the first.
    sessions = [decider.start(seed, decider.policy.config.tasks[0]) for seed in seeds]
    rollouts = [Rollout(seed) for seed in seeds]
    rng = np.random.default_rng(seeds)
    noise_scale = action_noise * decider.encoder.actions.scale.cpu().numpy()
    while live := [row for row, world in enumerate(worlds) if not world.done]:
        decisions = decider.decide([worlds[row].observe() for row in live], [sessions[row] for row in live])
        for row, decision in zip(live, decisions, strict=True):
            world, rollout = worlds[row], rollouts[row]
            rollout.decisions.append(decision)
            if keep_latents:
                rollout.latents.append(sessions[row].history[-1].cpu().numpy())
            for action in decision.actions + rng.normal(scale=noise_scale).astype(np.float32):
                world.step(action)
                rollout.actions.append(action)
                if world.done:
                    rollout.figures = world.figures()
                    break
    return rollouts
