"""Commands that look through a workspace's episodes and throw some out."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from foresightil.cli.output import JsonOption, counted, print_json, print_table, say

if TYPE_CHECKING:
    from foresightil.store.catalog import CatalogRow

Named = Annotated[list[str], Argument(help="Ids, their first characters, or SOURCE:NAME, as `episodes` shows them.")]
TASK_WIDTH = 40


def episodes(json: JsonOption = False) -> None:
    """List the workspace's episodes, with what was found in them."""
    from foresightil.sources.reader import natural
    from foresightil.store.catalog import build_catalog
    from foresightil.store.source_list import SourceList
    from foresightil.workspace import Workspace

    catalog = build_catalog(SourceList(Workspace.find()), check_ranges=False)
    if json:
        keys = ("id", "source", "name", "role", "task", "split", "frames", "moving", "operator", "excluded", "findings")
        print_json([{key: getattr(row, key) for key in keys} for row in catalog.rows])
    elif catalog.rows:
        rows = sorted(catalog.rows, key=lambda row: (row.source, natural(row.name)))
        print_table(["id", "source:name", "role", "task", "split", "frames", "notes"], map(_cells, rows))
        held_out, excluded = sum(row.split == "held_out" for row in catalog.in_use), len(rows) - len(catalog.in_use)
        print(f"{counted(len(catalog.in_use), 'episode')} in use, of which {held_out} held out; {excluded} excluded.")
    else:
        print("No episodes yet. Use `foresightil add SOURCE` or `foresightil record`.")


def exclude(episodes: Named, why: Annotated[str, Option(help="Kept with the exclusion.")] = "excluded by hand") -> None:
    """Leave episodes out from now on. Their source is not touched."""
    from foresightil.pipeline.curation import exclude_episodes
    from foresightil.workspace import Workspace

    for row in exclude_episodes(Workspace.find(), episodes, why):
        say(f"Excluded {row.id} ({row.place}).")
    print("`foresightil run` trains without them; `foresightil include` takes them back.")


def include(episodes: Named) -> None:
    """Take excluded episodes back."""
    from foresightil.pipeline.curation import include_episodes
    from foresightil.workspace import Workspace

    for row in include_episodes(Workspace.find(), episodes):
        say(f"Included {row.id} ({row.place})." if row.excluded else f"{row.id} ({row.place}) was not excluded.")


def gc(
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would be freed.")] = False,
    json: JsonOption = False,
) -> None:
    """Free the store's entries that nothing uses."""
    from dataclasses import asdict

    from rich.filesize import decimal

    from foresightil.pipeline.garbage import collect_garbage
    from foresightil.workspace import Workspace

    freed = collect_garbage(Workspace.find(), dry_run)
    if json:
        print_json(asdict(freed))
    else:
        print(
            f"{'Would free' if dry_run else 'Freed'} {decimal(freed.bytes)}: "
            f"{counted(freed.episodes, 'converted episode')}, {counted(freed.features, 'feature set')} "
            f"and {counted(freed.leftovers, 'leftover')} of stopped runs."
        )


def _cells(row: "CatalogRow") -> list[object]:
    task = row.task if len(row.task) <= TASK_WIDTH else row.task[: TASK_WIDTH - 3] + "..."
    notes = [f"excluded: {row.excluded}"] * bool(row.excluded) + row.findings
    return [row.id, row.place, row.role, task, "-" if row.excluded else row.split, row.frames or "-", "; ".join(notes)]
