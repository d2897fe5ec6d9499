"""Ranges of rows from one zarr array, with each chunk decoded once and none made up."""

import math
import struct
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import product
from threading import Lock
from typing import Any

import numpy as np
import zarr

from foresightil.errors import BrokenEpisodeError
from foresightil.files import hash_value
from foresightil.sources.diffusion.files import Files
from foresightil.sources.diffusion.metadata import require_harmless

MAX_BYTES, MAX_CHUNKS = 1 << 30, 500_000
"""The most that is decoded in one piece, and the most chunks of one episode."""
BATCH_BYTES = 8 << 20
KEPT_BYTES, KEPT_BLOCKS = 128 << 20, 32


class Rows:
    def __init__(self, files: Files, key: str, document: dict[str, Any]) -> None:
        self._files, self._key, self._identity = files, key, object()
        # zarr 2 begins to spell out the default separator when it appends.
        self.document = {k: v for k, v in document.items() if k != "dimension_separator" or v not in (None, ".")}
        self.name, (self.count, *self.row_shape) = key.removeprefix("data/"), document["shape"]
        self.width = math.prod(self.row_shape)
        # Appending changes only the count.
        self.layout = hash_value(self.document | {"shape": self.row_shape, "attributes": None})
        self.fault = ""
        """Why none of it can be read."""
        try:
            self._open()
        except BrokenEpisodeError as error:
            self.fault = str(error)
        except Exception as error:
            self.fault = f"the description of {self.name} is damaged ({type(error).__name__})"

    def _open(self) -> None:
        require_harmless(self.document, self.name)
        self._array = array = self._with_fill(1)
        self._chunk, self._file_shape, self.dtype = array.chunks, array.shards or array.chunks, array.dtype
        self._row_bytes, self._chunk_bytes = (n * self.dtype.itemsize for n in (self.width, math.prod(self._chunk)))
        self._across = [-(-side // part) for side, part in zip(self.row_shape, self._file_shape[1:], strict=True)]
        self._chunks_across = math.prod(-(-s // part) for s, part in zip(self.row_shape, self._chunk[1:], strict=True))
        per_shard = math.prod(self._file_shape) // math.prod(self._chunk)
        if max(self._row_bytes, self._chunk_bytes) > MAX_BYTES or max(self._chunks_across, per_shard) > MAX_CHUNKS:
            raise BrokenEpisodeError(f"{self.name} declares {array.shape} in chunks of {self._chunk}, past the limit")
        compressor = self.document.get("compressor") or {}
        self._is_plain_blosc = (
            (array.metadata.zarr_format, compressor.get("id"), self.document.get("order")) == (2, "blosc", "C")
            and not array.filters
            and list(self._chunk[1:]) == self.row_shape
        )

    def _with_fill(self, value: int) -> Any:
        fill = bool(value) if self.document.get("data_type") == "bool" or self.document.get("dtype") == "|b1" else value
        array = zarr.Array.from_dict(self._files.root / self._key, self.document | {"fill_value": fill})
        return array.with_config({"read_missing_chunks": False})

    @cached_property
    def _with_other_fill(self) -> Any:
        return self._with_fill(0)

    def keys(self, start: int, stop: int) -> list[str]:
        """Of the files that hold these rows."""
        if self._why_not(start, stop) or start >= stop:
            return []
        length, encode = self._file_shape[0], self._array.metadata.encode_chunk_key
        places = product(range(start // length, -(-stop // length)), *map(range, self._across))
        return [f"{self._key}/{encode(place)}" for place in places]

    def read(self, start: int, stop: int) -> np.ndarray:
        """As (rows, width)."""
        if not self.fault and (stop - start) * self._row_bytes > MAX_BYTES:
            raise BrokenEpisodeError(f"{self.name} is too large: {stop - start:,} rows of {self.width:,} values")
        pieces = list(self.pieces(start, stop)) or [np.zeros((0, self.width))]
        return np.concatenate(pieces).reshape(stop - start, self.width)

    def pieces(self, start: int, stop: int) -> Iterator[np.ndarray]:
        if fault := self._why_not(start, stop):
            raise BrokenEpisodeError(fault)
        at = start
        while at < stop:
            first, end = self._block(at, stop)
            decode = partial(self._decode, first, end)
            is_shared = first < start or end > stop
            yield (_kept((self._identity, first, end), decode) if is_shared else decode())[at - first : stop - first]
            at = end

    def _why_not(self, start: int, stop: int) -> str:
        if self.fault:
            return self.fault
        if stop > self.count:
            return f"it is cut off: {self.name} has {self.count} rows, and the episode ends at row {stop}"
        if (stop - start) // self._chunk[0] * self._chunks_across > MAX_CHUNKS:
            return f"{self.name} has more than the limit of {MAX_CHUNKS:,} chunks in one episode"
        return ""

    def _block(self, at: int, stop: int) -> tuple[int, int]:
        """The rows to decode together with row `at`. They touch no chunk that the episode does not."""
        length, row_bytes = self._chunk[0], max(1, self._row_bytes)
        first, most = at - at % length, max(1, KEPT_BYTES // row_bytes)
        end = min(first + length, self.count)
        if length > most:
            first = at - (at - first) % most
            return first, min(first + most, end)
        if first == at and not self._is_plain_blosc:  # each call to zarr has a fixed cost
            end = max(end, first + min(stop - first, BATCH_BYTES // row_bytes) // length * length)
        return first, end

    def _decode(self, first: int, end: int) -> np.ndarray:
        keys = self.keys(first, end)
        for key in keys:
            if (size := self._files.size(key)) is None:
                raise self._missing()
            if size > 2 * math.prod(self._file_shape) * max(self.dtype.itemsize, 16) + (1 << 20):
                raise BrokenEpisodeError(f"a chunk of {self.name} is damaged (it is larger than it can be)")
        try:
            rows = self._unpack(keys[0], first, end) if self._is_plain_blosc else self._array[first:end]
            # What a shard lacks, zarr fills in without a word. Only that differs under another fill value.
            suspect = (
                self._file_shape != self._chunk and (rows[tuple(slice(0, None, n) for n in self._chunk)] == 1).any()
            )
            is_filled = suspect and not np.array_equal(rows, self._with_other_fill[first:end], equal_nan=True)
        except OSError as error:
            raise BrokenEpisodeError(f"a chunk of {self.name} is damaged ({error.strerror or 'OSError'})") from None
        except Exception as error:
            raise BrokenEpisodeError(f"a chunk of {self.name} is damaged ({type(error).__name__})") from None
        if is_filled:
            raise self._missing()
        rows.flags.writeable = False  # other episodes share them
        return rows

    def _unpack(self, key: str, first: int, end: int) -> np.ndarray:
        """Diffusion Policy's own layout goes straight to its codec, which is twice as fast as zarr's copying."""
        packed = self._files.read(key)
        if struct.unpack_from("<4xI4xI", packed) != (self._chunk_bytes, len(packed)):  # Blosc trusts its header
            raise EOFError
        chunk = np.empty(self._chunk, self.dtype)
        self._array.compressors[0].decode(packed, chunk)
        return chunk[first % len(chunk) :][: end - first]

    def _missing(self) -> BrokenEpisodeError:
        # The files cannot tell a chunk that was left out from one that was lost.
        return BrokenEpisodeError(
            f"a chunk of {self.name} is missing (zarr 3 leaves out one of only zeros, unless write_empty_chunks is set)"
        )


@dataclass
class _Block:
    lock: Lock = field(default_factory=Lock)
    rows: np.ndarray | None = None
    size: int = 0


_blocks: OrderedDict[Hashable, _Block] = OrderedDict()
_blocks_lock = Lock()


def _kept(key: Hashable, decode: Callable[[], np.ndarray]) -> np.ndarray:
    """Rows that neighbouring episodes share. One thread decodes them, and all stores have one budget."""
    with _blocks_lock:
        block = _blocks.setdefault(key, _Block())
        _blocks.move_to_end(key)
    with block.lock:
        if block.rows is None:
            block.rows = decode()
            block.size = getattr(block.rows.base, "nbytes", block.rows.nbytes)
            with _blocks_lock:
                while len(_blocks) > 1 and (
                    len(_blocks) > KEPT_BLOCKS or sum(each.size for each in _blocks.values()) > KEPT_BYTES
                ):
                    _blocks.popitem(last=False)
        return block.rows
