"""A study's chart."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from foresightil.files import replacing
from foresightil.report.charts import BLUE, GREY, PLAN, new_figure
from foresightil.studies.definition import Study
from foresightil.studies.summary import Row
from foresightil.text import printable

LABEL_LENGTH = 48


def draw(study: Study, rows: Mapping[str, Row], path: Path) -> None:
    with new_figure(7, 1.4 + 0.28 * len(rows)) as figure, replacing(path) as draft:
        axes = figure.add_subplot(title=printable(study.title), xlabel=study.figure.replace("_", " "))
        spreads, places = [row.figures[study.figure] for row in rows.values()], np.arange(len(rows))
        means, deviations = [each.mean for each in spreads], [each.deviation or 0 for each in spreads]
        axes.errorbar(means, places, xerr=deviations, fmt="o", color=BLUE, label="mean and standard deviation")
        axes.plot(
            np.ravel([each.seeds for each in spreads]), places.repeat(study.seeds), "|", color=GREY, label="a seed"
        )
        if any(authors := [row.authors for row in rows.values()]):
            label = f"the authors', on their {printable(study.authors_task)}"
            axes.plot(np.array(authors, float), places, "D", color=PLAN, mfc="none", label=label)
        axes.set_yticks(places, [printable(name)[:LABEL_LENGTH] for name in rows])
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.grid(axis="y", color="#e4e7eb")
        figure.legend(loc="outside lower center", ncols=3)
        figure.savefig(draft, format="png", dpi=110)
