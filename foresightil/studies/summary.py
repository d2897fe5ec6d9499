"""A study's means, spreads and table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from foresightil.evaluation.statistics import paired_difference
from foresightil.studies.definition import Study
from foresightil.text import signed_interval

PLANNED, MILLISECONDS = "planned", "milliseconds"

type Measured = dict[str, list[float]]
"""For each figure, a value for each episode or one for all."""


@dataclass(frozen=True)
class Spread:
    mean: float
    deviation: float | None
    """The standard one, over the seeds' means. None for one seed."""
    seeds: list[float]

    def __str__(self) -> str:
        return f"{self.mean:.3f}" + ("" if self.deviation is None else f" ± {self.deviation:.3f}")


@dataclass(frozen=True)
class Row:
    figures: dict[str, Spread]
    lead: dict[str, float] | None
    """In the study's figure, over the first variant on the same starts, with a 95% interval for these models."""
    authors: float | None


def summarise(study: Study, results: Mapping[str, Sequence[Measured]]) -> dict[str, Row]:
    pooled = {name: np.concatenate([each[study.figure] for each in seeds]) for name, seeds in results.items()}
    first, rows = next(iter(results)), {}
    for name, seeds in results.items():
        paired = name != first and study.figure not in study.metrics
        rows[name] = Row(
            {figure: _spread([float(np.mean(each[figure])) for each in seeds]) for figure in seeds[0]},
            paired_difference(pooled[name], pooled[first]) if paired else None,
            study.variants[name].authors,
        )
    return rows


def _spread(means: list[float]) -> Spread:
    return Spread(float(np.mean(means)), float(np.std(means, ddof=1)) if len(means) > 1 else None, means)


def table(study: Study, rows: Mapping[str, Row]) -> list[list[str]]:
    """With its header, and without columns that would be empty. The other figures are in the study's JSON file."""
    gated = any(variant.mode == "gated" for variant in study.variants.values())
    names = dict.fromkeys([study.figure, *study.metrics, "success", *[PLANNED] * gated, MILLISECONDS])
    columns = {name: [str(row.figures.get(name, "")) for row in rows.values()] for name in names}
    columns["lead on the first (95%)"] = [signed_interval(row.lead) if row.lead else "" for row in rows.values()]
    theirs = ["" if row.authors is None else f"{row.authors:g}" for row in rows.values()]
    columns[f"the authors', on {study.authors_task}"] = theirs
    kept = [["", *rows], *([name, *cells] for name, cells in columns.items() if any(cells))]
    return [list(line) for line in zip(*kept, strict=True)]
