"""A websocket port, served in the background: who is let in, and how a failure is told."""

import asyncio
import errno
import hmac
import logging
import os
import socket
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus

from websockets import CloseCode, ConnectionClosed, Request, Response
from websockets.asyncio.server import ServerConnection, serve

from foresightil.errors import ForesightError, ObservationError, SettingsError
from foresightil.serving.options import ServerOptions
from foresightil.serving.wire import RequestError

type Handler = Callable[[ServerConnection], Awaitable[None]]

CLIENTS_MISTAKES = (RequestError, ObservationError, SettingsError)
MAX_CAUSE = 2000
CLOSE_SECONDS = 2
READ_BYTES = 4 << 20
log = logging.getLogger("foresightil.serving")
# The library would print a traceback for every port scan and dropped connection.
_library_log = logging.Logger("websockets", logging.CRITICAL)


@contextmanager
def listening(handler: Handler, options: ServerOptions) -> Iterator[int]:
    """Yield the port. On leaving, connections are closed and their handlers have returned."""
    stop: Future[None] = Future()
    with _open_port(options) as port, ThreadPoolExecutor(1, "listener") as thread:
        number = port.getsockname()[1]
        running = thread.submit(asyncio.run, _listen(handler, options, port, stop))
        try:
            yield number
        finally:
            stop.set_result(None)
            running.result()


async def end_with(connection: ServerConnection, text: str) -> None:
    """As openpi's server fails: its client raises an error that quotes a text frame."""
    with suppress(ConnectionClosed, TimeoutError):
        async with asyncio.timeout(CLOSE_SECONDS):
            await connection.send(text)
            await connection.close(CloseCode.INTERNAL_ERROR, "The cause is in the frame before.")
    connection.transport.abort()


def _open_port(options: ServerOptions) -> socket.socket:
    family = socket.AF_INET if options.address.version == 4 else socket.AF_INET6
    try:
        return socket.create_server((str(options.address), options.port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ForesightError(f"Port {options.port} is in use. Stop what uses it, or give another --port.") from None
        cause = os.strerror(error.errno or 0)
        raise ForesightError(f"Cannot listen on {options.url(options.port)}: {cause}. Check --host, --port.") from None


async def _listen(handler: Handler, options: ServerOptions, port: socket.socket, stop: Future[None]) -> None:
    server = await serve(
        partial(_attend, handler, options),
        sock=port,
        process_request=partial(_admit, options),
        compression=None,
        max_size=options.max_request_bytes,
        max_queue=1,
        open_timeout=5,
        close_timeout=CLOSE_SECONDS,
        server_header=None,
        logger=_library_log,
    )
    await asyncio.wrap_future(stop)
    connections = list(server.connections)
    server.close()
    # A client that has stopped reading never lets its close frame through.
    for connection in connections:
        asyncio.get_running_loop().call_later(CLOSE_SECONDS, connection.transport.abort)
    await server.wait_closed()


def _admit(options: ServerOptions, connection: ServerConnection, request: Request) -> Response | None:
    if request.path == "/healthz":
        return connection.respond(HTTPStatus.OK, "OK\n")
    given = "".join(request.headers.get_all("Authorization")).encode(errors="replace")
    if options.api_key and not hmac.compare_digest(given, f"Api-Key {options.api_key}".encode()):
        status, cause = HTTPStatus.UNAUTHORIZED, "The API key is missing or wrong. Send 'Authorization: Api-Key KEY'."
    elif not options.api_key and "Origin" in request.headers:
        # Any page open in a browser on this machine can reach loopback.
        status, cause = HTTPStatus.FORBIDDEN, "Web pages need an API key. Send no Origin header, or set a key."
    elif len(connection.server.connections) >= options.max_connections:
        status, cause = HTTPStatus.SERVICE_UNAVAILABLE, f"All {options.max_connections} connections are in use."
    else:
        return None
    _log_refusal(connection.remote_address, cause)
    return connection.respond(status, cause + "\n")


async def _attend(handler: Handler, options: ServerOptions, connection: ServerConnection) -> None:
    client = connection.remote_address
    # asyncio sets this only on sockets that it made itself.
    connection.transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    # Reading 256 kB at a time, as asyncio would, costs half a millisecond more for two 480 x 640 pictures.
    vars(connection.transport)["max_size"] = READ_BYTES
    try:
        await handler(connection)
    except ConnectionClosed as closed:
        if closed.sent and closed.sent.code == CloseCode.MESSAGE_TOO_BIG:
            _log_refusal(client, f"The request is over {options.max_request_bytes:,} bytes. Send smaller pictures.")
    except CLIENTS_MISTAKES as error:
        _log_refusal(client, cause := str(error)[:MAX_CAUSE])
        await end_with(connection, cause)
    except Exception as error:
        # Its words may hold this machine's paths.
        _log_refusal(client, f"{type(error).__name__}: {error}")
        await end_with(connection, "The server failed on this request. Its log says why.")


def _log_refusal(client: tuple[str, int] | None, cause: str) -> None:
    log.warning("Refused %s: %s", client[0] if client else "a client", cause)
