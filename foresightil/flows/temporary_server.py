"""A Prefect server on an inherited socket. When its standard input closes, it ends and leaves nothing behind."""

import os
import shutil
import socket
import sys
import tempfile
import threading

SETTINGS = {
    "PREFECT_SERVER_UI_ENABLED": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
}


def serve(listener: socket.socket) -> None:
    home = tempfile.mkdtemp(prefix="foresightil-prefect-")

    def end() -> None:
        shutil.rmtree(home, ignore_errors=True)
        os._exit(0)

    def end_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        end()

    threading.Thread(target=end_with_parent, daemon=True).start()
    try:
        os.chdir(home)  # away from any prefect.toml or .env
        os.environ.update(SETTINGS, PREFECT_HOME=home)  # before Prefect is imported, which reads them
        import uvicorn
        from prefect.server.api.server import create_app

        uvicorn.Server(uvicorn.Config(create_app(ephemeral=True, final=True), log_config=None)).run([listener])
    finally:
        end()


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
