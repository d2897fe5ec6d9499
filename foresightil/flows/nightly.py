"""The scheduled flow: retrain when the sources have grown, and publish the bundle if it is no worse."""

from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from prefect import State, flow, get_run_logger
from prefect.states import Completed, Failed
from pydantic import NonNegativeFloat, PositiveInt

from foresightil.bundle.markdown import as_text, literal, table
from foresightil.errors import ForesightError, SourceError
from foresightil.files import HASH_SHOWN
from foresightil.flows.artifacts import show_page
from foresightil.flows.engine import run_with_prefect
from foresightil.flows.refresh import Refresh
from foresightil.pipeline.dvc_repo import freeing_replaced_latents
from foresightil.pipeline.growth import source_signatures, wait_for_rest
from foresightil.pipeline.publishing import RefusedError, publish
from foresightil.workspace import Workspace

if TYPE_CHECKING:
    from foresightil.evaluation.verdict import Verdict

TRIES = 3
"""Of a run whose sources were written to while it read them."""


@dataclass(frozen=True)
class Night:
    outcome: Literal["Unchanged", "Published", "Refused", "Failed"]
    message: str
    version: str | None = None
    verdict: "Verdict | None" = None


@flow(name="foresightil-nightly", persist_result=False, retries=0)
def nightly(
    workspace: str,
    repo: str,
    public: bool = False,
    dataset: str | None = None,
    error_tolerance: float | None = None,
    score_tolerance: float | None = None,
    rest_seconds: NonNegativeFloat = 0,
    scheduler: str | None = None,
    workers: PositiveInt | None = None,
) -> State[Any]:
    """Retrain when the sources have grown, and publish the bundle if it is no worse than the last one."""
    try:
        here, tolerances = _workspace_at(workspace), (error_tolerance, score_tolerance)
        with chdir(here.root):
            refresh = Refresh(here, repo, tolerances)
            if idle := refresh.idle() or _retrain(here, refresh, rest_seconds, scheduler, workers):
                night = Night("Unchanged", idle)
            else:
                night = _publish(Workspace(here.root), refresh, repo, public, dataset, tolerances)
    except (ForesightError, OSError) as error:
        night = Night("Failed", str(error))
    if night.verdict:
        _show(here, repo, night, night.verdict)
    # A refusal needs a person, so it counts as a failure for Prefect's notifications.
    state = Failed if night.outcome in ("Refused", "Failed") else Completed
    return state(name=night.outcome, message=night.message, data=night)


def _workspace_at(folder: str) -> Workspace:
    if not (Path(folder).is_absolute() and (found := Workspace.around(Path(folder).resolve()))):
        raise ForesightError(f"There is no workspace at {folder!r}. Give `workspace` as its absolute path.")
    return found


def _retrain(
    workspace: Workspace, refresh: Refresh, rest_seconds: float, scheduler: str | None, workers: int | None
) -> str | None:
    """Returns why there was nothing to do after all, if that is so."""
    for tries_left in reversed(range(TRIES)):
        at_rest = wait_for_rest(workspace, rest_seconds)
        if idle := refresh.idle():
            return idle
        try:
            with freeing_replaced_latents(workspace):
                run_with_prefect(workspace, scheduler=scheduler, workers=workers)
            break
        except SourceError:
            if not tries_left or source_signatures(workspace) == at_rest:
                raise
    return None


def _publish(
    workspace: Workspace,
    refresh: Refresh,
    repo: str,
    public: bool,
    dataset: str | None,
    tolerances: tuple[float | None, float | None],
) -> Night:
    from foresightil.evaluation.verdict import Tolerance  # late: a night with nothing to do needs no statistics

    try:
        outcome = publish(workspace, repo, public, dataset, Tolerance.given(*tolerances), may_have_grown=True)
    except RefusedError as refusal:
        refresh.refused(str(refusal))
        return Night("Refused", str(refusal), verdict=refusal.verdict)
    refresh.published(outcome.episodes)
    message = " ".join([outcome.headline(), *([outcome.verdict.reason] if outcome.verdict else [])])
    return Night("Published" if outcome.is_new else "Unchanged", message, outcome.publication.version, outcome.verdict)


def _show(workspace: Workspace, repo: str, night: Night, verdict: "Verdict") -> None:
    paragraphs = [
        f"# {night.outcome}: bundle `{verdict.bundle[:HASH_SHOWN]}`",
        f"It is {literal(repo)} {night.version}." if night.version else f"It was not published to {literal(repo)}.",
        as_text(verdict.reason),
    ]
    if verdict.findings:
        paragraphs += [table(*verdict.table(literal)), "A loss above 0 means that the new bundle did worse."]
    show_page(workspace, "verdict", paragraphs, "The new bundle against the published ones.")
    header, rows = verdict.table(repr)
    for row in rows:
        get_run_logger().info(", ".join(f"{title}: {cell}" for title, cell in zip(header, row, strict=True)))
