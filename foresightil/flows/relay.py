"""Workers' progress bars and remarks, carried in their output files to the command's terminal."""

import json
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import suppress
from pathlib import Path

from rich.live import Live
from rich.progress import TaskID

from foresightil.progress import console, new_bars

MARK = "\x1e"
"""Starts a line that is a bar's state."""
INTERVAL = 0.25


def relay_progress[T](items: Iterable[T], label: str, total: int | None) -> Iterator[T]:
    total, done, last = len(items) if total is None and isinstance(items, Sized) else total, 0, time.monotonic()

    def tell(ended: bool) -> None:
        print(f"\n{MARK}{json.dumps([label, done, total, ended])}", file=sys.stderr, flush=True)

    tell(False)
    for item in items:
        yield item
        done += 1
        if time.monotonic() - last > INTERVAL:
            tell(False)
            last = time.monotonic()
    tell(True)


class Board:
    """The bars of all tasks. Those at work stay at the bottom, and each leaves a line when it ends."""

    def __init__(self) -> None:
        self._bars, self._lock = new_bars(), threading.Lock()
        self._shown: dict[tuple[Path, str], TaskID] = {}
        self._live: Live | None = None

    def follow(self, output: Path, start: int) -> int:
        """Show the whole lines from `start` on. Returns where they end."""
        with suppress(FileNotFoundError), output.open("rb") as file:  # opened anew, or NFS would not show what is new
            file.seek(start)
            lines, newline, _ = file.read().rpartition(b"\n")
            start += len(lines + newline)
            for line in filter(None, lines.decode(errors="replace").split("\n")):
                if line.startswith(MARK):
                    self._update(output, *json.JSONDecoder().raw_decode(line.removeprefix(MARK))[0])
                else:
                    console.print(line)
        return start

    def forget(self, output: Path) -> None:
        with self._lock:
            for key in [key for key in self._shown if key[0] == output]:
                self._end(key)

    def _update(self, output: Path, label: str, done: int, total: int | None, ended: bool) -> None:
        with self._lock:
            if (key := (output, label)) not in self._shown:
                self._shown[key] = self._bars.add_task(label, total=total)
            self._bars.update(self._shown[key], completed=done)
            if ended:
                self._end(key)
            elif console.is_terminal and not self._live:
                self._live = Live(self._bars, console=console, transient=True, redirect_stdout=False)
                self._live.start()

    def _end(self, key: tuple[Path, str]) -> None:
        bar = self._shown.pop(key)
        line = self._bars.make_tasks_table(task for task in self._bars.tasks if task.id == bar)
        self._bars.remove_task(bar)
        if self._live and not self._shown:
            self._live.stop()
            self._live = None
        console.print(line)
