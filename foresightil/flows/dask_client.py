"""A connection to Dask: to the user's scheduler, or to workers that are started here."""

import logging
import os
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import metadata
from pathlib import Path

from distributed import Client, LocalCluster
from distributed.versions import VersionMismatchWarning

from foresightil.errors import ForesightError
from foresightil.flows import LOOPBACK
from foresightil.settings import Settings

CONNECT_SECONDS = 10
INSTALL = "Start the scheduler and its workers from an environment with this foresightil and its prefect extra."


@contextmanager
def local_client(workers: int, folder: Path) -> Iterator[Client]:
    """The workers are threads of this process, since they only pass tasks on to processes of their own."""
    folder.mkdir(parents=True, exist_ok=True)
    with (
        _quiet(),
        tempfile.TemporaryDirectory(dir=folder) as scratch,
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=False,
            host=LOOPBACK,
            protocol="tls",
            security=True,  # with keys of its own, or any user of the machine could have it run code
            dashboard_address=None,
            memory_limit=0,
            local_directory=scratch,
            silence_logs=False,
            scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def remote_client(address: str) -> Iterator[Client]:
    with _quiet(), ExitStack() as stack:
        try:
            if not address:  # Dask would start a cluster of its own choosing
                raise ValueError("the address is empty")
            client = stack.enter_context(Client(address, timeout=CONNECT_SECONDS, set_as_default=False))
        except Exception as error:  # a bad address, scheme or certificate each has its own
            raise ForesightError(
                f"Cannot reach a Dask scheduler at {address!r} ({error}). Give the address that the scheduler prints, "
                "such as tcp://HOST:8786, or leave out --scheduler to work on this machine."
            ) from None
        try:
            client.run_on_scheduler(metadata.version, "foresightil")  # it unpickles each task
        except Exception as error:
            raise ForesightError(f"The scheduler at {address} cannot load foresightil ({error}). {INSTALL}") from None
        yield client


def listed_gpus(settings: Settings) -> list[str]:
    """Those to deal out to local workers. A `device` with a number means one of the whole list."""
    return [] if ":" in settings.device else list(filter(None, os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")))


def default_workers(settings: Settings) -> int:
    """Not one for each core: each has its own torch, and memory would then depend on the machine."""
    return max(2, settings.threads, len(listed_gpus(settings)))


@contextmanager
def _quiet() -> Iterator[None]:
    """What goes wrong reaches the user as a task's error, in our words."""
    warnings.simplefilter("ignore", VersionMismatchWarning)
    names = [name for name in logging.root.manager.loggerDict if name.startswith(("distributed", "tornado"))]
    levels = {logger: logger.level for logger in map(logging.getLogger, names)}
    for logger in levels:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
