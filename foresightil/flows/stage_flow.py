"""The graph of `dvc.yaml` as a Prefect flow.

Its tasks run in the command's threads and hand their work to Dask. So workers need not reach the Prefect server, and
the command alone has DVC record a stage.
"""

import math
import pickle
import traceback
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import contextmanager
from functools import partial
from typing import Any

import httpx
from prefect import Task, flow, task
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectConcurrentFuture
from prefect.task_runners import ThreadPoolTaskRunner

from foresightil.errors import ForesightError, ServerLostError, SourceError, WorkerError
from foresightil.files import write_text
from foresightil.flows.artifacts import show_audit, show_metrics
from foresightil.flows.cluster import Cluster
from foresightil.flows.task_process import do_each, perform
from foresightil.pipeline.driver import Run
from foresightil.pipeline.graph import read_graph, upstream
from foresightil.pipeline.stage import Stage
from foresightil.progress import console

BY_EPISODE = ("convert", "features")
"""These stay in the command, and send out their episodes."""
RETRY_SECONDS: list[float] = [1, 2, 4]
MOST_IN_GROUP = 32
MOST_AT_ONCE = 1024
SIDE_BY_SIDE = 2
"""Stages. More workers than that would keep their backbones for nothing once the episodes are done."""

type Submitted = PrefectConcurrentFuture[Any]


def run_flow(run: Run, cluster: Cluster) -> None:
    @flow(name="foresightil-run", task_runner=ThreadPoolTaskRunner(MOST_AT_ONCE), persist_result=False, retries=0)
    def pipeline() -> None:
        try:
            StageFlow(run, cluster).run_stages()
        finally:
            cluster.stopping.set()  # Prefect waits for every task

    try:
        pipeline()
    except httpx.HTTPError as error:
        raise ServerLostError(
            f"The Prefect server stopped answering ({type(error).__name__}). Run again; finished work is kept."
        ) from None


class StageFlow:
    def __init__(self, run: Run, cluster: Cluster) -> None:
        self._run, self._cluster = run, cluster

    def run_stages(self) -> None:
        run, graph = self._run, read_graph(self._run.workspace)
        waiting, running = list(run.names), dict[str, Submitted]()
        finished: dict[str, Any] = {}  # for Prefect's picture of the graph
        while waiting or running:
            unfinished = {*waiting, *running}
            if not (name := next((each for each in waiting if unfinished.isdisjoint(upstream(graph, each))), None)):
                name = _first_done(running)
                finished[name] = running.pop(name)
                with self._explaining(name):
                    stage = finished[name].result()
                self._record(stage)
                continue
            waiting.remove(name)
            if not run.is_due(name):
                continue
            stage, after = run.begin(name), [finished[each] for each in upstream(graph, name) if each in finished]
            console.print(f"Running {name}" + f", beside {' and '.join(running)}" * bool(running) + ".")
            if name in BY_EPISODE:
                stage.spread = partial(self._spread, name)
                with self._explaining(name):
                    finished[name] = self._task(name, stage.perform)(wait_for=after, return_state=True)
                    finished[name].result()
                self._record(stage)
            else:
                running[name] = self._submit(name, name, partial(perform, stage), after)

    def _record(self, stage: Stage) -> None:
        self._run.record(stage)
        show_metrics(self._run.workspace, stage.name)
        if stage.name == "bundle":
            show_audit(self._run.workspace)

    def _spread(self, stage: str, job: Callable[[Any], Any], items: Sequence[Any], _threads: int) -> Iterator[Any]:
        """The job goes to each process once, through the workspace; a task carries only its own items."""
        file = self._cluster.folder / f"{uuid.uuid4().hex}.pickle"
        file.write_bytes(pickle.dumps(job))
        running, sent = dict[str, Submitted](), 0
        while sent < len(items) or running:
            # Twice as many as can run, so that no worker waits; and ever smaller, so that all end together.
            at_once = min(2 * max(1, self._cluster.slots()), MOST_AT_ONCE)
            while sent < len(items) and len(running) < at_once:
                group = items[sent : sent + min(MOST_IN_GROUP, math.ceil((len(items) - sent) / at_once))]
                name = f"{stage}, episodes {sent + 1} to {(sent := sent + len(group))}"
                running[name] = self._submit(f"{stage}-episodes", name, partial(do_each, file, group))
            try:
                with self._explaining(name := _first_done(running)):
                    results = running.pop(name).result()
            except SourceError:  # the stage goes on to look elsewhere for what the store then lacks
                wait([each.wrapped_future for each in running.values()])
                raise
            yield from results
        if self._cluster.slots() > SIDE_BY_SIDE:
            self._cluster.free_memory()

    def _submit(self, kind: str, name: str, call: Callable[[], Any], after: Sequence[Any] = ()) -> Submitted:
        work = self._task(name, partial(self._cluster.attempt, kind, call), kind)
        submitted = work.submit(wait_for=list(after), return_state=False)
        assert isinstance(submitted, PrefectConcurrentFuture)
        return submitted

    def _task(self, name: str, call: Callable[[], Any], kind: str | None = None) -> Task[[], Any]:
        def retry(_task: Any, _run: Any, state: Any) -> bool:
            if again := _may_pass(state.data) and not self._cluster.stopping.is_set():
                console.print(f"  Trying {name} again. {_first_line(state.data)}")
            return again

        @task(
            name=kind or name,
            task_run_name=name,
            retries=len(RETRY_SECONDS),
            retry_delay_seconds=RETRY_SECONDS,
            retry_condition_fn=retry,
            cache_policy=NO_CACHE,
            persist_result=False,
        )
        def work() -> Any:
            return call()

        return work

    @contextmanager
    def _explaining(self, name: str) -> Iterator[None]:
        """For a task whose tries are used up."""
        try:
            yield
        except Exception as error:
            if not _may_pass(error):
                raise
            if isinstance(error, OSError):  # as the DVC engine ends, since the disk may be full
                raise ForesightError(str(error)) from None
            write_text(log := self._run.workspace.local / "failure.log", "".join(traceback.format_exception(error)))
            raise ForesightError(
                f"Gave up on {name} after {len(RETRY_SECONDS) + 1} tries. {_first_line(error)}\n"
                f"The details are in {log}. Finished work is kept."
            ) from None


def _first_done(running: dict[str, Submitted]) -> str:
    done = wait([each.wrapped_future for each in running.values()], return_when=FIRST_COMPLETED).done
    return next(name for name, each in running.items() if each.wrapped_future in done)


def _may_pass(error: BaseException) -> bool:
    """What a user must fix would only fail again."""
    return isinstance(error, WorkerError) or not isinstance(error, ForesightError)


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0]
