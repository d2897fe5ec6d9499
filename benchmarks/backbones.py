"""Whether planning lifts each kind of policy. Only the policy is trained anew; the workspace gives the other models.

uv run python benchmarks/backbones.py WORKSPACE [--episodes N]
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import torch

from foresightil import Controller
from foresightil.evaluation.closed_loop import EVALUATE, closed_loop
from foresightil.evaluation.comparison import figure
from foresightil.evaluation.statistics import paired_difference
from foresightil.models.device import prepare_process
from foresightil.params_file import recipe_settings
from foresightil.store.latents import LatentFile
from foresightil.text import signed_interval
from foresightil.training.loop import Trainer
from foresightil.training.policy import train_policy
from foresightil.training.trajectories import Trajectories
from foresightil.training.view_table import Room

SAMPLERS = {
    "pusht-vqbet": {"VQ-BeT": {}},
    "pusht-diffusion": {"DDIM, 10 steps": {}, "DDPM, 20 steps": {"sampler": "ddpm", "sampler_steps": 20}},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path, help="a finished one of the pusht recipe")
    parser.add_argument("--episodes", type=int, default=150)
    parser.add_argument("--cores", type=int, default=2)
    options = parser.parse_args()
    prepare_process(options.cores)
    decider = Controller.from_pretrained(options.workspace / "data/bundle", candidates=32, device="cpu").decider
    latents = LatentFile(options.workspace / "data/latents")
    data = Trajectories(latents.uses, latents, decider.encoder, Room(), latents.rows)
    with closed_loop("pusht", options.cores) as loop:
        starts = loop.starts(EVALUATE, 2027, options.episodes, decider.tasks)
        for recipe, samplers in SAMPLERS.items():
            torch.manual_seed(0)
            began = time.perf_counter()
            policy, _ = train_policy(Trainer("policy", data.device), data, recipe_settings(recipe).policy, False)
            print(f"{recipe}: trained in {time.perf_counter() - began:.0f} s")
            for title, changes in samplers.items():
                policy.config = policy.config.model_copy(update=changes)
                alone, planned = (
                    loop.evaluate(replace(decider, policy=policy, mode=mode), starts, f"{title}: {mode}")
                    for mode in ("policy", "plan")
                )
                for name in ("score", "success"):
                    before, after = figure(alone, name), figure(planned, name)
                    gain = signed_interval(paired_difference(after, before))
                    print(f"{title}: {name} {before.mean():.3f} alone, {after.mean():.3f} planned, {gain}", flush=True)


if __name__ == "__main__":
    main()
