"""The Prefect server of a schedule: the user's own, or one with a UI whose history lies in the workspace."""

import os
import secrets
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from prefect.settings import get_current_settings

from foresightil.errors import ForesightError
from foresightil.flows import LOOPBACK
from foresightil.flows.prefect_api import own_server, prefect_api
from foresightil.progress import console
from foresightil.workspace import Workspace

END_SECONDS = 5


@contextmanager
def lasting_server(workspace: Workspace, port: int) -> Iterator[None]:
    if get_current_settings().api.url:
        with prefect_api():  # which says why, if it cannot be used
            pass
        yield
        return
    home = workspace.local / "prefect"
    home.mkdir(0o700, parents=True, exist_ok=True)
    # Whoever can use the server can publish with the user's token, and that would be every account and web page here.
    if not (password := home / "password").exists():
        password.write_text(f"admin:{secrets.token_hex(16)}", encoding="utf-8")
    login = password.read_text(encoding="utf-8").strip()
    settings = {
        "PREFECT_HOME": str(home),
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    }
    listener = _listening(port)
    with (
        (home / "server.log").open("wb") as log,
        # It runs in its home, away from any prefect.toml or .env.
        own_server(__name__, listener, login, f"See {log.name}.", settings, cwd=home, stdout=log, stderr=log) as url,
    ):
        console.print(f"Prefect's UI is at {url}. Its password is in {password}.")
        yield


def _listening(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise ForesightError(
            f"Port {port} cannot be used ({os.strerror(error.errno or 0)}). Choose another with --port; or if a "
            "Prefect server is there, set PREFECT_API_URL to use it."
        ) from None


def _serve(listener: socket.socket) -> None:
    """Until standard input closes, as it does however the command ends."""
    import uvicorn
    from prefect.server.api.server import create_app

    config = uvicorn.Config(create_app(final=True), log_level="warning", timeout_graceful_shutdown=END_SECONDS)
    server = uvicorn.Server(config)

    def end_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        server.should_exit = True

    threading.Thread(target=end_with_parent, daemon=True).start()
    server.run([listener])


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
