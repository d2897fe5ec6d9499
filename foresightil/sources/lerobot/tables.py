"""Some rows of a parquet file, read without the rest of it."""

import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from foresightil.errors import BrokenEpisodeError

KEPT_BYTES = 256 << 20
"""Row groups that several episodes share are kept up to this size in all. A larger one is streamed."""
PICTURE_ROWS, NUMBER_ROWS = 16, 4096
LFS_POINTER = b"version https://git-lfs"


def require_content(path: Path) -> Path:
    with path.open("rb") as file:
        if file.read(len(LFS_POINTER)) == LFS_POINTER:
            raise BrokenEpisodeError(f"{path.name} is only a Git LFS pointer; fetch it with `git lfs pull`")
    return path


@contextmanager
def opened(path: Path, footer: pq.FileMetaData | None = None) -> Iterator[pq.ParquetFile]:
    try:
        # Without these, pyarrow loads a whole row group of pictures before it gives the first.
        with pq.ParquetFile(path, metadata=footer, buffer_size=1 << 20, pre_buffer=False) as file:
            yield file
    except pa.ArrowException, OSError:
        require_content(path)
        raise BrokenEpisodeError(f"{path.name} is cut off or damaged, as when a recorder is killed") from None


def nesting(kind: pa.DataType) -> int | None:
    """How many axes a cell of numbers has. None if it holds anything else."""
    kind = getattr(kind, "storage_type", kind)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return None if (inner := nesting(kind.value_type)) is None else inner + 1
    return 0 if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind) else None


def as_array(cells: pa.Array, key: str) -> np.ndarray:
    """Cells of numbers as (rows, ...), whatever shape the metadata declares. A null number becomes NaN."""
    cells, shape = getattr(cells, "storage", cells), [len(cells)]
    while nesting(cells.type):
        lengths = pc.list_value_length(cells).unique().to_pylist()
        if len(lengths) != 1 or not lengths[0]:
            raise BrokenEpisodeError(f"{key} is empty or of another length in some rows")
        cells, shape = cells.flatten(), [*shape, lengths[0]]
    cells = cells.cast(pa.uint8()) if pa.types.is_boolean(cells.type) else cells
    return cells.to_numpy(zero_copy_only=False).reshape(shape)


class Table:
    """A parquet file's footer, which takes longer to parse than an episode takes to read."""

    def __init__(self, path: Path) -> None:
        with opened(path) as file:
            self.path, self._footer = path, file.metadata
            self.kinds: dict[str, pa.DataType] = {field.name: field.type for field in file.schema_arrow}
        groups = [self._footer.row_group(number) for number in range(self._footer.num_row_groups)]
        self._edges = np.cumsum([0, *(group.num_rows for group in groups)])
        self.rows = int(self._edges[-1])

    def cells(self, key: str, start: int, stop: int) -> Iterator[pa.Array]:
        for group in np.flatnonzero((self._edges[1:] > start) & (self._edges[:-1] < stop)).tolist():
            at, end = self._edges[group : group + 2].tolist()
            is_shared = (at < start or stop < end) and self._bytes(group, key) < KEPT_BYTES
            for batch in _kept.batches(self, group, key) if is_shared else self.stream(group, key):
                if at < stop and at + len(batch) > start:
                    yield batch[max(start - at, 0) : stop - at]
                if (at := at + len(batch)) >= stop:
                    return

    def stream(self, group: int, key: str) -> Iterator[pa.Array]:
        size = NUMBER_ROWS if nesting(self.kinds[key]) in (0, 1) else PICTURE_ROWS
        with opened(self.path, self._footer) as file:
            for batch in file.iter_batches(size, row_groups=[group], columns=[key], use_threads=False):
                yield batch.column(key)

    def _bytes(self, group: int, key: str) -> int:
        columns = map(self._footer.row_group(group).column, range(self._footer.num_columns))
        return sum(each.total_uncompressed_size for each in columns if f"{each.path_in_schema}.".startswith(f"{key}."))


class _KeptGroups:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._groups: OrderedDict[tuple[Table, int, str], tuple[list[pa.Array], int]] = OrderedDict()

    def batches(self, table: Table, group: int, key: str) -> list[pa.Array]:
        with self._lock:
            if (name := (table, group, key)) not in self._groups:
                batches = list(table.stream(group, key))
                self._groups[name] = batches, sum(batch.nbytes for batch in batches)
                while len(self._groups) > 1 and sum(size for _, size in self._groups.values()) > KEPT_BYTES:
                    self._groups.popitem(last=False)
            self._groups.move_to_end(name)
            return self._groups[name][0]


_kept = _KeptGroups()


def table_at(path: Path) -> Table:
    stat = path.stat()
    return _table(path, stat.st_size, stat.st_ctime_ns)


@lru_cache(64)
def _table(path: Path, *_version: int) -> Table:
    return Table(path)


@dataclass(frozen=True)
class Rows:
    table: Table
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    def cells(self, key: str) -> Iterator[pa.Array]:
        return self.table.cells(key, self.start, self.stop)

    def numbers(self, key: str) -> np.ndarray:
        """As (rows, width)."""
        return as_array(pa.concat_arrays(list(self.cells(key))), key).reshape(len(self), -1)

    def scalars(self, key: str) -> np.ndarray | None:
        """One number for each row, if there is such a column."""
        is_there = len(self) and key in self.table.kinds and nesting(self.table.kinds[key]) is not None
        return self.numbers(key)[:, 0].astype(float) if is_there else None

    def width(self, key: str) -> int:
        kind = self.table.kinds[key]
        if not (axes := nesting(kind)) or (axes == 1 and pa.types.is_fixed_size_list(kind)):
            return kind.list_size if axes else 1
        try:
            return as_array(next(self.cells(key)).drop_null()[:1], key).size
        except BrokenEpisodeError:  # a column that nobody filled matters only if it is chosen
            return 0
