"""Blind trials on the robot: their outcomes, and their recordings as far as those are on this machine."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Self

import numpy as np

from foresightil.control.controller import Controller
from foresightil.errors import ForesightError
from foresightil.evaluation.runs import Moment, target_fraction
from foresightil.evaluation.trial_series import Entry, Series
from foresightil.report.comparison import Arm, Comparison
from foresightil.report.films import Film, Take, film
from foresightil.sources.recorded.layout import PICTURES, STEPS
from foresightil.sources.recorded.reader import Call, read_calls, read_pictures
from foresightil.spec import Mode, RobotSpec

ROUNDS_READ, ROUNDS_SHOWN = 20, 2
UNREADABLE = ForesightError, OSError, ValueError, KeyError, TypeError
"""A recording that is lost or damaged costs its video, and not the report."""


class Timed(Moment):
    seconds: float


@dataclass(frozen=True)
class Recording:
    entry: Entry
    folder: Path
    spec: RobotSpec
    calls: list[Call]
    starts: np.ndarray
    """The step of each call, and then the number of steps."""
    moments: list[Timed]

    @classmethod
    def find(cls, entry: Entry, raw: Path, spec: RobotSpec) -> Self | None:
        for folder in (each / Path(entry.recording).name for each in sorted(raw.glob("*")) if entry.recording):
            with suppress(*UNREADABLE):
                calls, _ = read_calls(folder / STEPS, (folder / PICTURES).stat().st_size, spec)
                starts = np.cumsum([0, *(len(call.actions) for call in calls)])
                made = ((int(step), call.decision) for step, call in zip(starts, calls, strict=False))
                if moments := [Timed(step=step, **decision) for step, decision in made if decision]:
                    return cls(entry, folder, spec, calls, starts, moments)
        return None

    def take(self) -> Take:
        return Take(self.entry.mode, self.entry.outcome, int(self.starts[-1]), self.moments, self._pictures)

    def _pictures(self, steps: range) -> Iterator[Sequence[np.ndarray]]:
        """Each step shows the last that was seen."""
        if kept := [
            (step, call.pictures) for step, call in zip(self.starts, self.calls, strict=False) if call.pictures
        ]:
            latest = (np.searchsorted([step for step, _ in kept], steps, side="right") - 1).clip(0)
            numbers, uses = np.unique(latest, return_counts=True)
            cameras = (
                read_pictures(self.folder / PICTURES, [kept[number][1][camera] for number in numbers], size, uses)
                for camera, size in enumerate(self.spec.cameras.values())
            )
            yield from zip(*cameras, strict=True)


def trial_comparison(series: Series, raw: Path, controller: Controller) -> Comparison:
    results, settings, planner = series.results(), series.settings, controller.decider.planner

    def arm(mode: Mode) -> Arm:
        entries = (entry for block in series.blocks[:ROUNDS_READ] for entry in block if entry.mode == mode)
        recordings = (Recording.find(entry, raw, controller.spec) for entry in entries)
        moments = [moment for recording in recordings if recording for moment in recording.moments]
        return Arm(
            mode=mode,
            fraction=target_fraction(mode, settings.fraction),
            planned=fmean(moment.planned for moment in moments) if moments else None,
            seconds=fmean(moment.seconds for moment in moments) if moments else None,
            figures={"success": [number < results.modes[mode].successes for number in range(results.trials)]},
        )

    usual = {"candidates": planner.candidates, "horizon": planner.horizon, "steps": controller.steps}
    usual |= {"hold_fraction": False}
    options = {key: value for key, value in settings if key in (*usual, "deadline") and value != usual.get(key)}
    discarded = sum(each.discarded for each in results.modes.values())
    about = results.heading + f"; {discarded} more discarded" * bool(discarded)
    arms = sorted(map(arm, settings.modes), key=lambda arm: arm.fraction)
    return Comparison("in trials on the robot", about, arms, paired=False, options=options)


def trial_films(series: Series, raw: Path, spec: RobotSpec) -> list[Film]:
    """Of the first rounds that have recordings."""
    films: list[Film] = []
    for number, block in enumerate(series.blocks[:ROUNDS_READ], 1):
        if takes := [found.take() for entry in block if (found := Recording.find(entry, raw, spec))]:
            with suppress(*UNREADABLE):
                films.append(film(f"Trials on the robot, round {number}", takes, spec.fps))
        if len(films) == ROUNDS_SHOWN:
            break
    return films
