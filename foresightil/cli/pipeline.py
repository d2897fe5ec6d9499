"""Commands that run the pipeline and judge its result."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from foresightil.cli.output import JsonOption, counted, print_comparison, print_json, print_table, shown
from foresightil.errors import ForesightError, ServerLostError

if TYPE_CHECKING:
    from foresightil.workspace import Workspace


def status(json: JsonOption = False) -> None:
    """Say which stages would run, and why."""
    from foresightil.pipeline.driver import stale_stages
    from foresightil.workspace import Workspace

    stale = stale_stages(Workspace.find())
    if json:
        print_json({"stale": list(stale), "why": stale})
    elif stale:
        print_table(["will run", "because"], ([name, "; ".join(reasons)] for name, reasons in stale.items()))
    else:
        print("Everything is up to date.")


def run(
    stage: Annotated[str | None, Argument(help="Stop after this stage. Default: run all.")] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting in params.yaml first.")
    ] = None,
    warm: Annotated[
        bool | None,
        Option(
            "--warm/--cold",
            help="--warm continues from the last models for a quarter of the steps. --cold trains such models anew.",
        ),
    ] = None,
    engine: Annotated[
        Literal["dvc", "prefect"],
        Option(help="dvc runs one stage after another. prefect spreads stages and episodes over Dask workers."),
    ] = "dvc",
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="For prefect: a running Dask scheduler. Default: local workers.")
    ] = None,
    workers: Annotated[
        int | None,
        Option(min=1, max=256, help="For prefect: how many local workers to start, or of a scheduler's to wait for."),
    ] = None,
    json: JsonOption = False,
) -> None:
    """Bring the pipeline up to date."""
    from foresightil.pipeline.driver import run_pipeline
    from foresightil.workspace import Workspace

    workspace = Workspace.find()
    if engine == "prefect":
        from foresightil.flows.engine import run_with_prefect
        from foresightil.progress import console

        try:
            result = run_with_prefect(workspace, stage, assignments or [], warm, scheduler, workers)
        except ServerLostError as error:
            console.print(f"Error: {error}")
            os._exit(1)  # all is tidied, and Prefect's exit hook would go on trying to send each of its events
    elif scheduler is not None or workers:
        raise ForesightError("--scheduler and --workers are for the Prefect engine. Add --engine prefect.")
    else:
        result = run_pipeline(workspace, stage, assignments or [], warm)
    if json:
        print_json(asdict(result))
        return
    print(f"Ran {', '.join(result.ran)}." if result.ran else "Everything is up to date.")
    if result.episodes_converted or result.episodes_encoded:
        print(f"Episodes converted: {result.episodes_converted:,}; encoded: {result.episodes_encoded:,}.")
    if result.episodes_retired:
        print(f"Retired {counted(result.episodes_retired, 'episode')} that the sources no longer hold.")
    broken = result.episodes_set_aside
    notes = {"set aside as broken": broken, "excluded": result.episodes_excluded - broken}
    notes["in use with findings"] = result.episodes_with_findings
    if told := [f"{counted(count, 'episode')} {note}" for note, count in notes.items() if count]:
        print(f"{', '.join(told)}; `foresightil episodes` says why.")
    if {"bundle", "evaluate"} & set(result.ran):
        print_outcome(workspace, evaluated="evaluate" in result.ran)
    if "report" in result.ran:
        print_report_place(workspace)


def report(json: JsonOption = False) -> None:
    """Bring the pipeline up to date, and say where its report is."""
    from foresightil.pipeline.driver import run_pipeline
    from foresightil.workspace import Workspace

    workspace = Workspace.find()
    result = run_pipeline(workspace, "report")
    if json:
        print_json({"report": workspace.report, "ran": result.ran})
    else:
        print_report_place(workspace)


def evaluate(
    bundle: Annotated[str | None, Argument(help="A folder or a Hub id. Default: the workspace's.")] = None,
    episodes: Annotated[int | None, Option(help="Starts for each mode. Default: evaluation.episodes.")] = None,
    seed: Annotated[int | None, Option(help="Picks the starts. Default: evaluation.seed.")] = None,
    simulator: Annotated[str | None, Option(help="Default: the workspace's, else the bundle's if built in.")] = None,
    json: JsonOption = False,
) -> None:
    """Run the policy alone, always plan and gated on the same simulated starts."""
    from foresightil.control.controller import Controller
    from foresightil.evaluation.closed_loop import closed_loop
    from foresightil.evaluation.comparison import run_modes, summarise
    from foresightil.params_file import simulator_name
    from foresightil.settings import EvaluationSettings, Settings, validate
    from foresightil.sim.gym_name import is_gym
    from foresightil.workspace import Workspace

    settings = Settings() if bundle and not Workspace.around(Path.cwd()) else Workspace.find().settings
    options = {key: value for key, value in {"episodes": episodes, "seed": seed}.items() if value is not None}
    chosen = validate(EvaluationSettings, settings.evaluation.model_dump() | options, "these options")
    controller = Controller.from_pretrained(bundle or Workspace.find().data / "bundle", device=settings.device)
    if not (name := simulator or simulator_name(settings) or controller.bundle.calibration.simulator):
        raise ForesightError("Evaluating needs a simulator, and there is none here. Name one with --simulator.")
    if not simulator and (own := controller.bundle.calibration.simulator) not in (None, name):
        raise ForesightError(
            f"The bundle was made with {own!r}, and this workspace has {name!r}. Choose with --simulator."
        )
    if is_gym(name) and not (simulator or settings.simulator):
        raise ForesightError(
            f"The bundle was made with the simulator {name!r}, and loading that runs its code. "
            "If you trust it, name it yourself with --simulator, or in params.yaml."
        )
    with closed_loop(name, settings.resources.simulators) as loop:
        summary = summarise(run_modes(loop, controller.decider, chosen))
    if json:
        print_json(summary)
    else:
        print_comparison(summary, name, chosen.episodes)


def stage(name: str) -> None:
    """Run one stage, stale or not. dvc.yaml calls this."""
    from foresightil.pipeline.preflight import check_settings
    from foresightil.pipeline.stage import run_stage
    from foresightil.workspace import Workspace

    workspace = Workspace.find()
    check_settings(workspace.settings)
    with workspace.locked():
        run_stage(workspace, name)


def print_report_place(workspace: "Workspace") -> None:
    print(f"Report: {shown(workspace.report)}")


def print_outcome(workspace: "Workspace", evaluated: bool) -> None:
    from foresightil.bundle.checkpoint import METRICS
    from foresightil.bundle.layout import CALIBRATION, BundleFiles
    from foresightil.bundle.trial_results import UNMEASURED, default_mode_reason, measure_planning
    from foresightil.cli.trial import print_results
    from foresightil.evaluation.trial_series import kept_results
    from foresightil.files import read_json

    settings, report, bundle = workspace.settings, workspace.data / "reports" / "evaluation", workspace.data / "bundle"
    if evaluated and settings.simulator:
        print()
        print_comparison(read_json(report / METRICS), settings.simulator, settings.evaluation.episodes)
        print(f"\nVideo:  {shown(report / 'rollout.mp4')}")
    calibration = read_json(bundle / CALIBRATION)
    trials = kept_results(workspace.trials, BundleFiles.open(bundle).id)
    for series in trials:
        print_results(series)
    reason = default_mode_reason(calibration, trials)
    if not (calibration["simulator"] or measure_planning(trials)):
        reason += f"; {UNMEASURED}" * (UNMEASURED not in reason) + " until `foresightil trial` compares the modes"
    print(f"Bundle: {shown(bundle)}\nIts default mode is {calibration['default_mode']}: {reason}.")
