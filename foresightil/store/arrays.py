"""Named arrays as a zarr v3 group that knows its format, and never reads a lost chunk as zeros."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from foresightil.errors import DamagedError
from foresightil.files import remove_folder, require_format

FORMAT = 1
CHUNK_BYTES = 8 << 20
WRITE_BYTES = 4 * CHUNK_BYTES

type Rows = Mapping[str, np.ndarray]
"""Some rows of each array."""


def write_arrays(path: Path, parts: Iterable[Rows], attributes: Mapping[str, Any] | None = None) -> None:
    """The parts laid end to end, of which only a few are held at a time."""
    arrays: dict[str, Any] = {}
    for batch in _batches(parts):
        if not arrays:
            group = zarr.create_group(path, attributes=_described(batch, attributes))
        for name, values in batch.items():
            if name in arrays:
                arrays[name].append(values)
                continue
            rows = min(len(values), CHUNK_BYTES // max(1, values[:1].nbytes))
            arrays[name] = group.create_array(
                name,
                data=values,
                chunks=tuple(max(1, size) for size in (rows, *values.shape[1:])),
                compressors=[BloscCodec(cname="zstd", clevel=1), Crc32cCodec()],
                config={"write_empty_chunks": True},
            )
    if not arrays:
        zarr.create_group(path, attributes=_described({}, attributes))


class Arrays:
    """A group that is found damaged is thrown away."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reading():
            group: Any = zarr.open_group(path, mode="r")
            self.attributes = dict(group.attrs)
            require_format(self.attributes["format"], FORMAT, path)
            strict = {"read_missing_chunks": False}
            self._arrays = {name: group[name].with_config(strict) for name in self.attributes["arrays"]}

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def read(self, name: str, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        with self._reading():
            return self._arrays[name][rows]

    def read_all(self, rows: slice | np.ndarray = slice(None)) -> dict[str, np.ndarray]:
        return {name: self.read(name, rows) for name in self._arrays}

    def length(self, name: str) -> int:
        return self._arrays[name].shape[0]

    def rows_per_read(self, name: str) -> int:
        """Enough that reading in turn decodes few chunks twice."""
        return WRITE_BYTES // CHUNK_BYTES * self._arrays[name].chunks[0]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, KeyError, ValueError, RuntimeError, TypeError) as error:
            # Sizes and times may not show the damage. Once it is missing, whatever made it makes it again.
            remove_folder(self.path)
            raise DamagedError(f"{self.path} is damaged ({error!r}). `foresightil run` rebuilds it.") from None


def _described(batch: Rows, attributes: Mapping[str, Any] | None) -> dict[str, Any]:
    return {"format": FORMAT, "arrays": list(batch), **(attributes or {})}


def _batches(parts: Iterable[Rows]) -> Iterator[Rows]:
    waiting: list[Rows] = []
    size = 0
    for part in parts:
        waiting.append(part)
        if (size := size + sum(values.nbytes for values in part.values())) >= WRITE_BYTES:
            yield _joined(waiting)
            waiting, size = [], 0
    if waiting:
        yield _joined(waiting)


def _joined(parts: list[Rows]) -> Rows:
    return parts[0] if len(parts) == 1 else {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
