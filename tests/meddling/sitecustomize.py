"""With this folder on PYTHONPATH, each Python process notes what it puts in place, and meets the faults asked for.

MEDDLING names a folder. There, a file `hold` or `fail` has a part of a path: the first process that is about to put
such a path in place then waits for good, or gets an error. `hold` lets as many pass first as its second word says.
"""

import os
import sys
import time
from pathlib import Path

FOLDER = Path(os.environ["MEDDLING"])


def note(name, line):
    with (FOLDER / name).open("a") as file:
        file.write(f"{line}\n")


def is_first(fault, target):
    try:
        part, passing = (FOLDER / fault).read_text().split()
        if part not in target or (FOLDER / "placed").read_text().count(part) < int(passing):
            return False
        (FOLDER / fault).unlink()
    except FileNotFoundError:
        return False
    return True


def hook(event, arguments):
    if event == "socket.connect" and isinstance(arguments[1], tuple) and arguments[1][0] != "127.0.0.1":
        note("outside", arguments[1])
        raise ConnectionRefusedError
    if event == "os.rename" and ".partial-" in str(arguments[0]) and ".partial-" not in (target := str(arguments[1])):
        if is_first("hold", target):
            note("held", os.getpid())
            time.sleep(600)
        if is_first("fail", target):
            raise RuntimeError("a passing fault")
        note("placed", target)


sys.addaudithook(hook)
