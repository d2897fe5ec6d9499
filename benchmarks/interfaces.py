"""Every command and every method of `Controller`, in a small and a large workspace of scripted Push-T.

    PYTHONPATH=tests uv run python benchmarks/interfaces.py

Training is cut to a few steps, since it takes a set number whatever the data. The Hub is the tests' loopback one.
"""

import statistics
import subprocess
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
from hub_double import OWNER, serving
from measuring import BRIEF, COMMAND, seconds

from foresightil import Controller
from foresightil.cli.output import print_table
from foresightil.settings import Settings
from foresightil.sim.pusht import PushT
from foresightil.spec import MODES, STATE
from foresightil.training.features import backbone_weights

SIZES, ADDED, REPEATS = (20, 200), 10, 100
UNTRAINED = [*BRIEF, "--set=decoder.steps=20", "--set=simulator=null"]
STUDY = "{title: '', seeds: 1, episodes: 2, variants: {planned: {}}}"

type Timings = Iterator[tuple[str, float]]


def commands(root: Path, episodes: int, backbone: Path) -> Timings:
    workspace, recorder, repo = root / "workspace", root / "recorder", f"{OWNER}/of-{episodes}"
    run = partial(seconds, workspace)
    yield "--help", seconds(root, "--help")
    yield "init", seconds(root, "init", workspace, "--recipe", "pusht")
    seconds(root, "init", recorder, "--recipe", "pusht")
    yield "record", seconds(recorder, "record", "--episodes", episodes)
    yield "add", run("add", recorder / "data/raw/scripted-1.zarr")
    yield "run convert", run("run", "convert", *UNTRAINED, f"--set=features.backbone.weights={backbone}")
    np.savez(root / "seen.npz", **PushT(0).observe())
    (root / "study.yaml").write_text(STUDY, encoding="utf-8")
    for line in (
        "run features",
        "run bundle",
        "report",
        "run",
        "status",
        "episodes",
        "evaluate --episodes 2",
        "study ../study.yaml",
        "check data/bundle ../seen.npz",
        "audit",
        "audit --verify",
        f"publish {repo}",
        f"pull {repo} ../pulled",
        "audit --against ../pulled",
        "exclude scripted-1:3",
        "include scripted-1:3",
        "goal add half scripted-1:3:5",
        "goal list",
        "goal remove half",
        "gc",
    ):
        yield line.replace(repo, "REPO"), run(*line.split())
    yield "serve, until it listens", until_served(workspace)
    seconds(recorder, "record", "--episodes", ADDED)
    run("add", recorder / "data/raw/scripted-2.zarr")
    yield f"run features, after {ADDED} more", run("run", "features")


def until_served(workspace: Path) -> float:
    began = time.perf_counter()
    with subprocess.Popen(
        [COMMAND, "serve", "data/bundle", "--port=0"], cwd=workspace, stderr=subprocess.PIPE
    ) as server:
        assert server.stderr and any(b"ws://" in line for line in server.stderr)
        server.terminate()
        return time.perf_counter() - began


def methods(bundle: Path) -> Timings:
    def median(call: Callable[[], object], repeats: int = REPEATS) -> float:
        return statistics.median(timeit.repeat(call, repeat=repeats, number=1))

    load, seen = partial(Controller.from_pretrained, bundle, check_wiring=False), PushT(0).observe()
    controller, scenes = load(), cycle([PushT(seed).observe() for seed in range(REPEATS)])
    yield "from_pretrained", median(load, 5)
    yield "warm_up", median(controller.warm_up, 5)
    yield "fork", median(controller.fork)
    yield "check", median(lambda: controller.check(seen))
    yield "reset", median(controller.reset)
    for controller.mode in MODES:
        yield f"decide, {controller.mode}", median(lambda: controller.decide(next(scenes)))
    yield "select_action, between decisions", median(lambda: controller.select_action(seen))
    yield "was_moved", median(lambda: controller.was_moved(seen[STATE]))
    yield "finish", median(controller.finish)


def main() -> None:
    columns, backbone = [], backbone_weights(Settings().features.backbone).parent  # before the double hides the Hub
    for episodes in SIZES:
        with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
            root = Path(name)
            with serving(root / "hf", patch):
                column = {line: f"{taken:.2f} s" for line, taken in commands(root, episodes, backbone)}
            columns.append(column | {call: f"{1000 * taken:.2f} ms" for call, taken in methods(root / "pulled")})
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    print_table(["", *(f"{episodes} episodes" for episodes in SIZES)], rows)


if __name__ == "__main__":
    main()
