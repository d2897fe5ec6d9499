"""Which of a recording's streams are the cameras, the state and the action."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from foresightil.errors import BrokenEpisodeError, SourceError
from foresightil.settings import KeyMapping
from foresightil.sources.pictures import as_rgb
from foresightil.sources.streams import Camera, Recording, Vector
from foresightil.spec import IMAGE

_SELECTOR = re.compile(r"(?P<key>.+?)(?:\[\s*(?P<start>\d*)\s*:\s*(?P<stop>\d*)\s*\])?", re.DOTALL)
# What formats put around a camera's own name.
_AROUND_NAME = re.compile(r"^/?(obs(ervations?)?[./])?(images[./])?|(/color)?/image_(rect_)?raw(/compressed)?$")
NAMELESS = ("image", "images", "img", "pixels", "rgb")
CAMERA_PREFIX = "observation.images."
MAX_VALUES, MAX_CAMERAS = 4096, 16


@dataclass(frozen=True)
class Choice:
    """The streams in use. Cameras are under their observation keys."""

    state: list[tuple[str, Vector]]
    action: list[tuple[str, Vector]]
    cameras: dict[str, Camera]


def settle(recordings: Sequence[Recording], given: KeyMapping) -> KeyMapping:
    """Fill in what these recordings settle, and ask for the rest."""
    # An episode that lacks a stream is broken, and must not decide for the others.
    fullest = max(recordings, key=lambda recording: len(recording.vectors))
    vectors = fullest.vectors
    action = given.action or fullest.action or [key for key in vectors if key in ("action", "actions")]
    asked = [] if given.action or fullest.action or len(action) == 1 else ["action"]
    state = fullest.state if given.state is None else given.state
    if state is None:
        state = [key for key in vectors if key not in {_key(part, vectors) for part in action}]
        asked += ["state"] * (len(state) > 1)
    if asked:
        options = " and ".join(f"--{what}" for what in asked)
        open_to = {key: vector for key, vector in vectors.items() if "action" in asked or key in state}
        raise SourceError(
            f"Cannot tell which array is the {' and which the '.join(asked)}. {_choices(open_to, options)}"
        )
    for part in (*state, *action):
        _columns(fullest, part)
    settled = given.model_copy(update={"cameras": _cameras(recordings, given), "state": state, "action": action})
    if not (settled.cameras or state):
        raise SourceError("With no camera and no state there is nothing to observe. Give --camera or --state.")
    return settled


def choose(recording: Recording, mapping: KeyMapping) -> Choice:
    cameras = {}
    for name, key in camera_keys(mapping.cameras or []).items():
        if key not in recording.cameras:
            raise BrokenEpisodeError(recording.absent.get(key, f"it has no camera {key}"))
        camera = recording.cameras[key]
        swaps = mapping.colours == "swapped" and not camera.colours_known
        cameras[name] = replace(camera, read=partial(_swapped, camera)) if swaps else camera

    def parts(selectors: list[str] | None) -> list[tuple[str, Vector]]:
        if lacking := [each for each in selectors or [] if _key(each, recording.vectors) not in recording.vectors]:
            raise BrokenEpisodeError(f"it has no {lacking[0]}")
        chosen = [(each, _columns(recording, each)) for each in selectors or []]
        if (width := sum(vector.width for _, vector in chosen)) > MAX_VALUES:
            raise BrokenEpisodeError(f"it has {width} values a row, and the limit is {MAX_VALUES}")
        return chosen

    return Choice(parts(mapping.state), parts(mapping.action), cameras)


def inherited(other: KeyMapping, recording: Recording) -> dict[str, object]:
    """Those of another source's choices that name streams which this one has too."""
    have = {
        "cameras": all(key in recording.cameras for key in camera_keys(other.cameras or []).values()),
        "state": all(_key(part, recording.vectors) in recording.vectors for part in other.state or []),
        "action": all(_key(part, recording.vectors) in recording.vectors for part in other.action or []),
    }
    return {name: getattr(other, name) for name, fits in have.items() if fits}


def camera_keys(selectors: Sequence[str]) -> dict[str, str]:
    """The source's key for each observation key. `NAME=KEY` renames a camera."""
    keys = {}
    for selector in selectors:
        given, _, key = selector.rpartition("=")
        name = _AROUND_NAME.sub("", given or key)
        # The name becomes a folder in the dataset.
        name = re.sub(r"[^\w.-]+", "_", name).strip("_.")[:100] or "camera"
        keys[IMAGE if name in NAMELESS and len(selectors) == 1 else CAMERA_PREFIX + name] = key
    if len({name.casefold() for name in keys}) < len(selectors):
        raise SourceError(f"The cameras {', '.join(selectors)} would share a name. Use --camera NAME=KEY.")
    return dict(sorted(keys.items()))


def _cameras(recordings: Sequence[Recording], given: KeyMapping) -> list[str]:
    present = {key: camera for recording in recordings for key, camera in recording.cameras.items()}
    absent = {key: why for each in reversed(recordings) for key, why in each.absent.items() if key not in present}
    # A camera that most episodes never meant to have must not make them broken.
    usual = [
        key
        for key in present
        if 2 * sum(key in each.cameras or key in each.absent for each in recordings) > len(recordings)
    ]
    selectors = sorted(set((usual or present) if given.cameras is None else given.cameras))
    keys = camera_keys(selectors).values()
    if lost := [key for key in absent if key in keys or (given.cameras is None and not present)]:
        causes = "".join(f"\n  {key}: {absent[key]}" for key in lost)
        raise SourceError(
            f"The source's videos are missing or unreadable:{causes}\n"
            "Restore them, choose others with --camera, or train on the state alone with --camera none."
        )
    if unknown := [key for key in keys if key not in present]:
        choices = ", ".join(present) or "none"
        raise SourceError(f"The source has no camera {unknown[0]!r}. Choose with --camera from: {choices}.")
    if len(keys) > MAX_CAMERAS:
        raise SourceError(f"The limit is {MAX_CAMERAS} cameras. Choose with --camera from: {', '.join(present)}.")
    return selectors


def _swapped(camera: Camera) -> Iterator[np.ndarray]:
    return (as_rgb(picture)[..., ::-1] for picture in camera.read())


def _key(selector: str, vectors: dict[str, Vector]) -> str:
    match = _SELECTOR.fullmatch(selector)
    return match["key"] if match and selector not in vectors else selector


def _columns(recording: Recording, selector: str) -> Vector:
    if (key := _key(selector, recording.vectors)) not in recording.vectors:
        raise SourceError(
            f"The source has no array {selector!r}. {_choices(recording.vectors, '--state and --action')}"
        )
    vector, match = recording.vectors[key], _SELECTOR.fullmatch(selector)
    if key == selector or not match:
        return vector
    start, stop = int(match["start"] or 0), int(match["stop"] or vector.width)
    if not start < stop <= vector.width:
        raise SourceError(f"{selector} does not fit {key}, which has {vector.width} values.")

    def read() -> np.ndarray:
        return vector.read()[:, start:stop]

    return replace(vector, width=stop - start, read=read, names=vector.names and vector.names[start:stop])


def _choices(vectors: dict[str, Vector], options: str) -> str:
    arrays = ", ".join(f"{key} ({vector.width} values)" for key, vector in vectors.items()) or "none"
    return f"Choose with {options} from: {arrays}. Repeat an option to join arrays; NAME[0:2] takes two values of one."
