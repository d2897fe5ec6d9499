"""Features and decisions on a GPU, for the default and the large recipe: three cameras of 480 x 640 at 30 Hz.

    uv run python benchmarks/gpu.py [--episodes N] [--set RECIPE:KEY=VALUE]

The recordings are made up and the models barely trained, which changes neither time.
"""

import argparse
import shutil
import tempfile
import time
from collections import defaultdict
from itertools import product
from pathlib import Path

import h5py
import numpy as np
import torch
from measuring import BRIEF, gigabytes, measure, seconds
from synthetic import FPS, write_episodes

from foresightil import Controller
from foresightil.cli.output import print_table
from foresightil.models.device import pick_device
from foresightil.pipeline.stage import run_stage
from foresightil.spec import STATE, Observation
from foresightil.workers import worker_pool
from foresightil.workspace import Workspace

CAMERAS, FRAMES, SIZE = 3, 300, (480, 640)
TIMING = ["timing.chunk=0.67", "timing.execute=0.5", "timing.stride=0.5", "features.every=0.17", "threads=8"]
RECIPES = "yam", "large"
ROUNDS, PAUSE = 5, 0.02


def encode_again(workspace: Path) -> float:
    shutil.rmtree(workspace / "data/store/features")
    began = time.perf_counter()
    run_stage(Workspace(workspace), "features")
    return time.perf_counter() - began


def train(workspace: Path, recipe: str, source: Path, episodes: int, assignments: list[str]) -> None:
    seconds(source, "init", workspace, "--recipe", recipe)
    seconds(workspace, "add", source)
    seconds(workspace, "run", "convert", *BRIEF, *(f"--set={each}" for each in [*TIMING, *assignments]))
    taken, memory = measure(workspace, "run", "features")
    frames, size = episodes * FRAMES, gigabytes(workspace / "data/store/features")
    print(f"{recipe}: `run features` took {taken:.1f} s and {memory:.1f} GB for {frames:,} frames of {CAMERAS} cameras")
    with worker_pool(1) as pool:  # the second time is without imports or a start of CUDA
        rate = frames / list(pool.map(encode_again, [workspace] * 2))[-1]
    print(
        f"  once started, {rate:,.0f} recorded frames a second; {size / frames * FPS * 3600:.1f} GB an hour", flush=True
    )
    seconds(workspace, "run", "bundle")


def observations(source: Path) -> list[Observation]:
    with h5py.File(source / "episode_0.hdf5") as file:
        arrays = {f"observation.images.{name}": each for name, each in file["observations/images"].items()}
        arrays[STATE] = file["observations/qpos"]
        return [{key: each[frame] for key, each in arrays.items()} for frame in range(0, FRAMES, 15)]


def latency(bundles: dict[str, Path], seen: list[Observation]) -> None:
    """A direct decision includes the gate's score, and a planned one the direct one that it turned down."""
    controllers, times = {}, defaultdict(list)
    for (recipe, bundle), captured, fraction in product(bundles.items(), (True, False), (0.0, 1.0)):
        options = {"fraction": fraction, "candidates": 8, "horizon": 4, "check_wiring": False, "cuda_graphs": captured}
        controller = controllers[recipe, captured, fraction] = Controller.from_pretrained(bundle, "gated", **options)
        controller.warm_up()
        assert controller.chunk_steps == 20
    for _, (key, controller) in product(range(ROUNDS), controllers.items()):
        controller.reset(0)
        for observation in seen:
            time.sleep(PAUSE)
            began = time.perf_counter()
            if controller.decide(observation).planned == key[2]:  # all but those while the context fills
                times[key].append(1000 * (time.perf_counter() - began))
    rows = [
        [recipe, "yes" if captured else "no"]
        + ["{:.1f}, {:.1f}".format(*np.percentile(times[recipe, captured, each], [50, 95])) for each in (0.0, 1.0)]
        for recipe, captured in product(bundles, (True, False))
    ]
    print_table(["ms: median, 95th", "CUDA graphs", "direct", "planned"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=8, help="of 10 s and 0.8 GB each")
    parser.add_argument("--set", action="append", default=[], metavar="RECIPE:KEY=VALUE")
    options, device = parser.parse_args(), pick_device()
    print(torch.cuda.get_device_name(device) if device.type == "cuda" else device, "with torch", torch.__version__)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_episodes(folder / "source", range(options.episodes), FRAMES, SIZE, CAMERAS)
        for recipe in RECIPES:
            own = [each.removeprefix(f"{recipe}:") for each in options.set if each.startswith(f"{recipe}:")]
            train(folder / recipe, recipe, folder / "source", options.episodes, own)
        latency({recipe: folder / recipe / "data/bundle" for recipe in RECIPES}, observations(folder / "source"))


if __name__ == "__main__":
    main()
