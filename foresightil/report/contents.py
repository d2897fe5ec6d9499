"""All that the page shows, by the names that its templates use."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from foresightil.bundle.card import gate_signal
from foresightil.bundle.lineage import Lineage
from foresightil.bundle.publication import Results
from foresightil.bundle.trial_results import default_mode_reason
from foresightil.evaluation.runs import Runs
from foresightil.evaluation.trial_series import Series
from foresightil.report import checks
from foresightil.report.answer import answer
from foresightil.report.comparison import Comparison
from foresightil.report.data import Data
from foresightil.report.decision import open_decision
from foresightil.report.films import simulated_film
from foresightil.report.outliers import find_outliers
from foresightil.report.predictions import drift_chart, predictions
from foresightil.report.probes import grippers, probings
from foresightil.report.rehearsal import Rehearsal
from foresightil.report.subject import Subject
from foresightil.report.timing import time_decisions
from foresightil.report.trials import trial_comparison, trial_films

SERIES_SHOWN = 4


def contents(
    subject: Subject,
    lineage: Lineage,
    decoder_metrics: Mapping[str, float],
    evaluation: tuple[Results, Runs] | None,
    trials: Sequence[Series],
    raw: Path,
) -> dict[str, Any]:
    """`raw` holds the folders that trials were recorded into."""
    bundle, controller = subject.bundle, subject.controller
    timing, rehearsal = time_decisions(subject), Rehearsal(subject)
    trials = sorted((series for series in trials if series.blocks), key=lambda series: -len(series.blocks))
    # The robot comes before the simulator.
    comparisons = [trial_comparison(series, raw, controller) for series in trials[:SERIES_SHOWN]]
    films = trial_films(trials[0], raw, controller.spec) if trials else []
    if evaluation:
        results, runs = evaluation
        comparisons.append(Comparison.simulated(results, runs, timing))
        films += [simulated_film(results.simulator, example) for example in runs.examples]
    return {
        "bundle": bundle.id,
        "spec": controller.spec,
        "calibration": bundle.calibration,
        "signal": gate_signal(bundle.calibration.model_dump()),
        "reason": default_mode_reason(bundle.calibration.model_dump(), [series.results() for series in trials]),
        "answer": answer(comparisons, bundle.calibration),
        "comparisons": comparisons,
        "more_series": len(trials[SERIES_SHOWN:]),
        "by_task": evaluation[0].modes if evaluation and "tasks" in evaluation[0].modes["policy"] else None,
        "timing": timing,
        "checks": checks.training_checks(lineage),
        "cross_validated": lineage.cross_validated,
        "examples": len(subject.examples),
        "unseen": subject.examples[0].row.split == "held_out",
        "films": films or rehearsal.films(),
        "rehearsed": not films,
        "decoder": decoder_metrics,
        "predictions": predictions(subject),
        "drift": drift_chart(subject),
        "decision": open_decision(subject, *rehearsal.most_wanted),
        "probings": probings(subject),
        "grippers": [subject.action_names[at] for at in grippers(bundle.encoder.limits, subject.action_names)],
        "foreboding": checks.foreboding(subject),
        "fractions": checks.fraction_chart(rehearsal.planned, comparisons),
        "rehearsed_fraction": rehearsal.planned[controller.fraction],
        "values": checks.value_chart(subject),
        "data": Data.of(subject.catalog),
        "outliers": find_outliers(subject),
    }
