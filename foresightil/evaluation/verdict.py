"""What "no worse" means, given noise. Nothing here knows where the figures come from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np
from pydantic import Field

from foresightil.evaluation.statistics import paired_difference
from foresightil.settings import Section, validate

Measure = Literal["error", "score"]
MIN_PAIRS = 3
MIN_STARTS = 20
"""On fewer, two controllers often agree by chance, which would look like certainty."""
CLEARLY: dict[Measure, float] = {"error": 0.25, "score": 0.10}
"""A loss this far beyond the tolerance must be ruled out, and not only unseen."""
TITLES: dict[Measure, str] = {"error": "action error", "score": "score"}
MORE_EVIDENCE: dict[Measure, str] = {
    "error": "More held-out episodes would settle it.",
    "score": "Raise evaluation.episodes to settle it.",
}


class Tolerance(Section):
    error: float = Field(0.05, ge=0, description="the share by which the action error may rise")
    score: float = Field(0.02, ge=0, description="how far the simulator's score may fall")

    @classmethod
    def given(cls, error: float | None, score: float | None) -> Self:
        values = {key: value for key, value in {"error": error, "score": score}.items() if value is not None}
        return validate(cls, values, "this tolerance")


@dataclass(frozen=True)
class Finding:
    """The new bundle and one version, on the same episodes or starts."""

    measure: Measure
    version: str
    on: str
    pairs: int
    theirs: float
    ours: float
    loss: float
    """Above 0 the new one is worse: the error's rise as a share of the version's, or the score's fall."""
    interval: tuple[float, float] | None
    """Of the loss, at 95%, if there are enough pairs."""
    tolerance: float
    task: str | None
    """Set if these are only one task's episodes."""

    @classmethod
    def of(
        cls,
        measure: Measure,
        version: str,
        on: str,
        ours: Sequence[float],
        theirs: Sequence[float],
        tolerance: Tolerance,
        task: str | None = None,
    ) -> Self:
        then, now, interval = float(np.mean(theirs)), float(np.mean(ours)), None
        unit = max(then, 1e-9) if measure == "error" else -1.0
        if len(ours) >= MIN_PAIRS:
            difference = paired_difference(np.divide(ours, unit), np.divide(theirs, unit))
            interval = difference["low"], difference["high"]
        loss = float((now - then) / unit)
        return cls(measure, version, on, len(ours), then, now, loss, interval, getattr(tolerance, measure), task)

    @property
    def limit(self) -> float:
        """The loss from which a bundle is clearly worse."""
        return self.tolerance + CLEARLY[self.measure]

    @property
    def is_main(self) -> bool:
        return self.task is None and self.interval is not None

    @property
    def is_worse(self) -> bool:
        if self.is_main:
            return not self.loss <= self.tolerance  # so that NaN is worse
        # One task among many, or an episode or two, falls by chance. That must not hold back every retraining.
        return self.interval[0] > self.tolerance if self.interval else self.task is None and self.loss > self.limit

    @property
    def rules_out_harm(self) -> bool:
        return bool(self.is_main and self.interval and self.interval[1] <= self.limit)

    def amount(self, loss: float) -> str:
        return f"{loss:+z.1%}" if self.measure == "error" else f"{loss:+z.3f}"


def objection(findings: Sequence[Finding]) -> str | None:
    """Why the new bundle is not shown to be no worse, or None if it is."""
    if worse := next((each for each in findings if each.is_worse), None):
        task = "" if worse.task is None else f" of the task {worse.task!r}"
        return (
            f"It is worse than {worse.version}: its {TITLES[worse.measure]} is {worse.ours:.4g} against "
            f"{worse.theirs:.4g} on {worse.pairs:,} {worse.on}{task}. That is a loss of {worse.amount(worse.loss)}, "
            f"and the tolerance is {worse.amount(worse.tolerance)}."
        )
    for each in findings:
        alike = (other for other in findings if (other.measure, other.version) == (each.measure, each.version))
        if not any(other.rules_out_harm for other in alike):
            limit = each.amount(each.limit)
            return (
                f"Its {TITLES[each.measure]} and that of {each.version} vary too much to rule out a loss of {limit}. "
                f"{MORE_EVIDENCE[each.measure]}"
            )
    return None


def best_after(findings: Sequence[Finding]) -> dict[str, str]:
    """For each measure, the version that is still ahead of the new bundle, if one is.

    Later bundles are held to it too, so that losses within the tolerance cannot add up.
    """
    ahead = sorted((each for each in findings if each.is_main and each.loss > 0), key=lambda each: each.loss)
    return {each.measure: each.version for each in ahead}


@dataclass(frozen=True)
class Verdict:
    bundle: str
    no_worse: bool
    reason: str
    findings: list[Finding] = field(default_factory=list)

    def table(self, quote: Callable[[str], str] = str) -> tuple[list[str], list[list[str]]]:
        """A header and rows. Task names go through `quote`."""
        rows = [
            [
                TITLES[each.measure],
                f"{each.pairs:,} {each.on}" + ("" if each.task is None else f" of {quote(each.task)}"),
                each.version,
                f"{each.theirs:.4g}",
                f"{each.ours:.4g}",
                each.amount(each.loss),
                " to ".join(map(each.amount, each.interval)) if each.interval else "-",
                each.amount(each.tolerance),
            ]
            for each in self.findings
        ]
        return ["measure", "on", "against", "theirs", "ours", "loss", "95% interval", "tolerance"], rows
