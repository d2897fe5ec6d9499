"""Serve a controller: one thread listens to every client, and one decides."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from websockets.asyncio.server import ServerConnection

from foresightil.control.controller import Controller
from foresightil.serving.cameras import CameraMatcher
from foresightil.serving.conversation import Conversation
from foresightil.serving.listener import listening
from foresightil.serving.options import ServerOptions
from foresightil.serving.request import read_request
from foresightil.serving.wire import pack

__all__ = ["ServerOptions", "metadata", "serving"]


@contextmanager
def serving(
    controller: Controller,
    options: ServerOptions,
    *,
    begin: Callable[[Controller], None] | None = None,
    blind: bool = False,
) -> Iterator[int]:
    """Serve in the background and yield the port. Each connection gets a fork of `controller`.

    `begin` is given that fork just before each episode's `reset`, on a thread where it holds up no other client.
    With `blind`, nothing that is sent or logged tells the mode. An episode is finished when the next one on its
    connection begins, and when the connection closes.
    """
    cameras = CameraMatcher(controller.spec, options.cameras)
    greeting = pack(metadata(controller, options, blind))

    async def converse(connection: ServerConnection) -> None:
        conversation, loop = Conversation(controller, options, begin, blind), asyncio.get_running_loop()
        try:
            await connection.send(greeting)
            while True:
                request = read_request(await connection.recv(), controller.spec, cameras)
                if conversation.opens_episode(request):
                    await loop.run_in_executor(waiting, conversation.prepare, request)
                await connection.send(pack(await loop.run_in_executor(deciding, conversation.answer, request)))
        finally:
            await loop.run_in_executor(waiting, conversation.finish)

    with (
        ThreadPoolExecutor(1, "deciding") as deciding,
        ThreadPoolExecutor(options.max_connections, "waiting") as waiting,
    ):
        # torch keeps its prepared convolutions for each thread.
        deciding.submit(controller.warm_up).result()
        with listening(converse, options) as port:
            yield port


def metadata(controller: Controller, options: ServerOptions, blind: bool = False) -> dict[str, Any]:
    """What a client is sent when it connects."""
    spec, steps = controller.spec, options.steps or controller.steps
    return {
        "bundle": controller.bundle.id,
        "fps": spec.fps,
        "keys": {key: list(shape) for key, shape in spec.shapes.items()},
        "state_dim": spec.state_size,
        "action_dim": spec.action_size,
        "action_horizon": steps,
        "max_steps": controller.chunk_steps,
        "goals": list(controller.goals),
        "default_goal": controller.default_goal,
        "pause": options.pause_after(steps, spec.fps),
        "max_request_bytes": options.max_request_bytes,
    } | ({} if blind else {"mode": controller.mode})
