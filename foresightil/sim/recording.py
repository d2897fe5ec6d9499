"""Record a simulator's scripted demonstrator."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from foresightil.errors import ForesightError
from foresightil.files import replacing, replacing_folder
from foresightil.progress import track
from foresightil.seeds import derive_seed
from foresightil.sim import SIMULATORS, simulator_class, simulator_spec
from foresightil.sim.yam_recorder import write_yam_episode
from foresightil.spec import ACTION
from foresightil.workers import worker_pool

MAX_ATTEMPTS = 20
TITLE = "scripted demonstrations"


def write_recording(
    stem: Path, simulator: str, episodes: int, seed: int, sloppy: bool, workers: int
) -> tuple[Path, dict[str, Any]]:
    """In the layout of the simulator's robot. Returns its path, and the keys that the layout itself leaves open."""
    fps, marks = simulator_spec(simulator).fps, {"simulator": simulator, "scripted": True}
    if SIMULATORS[simulator].layout == "diffusion":
        path = stem.with_suffix(".zarr")
        write_diffusion_zarr(path, record_episodes(simulator, episodes, seed, sloppy, workers), {"fps": fps, **marks})
        return path, {"state": ["state"], "action": ["action"]}
    # In this order, so that the workers have stopped before a failed draft is removed.
    with replacing_folder(stem) as draft, worker_pool(workers) as pool:
        record = partial(_record_yam, draft, marks, simulator, sloppy, seed)
        list(track(pool.map(record, range(episodes)), TITLE, episodes))
    return stem, {}


def record_episodes(
    simulator: str, episodes: int, seed: int, sloppy: bool, workers: int
) -> Iterator[dict[str, np.ndarray]]:
    """Episodes as arrays named `action`, `state` and after each camera."""
    record = partial(_record, simulator, sloppy, seed)
    with worker_pool(workers) as pool:
        yield from track(pool.map(record, range(episodes)), TITLE, episodes)


def _record_yam(root: Path, marks: dict[str, Any], simulator: str, sloppy: bool, seed: int, number: int) -> None:
    episode = _record(simulator, sloppy, seed, number)
    write_yam_episode(root / f"episode_{number:06d}", episode, simulator_spec(simulator).fps, marks)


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
