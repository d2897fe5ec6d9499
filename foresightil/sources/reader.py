"""What a reader offers, and how a source's arrays become cameras, state and action."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from foresightil.errors import SourceError
from foresightil.settings import KeyMapping
from foresightil.sources.episode import Episode
from foresightil.spec import IMAGE, RobotSpec

_SELECTOR = re.compile(r"(?P<key>.+?)(?:\[\s*(?P<start>\d*)\s*:\s*(?P<stop>\d*)\s*\])?")


class Reader(ABC):
    """One open source. A reader only describes streams; choosing and joining them is done here, for all."""

    title: ClassVar[str]
    episode_count: int
    fps: float | None
    images: dict[str, tuple[int, int]]
    """Height and width of each image stream."""
    vectors: dict[str, int]
    """Width of each other stream."""

    @abstractmethod
    def __init__(self, path: Path) -> None: ...

    @staticmethod
    @abstractmethod
    def recognises(path: Path) -> bool: ...

    @abstractmethod
    def read_vector(self, key: str, episode: int) -> np.ndarray: ...

    @abstractmethod
    def read_images(self, key: str, episode: int) -> Iterator[np.ndarray]: ...

    def fitting(self, mapping: KeyMapping) -> dict[str, Any]:
        """Those of another source's choices that name arrays which this one has too."""
        have = self.images.keys() | self.vectors
        choices = mapping.model_dump(exclude={"fps"}).items()
        named = {name: parts for name, parts in choices if all(part.partition("[")[0] in have for part in parts or [])}
        return named | {"fps": mapping.fps}

    def settle(self, given: KeyMapping) -> KeyMapping:
        """Fill in what the files settle, and ask for the rest."""
        action = given.action or self._only("action", [key for key in self.vectors if key in ("action", "actions")])
        others = [key for key in self.vectors if key not in {self._columns(part)[0] for part in action}]
        state = given.state if given.state is not None else self._only("state", others)
        if (fps := given.fps or self.fps) is None:
            raise SourceError("The source does not record its rate. Give it with --fps.")
        cameras = sorted(set(self.images if given.cameras is None else given.cameras))
        return KeyMapping(cameras=cameras, state=state, action=action, fps=fps)

    def spec(self, mapping: KeyMapping) -> RobotSpec:
        assert mapping.fps is not None
        state, action = (
            sum(len(self._columns(part)[1]) for part in parts or []) for parts in (mapping.state, mapping.action)
        )
        cameras = {name: self.images[key] for name, key in self._cameras(mapping).items()}
        if not (cameras or state):
            raise SourceError("With no camera and no state there is nothing to observe. Give --camera or --state.")
        return RobotSpec(fps=mapping.fps, cameras=cameras, state_size=state, action_size=action)

    def episode(self, position: int, mapping: KeyMapping) -> Episode:
        def joined(parts: list[str] | None) -> list[np.ndarray]:
            return [self.read_vector(key, position)[:, columns] for key, columns in map(self._columns, parts or [])]

        action = np.hstack(joined(mapping.action), dtype=np.float32)
        state = np.hstack([action[:, :0], *joined(mapping.state)], dtype=np.float32)
        cameras = self._cameras(mapping).items()
        return Episode(state, action, {name: partial(self.read_images, key, position) for name, key in cameras})

    def _cameras(self, mapping: KeyMapping) -> dict[str, str]:
        keys = mapping.cameras or []
        if unknown := [key for key in keys if key not in self.images]:
            choices = ", ".join(self.images) or "none"
            raise SourceError(f"The source has no camera {unknown[0]!r}. Choose with --camera from: {choices}.")
        if len(keys) == 1:
            return {IMAGE: keys[0]}
        # The name becomes a folder in the dataset.
        names = {"observation.images." + re.sub(r"\W", "_", key): key for key in keys}
        if len(names) < len(keys):
            raise SourceError(f"The cameras {', '.join(keys)} differ only in punctuation. Rename them.")
        return names

    def _columns(self, selector: str) -> tuple[str, range]:
        match = _SELECTOR.fullmatch(selector)
        if not match or match["key"] not in self.vectors:
            raise SourceError(f"The source has no array {selector!r}. {self._choices('--state and --action')}")
        width = self.vectors[match["key"]]
        columns = range(int(match["start"] or 0), int(match["stop"] or width))
        if not columns or columns.stop > width:
            raise SourceError(f"{selector} does not fit {match['key']}, which has {width} values.")
        return match["key"], columns

    def _only(self, what: str, candidates: list[str]) -> list[str]:
        if len(candidates) > 1 or (what == "action" and not candidates):
            raise SourceError(f"Cannot tell which array is the {what}. {self._choices(f'--{what}')}")
        return candidates

    def _choices(self, options: str) -> str:
        arrays = ", ".join(f"{key} ({width} values)" for key, width in self.vectors.items())
        return f"Choose with {options} from: {arrays}. NAME[0:2] takes the first two values."
