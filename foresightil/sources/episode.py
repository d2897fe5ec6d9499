"""One recorded episode, whatever format it came from."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from foresightil.errors import SourceError

ID_LENGTH = 16
MIN_FRAMES = 2

type Frames = Callable[[], Iterator[np.ndarray]]
"""Reads a camera from its start, in uint8 batches of (frames, height, width, RGB)."""


class BrokenEpisodeError(SourceError):
    """One episode cannot be used; the rest of its source can."""


@dataclass(frozen=True)
class Episode:
    """Row t is what the robot saw, then what it was told to do."""

    state: np.ndarray
    action: np.ndarray
    cameras: dict[str, Frames]

    def __post_init__(self) -> None:
        if len(self.action) < MIN_FRAMES:
            raise BrokenEpisodeError(f"it has fewer than {MIN_FRAMES} frames")
        for name, values in (("state", self.state), ("action", self.action)):
            if len(rows := np.flatnonzero(~np.isfinite(values).all(axis=1))):
                raise BrokenEpisodeError(f"its {name} is NaN or infinite at frame {rows[0]}")

    def content_id(self) -> str:
        """A hash of what was recorded. It ignores where the episode lies and how the file stores it."""
        digest = hashlib.sha256(f"{self.state.shape}{self.action.shape}".encode())
        for values in (self.state, self.action):
            digest.update(values.astype("<f4").tobytes())
        for key in sorted(self.cameras):
            for batch in self.cameras[key]():
                digest.update(np.ascontiguousarray(batch).data)
        return digest.hexdigest()[:ID_LENGTH]
