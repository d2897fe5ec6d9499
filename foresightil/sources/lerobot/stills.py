"""A LeRobot camera that was saved as still pictures: in the parquet file, or in files beside it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from foresightil.errors import BrokenEpisodeError
from foresightil.sources.lerobot.layout import Layout
from foresightil.sources.lerobot.tables import Rows, as_array, nesting
from foresightil.sources.pictures import as_bytes, decode_still, require_size
from foresightil.sources.streams import Camera


def picture_columns(layout: Layout, rows: Rows) -> list[str]:
    def holds_pictures(key: str, kind: pa.DataType) -> bool:
        if (axes := nesting(kind)) is not None:
            return axes == 3 and (key in layout.meta.cameras or "image" in key)
        if pa.types.is_struct(kind):
            return kind.get_field_index("bytes") >= 0 and (key in layout.meta.cameras or "audio" not in key)
        return layout.meta.features.get(key, {}).get("dtype") == "image"

    kinds = rows.table.kinds
    return [key for key, kind in kinds.items() if holds_pictures(key, kind) and not layout.meta.is_depth(key)]


def still_files(layout: Layout, episode: int, rows: Rows, key: str) -> list[str]:
    """The files that hold a camera's pictures, in order; empty if the table holds them."""
    beside = layout.stills.get((key, episode), [])
    if key not in picture_columns(layout, rows) or not len(rows):
        return beside
    if nesting(rows.table.kinds[key]) or isinstance(first := next(_cells(rows, key)), bytes):
        return []
    if first is None:
        return beside
    # The table often holds only a file's name, or its path on the machine that recorded it.
    by_name = {name.rpartition("/")[2]: name for name in beside}
    return [by_name.get(str(cell).replace("\\", "/").rpartition("/")[2], str(cell)) for cell in _cells(rows, key)]


def still_camera(layout: Layout, episode: int, rows: Rows, key: str) -> Camera | None:
    if files := still_files(layout, episode, rows, key):
        return _camera(len(files), partial(_from_files, layout, files))
    return _camera(len(rows), partial(_from_table, rows, key)) if key in picture_columns(layout, rows) else None


def _camera(count: int, read: Callable[[], Iterator[np.ndarray]]) -> Camera:
    return Camera(size=require_size(*next(read()).shape[:2]), count=count, read=read)


def _cells(rows: Rows, key: str) -> Iterator[Any]:
    """Each picture's bytes, or else its path."""
    for cell in (each.as_py() for batch in rows.cells(key) for each in batch):
        yield cell.get("bytes") or cell.get("path") if isinstance(cell, dict) else cell


def _from_files(layout: Layout, names: list[str]) -> Iterator[np.ndarray]:
    for path in map(layout.path, names):
        if not path.is_file():
            raise BrokenEpisodeError(f"the picture {path.name} is missing")
        yield decode_still(path.read_bytes())


def _from_table(rows: Rows, key: str) -> Iterator[np.ndarray]:
    if nesting(rows.table.kinds[key]):
        for batch in rows.cells(key):
            pixels = as_array(batch, key)
            if (pixels.shape[1] == 3) == (pixels.shape[3] == 3):
                raise BrokenEpisodeError(f"the shape of {key}, {pixels.shape[1:]}, does not show its colour axis")
            yield from as_bytes(pixels if pixels.shape[3] == 3 else pixels.transpose(0, 2, 3, 1), key)
        return
    for row, cell in enumerate(_cells(rows, key)):
        if not isinstance(cell, bytes):
            raise BrokenEpisodeError(f"{key} has no picture in row {row}")
        yield decode_still(cell)
