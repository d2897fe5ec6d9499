"""A video of the three modes side by side, on the first of the shared starts."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from foresightil.evaluation.closed_loop import Rollout
from foresightil.sim import simulator_class, simulator_spec
from foresightil.sim.interface import Simulator
from foresightil.spec import MODE_TITLES, Mode
from foresightil.store.video import Encoding, write_video

PANEL, CAPTION, TIMELINE = 256, 32, 16
EPISODES_SHOWN = 2
SPEED = 2
POLICY_COLOUR, PLAN_COLOUR = "#9aa5b1", "#e8710a"


def write_comparison_video(path: Path, name: str, runs: Mapping[Mode, Sequence[Rollout]]) -> None:
    simulator, fps = simulator_class(name), simulator_spec(name).fps

    def frames() -> Iterator[np.ndarray]:
        for rollouts in list(zip(*runs.values(), strict=True))[:EPISODES_SHOWN]:
            steps = max(len(rollout.actions) for rollout in rollouts) + round(SPEED * fps)
            # One after another, since a simulator may hold only one episode.
            panels = [list(_replay(simulator, *each, steps)) for each in zip(runs, rollouts, strict=True)]
            yield from map(np.hstack, zip(*panels, strict=True))

    # 4:2:0 is what every player can show.
    size = CAPTION + PANEL + TIMELINE, PANEL * len(runs)
    write_video(path, frames(), fps, Encoding(size, "yuv420p", crf=23, preset="veryfast"))


def _replay(simulator: type[Simulator], mode: Mode, rollout: Rollout, steps: int) -> Iterator[np.ndarray]:
    world, font = simulator.begin(rollout.start), ImageFont.load_default(15)
    planned = [decision.planned for decision in rollout.decisions for _ in decision.actions]
    canvas = Image.new("RGB", (PANEL, CAPTION + PANEL + TIMELINE), "white")
    draw = ImageDraw.Draw(canvas)
    for first in range(0, steps, SPEED):
        for step in range(first, min(first + SPEED, len(rollout.actions))):
            world.step(rollout.actions[step])
            left, right = (4 + (PANEL - 8) * edge / simulator.max_steps for edge in (step, step + 1))
            colour = PLAN_COLOUR if planned[step] else POLICY_COLOUR
            draw.rectangle((left, CAPTION + PANEL + 2, right, canvas.height - 4), colour)
        if first < len(rollout.actions):
            canvas.paste(Image.fromarray(world.picture(PANEL)), (0, CAPTION))
            draw.rectangle((0, 0, PANEL, CAPTION - 1), "white")
            result = "solved" if world.succeeded else f"score {world.figures()['score']:.2f}"
            draw.text((6, 8), f"{MODE_TITLES[mode]}: {result}", "black", font)
            if planned[step] and not world.done:
                draw.text((PANEL - 6, 8), "planning", PLAN_COLOUR, font, anchor="ra")
        yield np.array(canvas)
    world.close()
