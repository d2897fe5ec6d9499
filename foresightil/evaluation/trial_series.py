"""A series of trials of one bundle under one set of settings: its order, its outcomes and what they show."""

import secrets
from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from typing import Literal, Self, get_args

import numpy as np
from pydantic import Field, model_validator

from foresightil.bundle.records import Part, Record
from foresightil.bundle.trial_results import Difference, ModeResult, TrialResults, TrialSettings
from foresightil.errors import BundleError, ForesightError
from foresightil.evaluation.statistics import share_difference, share_interval
from foresightil.files import HASH_SHOWN, hash_value
from foresightil.spec import Mode

Outcome = Literal["success", "failure", "discarded"]
OUTCOMES = get_args(Outcome)


class Entry(Part):
    mode: Mode
    outcome: Outcome
    recording: str | None = None
    """The name of its episode's folder."""


class Series(Record):
    """It runs in blocks, each with every mode once, so that a drift in light or hardware falls on all alike."""

    bundle: str
    settings: TrialSettings
    trials: int = Field(ge=1)
    """For each mode."""
    seed: int = Field(default_factory=lambda: secrets.randbits(48), ge=0)
    entries: list[Entry] = Field(default_factory=list)

    @model_validator(mode="after")
    def _follows_its_order(self) -> Self:
        if any(entry.mode != self.mode_of(number) for number, entry in enumerate(self.scored)):
            raise ValueError("its trials are not in their order")
        return self

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.parse(path.read_bytes(), str(path))
        except BundleError as error:
            remedy = "Restore it from git, or move it away to start again."
            raise ForesightError(str(error).replace("`foresightil run` rebuilds it.", remedy)) from None

    @property
    def file_name(self) -> str:
        return f"trials-{self.bundle[:HASH_SHOWN]}-{hash_value(self.settings.model_dump())[:6]}.json"

    @property
    def scored(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.outcome != "discarded"]

    @property
    def total(self) -> int:
        return self.trials * len(self.settings.modes)

    def mode_of(self, number: int) -> Mode:
        """Trials count from 0. A longer series starts as a shorter one does."""
        block, place = divmod(number, len(self.settings.modes))
        return self.settings.modes[
            np.random.default_rng([self.seed, block]).permutation(len(self.settings.modes))[place]
        ]

    @property
    def blocks(self) -> list[tuple[Entry, ...]]:
        """The whole ones only: an open one would tell which modes it has left."""
        size = len(self.settings.modes)
        return [block for block in batched(self.scored, size) if len(block) == size]

    def results(self) -> TrialResults:
        modes, blocks = self.settings.modes, len(self.blocks)
        counted: list[Entry] = []
        left = blocks * len(modes)
        for entry in self.entries:
            if not left:
                break
            counted.append(entry)
            left -= entry.outcome != "discarded"
        return TrialResults(
            series=f"{self.seed:012x}",
            settings=self.settings,
            trials=blocks,
            intended=self.trials,
            modes={mode: _result(counted, mode, blocks) for mode in modes} if blocks else {},
        )


def kept_series(folder: Path, bundle: str) -> list[Series]:
    found = map(Series.read, sorted(folder.glob(f"trials-{bundle[:HASH_SHOWN]}-*.json")))
    return [series for series in found if series.bundle == bundle]


def kept_results(folder: Path, bundle: str) -> list[TrialResults]:
    """Of each series with a whole block."""
    return [results for series in kept_series(folder, bundle) if (results := series.results()).trials]


def _result(entries: Sequence[Entry], mode: Mode, trials: int) -> ModeResult:
    def count(mode: Mode, outcome: Outcome) -> int:
        return sum((entry.mode, entry.outcome) == (mode, outcome) for entry in entries)

    successes, difference = count(mode, "success"), None
    if mode != "policy" and any(entry.mode == "policy" for entry in entries):
        difference = Difference(**share_difference((successes, trials), (count("policy", "success"), trials)))
    low, high = share_interval(successes, trials)
    figures = {"success": successes / trials, "low": low, "high": high}
    return ModeResult(successes=successes, **figures, discarded=count(mode, "discarded"), difference=difference)
