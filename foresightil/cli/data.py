"""Commands that make a workspace and fill it with demonstrations."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from foresightil.cli.output import counted, print_findings, say

if TYPE_CHECKING:
    from foresightil.pipeline.intake import Added

ROLE_HELP = "expert trains every model; play (failures, trials) trains only the world model and the gate."
PARTS_HELP = "Array, or slice such as 'state[0:2]', that holds the {}. Repeat it to join several."
SET_ASIDE_SHOWN, TASKS_SHOWN = 5, 3


def init(
    directory: Annotated[Path, Argument(help="Where to make it.")],
    recipe: Annotated[
        str,
        Option(
            help="robot, so101, franka or yam; or with a simulator pusht, pusht-multi, blockpush, libero-goal or rig."
        ),
    ] = "robot",
) -> None:
    """Make a workspace for one robot."""
    from foresightil.params_file import recipe_settings
    from foresightil.pipeline.dvc_config import configure_dvc
    from foresightil.workspace import Workspace

    settings = recipe_settings(recipe)
    configure_dvc(Workspace.create(directory, settings).root)
    first = "`foresightil add SOURCE`" + (" or `foresightil record`" if settings.simulator else "")
    print(f"Made a {recipe} workspace in {directory}. In that folder, use {first}, then `foresightil run`.")


def record(
    episodes: Annotated[int | None, Option(min=1, max=100_000, help="Default: what suits the simulator.")] = None,
    role: Annotated[Literal["expert", "play"], Option(help=ROLE_HELP)] = "expert",
    task: Annotated[
        list[str] | None, Option(help="Of a simulator's tasks, one to record. Default: all that have a script.")
    ] = None,
) -> None:
    """Record scripted demonstrations in the simulator, and add them."""
    from foresightil.pipeline.recording import record_source
    from foresightil.workspace import Workspace

    workspace = Workspace.find()
    with workspace.locked():
        print_added(record_source(workspace, episodes, role, task or ()))


def add(
    sources: Annotated[
        list[str], Argument(help="A recording, a folder of them, or a Hub dataset: OWNER/NAME[@REVISION]. Only read.")
    ],
    role: Annotated[
        Literal["expert", "play"] | None,
        Option(help=f"{ROLE_HELP} Default: expert, or play for a controller's recordings."),
    ] = None,
    task: Annotated[str | None, Option(help="What these episodes achieve. Default: each one's own text.")] = None,
    camera: Annotated[
        list[str] | None, Option(help="A camera to use: KEY, NAME=KEY to rename it, or none. Default: all.")
    ] = None,
    state: Annotated[list[str] | None, Option(help=PARTS_HELP.format("robot's state, or none"))] = None,
    action: Annotated[list[str] | None, Option(help=PARTS_HELP.format("action"))] = None,
    fps: Annotated[
        float | None, Option(help="The rate of a source that records none; else the rate to resample a first one to.")
    ] = None,
    colours: Annotated[
        Literal["as-saved", "swapped"] | None, Option(help="Whether red and blue were saved swapped.")
    ] = None,
    same_robot: Annotated[
        bool, Option("--same-robot", help="Take it although its joint names or ranges differ from the workspace's.")
    ] = False,
    resample: Annotated[
        bool | None,
        Option(help="Its actions are velocities or positions, not moves for each step, so any rate suits them."),
    ] = None,
) -> None:
    """Add recordings to the workspace."""
    from foresightil.pipeline.intake import add_source
    from foresightil.workspace import Workspace

    given = {"cameras": camera, "state": state, "action": action, "fps": fps, "colours": colours}
    options = {key: [] if value == ["none"] else value for key, value in given.items() if value is not None}
    fields = {"role": role, "task": task, "same_robot": same_robot or None, "resample": resample}
    workspace = Workspace.find()
    with workspace.locked():
        for source in sources:
            print_added(add_source(workspace, source, options, **{k: v for k, v in fields.items() if v is not None}))


def print_added(added: "Added") -> None:
    record, found = added.record, added.settled.found
    whole = {episode.id: episode for episode in added.episodes if not episode.broken}.values()
    say(
        f"{'Added' if added.is_new else 'Updated'} {added.label} ({record.kind}) as {record.role}: "
        f"{counted(len(whole), 'episode')}, {counted(sum(episode.frames for episode in whole), 'frame')}"
    )
    say(f"  {found}")
    if found.unnamed != added.robot.unnamed:
        say(f"  converted to the workspace's {added.robot}")
    choices = {"cameras": record.mapping.cameras, "state": record.mapping.state, "action": record.mapping.action}
    say("  " + "; ".join(f"{name} from {', '.join(parts)}" for name, parts in choices.items() if parts))
    if unused := added.settled.unused:
        say(f"  not used: {', '.join(unused)}")
    if tasks := sorted({repr(task) for episode in whole if (task := record.task or episode.task)}):
        say(f"  {counted(len(tasks), 'task')}: {', '.join(tasks[:TASKS_SHOWN])}{', ...' * (len(tasks) > TASKS_SHOWN)}")
    if record.hub:
        say(f"  pinned to commit {record.hub.commit} of {record.hub.repo}")
    elif not added.is_new:
        say(f"  It was here already, and is read from {added.path} from now on.")
    copies = sum(not episode.broken for episode in added.episodes) - len(whole)
    print_findings([*(episode.findings for episode in whole), *[["a duplicate, counted once"]] * copies], "  ")
    broken = [episode for episode in added.episodes if episode.broken]
    for episode in broken[:SET_ASIDE_SHOWN]:
        say(f"  Set aside {episode.name}: {episode.broken}.")
    if len(broken) > SET_ASIDE_SHOWN:
        say(f"  `foresightil episodes` lists all {len(broken)} that were set aside.")
