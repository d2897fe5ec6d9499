"""A user's mistake ends a LeRobot command as it ends ours: with its message, and no traceback."""

import sys
from functools import cache
from pathlib import Path
from types import TracebackType

from foresightil.errors import ForesightError


@cache
def show_errors_plainly() -> None:
    """Other errors are left alone, and so are programs of the user's own."""
    if not Path(sys.argv[0]).name.startswith("lerobot"):
        return
    show_others = sys.excepthook

    def show(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if not isinstance(error, ForesightError):
            show_others(kind, error, trace)
            return
        from foresightil.cli.output import printable

        print(*map(printable, f"Error: {error}".splitlines()), sep="\n", file=sys.stderr)

    sys.excepthook = show
