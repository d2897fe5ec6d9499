"""Whether planning helps, and which p to use. It says no more than was measured."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from foresightil.bundle.parts import Calibration
from foresightil.evaluation.runs import target_fraction
from foresightil.report.comparison import Arm, Comparison
from foresightil.spec import Mode

Effect = Literal["helps", "harms", "unclear", "unmeasured"]


@dataclass(frozen=True)
class Answer:
    effect: Effect
    mode: Mode
    fraction: float
    """These two are the advice. Where the measurements give none, they are the bundle's default."""
    comparison: Comparison | None = None
    arm: Arm | None = None
    """The one whose figures back the answer."""
    dearer: Arm | None = None
    """One that did better than `arm`, though not beyond chance."""

    @property
    def options(self) -> dict[str, Any]:
        """For `Controller.from_pretrained`."""
        measured = self.comparison.options if self.comparison and self.effect == "helps" else {}
        return {"mode": self.mode} | ({"fraction": self.fraction} if self.mode == "gated" else {}) | measured


def answer(comparisons: Sequence[Comparison], calibration: Calibration) -> Answer:
    """From the first of the comparisons that settles it."""
    default = calibration.default_mode, target_fraction(calibration.default_mode, calibration.fraction)
    found = [_answer(each, *default) for each in comparisons if each.planners]
    return min(found, key=lambda each: each.effect == "unclear", default=Answer("unmeasured", *default))


def _answer(comparison: Comparison, mode: Mode, fraction: float) -> Answer:
    policy, planners, loses = comparison.policy, comparison.planners, comparison.loses
    assert policy

    def merit(arm: Arm) -> list[float]:
        return [*map(arm.mean, comparison.figures)]

    if helping := [arm for arm in planners if loses(policy, arm) and not loses(arm, policy)]:
        best = max(helping, key=merit)
        cheapest = next(arm for arm in helping if not loses(arm, best))
        return Answer(
            "helps", cheapest.mode, cheapest.fraction, comparison, cheapest, None if best is cheapest else best
        )
    if harming := [arm for arm in planners if loses(arm, policy) and not loses(policy, arm)]:
        return Answer("harms", "policy", 0, comparison, min(harming, key=merit))
    # Not the best of them, which would be picked by its luck.
    return Answer("unclear", mode, fraction, comparison, min(planners, key=lambda arm: abs(arm.fraction - fraction)))
