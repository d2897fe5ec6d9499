"""The command that runs a comparison."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from foresightil.cli.output import JsonOption, counted, print_json, print_table, say, shown


def study(
    name: Annotated[str | None, Argument(help="One of ours, or a YAML file. Without it, ours are listed.")] = None,
    seeds: Annotated[int | None, Option(help="Training seeds. Default: the study's.")] = None,
    episodes: Annotated[int | None, Option(help="Starts for each seed. Default: the study's.")] = None,
    json: JsonOption = False,
) -> None:
    """Compare variants of this workspace's controller, over several seeds and on the same starts."""
    from foresightil.studies.definition import built_in, read_study

    if name is None:
        titles = {each: read_study(each).title for each in built_in()}
        print_json(titles) if json else print_table(["study", "asks"], titles.items())
        return
    chosen = read_study(name, seeds=seeds, episodes=episodes)

    from pydantic_core import to_jsonable_python

    from foresightil.files import write_json
    from foresightil.studies.chart import draw
    from foresightil.studies.running import run_study
    from foresightil.studies.summary import summarise, table
    from foresightil.workspace import Workspace

    workspace = Workspace.find()
    results, ran = run_study(workspace, chosen)
    rows, target = summarise(chosen, results), workspace.data / "reports" / "studies" / Path(name).stem
    figures, picture = (target.with_name(f"{target.name}.{kind}") for kind in ("json", "png"))
    document = to_jsonable_python({"study": chosen, "variants": rows})
    write_json(figures, document)
    draw(chosen, rows, picture)
    if json:
        print_json(document | {"ran": ran})
        return
    played = f" of {counted(chosen.episodes, 'episode')}" * bool(chosen.episodes)
    say(chosen.title)
    say(f"{'Mean ± standard deviation over' if chosen.seeds > 1 else 'From'} {counted(chosen.seeds, 'seed')}{played}.")
    header, *lines = table(chosen, rows)
    print()
    print_table(header, lines)
    print(f"\nChart:   {shown(picture)}\nNumbers: {shown(figures)}")
