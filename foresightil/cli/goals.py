"""Commands that give a bundle more goals than its tasks' endings."""

from typing import Annotated

import typer
from typer import Argument

from foresightil.cli.output import JsonOption, print_json, print_table, say

app = typer.Typer(help="Name frames of the demonstrations as goals.", no_args_is_help=True, rich_markup_mode=None)
Name = Annotated[str, Argument(help="The prompt, or `task=`, that picks it.")]


@app.command()
def add(
    name: Name,
    place: Annotated[str, Argument(metavar="EPISODE:FRAME", help="An id or SOURCE:NAME; frame -1 is the last.")],
) -> None:
    """Make a frame a goal."""
    from foresightil.pipeline.goals import add_goal
    from foresightil.workspace import Workspace

    say(f"The goal {name!r} is {add_goal(Workspace.find(), name, place)}. `foresightil run` puts it in the bundle.")


@app.command()
def remove(name: Name) -> None:
    """Forget a goal."""
    from foresightil.pipeline.goals import remove_goal
    from foresightil.workspace import Workspace

    remove_goal(Workspace.find(), name)
    say(f"Removed the goal {name!r}. `foresightil run` takes it out of the bundle.")


@app.command(name="list")
def show(json: JsonOption = False) -> None:
    """List the named goals."""
    from foresightil.workspace import Workspace

    goals = Workspace.find().settings.named_goals
    if json:
        print_json(goals)
    elif goals:
        print_table(["goal", "episode:frame"], goals.items())
    else:
        print("No named goals. Each task's own goal is how its demonstrations end.")
