"""Training data by frame and view: in memory while it fits, and otherwise read from disk row by row."""

import os
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Room:
    memory_bytes: float = float("inf")
    overflow: Path | None = None
    """The folder for what does not fit."""


class ViewTable:
    """Both ways give the same values, so no model depends on the memory that it was trained in."""

    def __init__(self, parts: Iterable[Tensor], frames: int, room: Room, device: torch.device) -> None:
        """Each part is (frames, views, ...)."""
        first = next(rest := iter(parts))
        self.frames, self.views, self.device = frames, first.shape[1], device
        self._sample = first[0, 0].cpu().numpy().copy()
        self._held: Tensor | None = None
        if frames * self.views * self._sample.nbytes <= room.memory_bytes:
            self._held, done = first.new_empty(frames, *first.shape[1:], device=device), 0
            for part in chain([first], rest):
                self._held[done : (done := done + len(part))] = part
        else:
            # Unpacked once: a compressed chunk holds thousands of rows, of which a batch wants one.
            self._file = tempfile.TemporaryFile(dir=room.overflow)  # noqa: SIM115
            for part in chain([first], rest):
                self._file.write(part.cpu().contiguous().numpy().data)
            self._file.flush()

    def __len__(self) -> int:
        return self.frames

    def __getitem__(self, at: tuple[Tensor, Tensor | int]) -> Tensor:
        frames, views = at
        if self._held is not None:
            return self._held[frames, views]
        rows, file = frames * self.views + views, self._file.fileno()
        values = np.empty((rows.numel(), *self._sample.shape), self._sample.dtype)
        for into, offset in zip(values, (rows.flatten() * self._sample.nbytes).tolist(), strict=True):
            os.preadv(file, [into], offset)
        return torch.from_numpy(values).view(*rows.shape, *self._sample.shape).to(self.device, copy=True)
