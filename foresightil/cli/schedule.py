"""The command that retrains and publishes on a schedule."""

from contextlib import suppress
from typing import Annotated, Any

from typer import Option

from foresightil.cli.hub import DatasetOption, ErrorTolerance, PublicOption, RepoArgument, ScoreTolerance, print_figures
from foresightil.cli.output import JsonOption, print_json, say
from foresightil.errors import ForesightError, HubUnavailableError

PREFECT_PORT = 4200


def schedule(
    repo: RepoArgument,
    cron: Annotated[str | None, Option(help='When to run. Default: "0 2 * * *", every night at 02:00.')] = None,
    timezone: Annotated[str | None, Option(help="Of --cron, such as Europe/Paris. Default: this machine's.")] = None,
    once: Annotated[bool, Option("--once", help="Do one night's work now, and end.")] = False,
    public: PublicOption = False,
    dataset: DatasetOption = None,
    error_tolerance: ErrorTolerance = None,
    score_tolerance: ScoreTolerance = None,
    rest_seconds: Annotated[
        int | None, Option(min=0, max=3600, help="Train once no source has changed for this long. Default: 30.")
    ] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="As for `run --engine prefect`.")] = None,
    workers: Annotated[int | None, Option(min=1, max=256, help="As for `run --engine prefect`.")] = None,
    port: Annotated[
        int, Option(min=0, max=65535, help="Of the Prefect server that is started if PREFECT_API_URL names none.")
    ] = PREFECT_PORT,
    json: JsonOption = False,
) -> None:
    """Retrain when the sources have grown, and publish the bundle if it is no worse."""
    from foresightil.flows.engine import require_prefect
    from foresightil.flows.refresh import Refresh
    from foresightil.workspace import Workspace

    if once and (cron, timezone) != (None, None):
        raise ForesightError("--once runs now. Leave out either it, or --cron and --timezone.")
    if json and not once:
        raise ForesightError("--json goes with --once.")
    require_prefect()
    workspace, tolerances = Workspace.find(), (error_tolerance, score_tolerance)
    if once and (idle := Refresh(workspace, repo, tolerances).idle()):  # before Prefect, which takes seconds to start
        print_json({"outcome": "Unchanged", "message": idle, "version": None, "verdict": None}) if json else say(idle)
        return
    _check(repo, public, dataset, tolerances)
    from foresightil.flows.nightly_deployment import run_once, serve

    options: dict[str, Any] = {"workspace": str(workspace.root), "repo": repo, "public": public, "dataset": dataset}
    options |= {"error_tolerance": error_tolerance, "score_tolerance": score_tolerance, "rest_seconds": rest_seconds}
    options |= {"scheduler": scheduler, "workers": workers}
    if not once:
        serve(workspace, options, cron, timezone, port)
        return
    night = run_once(options)
    if json:
        print_json(night)
    elif night.verdict:
        print_figures(night.verdict)
    if night.outcome in ("Refused", "Failed"):
        raise ForesightError(night.message)
    if not json:
        say(night.message)


def _check(repo: str, public: bool, dataset: str | None, tolerances: tuple[float | None, float | None]) -> None:
    """What would otherwise fail only after a night of training. The Hub may be back by then."""
    from foresightil.evaluation.verdict import Tolerance
    from foresightil.pipeline.publishing import look_at

    Tolerance.given(*tolerances)
    with suppress(HubUnavailableError):
        look_at(repo, public, dataset)
