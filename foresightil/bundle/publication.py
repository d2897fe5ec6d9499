"""What is known of a bundle only after it is made: its results, and where it was published."""

from typing import Any

from pydantic import Field

from foresightil.bundle.records import HubCommit, Part, Record
from foresightil.bundle.trial_results import TrialResults

CHECKS = {
    "world_model": ("held_out_relative_error", "World model: error, as a share of that of predicting no change"),
    "value": ("held_out_rank_correlation", "Value: rank correlation with progress"),
    "uncertainty": ("held_out_auroc", "Uncertainty head: AUROC for the worst quarter of errors"),
}
"""Each model's held-out figure, with its title."""


class Results(Record):
    """The three modes on the same simulated starts."""

    bundle: str
    simulator: str
    episodes: int
    seed: int
    modes: dict[str, dict[str, Any]]

    def figures(self) -> dict[str, float]:
        return {
            f"{mode}.{name}": value
            for mode, figures in self.modes.items()
            for name, value in figures.items()
            if isinstance(value, float | int)
        }


class Summary(Part):
    """What `pull --list` shows, so that it needs one small file of each version."""

    episodes: int
    default_mode: str
    metrics: dict[str, dict[str, int | float]]


class Publication(Record):
    version: str
    bundle: str
    summary: Summary
    results: Results | None
    dataset: HubCommit | None
    trials: list[TrialResults] = Field(default_factory=list)
    best: dict[str, str] = Field(default_factory=dict)
    """For each measure of `publish --if-no-worse`, an earlier version that did better, if one did."""
