"""Commands that make a workspace and fill it with demonstrations."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from foresightil.cli.output import JsonOption, counted, print_json, print_table

if TYPE_CHECKING:
    from foresightil.pipeline.intake import Added

ROLE_HELP = "expert trains every model; play (failures, trials) trains only the world model and the gate."
PARTS_HELP = "Array, or slice such as 'state[0:2]', that holds the {}. Repeat it to join several."
SET_ASIDE_SHOWN = 5


def init(
    directory: Annotated[Path, Argument(help="Where to make it.")],
    recipe: Annotated[str, Option(help="robot (no simulator), pusht or demo.")] = "robot",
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
    episodes: Annotated[int, Option(min=1, max=100_000, help="How many.")] = 200,
    role: Annotated[Literal["expert", "play"], Option(help=ROLE_HELP)] = "expert",
) -> None:
    """Record scripted demonstrations in the simulator, and add them."""
    from foresightil.pipeline.intake import record_source
    from foresightil.workspace import Workspace

    workspace = Workspace.find()
    with workspace.locked():
        print_added(record_source(workspace, episodes, role))


def add(
    sources: Annotated[list[Path], Argument(help="Diffusion Policy zarr folders or zips. They are only read.")],
    role: Annotated[Literal["expert", "play"] | None, Option(help=f"{ROLE_HELP} Default: expert.")] = None,
    task: Annotated[str | None, Option(help="What these episodes achieve, if the robot has several tasks.")] = None,
    camera: Annotated[list[str] | None, Option(help="Array to use as a camera, or none. Default: all.")] = None,
    state: Annotated[list[str] | None, Option(help=PARTS_HELP.format("robot's state, or none"))] = None,
    action: Annotated[list[str] | None, Option(help=PARTS_HELP.format("action"))] = None,
    fps: Annotated[float | None, Option(help="Frames per second.")] = None,
) -> None:
    """Add recordings to the workspace."""
    from foresightil.pipeline.intake import add_source
    from foresightil.workspace import Workspace

    options = {"cameras": camera, "state": state, "action": action, "fps": fps}
    mapping = {key: [] if value == ["none"] else value for key, value in options.items() if value is not None}
    fields = {key: value for key, value in {"role": role, "task": task}.items() if value is not None}
    workspace = Workspace.find()
    with workspace.locked():
        for source in sources:
            print_added(add_source(workspace, source, mapping, **fields))


def episodes(json: JsonOption = False) -> None:
    """List the workspace's episodes."""
    from foresightil.store.catalog import build_catalog
    from foresightil.store.source_list import SourceList
    from foresightil.workspace import Workspace

    catalog = build_catalog(SourceList(Workspace.find()))
    columns = ("id", "source", "role", "task", "split", "frames", "excluded")
    rows = [{column: getattr(row, column) for column in columns} for row in catalog.rows]
    if json:
        print_json(rows)
    elif rows:
        print_table(columns, ([cell or "" for cell in row.values()] for row in rows))
        held_out = sum(row.split == "held_out" for row in catalog.in_use)
        print(f"{counted(len(catalog.in_use), 'episode')} in use, of which {held_out} held out.")
    else:
        print("No episodes yet. Use `foresightil add SOURCE` or `foresightil record`.")


def print_added(added: "Added") -> None:
    listing, mapping = added.listing, added.record.mapping
    frames = sum({episode.id: episode.frames for episode in listing.episodes}.values())
    print(
        f"{'Added' if added.is_new else 'Updated'} {added.label} ({added.title}) as {added.record.role}: "
        f"{counted(len(listing.usable_ids), 'episode')}, {counted(frames, 'frame')}\n  {listing.spec}"
    )
    choices = {"cameras": mapping.cameras, "state": mapping.state, "action": mapping.action}
    print("  " + "; ".join(f"{name} from {', '.join(parts)}" for name, parts in choices.items() if parts))
    if not added.is_new:
        print(f"  It was here already, and is read from {added.path} from now on.")
    broken = [episode.broken for episode in listing.episodes if episode.broken]
    for reason in broken[:SET_ASIDE_SHOWN]:
        print(f"  Set aside {reason}.")
    if len(broken) > SET_ASIDE_SHOWN:
        print(f"  `foresightil episodes` lists all {len(broken)} that were set aside.")
