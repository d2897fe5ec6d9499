"""Dask's workers as one run uses them: checked first, and then given one attempt at a task after another."""

import os
import pickle
import shutil
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any, NoReturn

from distributed import Client, Future, KilledWorker

from foresightil.errors import ForesightError, WorkerError
from foresightil.files import PARTIAL, remove_folder
from foresightil.flows.dask_client import INSTALL, default_workers, listed_gpus, local_client, remote_client
from foresightil.flows.expectations import Expectations
from foresightil.flows.on_worker import Answer, Session, check_worker, drop_idle, end_session, run_task
from foresightil.flows.relay import INTERVAL, Board
from foresightil.flows.task_process import OUTPUT, attempt
from foresightil.pipeline.leftovers import remove_drafts
from foresightil.progress import console
from foresightil.workspace import Workspace

PATIENCE_SECONDS = 30
"""With no worker at all, unless the user has asked to wait."""
CHECK_SECONDS, END_SECONDS = 300, 5
POLLS_PER_COUNT = 8
AS_HERE = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MALLOC_TRIM_THRESHOLD_")
"""A nanny sets these, and they change speed or last digits."""
SHORT_SPIN = {"GOMP_SPINCOUNT": "1000", "KMP_BLOCKTIME": "1"}
"""An idle OpenMP thread otherwise spins for milliseconds, on a core that the stage beside it needs."""


@contextmanager
def open_cluster(workspace: Workspace, scheduler: str | None, workers: int | None) -> Iterator["Cluster"]:
    count = workers or default_workers(workspace.settings)
    with local_client(count, workspace.attempts) if scheduler is None else remote_client(scheduler) as client:
        cluster = Cluster(workspace, client, scheduler, patient=bool(workers))
        try:
            cluster.prepare(count if scheduler is None else workers or 1)
            yield cluster
        finally:
            cluster.close()


class Cluster:
    def __init__(self, workspace: Workspace, client: Client, scheduler: str | None, patient: bool) -> None:
        self._workspace, self._client, self._patient = workspace, client, patient
        self._name = scheduler or "this machine"
        self._id, self._board = uuid.uuid4().hex[:12], Board()
        self.folder = workspace.attempts / self._id
        self._store_mark = workspace.store / "episodes" / f"{PARTIAL}{self._id}"
        self.stopping = threading.Event()
        self._waiting, self._why_stopped = threading.Lock(), "The run has stopped."
        check = Expectations.here(workspace, self.folder, self._store_mark).require
        environment = {name: os.environ.get(name, SHORT_SPIN.get(name)) for name in (*AS_HERE, *SHORT_SPIN)}
        gpus = dict(zip(client.nthreads(), cycle(listed_gpus(workspace.settings)))) if not scheduler else {}
        # A relative path in the settings starts from the current folder.
        folder = Path.cwd() if Path.cwd().is_relative_to(workspace.root) else workspace.root
        self._session = Session(f"foresightil-{self._id}", str(folder), environment, gpus, pickle.dumps(check))
        self._held = client.submit(int, key=self._session.key)  # which also makes an adaptive cluster ask for a worker

    def prepare(self, workers: int) -> None:
        self.folder.mkdir(parents=True)
        self._await_workers(workers)
        self._mark_store()
        try:
            answers = self._client.run(check_worker, self._session, callback_timeout=CHECK_SECONDS)
        except Exception as error:  # whatever unpickling it raised there
            raise ForesightError(f"A worker cannot run foresightil ({error!r}). {INSTALL}") from None
        for answer in answers.values():
            _unpack(answer)
        console.print(f"Working with {len(answers)} Dask worker{'s' * (len(answers) != 1)} on {self._name}.")

    def slots(self) -> int:
        """How many tasks can run at once, just now."""
        return sum(self._threads().values())

    def attempt[R](self, name: str, call: Callable[[], R]) -> R:
        """Once this has returned or raised, nothing more of it can be written, even by a worker that is cut off."""
        self._require_running()
        folder = self.folder / f"{self._id}{uuid.uuid4().hex[:12]}"
        folder.mkdir()
        self._mark_store()
        try:
            task = pickle.dumps(partial(attempt, folder, call))
            future = self._client.submit(run_task, self._session, task, key=f"{name}-{folder.name}")
            result = _unpack(self._follow(future, folder / OUTPUT))
        except BaseException:
            remove_folder(folder)
            remove_drafts(self._workspace, folder.name)
            raise
        shutil.rmtree(folder, ignore_errors=True)
        return result

    def free_memory(self) -> None:
        """Of the processes that wait for a task, on the GPU too."""
        self._tell(drop_idle)

    def close(self) -> None:
        self.stopping.set()
        self._tell(end_session)  # a worker that cannot be told finds out from the scheduler
        shutil.rmtree(self.folder, ignore_errors=True)
        remove_drafts(self._workspace, self._id)

    def _tell(self, action: Callable[..., Any]) -> None:
        with suppress(Exception):
            self._client.run(action, self._session, callback_timeout=END_SECONDS, on_error="ignore")

    def _mark_store(self) -> None:
        """Again and again, since others who share the store clear away what has long been untouched."""
        self._store_mark.mkdir(parents=True, exist_ok=True)
        os.utime(self._store_mark)

    def _follow(self, future: Future, output: Path) -> Answer:
        shown, polls = 0, 0
        try:
            while True:
                try:
                    return future.result(INTERVAL)
                except TimeoutError:
                    if future.done():  # the task's own
                        return future.result()
                except KilledWorker, CancelledError:
                    self._threads()  # which says so if it is the scheduler that was lost
                    raise WorkerError("A worker was lost.") from None
                finally:
                    shown = self._board.follow(output, shown)
                self._require_running()
                if not (polls := polls + 1) % POLLS_PER_COUNT:
                    self._await_workers(1)
        finally:
            self._board.forget(output)

    def _await_workers(self, count: int) -> None:
        with self._waiting:
            self._require_running()
            if (present := len(self._threads())) >= count:
                return
            limit = "Ctrl-C stops." if self._patient else f"Giving up in {PATIENCE_SECONDS} s."
            console.print(f"Waiting for workers at {self._name}: {present} of {count} are there. {limit}")
            deadline = time.monotonic() + PATIENCE_SECONDS
            while len(self._threads()) < count:
                if time.monotonic() > deadline and not self._patient:
                    self._stop(
                        f"The scheduler at {self._name} has no workers. Start some, as with `dask worker ADDRESS`; "
                        "with --workers 1, a run waits for one as long as it takes."
                    )
                self.stopping.wait(INTERVAL)
                self._require_running()

    def _threads(self) -> dict[str, int]:
        try:
            return self._client.nthreads()
        except Exception:  # a closed client has no error of its own
            self._stop(f"The scheduler at {self._name} is gone. Start it and run again; finished work is kept.")

    def _stop(self, why: str) -> NoReturn:
        self._why_stopped = why
        self.stopping.set()
        raise ForesightError(why) from None

    def _require_running(self) -> None:
        if self.stopping.is_set():
            raise ForesightError(self._why_stopped)


def _unpack(answer: Answer) -> Any:
    succeeded, outcome = answer[0], pickle.loads(answer[1])
    if not succeeded:
        raise outcome
    return outcome
