"""Progress bars and remarks. They go to stderr, so that stdout carries only results."""

from collections.abc import Callable, Iterable
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
relay: Callable[[Iterable[Any], str, int | None], Iterable[Any]] | None = None
"""Stands in for `track` in a process whose progress another one shows."""


def track[T](items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    if relay:
        yield from relay(items, label, total)
        return
    with new_bars() as bars:
        yield from bars.track(items, total=total, description=label)


def new_bars() -> Progress:
    columns = TextColumn("  {task.description:<28}", markup=False), BarColumn(30), MofNCompleteColumn()
    return Progress(*columns, TimeElapsedColumn(), console=console, refresh_per_second=4)
