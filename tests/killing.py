"""Runs a workspace's pipeline over and over, each time killed at another file operation, until a run finishes.

python killing.py WORKSPACE SEED. Each run is a fork, which spares it the imports. Prints how many were killed.
"""

import os
import random
import signal
import sys
from importlib import import_module
from itertools import count
from pathlib import Path

import dvc.repo  # noqa: F401
import dvclive.plots  # noqa: F401

from foresightil.pipeline.driver import run_pipeline
from foresightil.pipeline.graph import read_graph
from foresightil.workspace import Workspace

CHANGES = ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.link")
MOST_OPERATIONS = 260


def die_at(operation):
    seen = count(1)

    def hook(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in CHANGES) and next(seen) == operation:
            if writes and arguments[2] & os.O_TRUNC and isinstance(arguments[0], str):
                os.close(os.open(arguments[0], arguments[2]))  # the worst moment: emptied, and not yet written
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


def main(root, seed):
    workspace, rng = Workspace(Path(root)), random.Random(seed)
    for name in read_graph(workspace):
        import_module(f"foresightil.pipeline.stages.{name}")
    for kills in count():
        operation = rng.randint(1, MOST_OPERATIONS + kills)
        if not (child := os.fork()):
            die_at(operation)
            run_pipeline(workspace, "bundle")
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            print(kills)
            sys.exit(status)


if __name__ == "__main__":
    main(*sys.argv[1:])
