"""Run a series of blind trials: give each episode its mode, and save each outcome at once."""

import threading
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from foresightil.bundle.trial_results import TrialResults, TrialSettings
from foresightil.control.controller import Controller
from foresightil.control.decider import Decision
from foresightil.control.recorder import Recorder
from foresightil.errors import ForesightError, SettingsError
from foresightil.evaluation.trial_series import OUTCOMES, Entry, Outcome, Series, kept_series
from foresightil.files import write_text
from foresightil.spec import MODES, Mode

USUAL_TRIALS, MAX_TRIALS = 20, 1000


@dataclass(frozen=True)
class _Begun:
    """How things stood just before an episode."""

    controller: Controller
    decision: Decision | None
    recordings: set[str]


class Trials:
    """Call `begin` before each `reset`, and `score` after the episode. They may come from different threads.

    The outcomes are kept in `folder`. A series there of the same bundle and settings is resumed.
    """

    def __init__(
        self, controller: Controller, folder: str | Path, *, trials: int | None = None, modes: Collection[Mode] = MODES
    ) -> None:
        if not modes or not set(modes) <= set(MODES):
            raise SettingsError(f"The modes are {list(modes)}. Choose from {', '.join(MODES)}.")
        if trials is not None and not 1 <= trials <= MAX_TRIALS:
            raise SettingsError(f"The number of trials is {trials}. Give 1 to {MAX_TRIALS:,} for each mode.")
        self._controller, self._recordings = controller, controller.record
        fresh = Series(bundle=controller.bundle.id, settings=_settings(controller, modes), trials=USUAL_TRIALS)
        self.file = Path(folder).expanduser().absolute() / fresh.file_name
        Recorder.prepare(self.file.parent)
        self._saved = self._on_disk()
        series = self._saved or fresh
        self.series = series.model_copy(update={"trials": trials or series.trials})
        self._begun: list[_Begun] = []
        self._lock = threading.Lock()

    @property
    def done(self) -> bool:
        return len(self.series.scored) >= self.series.total

    @property
    def progress(self) -> str:
        return f"Trial {len(self.series.scored) + 1} of {self.series.total}"

    @property
    def results(self) -> TrialResults:
        """Safe to look at between trials: it tells nothing of the round in hand."""
        return self.series.results()

    def notes(self) -> Iterator[str]:
        """What the operator should know before the first episode."""
        if self.series.entries:
            yield f"Resuming the series in {self.file.name}."
        elif kept_series(self.file.parent, self.series.bundle):
            yield "This bundle's earlier trials had other settings or modes, so these are a new series."
        if (stride := self._controller.bundle.encoder.layout.stride) % self._controller.steps:
            yield (
                f"{self._controller.steps} steps for each request do not divide the world model's stride of {stride}, "
                "so it can learn nothing from these recordings. The trials are not affected."
            )

    def begin(self, controller: Controller | None = None) -> None:
        """Set the mode for the next episode. Until an outcome is given, every episode gets the same one."""
        controller = controller or self._controller
        with self._lock:
            controller.mode = self.series.mode_of(len(self.series.scored))
            # A client that fails again and again must not fill the memory; only the last that ran matters.
            ran = [begun for begun in self._begun if self._ran(begun)]
            self._begun = [*ran[-1:], _Begun(controller, controller.decision, self._recorded())]

    def score(self, outcome: Outcome) -> None:
        """For the last episode that began. After "discarded", the trial is run again."""
        if outcome not in OUTCOMES:
            raise SettingsError(f"The outcome is {outcome!r}. Give one of {', '.join(OUTCOMES)}.")
        with self._lock:
            if self.done:
                raise ForesightError("Every trial of this series has its outcome. Ask for more trials to go on.")
            if not (begun := next(filter(self._ran, reversed(self._begun)), None)):
                raise ForesightError("No episode has run for this trial yet, so nothing was saved. Start one.")
            mode, recording = self.series.mode_of(len(self.series.scored)), self._recording_of(begun)
            self._save(self.series.entries, Entry(mode=mode, outcome=outcome, recording=recording))
            self._begun = []

    def change_last(self) -> Outcome:
        """After a wrong key: the last success becomes a failure, or the last failure a success."""
        with self._lock:
            if not (entries := self.series.entries) or entries[-1].outcome == "discarded":
                raise ForesightError("Only a success or failure that was given last can be changed.")
            outcome: Outcome = "failure" if entries[-1].outcome == "success" else "success"
            self._save(entries[:-1], entries[-1].model_copy(update={"outcome": outcome}))
        return outcome

    def _save(self, earlier: list[Entry], last: Entry) -> None:
        if self._on_disk() != self._saved:
            raise ForesightError(f"Something else has changed {self.file}, so nothing was saved. Quit, and resume.")
        series = self.series.model_copy(update={"entries": [*earlier, last]})
        try:
            write_text(self.file, series.model_dump_json(indent=1) + "\n")
        except OSError as error:
            raise ForesightError(
                f"The outcome was not saved: {error.strerror}. Mend that, and give it again."
            ) from None
        self.series = self._saved = series
        if self._recordings and last.recording and last.recording in self._recorded():
            success = {"success": True, "failure": False}.get(last.outcome)
            Recorder.mark(self._recordings / last.recording, success, discarded=last.outcome == "discarded")

    def _on_disk(self) -> Series | None:
        return Series.read(self.file) if self.file.exists() else None

    def _ran(self, begun: _Begun) -> bool:
        """A request that was refused moved nothing. Without recordings, the caller's word is taken."""
        decided = begun.controller.decision not in (None, begun.decision)
        return decided or not self._recordings or bool(self._recording_of(begun))

    def _recording_of(self, begun: _Begun) -> str | None:
        return min(self._recorded() - begun.recordings, default=None)

    def _recorded(self) -> set[str]:
        return {folder.name for folder in self._recordings.glob("[0-9]*/")} if self._recordings else set()


def _settings(controller: Controller, modes: Collection[Mode]) -> TrialSettings:
    return TrialSettings(
        modes=tuple(mode for mode in MODES if mode in modes),
        candidates=controller.decider.planner.candidates,
        horizon=controller.decider.planner.horizon,
        fraction=controller.fraction,
        hold_fraction=controller.hold_fraction,
        deadline=controller.decider.deadline,
        steps=controller.steps,
    )
