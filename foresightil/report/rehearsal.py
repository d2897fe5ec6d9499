"""The gated controller shown recorded demonstrations. It decides, but its actions move nothing."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from math import inf
from statistics import fmean

import torch

from foresightil.evaluation.runs import Moment
from foresightil.report.films import Film, Take, film
from foresightil.report.subject import Episode, Subject

FRACTIONS = (0.1, 0.3, 0.5, 0.7, 0.9)
DECISIONS, DECISIONS_EACH = 300, 150
"""The most at one p: in all, and along one episode."""
FILMS = 2


class Rehearsal:
    def __init__(self, subject: Subject) -> None:
        self.subject, self.fraction = subject, subject.controller.fraction
        totals = accumulate(len(self._steps(episode)) for episode in subject.examples)
        self.episodes = subject.examples[: sum(total <= DECISIONS for total in totals)]
        self._moments = {fraction: self._rehearse(fraction) for fraction in sorted({*FRACTIONS, self.fraction})}

    @property
    def planned(self) -> dict[float, float]:
        """The share of decisions that planned, for each target."""
        return {p: fmean(each.planned for own in found for each in own) for p, found in self._moments.items()}

    @property
    def most_wanted(self) -> tuple[Episode, int]:
        """The step with the highest gate in the first episode's first half. Near its end, little is left to choose."""
        moments = self._moments[FRACTIONS[2]][0]  # at a p of 0 or 1, all gates are the same
        early = moments[: len(moments) // 2 + 1]
        return self.episodes[0], max(early, key=lambda each: -inf if each.gate is None else each.gate).step

    def films(self) -> list[Film]:
        return list(map(self._film, self.episodes[:FILMS], self._moments[self.fraction][:FILMS], strict=True))

    def _film(self, episode: Episode, moments: Sequence[Moment]) -> Film:
        row, controller = episode.row, self.subject.controller
        store, steps = self.subject.store([row]), min(row.frames, moments[-1].step + controller.steps)
        result = f"would have planned {sum(each.planned for each in moments)} of {len(moments)} decisions"
        take = Take("gated", result, steps, moments, lambda at: ([*seen.values()] for seen in store.views(row, at)))
        return film(f"Episode {self.subject.name(episode)}", [take], controller.spec.fps)

    def _steps(self, episode: Episode) -> range:
        return range(0, episode.row.frames, self.subject.controller.steps)[:DECISIONS_EACH]

    def _rehearse(self, fraction: float) -> list[list[Moment]]:
        threshold, decider = self.subject.bundle.calibration.threshold(fraction), self.subject.controller.decider
        decider = replace(decider, threshold=threshold)
        if not decider.planner.follow:  # no later score then depends on what a search finds
            decider = replace(decider, planner=decider.planner.model_copy(update={"candidates": 1, "horizon": 1}))
        runs = [(episode, self.subject.session(episode), list[Moment]()) for episode in self.episodes]
        for step in max(map(self._steps, self.episodes), key=len):
            live = [run for run in runs if step < run[0].row.frames]
            latents = torch.cat([episode.data.latent(episode.at([step])) for episode, _, _ in live])
            choice = decider.choose(latents, [session for _, session, _ in live])
            for row, (_, _, moments) in enumerate(live):
                moments.append(Moment(step=step, planned=row in choice.ranks, gate=decider.gate(choice.scores[row])))
        return [moments for _, _, moments in runs]
