"""What a series of trials on a robot showed, and how the terminal and the card say it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import Field

from foresightil.bundle.records import Part
from foresightil.spec import MODE_TITLES, Mode

UNMEASURED = "the benefit of planning is unmeasured"


class TrialSettings(Part):
    """Trials under other settings are of other controllers, and are never pooled with these."""

    modes: tuple[Mode, ...] = Field(min_length=1)
    candidates: int
    horizon: int
    fraction: float
    hold_fraction: bool
    deadline: float | None
    steps: int

    def __str__(self) -> str:
        deadline = f", a deadline of {1000 * self.deadline:g} ms" if self.deadline is not None else ""
        search = f"{self.candidates} candidates of {self.horizon} chunks"
        gate = f"the gate {'held' if self.hold_fraction else 'set'} at {self.fraction:.0%}"
        return f"{search}, {gate}, {self.steps} steps for each decision{deadline}"


class Difference(Part):
    mean: float
    low: float
    high: float


class ModeResult(Part):
    successes: int
    success: float
    low: float
    high: float
    discarded: int
    difference: Difference | None
    """From the policy alone."""


class TrialResults(Part):
    series: str
    settings: TrialSettings
    trials: int
    """Of each mode, so far."""
    intended: int
    modes: dict[Mode, ModeResult]

    @property
    def heading(self) -> str:
        stopped = f" (of {self.intended} intended)" * (self.trials < self.intended)
        return f"{self.trials} blind trial{'s' * (self.trials != 1)} of each mode{stopped}, with {self.settings}"

    def table(self) -> tuple[list[str], list[list[str]]]:
        def gain(by: Difference | None) -> str:
            return f"{100 * by.mean:+.0f} ({100 * by.low:+.0f} to {100 * by.high:+.0f})" if by else ""

        header = ["controller", "succeeded", "success (95% interval)", "points on the policy (95% interval)"]
        return [*header, "discarded"], [
            [
                MODE_TITLES[mode],
                f"{each.successes} of {self.trials}",
                f"{each.success:.0%} ({each.low:.0%} to {each.high:.0%})",
                gain(each.difference),
                str(each.discarded),
            ]
            for mode, each in self.modes.items()
        ]

    def verdicts(self) -> list[str]:
        """A sentence for each planning mode."""
        return [_verdict(MODE_TITLES[mode], each.difference) for mode, each in self.modes.items() if each.difference]


def measure_planning(trials: Sequence[TrialResults]) -> bool:
    return any(each.verdicts() for each in trials)


def default_mode_reason(calibration: Mapping[str, Any], trials: Sequence[TrialResults]) -> str:
    """The bundle's own reason, which was written before any trial, without what trials have made untrue."""
    reason: str = calibration["reason"]
    return re.sub(rf"; [^;]*{UNMEASURED}", "", reason) if measure_planning(trials) else reason


def _verdict(title: str, difference: Difference) -> str:
    if difference.low <= 0 <= difference.high:
        return f"These trials do not tell {title} and the policy alone apart: the interval of their difference holds 0."
    return f"{title.capitalize()} did {'better' if difference.low > 0 else 'worse'} than the policy alone."
