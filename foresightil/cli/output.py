"""Results on stdout, for people or as JSON."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import typer

from foresightil.text import by_kind, counted, printable, signed_interval

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


def print_json(value: Any) -> None:
    from pydantic_core import to_json  # when it indents, the standard library is twenty times slower

    print(to_json(value, indent=2, ensure_ascii=True).decode())


def say(line: str) -> None:
    print(printable(line))


def tell(line: str) -> None:
    """On stderr, at once."""
    print(printable(line), file=sys.stderr, flush=True)


def print_findings(by_episode: Iterable[Sequence[str]], indent: str = "") -> None:
    """A line for each kind of finding, with one example."""
    for same in by_kind(chain.from_iterable(by_episode), str):
        example = ", such as" if len(set(same)) > 1 else ":"
        say(f"{indent}Found in {counted(len(same), 'episode')}{example} {same[0]}.")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print("\n".join("   ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines))


def shown(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


def print_comparison(summary: Mapping[str, Any], simulator: str, episodes: int) -> None:
    from foresightil.sim import simulator_class
    from foresightil.spec import MODE_TITLES, MODES

    titles = simulator_class(simulator).figure_titles
    rows = [[title, *(f"{summary[mode][name]:.3f}" for mode in MODES)] for name, title in titles.items()]
    rows.append(["decisions planned", *(f"{summary[mode]['planned']:.0%}" for mode in MODES)])
    print_table([f"{episodes} shared starts", *MODE_TITLES.values()], rows)
    print()
    if tasks := summary["policy"].get("tasks"):
        rows = [[task, *(f"{summary[mode]['tasks'][task]['success']:.3f}" for mode in MODES)] for task in tasks]
        print_table(["success by task", *MODE_TITLES.values()], rows)
        print()
    print_table(
        ["gain on the policy (95% interval)", *(MODE_TITLES[mode] for mode in MODES[1:])],
        [
            [title, *(signed_interval(summary[mode]["difference"][name]) for mode in MODES[1:])]
            for name, title in titles.items()
        ],
    )
