"""Record an episode as it runs, without ever holding up the robot."""

import json
import logging
import math
import tempfile
import threading
import time
import uuid
import weakref
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from queue import SimpleQueue
from typing import Any, BinaryIO

import numpy as np

from foresightil.control.decider import Decision, Seen
from foresightil.errors import SettingsError
from foresightil.files import write_json
from foresightil.sources.recorded.layout import CLOSED, FORMAT, HEADER, OUTCOME, PICTURES, STEPS, held_by_another
from foresightil.spec import STATE, RobotSpec

MAX_WAITING_BYTES = 128 << 20
"""Of pictures not yet written. Past it, steps are recorded without theirs; past half of it, all but decisions are."""
MAX_WAITING_STEPS = 20_000
MAX_LOSSLESS_PIXELS = 128 * 128
JPEG_QUALITY = 90
DECISION_FIELDS = ("planned", "gate", "score", "values", "late", "limited", "seconds")

log = logging.getLogger(__name__)


class Recorder:
    """One episode, in a new folder under `root`. What was written stays usable if the process is killed."""

    def __init__(self, root: Path, spec: RobotSpec, about: dict[str, Any]) -> None:
        now = datetime.now(UTC)
        self.folder = root.absolute() / f"{now:%Y%m%d-%H%M%S-%f}-{uuid.uuid4().hex[:4]}"
        self._cameras, self._start = list(spec.cameras), time.monotonic()
        header = {"format": FORMAT, "started": now.isoformat(), "spec": spec.model_dump(), "about": _plain(about)}
        with suppress(OSError):  # the writer says so
            self.folder.mkdir()
        self._writer = _Writer(self.folder, header)
        self._writer.start()
        # Also runs when the recorder is dropped, and when the interpreter exits.
        self._finish = weakref.finalize(self, self._writer.finish)

    @staticmethod
    def prepare(root: Path) -> None:
        try:
            root.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=root, buffering=0) as probe:
                probe.write(b"0")
        except OSError as error:
            raise SettingsError(f"Cannot record into {root}: {error.strerror}. Choose another folder.") from None

    @staticmethod
    def mark(folder: Path, success: bool | None, *, discarded: bool = False) -> None:
        """Say how an episode went, while it runs or at any time after. Nothing is trained on a discarded one."""
        try:
            write_json(
                folder / OUTCOME, {"success": None if success is None else bool(success), "discarded": discarded}
            )
        except OSError as error:
            log.warning("The outcome of %s was not recorded: %s.", folder.name, error.strerror)

    def add(self, observation: Seen, actions: np.ndarray, decision: Decision | None) -> None:
        """`actions` (steps, action size) were handed out for `observation`, and nothing is seen between them."""
        writer = self._writer
        if writer.stopped:
            return
        if writer.waiting.qsize() > MAX_WAITING_STEPS:
            writer.stop("the disk does not keep up")
            return
        line = {"time": round(time.monotonic() - self._start, 4), "state": observation[STATE], "actions": actions}
        if decision:
            line["decision"] = {name: getattr(decision, name) for name in DECISION_FIELDS}
        has_room = writer.given_bytes - writer.written_bytes < MAX_WAITING_BYTES / (1 if decision else 2)
        pictures = [np.array(observation[camera], order="C") for camera in self._cameras] if has_room else None
        writer.given_bytes += sum(picture.nbytes for picture in pictures or [])
        writer.waiting.put((_plain(line), pictures))

    def close(self, success: bool | None = None) -> Path:
        """Waits until all is written. None leaves an outcome that was given before as it is."""
        self._finish()
        if success is not None and (self.folder / HEADER).exists():
            self.mark(self.folder, success)
        return self.folder


class _Writer(threading.Thread):
    def __init__(self, folder: Path, header: dict[str, Any]) -> None:
        super().__init__(name="foresightil-recorder", daemon=True)
        self.folder, self.header, self.stopped = folder, header, False
        self.waiting: SimpleQueue[tuple[dict[str, Any], list[np.ndarray] | None] | None] = SimpleQueue()
        # Each is changed by one thread only.
        self.given_bytes = self.written_bytes = 0

    def run(self) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            # Unbuffered, since Pillow writes a JPEG straight to the descriptor, and lets other threads run meanwhile.
            with (self.folder / STEPS).open("xb") as steps, (self.folder / PICTURES).open("xb", buffering=0) as stills:
                held_by_another(steps)
                write_json(self.folder / HEADER, self.header)
                for line, pictures in iter(self.waiting.get, None):
                    if pictures is not None:
                        line["pictures"] = [_append_picture(stills, picture) for picture in pictures]
                        self.written_bytes += sum(picture.nbytes for picture in pictures)
                    _append_line(steps, line)
                if not self.stopped:
                    steps.write(CLOSED)
        except Exception as error:  # whatever it is, the robot goes on
            self.stop(getattr(error, "strerror", None) or repr(error))

    def stop(self, cause: str) -> None:
        if not self.stopped:
            log.warning("Recording into %s stopped: %s. The episode goes on unrecorded.", self.folder, cause)
        self.stopped = True

    def finish(self) -> None:
        self.waiting.put(None)
        if threading.current_thread() is not self:  # the garbage collector may run on any thread
            self.join()
        self.stopped = True


def _append_picture(file: BinaryIO, picture: np.ndarray) -> tuple[int, int]:
    """Returns where it starts and stops."""
    from PIL import Image  # late: a controller that records nothing never needs it

    start, image = file.tell(), Image.fromarray(picture)
    if image.height * image.width <= MAX_LOSSLESS_PIXELS:
        image.save(file, "PNG", compress_level=1)
    else:
        image.save(file, "JPEG", quality=JPEG_QUALITY, subsampling=0)
    return start, file.tell()


def _append_line(file: BinaryIO, line: dict[str, Any]) -> None:
    file.write(json.dumps(line, allow_nan=False, separators=(",", ":")).encode() + b"\n")
    file.flush()


def _plain(value: Any) -> Any:
    """A copy in JSON's types. JSON has no infinity, so that becomes the text "inf"."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if np.isfinite(value).all() else _plain(value.tolist())
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
