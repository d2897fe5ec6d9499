"""Progress bars and remarks. They go to stderr, so that stdout carries only results."""

from collections.abc import Iterable

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def track[T](items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    columns = TextColumn("  {task.description:<28}", markup=False), BarColumn(30), MofNCompleteColumn()
    with Progress(*columns, TimeElapsedColumn(), console=console, refresh_per_second=4) as progress:
        yield from progress.track(items, total=total, description=label)
