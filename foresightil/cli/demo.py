"""The whole product in one command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from foresightil.cli.pipeline import print_outcome, print_report_place
from foresightil.errors import ForesightError

RECIPE = "demo"


def demo(
    directory: Annotated[Path, Argument(help="Where to make the workspace.")] = Path("demo"),
    episodes: Annotated[int, Option(min=10, max=100_000, help="Scripted demonstrations to record.")] = 120,
) -> None:
    """Record scripted Push-T demonstrations, train on them, and compare the three modes."""
    from foresightil.params_file import recipe_settings
    from foresightil.pipeline.driver import run_pipeline
    from foresightil.pipeline.recording import record_source
    from foresightil.progress import console
    from foresightil.store.source_list import SourceList
    from foresightil.workspace import Workspace

    workspace = Workspace(directory.resolve())
    if not workspace.params.exists():
        Workspace.create(directory, recipe_settings(RECIPE))
    elif workspace.settings.recipe != RECIPE:
        raise ForesightError(f"{directory} is a workspace that the demo did not make. Choose another folder.")
    console.print(f"Training a Push-T controller on scripted demonstrations in {directory}. It takes a few minutes.")
    if not SourceList(workspace).records():
        with workspace.locked():
            record_source(workspace, episodes, "expert")
    run_pipeline(workspace)
    print_outcome(workspace, evaluated=True)
    print_report_place(workspace)
