"""Compare one observation with training, without acting on it."""

import asyncio
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from websockets.asyncio.server import ServerConnection

from foresightil.control.controller import Controller
from foresightil.errors import ForesightError
from foresightil.serving.cameras import CameraMatcher
from foresightil.serving.layouts import observation_in
from foresightil.serving.listener import CLIENTS_MISTAKES, MAX_CAUSE, end_with, listening
from foresightil.serving.options import ServerOptions
from foresightil.serving.request import read_request
from foresightil.serving.server import metadata
from foresightil.serving.wire import pack

DEAD = "{} is blank or noise. Check that its camera is on, and send a live observation."


@dataclass(frozen=True)
class Verdict:
    faults: list[str]
    notes: list[str] = field(default_factory=list)
    distances: dict[str, float] = field(default_factory=dict)

    @property
    def lines(self) -> list[str]:
        summary = "The observation does not fit the bundle." if self.faults else "The observation fits the bundle."
        return [*(f"Fault: {each}" for each in self.faults), *(f"Note: {each}" for each in self.notes), summary]


@contextmanager
def checking(controller: Controller, options: ServerOptions) -> Iterator[tuple[int, Future[Verdict]]]:
    """Yield the port, and the verdict on the first request that arrives. No client is ever sent an action."""
    cameras = CameraMatcher(controller.spec, options.cameras)
    first: Future[Verdict] = Future()

    async def judge(connection: ServerConnection) -> None:
        await connection.send(pack(metadata(controller, options)))
        frame = await connection.recv()
        verdict = await asyncio.to_thread(
            _verdict, controller, lambda: read_request(frame, controller.spec, cameras).observation
        )
        await end_with(connection, "\n".join(["This is `foresightil check`, which sends no actions.", *verdict.lines]))
        if not first.done():
            first.set_result(verdict)

    with listening(judge, options) as port:
        yield port, first


def check_saved(controller: Controller, options: ServerOptions, path: Path) -> Verdict:
    """`path` is what `numpy.savez(path, **observation)` wrote."""
    cameras = CameraMatcher(controller.spec, options.cameras)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(each.file_size for each in archive.infolist()) > options.max_request_bytes:
                raise ValueError(f"it holds over {options.max_request_bytes:,} bytes")
        with np.load(path) as saved:
            arrays = dict(saved)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ForesightError(
            f"{path} is not a saved observation: {error}. Write one with numpy.savez(path, **observation)."
        ) from None
    return _verdict(controller, lambda: observation_in(arrays, cameras, "The observation"))


def _verdict(controller: Controller, read: Callable[[], dict[str, np.ndarray]]) -> Verdict:
    try:
        checkup = controller.check(observation := read())
    except CLIENTS_MISTAKES as error:
        return Verdict([str(error)[:MAX_CAUSE]])
    dead = [DEAD.format(key) for key in controller.spec.cameras if _blank_or_noise(observation[key])]
    return Verdict(dead + checkup.faults, checkup.notes, checkup.distances)


def _blank_or_noise(picture: np.ndarray) -> bool:
    # Neighbours differ by 85 levels on average in uniform noise, and by a few in a photograph.
    return bool(not np.ptp(picture) or np.abs(np.diff(picture[::8].astype(np.int16), axis=1)).mean() > 60)
