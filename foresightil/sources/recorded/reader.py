"""A Controller's own recordings: a folder for each episode.

A caller that executes whole chunks shows one observation for each. The rows between are filled in, and marked unseen.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from foresightil.errors import BrokenEpisodeError
from foresightil.files import read_json, require_format
from foresightil.sources.listed import DISCARDED
from foresightil.sources.motion import RESTING
from foresightil.sources.pictures import decode_still, repeated, require_size
from foresightil.sources.reader import Reader
from foresightil.sources.recorded.layout import CLOSED, FORMAT, HEADER, OUTCOME, PICTURES, STEPS, held_by_another
from foresightil.sources.streams import Camera, Recording, Vector
from foresightil.spec import RobotSpec

# No stream has the key of another format's, so that slices and renamings chosen for those are not applied twice.
STATE, ACTION, CAMERA_PREFIX = "controller/state", "controller/action", "/"
MAX_BYTES = 256 << 20
"""Of the steps' file, and of one picture."""


@dataclass(frozen=True)
class Call:
    state: np.ndarray
    actions: np.ndarray
    pictures: list[list[int]] | None
    """Where each camera's starts and stops. None if the disk was too slow to keep them."""
    decision: Any


class Recorded(Reader):
    title = "ForesightIL recording"
    role = "play"

    @staticmethod
    def recognises(path: Path) -> bool:
        return True

    def episodes(self) -> list[str]:
        """None if it was closed after one call: that is a client's throw-away request, not a broken episode."""
        with self.inside(self.path / STEPS).open("rb") as file:
            return [] if CLOSED in (file.readline(MAX_BYTES), file.readline(MAX_BYTES)) else [""]

    def files(self, episode: str) -> list[Path]:
        return [self.path / name for name in (HEADER, STEPS, PICTURES, OUTCOME)]

    def read(self, episode: str) -> Recording:
        header_file, steps_file, pictures_file, outcome_file = map(self.inside, self.files(episode))
        header, outcome = read_json(header_file), read_json(outcome_file) if outcome_file.exists() else {}
        require_format(header["format"], FORMAT, "it")
        if outcome.get("discarded"):
            raise BrokenEpisodeError(DISCARDED)
        spec = RobotSpec.model_validate(header["spec"])
        calls, closed = read_calls(steps_file, pictures_file.stat().st_size, spec)
        calls = _that_ran(calls)
        # Nothing shows that the last chunk ran, so only its first row is kept, which has the observation.
        starts = np.cumsum([0, *(len(call.actions) for call in calls[:-1])])
        rows, shown = (
            np.arange(starts[-1] + 1),
            [number for number, call in enumerate(calls) if call.pictures is not None],
        )
        actions = np.concatenate([call.actions for call in calls])[rows]
        vectors = {ACTION: Vector(width=spec.action_size, read=lambda: actions, names=spec.action_names)}
        if spec.state_size:
            columns = np.stack([call.state for call in calls], axis=1)
            state = np.stack([np.interp(rows, starts, column) for column in columns], axis=1)
            vectors[STATE] = Vector(width=spec.state_size, read=lambda: state, names=spec.state_names)
        cameras, uses = {}, np.diff(starts[shown], append=len(rows))
        for number, (key, size) in enumerate(spec.cameras.items()):
            places = [call.pictures[number] for call in calls if call.pictures]
            read = partial(read_pictures, pictures_file, places, require_size(*size), uses)
            cameras[CAMERA_PREFIX + key] = Camera(size=size, count=len(rows), read=read)
        findings = [] if closed else ["its recorder was cut off, so it ends early"]
        if lost := len(calls) - len(shown):
            findings.append(f"the disk was too slow for its recorder: {lost} of {len(calls)} observations are lost")
        return Recording(
            vectors=vectors,
            cameras=cameras,
            fps=spec.fps,
            state=[STATE] if spec.state_size else [],
            action=[ACTION],
            task=str(header["about"].get("task") or "") or None,
            succeeded=success if isinstance(success := outcome.get("success"), bool) else None,
            seen=np.isin(rows, starts[shown]),
            findings=findings,
        )


def read_calls(path: Path, picture_bytes: int, spec: RobotSpec) -> tuple[list[Call], bool]:
    """Those that were written whole, and whether the recorder closed the episode."""
    if path.stat().st_size > MAX_BYTES:
        raise BrokenEpisodeError(f"its {STEPS} is larger than the limit of {MAX_BYTES >> 20} MB")
    calls: list[Call] = []
    with path.open("rb") as file:
        if held_by_another(file):
            raise BrokenEpisodeError("it is still being recorded")
        for number, text in enumerate(file, 1):
            if text == CLOSED or not text.endswith(b"\n"):
                return calls, text == CLOSED
            line = json.loads(text)
            state, actions = (np.array(line[key], "f4") for key in ("state", "actions"))
            call = Call(state, actions, line.get("pictures"), line.get("decision"))
            fits = (call.state.shape, call.actions.shape[1:]) == ((spec.state_size,), (spec.action_size,))
            if not fits or (call.pictures is not None and len(call.pictures) != len(spec.cameras)):
                raise BrokenEpisodeError(f"line {number} of its {STEPS} does not fit its robot")
            if any(stop > picture_bytes for _, stop in call.pictures or []):
                break  # after a power cut, a line may have reached the disk without its pictures
            calls.append(call)
    return calls, False


def _that_ran(calls: list[Call]) -> list[Call]:
    """From the first observation to the last, without a first chunk that moved nothing: clients warm up with one."""
    if len(calls) > 1 and len(calls[0].actions) > 1 and calls[0].state.size:
        states = np.stack([call.state for call in calls])
        if abs(states[1] - states[0]).max() < RESTING * np.ptp(states, axis=0).max():
            calls = calls[1:]
    shown = [number for number, call in enumerate(calls) if call.pictures is not None]
    if len(shown) < 2:
        raise BrokenEpisodeError("it has no second observation to show what its actions did")
    return calls[shown[0] : shown[-1] + 1]


def read_pictures(path: Path, places: list[list[int]], size: tuple[int, int], uses: np.ndarray) -> Iterator[np.ndarray]:
    """At the robot's own size, which a client may have shrunk or stretched them from."""

    def decoded() -> Iterator[np.ndarray]:
        with path.open("rb") as file:
            for start, stop in places:
                file.seek(start)
                picture = Image.fromarray(decode_still(file.read(min(max(stop - start, 0), MAX_BYTES))))
                yield np.asarray(picture.resize(size[::-1], Image.Resampling.BILINEAR))

    return repeated(decoded(), uses)  # type: ignore[return-value]
