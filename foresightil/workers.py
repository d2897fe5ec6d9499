"""Work side by side, in threads or in processes that end with their parent."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import partial
from typing import Any

from foresightil.errors import WorkerError

MANY, NEIGHBOURS = 64, 8
_job: list[Callable[[Any], Any]] = []

type Spread = Callable[[Callable[[Any], Any], Sequence[Any], int], Iterator[Any]]
"""Does a job for each item, as `side_by_side` does. It may take any order, and repeat an item whose worker was lost."""


def side_by_side[T, R](job: Callable[[T], R], items: Sequence[T], workers: int) -> Iterator[R]:
    """In order. Threads start at once, but wait for each other in Python; for many items, processes repay their start.

    Each process is sent `job` once, and then items that lie together.
    """
    if len(items) < MANY or workers == 1:
        with ThreadPoolExecutor(workers) as threads:
            yield from threads.map(job, items)
    else:
        with worker_pool(workers, partial(_take_job, job)) as pool:
            yield from pool.map(_do_job, items, chunksize=NEIGHBOURS)


def affordable_workers(gigabytes_each: float) -> int:
    """One for each core that this process may use, as far as the free memory goes."""
    import psutil  # late, since every command loads this module

    return max(1, min(os.process_cpu_count() or 1, int(psutil.virtual_memory().available / 1e9 / gigabytes_each)))


@contextmanager
def worker_pool(workers: int, prepare: Callable[[], None] | None = None) -> Iterator[ProcessPoolExecutor]:
    # Spawned, because neither OpenMP nor CUDA survives a fork.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker, (prepare,))
    try:
        yield pool
    except BrokenProcessPool:
        raise WorkerError(
            "A worker process died. If memory ran out, lower `threads` and `resources.simulators`; then run again."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _take_job(job: Callable[[Any], Any]) -> None:
    _job.append(job)


def _do_job(item: Any) -> Any:
    return _job[0](item)


def _start_worker(prepare: Callable[[], None] | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if prepare:
        prepare()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
