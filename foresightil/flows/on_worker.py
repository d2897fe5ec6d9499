"""What runs inside a Dask worker: it only hands each task to a process that has no other.

Stages use torch's global random state and thread count, and start processes, which a nanny's worker may not. It also
keeps torch, and its memory and CUDA context, out of a worker that outlasts the run.
"""

import asyncio
import os
import pickle
import platform
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass

from distributed import Worker, get_worker

from foresightil.errors import WorkerError

WATCH_SECONDS = 1
SERVE = "from foresightil.flows.task_process import serve; serve()"

type Answer = tuple[bool, bytes]


@dataclass(frozen=True)
class Session:
    """One run, as its workers know it."""

    key: str
    """Of a Dask future that the command holds. The scheduler forgets it when the command is gone, killed or not."""
    folder: str
    """To work in."""
    environment: dict[str, str | None]
    gpus: dict[str, str]
    """By a local worker's address."""
    check: bytes
    """The call that each new process must pass."""


def run_task(session: Session, call: bytes) -> Answer:
    return _processes(get_worker(), session).ask(call)


async def check_worker(session: Session, dask_worker: Worker) -> Answer:
    return await asyncio.to_thread(_processes(dask_worker, session).ask, pickle.dumps(int))


async def drop_idle(session: Session, dask_worker: Worker) -> None:
    await asyncio.to_thread(_processes(dask_worker, session).drop_idle)


async def end_session(session: Session, dask_worker: Worker) -> None:
    await asyncio.to_thread(_processes(dask_worker, session).end)


class _Processes:
    """One worker's, for one run."""

    def __init__(self, worker: Worker, session: Session) -> None:
        self._worker, self._session, self._name = worker, session, f"The worker {worker.address} on {platform.node()}"
        self._lock, self._ended = threading.Lock(), False
        self._all: list[subprocess.Popen[bytes]] = []
        self._idle: list[subprocess.Popen[bytes]] = []
        worker.loop.add_callback(self._watch)

    def ask(self, call: bytes) -> Answer:
        with self._lock:
            if self._ended:
                raise WorkerError(f"{self._name} has left this run.")
            process = self._start() if (new := not self._idle) else self._idle.pop()
        # Each new one is checked, since a worker may join at any time.
        answer = self._exchange(process, self._session.check) if new else (True, b"")
        if answer[0]:
            answer = self._exchange(process, call)
        if answer[0]:
            self._idle.append(process)
        else:  # a failure may have left it unusable, as CUDA's do
            _stop(process)
        return answer

    def drop_idle(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for process in idle:
            _stop(process)

    def end(self) -> None:
        with self._lock:
            self._ended = True
        for process in self._all:
            _stop(process)

    def _start(self) -> subprocess.Popen[bytes]:
        session = self._session
        environment = {**os.environ, **session.environment}
        if gpu := session.gpus.get(self._worker.address):
            environment["CUDA_VISIBLE_DEVICES"] = gpu
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", SERVE],
            cwd=session.folder if os.access(session.folder, os.X_OK) else None,  # then the check says what is wrong
            env={name: value for name, value in environment.items() if value is not None},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is the command's to handle
        )
        self._all.append(process)
        return process

    def _exchange(self, process: subprocess.Popen[bytes], call: bytes) -> Answer:
        assert process.stdin and process.stdout
        try:
            pickle.dump(call, process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except OSError, EOFError, ValueError, pickle.UnpicklingError:
            _stop(process)
            raise WorkerError(
                f"{self._name} lost the process that did the work (status {process.returncode}). "
                "If memory ran out, use fewer workers or lower resources.memory_gb."
            ) from None

    async def _watch(self) -> None:
        key = self._session.key
        try:
            with suppress(OSError):
                while not self._ended:
                    await asyncio.sleep(WATCH_SECONDS)  # first, since the future may still be on its way
                    if not (await self._worker.scheduler.get_task_status(keys=[key]))[key]:
                        break
        finally:
            self.end()
            _sessions.pop((self._worker.address, key))


_sessions: dict[tuple[str, str], _Processes] = {}
_sessions_lock = threading.Lock()


def _processes(worker: Worker, session: Session) -> _Processes:
    with _sessions_lock:
        if (key := (worker.address, session.key)) not in _sessions:
            _sessions[key] = _Processes(worker, session)
        return _sessions[key]


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    with suppress(OSError), process:  # which closes its pipes, and waits for it
        pass
