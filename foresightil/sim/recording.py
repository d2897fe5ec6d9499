"""Record a simulator's scripted demonstrator."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from foresightil.errors import ForesightError, SettingsError
from foresightil.files import replacing, replacing_folder
from foresightil.progress import track
from foresightil.seeds import derive_seed
from foresightil.sim import Layout, registered, simulator_class, simulator_spec
from foresightil.sim.interface import Simulator, Start
from foresightil.sim.yam_recorder import write_yam_episode
from foresightil.spec import ACTION
from foresightil.workers import worker_pool

MAX_ATTEMPTS = 20
TITLE = "scripted demonstrations"

type Script = Callable[[], np.ndarray]
type Written = tuple[Path, dict[str, Any]]
"""A recording's path, and the keys that its layout leaves open."""


@dataclass(frozen=True)
class _Order:
    simulator: str
    episodes: int
    seed: int
    sloppy: bool
    workers: int
    tasks: Sequence[str]

    @property
    def marks(self) -> dict[str, Any]:
        return {"simulator": self.simulator, "scripted": True}


def write_recording(
    stem: Path, simulator: str, episodes: int, seed: int, sloppy: bool, workers: int, tasks: Sequence[str] = ()
) -> Written:
    """In the layout of the simulator's robot. The episodes take `tasks` in turn: by default, all that have a script."""
    return _WRITERS[registered(simulator).layout](stem, _Order(simulator, episodes, seed, sloppy, workers, tasks))


def _write_diffusion(stem: Path, order: _Order) -> Written:
    spec, task = simulator_spec(order.simulator), _sole_task(order.simulator, order.tasks)
    recorded = record_episodes(order.simulator, order.episodes, order.seed, order.sloppy, order.workers, task)
    write_diffusion_zarr(path := stem.with_suffix(".zarr"), recorded, {"fps": spec.fps, **order.marks})
    return path, {"state": ["state"] if spec.state_size else [], "action": ["action"]}


def _write_yam(stem: Path, order: _Order) -> Written:
    task = _sole_task(order.simulator, order.tasks)
    # In this order, so that the workers have stopped before a failed draft is removed.
    with replacing_folder(stem) as draft, worker_pool(order.workers) as pool:
        list(track(pool.map(partial(_record_yam, draft, order, task), range(order.episodes)), TITLE, order.episodes))
    return stem, {}


def _write_libero(stem: Path, order: _Order) -> Written:
    simulator_class(order.simulator)  # explains a failure to load
    from foresightil.sim.libero.recorder import append_demo, scripted_tasks, take_demo

    take, tasks = partial(_attempts, take_demo, order.simulator, order.sloppy, order.seed), scripted_tasks(order.tasks)
    with replacing_folder(stem) as draft, worker_pool(order.workers) as pool:
        for demo in track(pool.map(take, range(order.episodes), cycle(tasks)), TITLE, order.episodes):
            append_demo(draft, demo, order.marks)
    return stem, {}


_WRITERS: dict[Layout, Callable[[Path, _Order], Written]] = {
    "diffusion": _write_diffusion,
    "yam": _write_yam,
    "libero": _write_libero,
}


def _sole_task(simulator: str, tasks: Sequence[str]) -> str | None:
    """For layouts that do not say each episode's task."""
    offered = simulator_class(simulator).tasks
    if tasks and not offered:
        raise SettingsError(f"The demonstrator of {simulator} has no tasks to choose from. Leave out --task.")
    if offered and not (len(tasks) == 1 and tasks[0] in offered):
        raise SettingsError(f"Record one task of {simulator} at a time. Choose with --task from {list(offered)}.")
    return next(iter(tasks), None)


def record_episodes(
    simulator: str, episodes: int, seed: int, sloppy: bool, workers: int, task: str | None = None
) -> Iterator[dict[str, np.ndarray]]:
    """Episodes as arrays named `action`, `state` and after each camera."""
    record = partial(_attempts, _take_rows, simulator, sloppy, seed, task=task)
    with worker_pool(workers) as pool:
        yield from track(pool.map(record, range(episodes)), TITLE, episodes)


def _record_yam(root: Path, order: _Order, task: str | None, number: int) -> None:
    episode = _attempts(_take_rows, order.simulator, order.sloppy, order.seed, number, task)
    write_yam_episode(root / f"episode_{number:06d}", episode, simulator_spec(order.simulator).fps, order.marks)


def _attempts[T](
    take: Callable[[Any, Script], T], simulator: str, sloppy: bool, seed: int, number: int, task: str | None = None
) -> T:
    """A failed demonstration is thrown away and made again from another start, as a person would. Play is kept."""
    for attempt in range(MAX_ATTEMPTS):
        start = Start(derive_seed(seed, number, attempt), task)
        with closing(simulator_class(simulator).begin(start)) as world:
            episode = take(world, world.demonstrator(np.random.default_rng([start.seed, 1]), sloppy))
            if world.succeeded or sloppy:
                return episode
    raise ForesightError(f"The scripted demonstrator of {simulator} failed {MAX_ATTEMPTS} times in a row.")


def _take_rows(world: Simulator, act: Script) -> dict[str, np.ndarray]:
    rows = defaultdict(list)
    while True:
        action = act()
        for key, value in {**world.observe(), ACTION: action}.items():
            if value.size:  # a robot may have no state
                rows[key.rpartition(".")[2]].append(value)
        if world.done:  # after the last row, so that the goal itself is in the recording
            return {key: np.stack(values) for key, values in rows.items()}
        world.step(action)


def write_diffusion_zarr(path: Path, episodes: Iterable[dict[str, np.ndarray]], attributes: dict[str, Any]) -> None:
    import zarr  # late, since every worker loads this module

    with replacing(path) as draft:
        root = zarr.create_group(draft, zarr_format=2, attributes=attributes)
        arrays: dict[str, Any] = {}
        ends = []
        for episode in episodes:
            for key, rows in episode.items():
                if key not in arrays:
                    arrays[key] = root.create_array(
                        f"data/{key}",
                        shape=(0, *rows.shape[1:]),
                        chunks=(64, *rows.shape[1:]),
                        dtype=rows.dtype,
                        config={"write_empty_chunks": True},
                    )
                end = arrays[key].append(rows)[0]
            ends.append(end)
        root.create_array("meta/episode_ends", data=np.array(ends, np.int64))
