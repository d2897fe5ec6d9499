"""One Push-T bundle under stock lerobot-eval and under our evaluator, on the same starts.

uv run python benchmarks/lerobot_eval.py BUNDLE [--episodes N]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from foresightil import Controller
from foresightil.evaluation.closed_loop import GROUP, closed_loop
from foresightil.evaluation.statistics import paired_difference
from foresightil.files import read_json
from foresightil.sim.interface import Start
from foresightil.spec import MODES
from foresightil.text import signed_interval


def under_lerobot(bundle: str, mode: str, seeds: range) -> np.ndarray:
    """Each episode's score and success."""
    with tempfile.TemporaryDirectory() as folder:
        command = [Path(sys.executable).with_name("lerobot-eval"), f"--policy.path={bundle}", f"--policy.mode={mode}"]
        command += ["--env.type=pusht", f"--seed={seeds.start}", f"--eval.n_episodes={len(seeds)}"]
        command += [f"--eval.batch_size={GROUP}", "--eval.use_async_envs=false", f"--output_dir={folder}"]
        subprocess.run(command, stdout=sys.stderr, check=True)
        metrics = read_json(Path(folder, "eval_info.json"))["per_task"][0]["metrics"]
    return np.array([metrics["max_rewards"], metrics["successes"]])


def under_ours(controller: Controller, seeds: range) -> np.ndarray:
    with closed_loop("pusht", workers=2) as loop:
        rollouts = loop.evaluate(controller.decider, [*map(Start, seeds)], "our evaluator")
    return np.array([[rollout.figures[name] for rollout in rollouts] for name in ("score", "success")])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", help="a folder or a Hub id")
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1000, help="of the first start; each later one adds 1")
    parser.add_argument("--mode", choices=MODES, help="default: the bundle's")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.episodes)
    controller = Controller.from_pretrained(options.bundle, options.mode)

    theirs, ours = under_lerobot(options.bundle, controller.mode, seeds), under_ours(controller, seeds)
    print(f"{controller.mode}, {len(seeds)} episodes from seed {seeds.start}")
    for title, (scores, successes) in {"lerobot-eval": theirs, "our evaluator": ours}.items():
        print(f"  {title:14} score {scores.mean():.3f}  success {successes.mean():.1%}")
    print("  difference in score", signed_interval(paired_difference(theirs[0], ours[0])))
    print(f"  {(abs(theirs[0] - ours[0]) < 1e-3).sum()} episodes score within 0.001 of each other")


if __name__ == "__main__":
    main()
