"""The README's picture: one gated Push-T episode, with the gate's trace.

uv run python benchmarks/picture.py BUNDLE docs/pictures/gated.png
"""

import sys

import numpy as np

from foresightil import Controller
from foresightil.evaluation.closed_loop import run_episodes, seeds
from foresightil.report.charts import GREY, INK, PLAN, new_figure
from foresightil.sim.interface import Start
from foresightil.sim.pusht import PushT

FRAMES, SIDE, STARTS, HIGHEST_GATE = 7, 192, 5, 2.5


def main(bundle: str, path: str) -> None:
    controller = Controller.from_pretrained(bundle, "gated")
    played = run_episodes(controller.decider, "pusht", [*map(Start, seeds("picture", 0, STARTS))])
    rollout = next(each for each in played if each.figures["success"])
    fps, planned = controller.spec.fps, np.array([each.planned for each in rollout.decisions])
    steps = np.linspace(0, len(rollout.actions), FRAMES).round().astype(int)
    with new_figure(9, 3.2) as figure:
        film, below = figure.subfigures(2)
        worlds = PushT.replayed(rollout.start, np.array(rollout.actions), steps[:-1].tolist())
        for axes, step, world in zip(film.subplots(1, FRAMES), steps, worlds, strict=True):
            axes.imshow(world.picture(SIDE))
            axes.set_title(f"{step / fps:.1f} s")
            axes.set_axis_off()
        gates = below.add_subplot(xlabel="seconds", ylabel="gate", xlim=(0, steps[-1] / fps), yticks=(0, 1, 2))
        tick = controller.steps / fps
        heights = np.minimum([each.gate or 1 for each in rollout.decisions], HIGHEST_GATE)
        for rows, colour, label in ((~planned, GREY, "the policy acts"), (planned, PLAN, "it searches first")):
            times = tick * np.flatnonzero(rows)
            gates.bar(times, heights[rows], 0.85 * tick, align="edge", color=colour, label=f"{label} ({len(times)})")
        gates.axhline(1, color=INK, lw=0.8, ls="--")
        gates.legend(loc="lower right", bbox_to_anchor=(1, 0.92), ncols=2)
        figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
