"""Run a decider in a simulator, on all cores."""

import math
import pickle
import tempfile
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import batched, chain
from pathlib import Path

import numpy as np
import torch

from foresightil.control.decider import Decider, Decision
from foresightil.errors import SettingsError
from foresightil.models.device import pick_device, prepare_process
from foresightil.progress import track
from foresightil.seeds import derive_seed
from foresightil.sim import require_fit, simulator_class
from foresightil.sim.interface import Start
from foresightil.workers import affordable_workers, worker_pool

GROUP = 10
"""Episodes that share a batch in training. It is fixed, so that results do not depend on the number of workers."""
SHARING_A_GPU = 4
"""The most processes by default where there is one, since each keeps its own models and context on it."""
EVALUATE = "evaluate"


@dataclass
class Rollout:
    start: Start
    decisions: list[Decision] = field(default_factory=list)
    latents: list[np.ndarray] = field(default_factory=list)
    """One for each decision and one for the ending, if they were asked for."""
    goal: np.ndarray | None = None
    """Likewise, the latent of a goal that the simulator gave."""
    actions: list[np.ndarray] = field(default_factory=list)
    """One for each step, as executed."""
    figures: dict[str, float] = field(default_factory=dict)


def seeds(purpose: str, seed: int, count: int) -> list[int]:
    return [derive_seed(purpose, seed, number) for number in range(count)]


def planned_fraction(rollouts: Sequence[Rollout]) -> float:
    return float(np.mean([decision.planned for rollout in rollouts for decision in rollout.decisions]))


@dataclass(frozen=True)
class ClosedLoop:
    simulator: str
    pool: ProcessPoolExecutor
    workers: int

    def starts(self, purpose: str, seed: int, count: int, known: Collection[str]) -> list[Start]:
        """The simulator's tasks take turns, as far as they are `known` to the controller."""
        offered = simulator_class(self.simulator).tasks
        tasks: list[str | None] = [task for task in offered if task in known] if offered else [None]
        if not tasks:
            raise SettingsError(
                f"The simulator {self.simulator} has none of the tasks {list(known)}. Its tasks are {list(offered)}."
            )
        return [
            Start(each, tasks[number % len(tasks)], number // len(tasks) if purpose == EVALUATE else None)
            for number, each in enumerate(seeds(purpose, seed, count))
        ]

    def evaluate(self, decider: Decider, starts: Sequence[Start], label: str) -> list[Rollout]:
        """Each episode goes as it would on a robot. A GPU's half precision is too coarse for them to share a search."""
        group = min(GROUP, math.ceil(len(starts) / self.workers)) if decider.policy.goals.is_cpu else 1
        return self.run(replace(decider, apart=True), starts, label, group=group)

    def run(
        self,
        decider: Decider,
        starts: Sequence[Start],
        label: str,
        action_noise: float = 0,
        keep_latents: bool = False,
        group: int = GROUP,
    ) -> list[Rollout]:
        require_fit(self.simulator, decider.encoder.config.spec)
        # A change of task may build another scene.
        by_task = sorted(starts, key=lambda start: start.task or "")
        groups = batched(by_task, 1 if simulator_class(self.simulator).one_at_a_time else group)
        # A file that each worker reads once. Torch would use shared memory, of which containers have little.
        with tempfile.NamedTemporaryFile() as file:
            pickle.dump(decider, file)
            file.flush()
            run_group = partial(_run_pickled, Path(file.name), self.simulator, action_noise, keep_latents)
            finished = track(chain.from_iterable(self.pool.map(run_group, groups)), label, len(starts))
            rollouts = {rollout.start: rollout for rollout in finished}
        return [rollouts[start] for start in starts]


@contextmanager
def closed_loop(simulator: str, workers: int | None = None) -> Iterator[ClosedLoop]:
    if not workers:
        workers = affordable_workers(simulator_class(simulator).memory_gb)
        workers = workers if pick_device().type == "cpu" else min(workers, SHARING_A_GPU)
    with worker_pool(workers, partial(prepare_process, threads=1)) as pool:
        yield ClosedLoop(simulator, pool, workers)


@lru_cache(1)
def _unpickled(file: Path) -> Decider:
    return pickle.loads(file.read_bytes())


def _run_pickled(file: Path, simulator: str, noise: float, keep: bool, starts: Sequence[Start]) -> list[Rollout]:
    return run_episodes(_unpickled(file), simulator, starts, noise, keep)


def run_episodes(
    decider: Decider, simulator: str, starts: Sequence[Start], action_noise: float = 0, keep_latents: bool = False
) -> list[Rollout]:
    with ExitStack() as stack:
        worlds = [stack.enter_context(closing(simulator_class(simulator).begin(start))) for start in starts]
        goals = [world.goal() for world in worlds]
        sessions = [
            decider.start(start.seed, task_of(start, decider) if goal is None else None, goal)
            for start, goal in zip(starts, goals, strict=True)
        ]
        rollouts = [Rollout(start) for start in starts]
        rng = np.random.default_rng([start.seed for start in starts])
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
        if keep_latents:
            with torch.inference_mode():
                endings = decider.encode([world.observe() for world in worlds])[0].cpu().numpy()
            for rollout, ending, goal, session in zip(rollouts, endings, goals, sessions, strict=True):
                rollout.latents.append(ending)
                rollout.goal = None if goal is None else session.goal.cpu().numpy()
    return rollouts


def task_of(start: Start, decider: Decider) -> str:
    """A simulator that names no task stands for the bundle's first."""
    return start.task or decider.tasks[0]
