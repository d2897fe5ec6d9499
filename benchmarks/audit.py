"""Audits of a workspace with 10,000 episodes and ten bundles in its history.

    uv run python benchmarks/audit.py DIR

The episodes are made up and have no camera, and training is cut short: an audit reads only the records.
"""

import statistics
import sys
from pathlib import Path

import numpy as np
from measuring import answer, measure, seconds

from foresightil.sim.recording import write_diffusion_zarr

EPISODES, FRAMES, BUNDLES, REPEATS = 10_000, 20, 10, 5
SHORT = [f"--set={model}.steps=20" for model in ("policy", "world_model", "value", "uncertainty", "benefit")]
SHORT += ["--set=benefit.searches=20"]


def walk(seed: int) -> dict[str, np.ndarray]:
    path = np.random.default_rng(seed).normal(size=(FRAMES + 1, 4)).cumsum(0).astype(np.float32)
    return {"state": path[:-1], "action": path[1:]}


def build(root: Path) -> None:
    seconds(root.parent, "init", root)
    episodes = [walk(seed) for seed in range(EPISODES)]
    write_diffusion_zarr(root / "walks.zarr", episodes, {"fps": 10})
    seconds(root, "add", "walks.zarr")
    measure(root, "run", *SHORT, "--set=policy.distill_steps=20")
    for number in range(1, BUNDLES):
        measure(root, "run", f"--set=gate.fraction=0.3{number}")


def main(root: Path) -> None:
    if not root.exists():
        build(root)
    report = answer(root, "audit")
    episode = report["episodes"][-1]
    other = answer(root, "audit", "--episode", episode["id"])["bundles"][0]["id"]
    commands = [
        [],
        ["--json"],
        ["data/models/policy", "--json"],
        ["--episode", episode["id"]],
        ["--episode", f"{episode['source']}:0"],
        ["--against", other[:12]],
    ]
    print(f"{len(report['episodes']):,} episodes; the median of {REPEATS} runs of each command")
    for options in commands:
        median = statistics.median(seconds(root, "audit", *options) for _ in range(REPEATS))
        print(f"  {median:6.2f} s  audit {' '.join(options)}")
    print(f"  {seconds(root, 'audit', '--verify'):6.2f} s  audit --verify (once)")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
