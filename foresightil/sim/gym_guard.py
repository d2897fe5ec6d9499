"""Around each call into a user's environment: its errors say where they arose, and its prints stay off stdout."""

import ctypes
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache
from pathlib import Path

from foresightil.errors import ForesightError
from foresightil.progress import console

_NOT_THE_USERS = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), str(Path(__file__).parent), "<")
_flush_c_streams = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush


@contextmanager
def guarded(name: str, doing: str, remedy: str = "Mend that") -> Iterator[None]:
    try:
        with _stdout_to_stderr():
            yield
    except ForesightError:
        raise
    except (Exception, SystemExit) as error:
        raise ForesightError(
            f"The simulator {name} failed {doing}.\n  {type(error).__name__}: {error}\n{_place(error)}"
            f"{remedy}, and run again."
        ) from None


@cache
def remark(text: str) -> None:
    """Once in a process."""
    console.print(text)


def _place(error: BaseException) -> str:
    """The last line of the user's own that ran. Gymnasium raises some errors again, with the first as the cause."""
    frames = [frame for each in (error, error.__cause__) if each for frame in traceback.extract_tb(each.__traceback__)]
    last = next((frame for frame in reversed(frames) if not frame.filename.startswith(_NOT_THE_USERS)), None)
    return f"  at {last.filename}, line {last.lineno}: {last.line}\n" if last else ""


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Below Python too, since physics engines print from C."""
    sys.stdout.flush()
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _flush_c_streams(None)
        os.dup2(stdout, 1)
        os.close(stdout)
