"""Controllers that were measured against each other, in a simulator or in trials."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Self

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from foresightil.bundle.publication import Results
from foresightil.bundle.trial_results import Difference
from foresightil.evaluation.runs import Run, Runs
from foresightil.evaluation.statistics import paired_difference, share_difference
from foresightil.evaluation.verdict import MIN_STARTS
from foresightil.report.charts import GREY, PLAN, chart
from foresightil.report.timing import Timing
from foresightil.sim import simulator_class
from foresightil.spec import MODE_TITLES
from foresightil.text import counted


class Arm(Run):
    seconds: float | None
    """Of its mean decision."""

    @property
    def title(self) -> str:
        return MODE_TITLES[self.mode] + f" at p = {self.fraction:g}" * (self.mode == "gated")

    def mean(self, figure: str) -> float:
        return fmean(self.figures[figure])


@dataclass(frozen=True)
class Comparison:
    place: str
    about: str
    arms: list[Arm]
    """From the one that plans least."""
    paired: bool
    """Whether all had the same starts."""
    options: dict[str, Any] = field(default_factory=dict)
    """The controller's, where they were not the bundle's own."""
    titles: dict[str, str] = field(default_factory=dict)
    """Of those figures that need explaining."""

    @classmethod
    def simulated(cls, results: Results, runs: Runs, timing: Timing) -> Self:
        arms = [Arm(**dict(run), seconds=timing.mean(run)) for run in sorted(runs.runs, key=lambda run: run.fraction)]
        about = f"{counted(results.episodes, 'episode')} for each controller, on the same starts"
        titles = simulator_class(results.simulator).figure_titles
        return cls(f"in the {results.simulator} simulator", about, arms, paired=True, titles=titles)

    @property
    def figures(self) -> list[str]:
        """The main one first."""
        return list(self.arms[0].figures)

    @property
    def policy(self) -> Arm | None:
        return next((arm for arm in self.arms if arm.mode == "policy"), None)

    @property
    def planners(self) -> list[Arm]:
        """Those that can be held against the policy alone."""
        return [arm for arm in self.arms if arm.mode != "policy"] if self.policy else []

    @property
    def too_few(self) -> bool:
        """The trials' intervals hold for any number."""
        return self.paired and len(self.arms[0].figures["success"]) < MIN_STARTS

    def difference(self, ours: Arm, figure: str, theirs: Arm | None = None) -> Difference:
        """By default from the policy alone."""
        theirs = theirs or self.policy
        assert theirs
        one, other = ours.figures[figure], theirs.figures[figure]
        if self.paired:
            return Difference(**paired_difference(one, other))
        return Difference(**share_difference((round(sum(one)), len(one)), (round(sum(other)), len(other))))

    def loses(self, ours: Arm, theirs: Arm) -> bool:
        """On any figure, beyond chance."""
        return not self.too_few and any(self.difference(ours, each, theirs).high < 0 for each in self.figures)

    def chart(self) -> Markup:
        figure = self.figures[0]
        scale, unit = (100, "points of success") if figure == "success" else (1, figure)

        def draw(axes: Axes) -> None:
            gains = [self.difference(arm, figure) for arm in self.planners]
            mean, low, high = scale * np.array([(each.mean, each.low, each.high) for each in gains]).T
            axes.axhline(0, color=GREY, lw=1)
            axes.plot(0, 0, "o", color=GREY)
            axes.errorbar([arm.fraction for arm in self.planners], mean, (mean - low, high - mean), fmt="o", c=PLAN)

        return chart(draw, "p", f"gain on the policy alone, in {unit}")
