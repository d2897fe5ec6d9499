"""A process that does one task at a time for a Dask worker, and ends when its standard input closes.

It reads pickled calls from there, and answers each with whether it succeeded and its pickled result or error.
"""

import gc
import os
import pickle
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from queue import SimpleQueue
from typing import Any, BinaryIO

from foresightil import progress
from foresightil.errors import ForesightError, WorkerError
from foresightil.files import permitted_by
from foresightil.flows.relay import relay_progress
from foresightil.pipeline.stage import Stage

OUTPUT = "output"


def attempt(folder: Path, call: Callable[[], Any]) -> Any:
    """Whatever it prints goes to its folder, which is also its permit to write."""
    try:
        output = (folder / OUTPUT).open("xb")
    except FileExistsError, FileNotFoundError:
        # Dask has handed on a lost worker's task. That worker may be alive, so the command must first stop its writes.
        raise WorkerError("A worker was lost.") from None
    with output, permitted_by(folder):
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output.fileno(), stream.fileno())
        return call()


def perform(stage: Stage) -> Stage:
    _load.cache_clear()
    stage.perform()
    gc.collect()  # a stage's training data hangs in reference cycles
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()  # the next stage on this GPU may be another worker's
    return stage


def do_each(job: Path, items: Sequence[Any]) -> list[Any]:
    return list(map(_load(job), items))


@lru_cache(1)
def _load(job: Path) -> Callable[[Any], Any]:
    """Kept from one task to the next, with its open source or its backbone."""
    return pickle.loads(job.read_bytes())


def serve() -> None:
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    calls = SimpleQueue[bytes]()
    threading.Thread(target=_listen, args=(requests, calls), daemon=True).start()
    progress.relay = relay_progress
    while True:
        pickle.dump(_answer(calls.get()), answers)
        answers.flush()


def _listen(requests: BinaryIO, calls: SimpleQueue[bytes]) -> None:
    try:
        while True:
            calls.put(pickle.load(requests))
    finally:
        os._exit(0)


def _answer(call: bytes) -> tuple[bool, bytes]:
    try:
        return True, pickle.dumps(pickle.loads(call)())
    except Exception as error:
        # A library's own error may not survive pickling.
        known = isinstance(error, ForesightError)
        sent = error if known else (OSError if isinstance(error, OSError) else RuntimeError)(_described(error))
        sent.add_note(traceback.format_exc())
        return False, pickle.dumps(sent)


def _described(error: Exception) -> str:
    return str(error) if isinstance(error, OSError) else f"{type(error).__name__}: {error}"
