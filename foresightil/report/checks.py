"""Whether the models' own judgements hold up: the uncertainty head's, the gate's and the value's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from markupsafe import Markup
from matplotlib.axes import Axes

from foresightil.bundle.lineage import Lineage
from foresightil.bundle.publication import CHECKS
from foresightil.control.gate import expected_error
from foresightil.evaluation.statistics import roc_curve, worst_quarter, worst_quarter_auroc
from foresightil.report.charts import BLUE, COLOURS, GREY, PLAN, chart
from foresightil.report.comparison import Comparison
from foresightil.report.subject import Subject
from foresightil.training.evidence import MAX_RELATIVE_ERROR, MIN_RANK_CORRELATION, passes
from foresightil.training.loop import thinned
from foresightil.training.world_model import error, predict

BINS, FRAMES_EACH = 5, 100


@dataclass(frozen=True)
class Check:
    title: str
    figure: float
    episodes: int
    needs: str
    passed: bool | None
    """None if nothing is required of it."""


@dataclass(frozen=True)
class Foreboding:
    """How well the uncertainty head foresees the world model's errors."""

    auroc: float
    transitions: int
    roc: Markup
    bins: Markup


def training_checks(lineage: Lineage) -> dict[str, Check]:
    """Those that picked the bundle's default mode, as its card has them."""

    def check(stage: str, name: str, title: str) -> Check:
        metrics = lineage.current[stage].metrics
        limits = {"world_model": f"at most {MAX_RELATIVE_ERROR}", "value": f"at least {MIN_RANK_CORRELATION}"}
        needs, passed = (limits[stage], passes(stage, metrics)) if stage in limits else ("0.5 is chance", None)
        return Check(title, metrics[name], int(metrics["held_out_episodes"]), needs, passed)

    return {stage: check(stage, *each) for stage, each in CHECKS.items()}


def foreboding(subject: Subject) -> Foreboding:
    lookahead, found = subject.bundle.lookahead, []
    for episode in subject.examples:
        data = episode.data
        for at in data.parts(thinned(episode.transitions, FRAMES_EACH)):
            real = error(predict(lookahead.world_model, data, at).latent, data, at)
            found.append(torch.stack([expected_error(lookahead, data.context(at), data.chunk(at)), real]))
    scores, errors = torch.cat(found, dim=1).cpu().numpy()

    def draw_roc(axes: Axes) -> None:
        axes.plot((0, 1), (0, 1), "--", color=GREY, label="chance")
        axes.plot(*roc_curve(scores, worst_quarter(errors)), color=BLUE, label="the uncertainty head")
        axes.legend(loc="lower right")

    def draw_bins(axes: Axes) -> None:
        bins = np.array_split(scores.argsort(), min(BINS, len(scores)))
        labels = [f"{np.median(scores[each]):.2g}" for each in bins]
        middle = {"color": BLUE, "lw": 2}
        axes.boxplot([errors[each] for each in bins], tick_labels=labels, whis=(5, 95), sym="", medianprops=middle)
        axes.set_ylim(bottom=0)

    return Foreboding(
        worst_quarter_auroc(scores, errors),
        len(scores),
        chart(draw_roc, "share of the smaller errors that is flagged", "share of the worst quarter flagged"),
        chart(draw_bins, "expected error, in bins of equal size", "real error"),
    )


def fraction_chart(rehearsed: Mapping[float, float], comparisons: Sequence[Comparison]) -> Markup:
    def draw(axes: Axes) -> None:
        axes.plot((0, 1), (0, 1), "--", color=GREY, label="on target")
        axes.plot([*rehearsed], [*rehearsed.values()], ".-", color=BLUE, label="along demonstrations")
        for paired, label, colour in ((True, "in the simulator", PLAN), (False, "in trials", COLOURS[2])):
            arms = [arm for each in comparisons if each.paired == paired for arm in each.arms]
            if points := [
                (arm.fraction, arm.planned) for arm in arms if arm.mode == "gated" and arm.planned is not None
            ]:
                axes.plot(*np.transpose(points), "o", color=colour, markersize=8, label=label)
        axes.legend(loc="best")

    return chart(draw, "p, the target", "share of decisions that planned")


def value_chart(subject: Subject) -> Markup:
    def draw(axes: Axes) -> None:
        for episode in subject.examples:
            data, last = episode.data, episode.row.frames - 1
            frames = episode.at(np.unique(np.linspace(0, last, FRAMES_EACH).round().astype(int)).tolist())
            values = np.concatenate([subject.values(episode, data.latent(at)) for at in data.parts(frames)])
            axes.plot(100 * frames.cpu().numpy() / last, values, color=BLUE, alpha=0.5, lw=1)

    return chart(draw, "per cent of the episode", "value (0 is the goal)")
