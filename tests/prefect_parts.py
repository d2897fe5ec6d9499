"""A Prefect server, and a Dask scheduler with workers, as their own commands start them. All listen on loopback."""

import json
import os
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import httpx
from helpers import SCRIPTS

LOOPBACK = "127.0.0.1"
PRIVATE = {"DO_NOT_TRACK": "1", "PREFECT_SERVER_ANALYTICS_ENABLED": "false", "PREFECT_SERVER_UI_ENABLED": "false"}


@dataclass
class DaskCluster:
    address: str
    workers: list[subprocess.Popen]


def eventually(condition, seconds=120):
    """The first true value that it gives."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.02)
    return value


def free_port():
    with socket.create_server((LOOPBACK, 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def started(log, command, *arguments, environment=()):
    with log.open("w") as output:
        process = subprocess.Popen(
            [SCRIPTS / command, *map(str, arguments)],
            cwd=log.parent,
            env=os.environ | PRIVATE | dict(environment),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def prefect_server(folder):
    """Yields the environment for its clients."""
    folder.mkdir(parents=True, exist_ok=True)
    port, log = free_port(), folder / "prefect.log"
    environment = PRIVATE | {"PREFECT_HOME": str(folder / "home"), "PREFECT_API_URL": f"http://{LOOPBACK}:{port}/api"}

    def answers():
        assert server.poll() is None, log.read_text()
        with suppress(httpx.TransportError):
            return httpx.get(f"{environment['PREFECT_API_URL']}/health", trust_env=False).is_success

    with started(
        log, "prefect", "server", "start", "--host", LOOPBACK, "--port", port, environment=environment
    ) as server:
        eventually(answers)
        yield environment


@contextmanager
def dask_cluster(folder, workers=2, threads=1, environment=()):
    """A worker has no nanny, so its process is the one that works, and stays dead when it is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    contact = folder / "scheduler.json"
    local = ["--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0", "--scheduler-file", contact]
    options = [*local, "--no-nanny", "--nthreads", threads, "--local-directory", folder]
    logs = [folder / f"worker-{number}.log" for number in range(workers)]
    with ExitStack() as stack:
        stack.enter_context(started(folder / "scheduler.log", "dask", "scheduler", "--port", 0, *local))
        running = [
            stack.enter_context(started(log, "dask", "worker", *options, environment=environment)) for log in logs
        ]
        eventually(lambda: contact.exists() and contact.read_text().endswith("}"))
        eventually(lambda: all("Registered to" in log.read_text() for log in logs))
        yield DaskCluster(json.loads(contact.read_text())["address"], running)
