"""Close the loop through `foresightil serve`, one frame per chunk, beside the in-process controller.

    uv run python benchmarks/serving.py BUNDLE [--simulator NAME] [--episodes N] [--seed S] [--modes MODE...]

The starts are those of `evaluate`. The stock client is the YAM vendor's with `--resize 224x224`, except that it sends
a seed, and does not spend a second easing the arm to its throw-away reply.
"""

import argparse
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from measuring import COMMAND
from PIL import Image, ImageOps
from websockets.sync.client import connect

from foresightil import Controller
from foresightil.cli.output import print_table
from foresightil.evaluation.closed_loop import seeds
from foresightil.evaluation.statistics import paired_difference
from foresightil.models.device import prepare_process
from foresightil.serving.cameras import camera_name
from foresightil.serving.wire import pack, unpack
from foresightil.sim import require_fit, simulator_class
from foresightil.sim.interface import Simulator
from foresightil.spec import MODES, STATE, Observation
from foresightil.text import signed_interval

type Ask = Callable[[Observation], dict[str, Any]]

IN_PROCESS = "in process"
PAYLOADS = {"three 224 x 224": (3, 224, 224, 3), "two 480 x 640": (2, 480, 640, 3)}
PAYLOAD_REQUESTS = 200


@contextmanager
def server(bundle: str, mode: str) -> Iterator[str]:
    """Yields its address. A simulator on a busy machine may be slow, and that must not end an episode."""
    command = [COMMAND, "serve", bundle, "--mode", mode, "--port", "0", "--pause", "inf"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = ""
            while not (found := re.search(r"ws://[\d.]+:\d+", said)):
                said += process.stderr.readline() or sys.exit(said)
            yield found[0]
        finally:
            process.terminate()


@contextmanager
def connection(url: str, added: list[float]) -> Iterator[Ask]:
    """Notes each round trip, less its decision, in `added`."""
    with connect(url, compression=None, max_size=None, proxy=None) as socket:
        socket.recv()

        def ask(request: Observation) -> dict[str, Any]:
            frame, began = pack(request), time.perf_counter()
            socket.send(frame)
            answer, seconds = socket.recv(), time.perf_counter() - began
            reply = sys.exit(answer) if isinstance(answer, str) else unpack(answer)
            added.append(seconds - reply["seconds"])
            return reply

        yield ask


def as_stock(observation: Observation, task: str) -> dict[str, Any]:
    images = {
        camera_name(key): np.asarray(ImageOps.pad(Image.fromarray(picture), (224, 224), Image.Resampling.BILINEAR))
        for key, picture in observation.items()
        if key != STATE
    }
    return {"images": images, "state": observation[STATE], "prompt": task}


def drive(world: Simulator, ask: Ask) -> dict[str, float]:
    planned = []
    while not world.done:
        reply = ask(world.observe())
        planned.append(reply["planned"])
        for action in reply["actions"]:
            if not world.done:
                world.step(action)
    return {**world.figures(), "planned": sum(planned), "decisions": len(planned)}


def in_process(controller: Controller, task: str, world: Simulator, seed: int, _: list[float]) -> dict[str, float]:
    controller.reset(seed, task=task)
    return drive(world, lambda observation: vars(controller.decide(observation)))


def own_keys(url: str, task: str, world: Simulator, seed: int, added: list[float]) -> dict[str, float]:
    with connection(url, added) as ask:
        return drive(world, lambda observation: ask({**observation, "prompt": task, "seed": seed}))


def stock(url: str, task: str, world: Simulator, seed: int, added: list[float]) -> dict[str, float]:
    with connection(url, added) as ask:
        ask(as_stock(world.observe(), task))
        return drive(world, lambda observation: ask({**as_stock(observation, task), "seed": seed}))


def percentiles(seconds: list[float]) -> str:
    return "{:.2f}, {:.2f}".format(*1000 * np.percentile(seconds, [50, 95])) if seconds else "-"


def compare(controller: Controller, url: str, simulator: type[Simulator], starts: list[int]) -> None:
    task, rows, figures = controller.goals[0], [], {}
    clients = {
        IN_PROCESS: partial(in_process, controller, task),
        "own keys": partial(own_keys, url, task),
        "stock client, 224 padded": partial(stock, url, task),
    }
    for name, client in clients.items():
        added: list[float] = []
        episodes = [client(simulator(seed), seed, added) for seed in starts]
        ours = figures[name] = {key: np.array([each[key] for each in episodes], float) for key in episodes[0]}
        row = [name]
        for key in ("score", "success"):
            difference = paired_difference(ours[key], figures[IN_PROCESS][key])
            row += [f"{ours[key].mean():.3f}", signed_interval(difference)]
        rows.append([*row, f"{ours['planned'].sum() / ours['decisions'].sum():.0%}", percentiles(added)])
    header = ["score", "difference", "success", "difference", "planned", "added ms: median, 95th"]
    print_table([f"{controller.mode}, {len(starts)} starts", *header], rows)
    print(flush=True)


def weigh_payloads(url: str, observation: Observation) -> None:
    """The pictures ride along as cameras that the bundle lacks: all that the server does to a picture, it does."""
    rows = []
    for name, shape in PAYLOADS.items():
        pictures, added = np.random.default_rng(0).integers(0, 256, shape, np.uint8), []
        with connection(url, added) as ask:
            for _ in range(PAYLOAD_REQUESTS):
                ask({**observation, **{f"observation.images.more_{n}": each for n, each in enumerate(pictures)}})
        rows.append([name, percentiles(added)])
    print_table(["with further cameras", "added ms: median, 95th"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("bundle")
    parser.add_argument("--simulator", default="pusht")
    parser.add_argument("--episodes", type=int, default=50)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=["gated"])
    options = parser.parse_args()
    # Or this client would fault in fresh memory for each large request, and that would be counted as the server's time.
    prepare_process(torch.get_num_threads())
    simulator, starts = simulator_class(options.simulator), seeds("evaluate", options.seed, options.episodes)
    for mode in options.modes:
        controller = Controller.from_pretrained(options.bundle, mode)
        require_fit(options.simulator, controller.spec)
        with server(options.bundle, mode) as url:
            compare(controller, url, simulator, starts)
            if mode == options.modes[-1]:
                weigh_payloads(url, {**simulator(starts[0]).observe(), "prompt": controller.goals[0]})


if __name__ == "__main__":
    main()
