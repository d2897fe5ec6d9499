"""The Prefect server that a run reports to: the user's own, or one that lasts as long as the run."""

import logging
import os
import secrets
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import httpx
from prefect import get_client
from prefect.events.worker import EventsWorker
from prefect.logging.configuration import setup_logging
from prefect.logging.handlers import APILogWorker, PrefectConsoleHandler
from prefect.settings import get_current_settings, temporary_settings

from foresightil.errors import ForesightError
from foresightil.flows import LOOPBACK
from foresightil.progress import console

START_SECONDS, DRAIN_SECONDS = 300, 10
CALL_RETRIES = 3
"""They take 14 s. With Prefect's five, a run whose server is gone would stand silent for minutes."""


@contextmanager
def prefect_api() -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(_quiet_console())
        stack.enter_context(temporary_settings(set_defaults={"client.max_retries": CALL_RETRIES}))
        if url := get_current_settings().api.url:
            _require_answer(url)
        else:
            stack.enter_context(_temporary_server())
        yield


def _require_answer(url: str) -> None:
    with get_client(sync_client=True) as client:
        try:
            client.read_flows(limit=1)  # unlike the health check, it needs the right key
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            raise ForesightError(
                f"The Prefect server at {httpx.URL(url).copy_with(userinfo=b'')} cannot be used "
                f"({type(error).__name__}). Start it, or check PREFECT_API_URL and the key, also in your Prefect "
                "profile. With no address set, a temporary server is used."
            ) from None


@contextmanager
def _temporary_server() -> Iterator[None]:
    """Prefect's own would outlive a killed run, write to its terminal, and let in every user of the machine."""
    console.print("Starting a temporary Prefect server.")
    listener, login = socket.create_server((LOOPBACK, 0)), f"run:{secrets.token_hex()}"
    remedy = "`prefect server start` may show why; or set PREFECT_API_URL to a server that runs."
    with own_server("foresightil.flows.temporary_server", listener, login, remedy):
        yield


@contextmanager
def own_server(
    module: str, listener: socket.socket, login: str, remedy: str, settings: Mapping[str, str] = {}, **options: Any
) -> Iterator[str]:
    """Have `module` serve on `listener` until its standard input closes, and use it. Yields its address.

    It takes none of the user's Prefect settings. `options` are for `Popen`.
    """
    bypassed = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
    os.environ["no_proxy"] = bypassed if LOOPBACK in bypassed or bypassed == "*" else f"{bypassed},{LOOPBACK}"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    environment |= {**settings, "PREFECT_SERVER_API_AUTH_STRING": login, "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
    with listener:
        url = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", module, str(listener.fileno())],
            env=environment,
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            start_new_session=True,  # it must outlast Ctrl-C, to hear how the run ended
            **options,
        )
    with server, temporary_settings({"api.url": f"{url}/api", "api.auth_string": login, "api.key": None}):
        try:
            httpx.get(f"{url}/api/health", timeout=START_SECONDS, trust_env=False)  # it waits in the listener's queue
        except httpx.TransportError:
            raise ForesightError(f"The Prefect server did not start. {remedy}") from None
        try:
            yield url
        finally:  # or they would keep calling a server that is gone
            EventsWorker.drain_all(DRAIN_SECONDS)
            APILogWorker.drain_all(DRAIN_SECONDS)


@contextmanager
def _quiet_console() -> Iterator[None]:
    """Prefect's log still goes to its server, with each failure's traceback."""

    def not_prefects(record: logging.LogRecord) -> bool:
        return not record.name.startswith(("prefect", "websockets"))

    setup_logging()
    logging.raiseExceptions = False  # or each batch of its log that cannot be sent prints a traceback
    handlers: list[logging.Handler]
    handlers = [each for each in logging.getLogger().handlers if isinstance(each, PrefectConsoleHandler)]
    handlers += logging.getLogger("prefect._internal").handlers
    for handler in handlers:
        handler.addFilter(not_prefects)
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(not_prefects)
