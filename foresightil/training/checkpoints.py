"""Where a stopped training goes on from."""

import io
import pickle
import shutil
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from foresightil.files import replacing


class Checkpoints:
    """One stage's. `key` says everything that the training depends on, and is asked for only when it matters."""

    def __init__(self, parent: Path, stage: str, key: Callable[[], str], seconds: float) -> None:
        self._parent, self._stage, self._key, self._seconds = parent, stage, key, seconds
        self._began = self._saved = time.monotonic()

    @cached_property
    def _folder(self) -> Path:
        return self._parent / f"{self._stage}-{self._key()[:16]}"

    def due(self, finished: bool) -> bool:
        """A network that is finished is kept too, unless the whole stage has been quick so far."""
        return time.monotonic() - (self._began if finished else self._saved) >= self._seconds

    def save(self, name: str, state: dict[str, Any]) -> None:
        # Not safetensors: that would lose each tensor's memory order, on which the last digits of a product depend.
        torch.save(state, buffer := io.BytesIO())
        with replacing(self._folder / f"{name}.pt") as draft:
            draft.write_bytes(buffer.getbuffer())
        self._saved = time.monotonic()

    def load(self, name: str) -> dict[str, Any] | None:
        try:
            return torch.load(self._folder / f"{name}.pt", "cpu", weights_only=True) if self._any() else None
        except OSError, RuntimeError, EOFError, pickle.UnpicklingError:
            return None  # starting over gives the same result

    def clear(self) -> None:
        if self._any():
            shutil.rmtree(self._folder, ignore_errors=True)

    def _any(self) -> bool:
        return any(self._parent.glob(f"{self._stage}-*"))
