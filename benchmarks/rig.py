"""The two-arm rig the whole way a user goes: `add`, `run` with no simulator, `serve`, and a client.

uv run python benchmarks/rig.py DIR
"""

import sys
from pathlib import Path

import numpy as np
import torch
from measuring import answer, measure
from realtime import demonstration
from serving import server, stock

from foresightil import Controller
from foresightil.cli.output import print_table
from foresightil.evaluation.closed_loop import seeds
from foresightil.evaluation.statistics import paired_difference
from foresightil.sim import simulator_class
from foresightil.spec import MODE_TITLES, MODES
from foresightil.text import signed_interval

DEMONSTRATIONS, EPISODES, RANKED, SEED = 100, 200, 50, 2027


def train(root: Path) -> None:
    root.mkdir(parents=True)
    measure(root, "init", "recorder", "--recipe", "rig")
    measure(root / "recorder", "record", "--episodes", DEMONSTRATIONS)
    measure(root, "init", "yam", "--recipe", "yam")
    steps = ["add", root / "recorder/data/raw/scripted-1"], ["run", "bundle"]
    seconds, memory = zip(*(measure(root / "yam", *step) for step in steps), strict=True)
    print(f"add to finished bundle: {sum(seconds):.0f} s, {max(memory):.2f} GB")


@torch.inference_mode()
def rank_home(bundle: str) -> None:
    """On new demonstrations: the arms at home before anything is done, against the middle of the task."""
    decider, values = Controller.from_pretrained(bundle).decider, []
    for seed in seeds("evaluate", SEED, RANKED):
        seen = demonstration(seed)
        latents, _ = decider.encode([seen[0], seen[len(seen) // 2], seen[-1]])
        values.append(decider.lookahead.value(latents, decider.lookahead.value.goals).numpy())
    undone, middle, done = np.transpose(values)
    print(f"value at home, undone {undone.mean():.2f}; midway {middle.mean():.2f}; at home, done {done.mean():.2f}")
    print(f"undone ranks below midway in {(undone < middle).sum()} of {RANKED} episodes")


def main(root: Path) -> None:
    if not root.exists():
        train(root)
    for stage, step in answer(root / "yam", "audit")["stages"].items():
        if step["metrics"]:
            print(f"  {stage}: " + ", ".join(f"{name} {value:.4g}" for name, value in step["metrics"].items()))
    rank_home(bundle := str(root / "yam/data/bundle"))
    rows, successes = [], {}
    for mode in MODES:
        with server(bundle, mode) as url:
            starts = seeds("evaluate", SEED, EPISODES)
            runs = [stock(url, "put them in the pot", simulator_class("rig")(seed), seed, []) for seed in starts]
        column = {key: np.array([run[key] for run in runs]) for key in runs[0]}
        successes[mode] = column["success"]
        gain = signed_interval(paired_difference(successes[mode], successes["policy"]))
        planned = column["planned"].sum() / column["decisions"].sum()
        rows.append(
            [
                MODE_TITLES[mode],
                f"{successes[mode].mean():.3f}",
                gain,
                f"{column['score'].mean():.3f}",
                f"{planned:.0%}",
            ]
        )
    print_table([f"{EPISODES} starts, YAM client", "success", "gain (95% interval)", "stages done", "planned"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
