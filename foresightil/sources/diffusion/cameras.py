"""Which of a store's arrays hold pictures, and those pictures as upright RGB bytes."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial

import numpy as np

from foresightil.errors import BrokenEpisodeError
from foresightil.sources.diffusion.metadata import type_name
from foresightil.sources.diffusion.rows import Rows
from foresightil.sources.pictures import as_bytes, require_size, white_level
from foresightil.sources.streams import Camera

MIN_SIDE, MAX_VIEWS = 8, 16
CHANNELS = (1, 3, 4)
CONVERTED_VALUES = 1 << 18
"""So few at a time that they stay in the processor's cache from being checked to being used."""


def holds_pictures(rows: Rows) -> bool:
    """A stack of rotation matrices has as many axes, and short ones."""
    return len(rows.row_shape) >= 3 and (_is_bytes(rows) or sorted(rows.row_shape)[-2] >= MIN_SIDE)


def is_depth(rows: Rows) -> bool:
    return 3 not in (rows.row_shape[-3], rows.row_shape[-1]) and ("depth" in rows.name or not _is_bytes(rows))


def _is_bytes(rows: Rows) -> bool:
    return type_name(rows.document).endswith(("u1", "uint8"))


class Pictures:
    """An array of (rows, height, width, 3), perhaps with the channels first, or with an axis of several cameras."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    def cameras(self, start: int, stop: int) -> dict[str, Camera]:
        name, (*views, first, middle, last) = self.rows.name, self.rows.row_shape
        channels_first = first == 3 and last not in CHANNELS
        if not (channels_first or (last == 3 and first != 3)) or len(views) > 1 or sum(views) > MAX_VIEWS:
            shape = " x ".join(map(str, self.rows.row_shape))
            raise BrokenEpisodeError(f"a row of {name} is {shape}, which does not say where red, green and blue are")
        size = require_size(*((middle, last) if channels_first else (first, middle)))
        if self.rows.fault:
            raise BrokenEpisodeError(self.rows.fault)
        named: dict[str, int | None] = {f"{name}_{n}": n for n in range(views[0])} if views else {name: None}
        return {
            key: Camera(size=size, count=stop - start, read=partial(self._read, start, stop, view, channels_first))
            for key, view in named.items()
        }

    def _read(self, start: int, stop: int, view: int | None, channels_first: bool) -> Iterator[np.ndarray]:
        step, white = max(1, CONVERTED_VALUES // self.rows.width), None
        for piece in self.rows.pieces(start, stop):
            white = white or self._white(piece, start, stop)
            pictures = piece if view is None else piece[:, view]
            pictures = np.moveaxis(pictures, 1, -1) if channels_first else pictures
            for at in range(0, len(pictures), step):
                yield from np.ascontiguousarray(as_bytes(pictures[at : at + step], self.rows.name, white))

    def _white(self, opening: np.ndarray, start: int, stop: int) -> int:
        """Dark frames on a scale to 255 look like bright ones on a scale to 1, so others have a say."""
        if opening.dtype.kind != "f" or _runs_to_255(opening[0]) or self._is_bright_elsewhere:
            return 255
        rest = self.rows.pieces(start + len(opening), stop)
        return 255 if _runs_to_255(opening) or any(map(_runs_to_255, rest)) else 1

    @cached_property
    def _is_bright_elsewhere(self) -> bool:
        for row in (0, self.rows.count // 2, self.rows.count - 1):
            with suppress(BrokenEpisodeError):  # that is another episode's fault
                if _runs_to_255(self.rows.read(row, row + 1)):
                    return True
        return False


def _runs_to_255(pixels: np.ndarray) -> bool:
    brightest = pixels.max()
    return bool(brightest <= 255 and white_level(brightest) == 255)
