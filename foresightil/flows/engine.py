"""The Prefect engine's front door. Prefect and Dask are loaded only once a stage is due."""

import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec

from foresightil.errors import ForesightError
from foresightil.pipeline.driver import Run, RunResult, run_pipeline
from foresightil.workspace import Workspace


def run_with_prefect(
    workspace: Workspace,
    target: str | None = None,
    assignments: Sequence[str] = (),
    warm: bool | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
) -> RunResult:
    """As `run_pipeline`. Called inside another flow, it is a subflow on the same server."""
    require_prefect()
    return run_pipeline(workspace, target, assignments, warm, partial(_engine, scheduler, workers))


def require_prefect() -> None:
    if not (find_spec("prefect") and find_spec("distributed")):
        raise ForesightError(
            "This needs Prefect and Dask. In foresightil's folder, run `uv pip install '.[prefect]'` "
            "or `uv sync --extra prefect`."
        )


def _engine(scheduler: str | None, workers: int | None, run: Run) -> None:
    from foresightil.flows.cluster import open_cluster
    from foresightil.flows.prefect_api import prefect_api
    from foresightil.flows.stage_flow import run_flow

    with _unwinding_on_sigterm(), open_cluster(run.workspace, scheduler, workers) as cluster, prefect_api():
        run_flow(run, cluster)


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """Unless the caller has a handler of its own, as a flow has."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
