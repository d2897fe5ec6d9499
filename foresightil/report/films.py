"""Episodes as a video, over a timeline of their decisions."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from foresightil.evaluation.runs import Example, Moment, Played
from foresightil.report.charts import GREY, INK, PLAN, drawn
from foresightil.report.media import CAMERAS_SHOWN, joined, resized, video
from foresightil.sim import simulator_class, simulator_spec
from foresightil.sim.interface import Simulator, Start
from foresightil.spec import MODE_TITLES, Mode

FRAMES, WIDTH = 150, 224
LEFT, RIGHT = 0.11, 0.985
"""Where the timeline starts and ends, as shares of its picture. The cursor moves between them."""
HIGHEST_GATE = 3
ORDER: tuple[Mode, ...] = ("policy", "gated", "plan")
WHY = {
    "first": "The first start, picked blindly",
    "best": "The start where gating gained most",
    "worst": "The start where gating lost most",
}


@dataclass(frozen=True)
class Take:
    """One episode."""

    mode: Mode
    result: str
    steps: int
    moments: Sequence[Moment]
    pictures: Callable[[range], Iterable[Sequence[np.ndarray]]]
    """Every camera's, at these steps."""


@dataclass(frozen=True)
class Film:
    title: str
    captions: list[str]
    """One for each take."""
    video: Markup | None
    """None without cameras."""
    timeline: Markup
    seconds: float
    span: tuple[float, float] = LEFT, RIGHT


def film(title: str, takes: Sequence[Take], fps: float) -> Film:
    """The takes side by side, in real time. A long one has fewer frames a second."""
    takes = sorted(takes, key=lambda take: ORDER.index(take.mode))
    longest = max(take.steps for take in takes)
    every = ceil(longest / FRAMES)
    count = ceil(longest / every)
    # One after another, since a simulator may hold only one episode.
    panels = [
        [
            joined([resized(picture, WIDTH) for picture in cameras[:CAMERAS_SHOWN]], across=len(takes) == 1)
            for cameras in take.pictures(range(0, take.steps, every))
            if cameras
        ]
        for take in takes
    ]
    frames = (joined([own[min(number, len(own) - 1)] for own in panels], across=True) for number in range(count))
    seconds = count * every / fps
    timeline = drawn(partial(_timeline, takes, fps, seconds), 8, 1.8 + 0.1 * len(takes), fitted=False)
    captions = [f"{MODE_TITLES[take.mode]}: {take.result}" for take in takes]
    return Film(title, captions, video(frames, fps / every) if all(panels) else None, timeline, seconds)


def simulated_film(name: str, example: Example) -> Film:
    """The simulator is given the evaluation's actions again."""
    fps = simulator_spec(name).fps

    def take(mode: Mode, played: Played) -> Take:
        steps, figures = len(played.actions), played.figures
        result = f"solved in {steps / fps:.1f} s" if figures["success"] else f"unsolved, score {figures['score']:.3f}"
        pictures = partial(_replayed, simulator_class(name), example.start, np.array(played.actions, np.float32))
        return Take(mode, result, steps, played.moments, pictures)

    title = WHY[example.why] + (f": {example.start.task}" if example.start.task else "")
    return film(title, [take(*each) for each in example.modes.items()], fps)


def _replayed(
    simulator: type[Simulator], start: Start, actions: np.ndarray, steps: range
) -> Iterator[list[np.ndarray]]:
    """The last picture is of the ending, which the video then rests on."""
    return ([world.picture(WIDTH)] for world in simulator.replayed(start, actions, steps[:-1]))


def _timeline(takes: Sequence[Take], fps: float, seconds: float, figure: Figure) -> None:
    bars, gates = figure.subplots(2, sharex=True, height_ratios=(len(takes), 5))
    figure.subplots_adjust(left=LEFT, right=RIGHT, top=0.98, bottom=0.23, hspace=0.12)
    for row, take in enumerate(takes):
        edges = np.array([*(moment.step for moment in take.moments), take.steps]) / fps
        bars.barh(row, take.steps / fps, 0.75, color=GREY)
        planned = np.array([moment.planned for moment in take.moments])
        bars.stairs(row - 0.375 + 0.75 * planned, edges, baseline=row - 0.375, fill=True, color=PLAN, lw=0)
        if take.mode == "gated":
            values = np.array([moment.gate for moment in take.moments], float).clip(max=HIGHEST_GATE)
            gates.stairs(values, edges, baseline=None, color=INK, lw=1.2)
    bars.set(yticks=range(len(takes)), yticklabels=[MODE_TITLES[take.mode] for take in takes])
    bars.set(ylim=(len(takes) - 0.5, -0.5), frame_on=False)
    bars.tick_params(length=0)
    gates.axhline(1, color=PLAN, ls="--", lw=1)
    gates.set(xlim=(0, seconds), ylim=(0, max(2, gates.get_ylim()[1])), ylabel="gate", xlabel="seconds")
