"""What the HDF5 formats share: reading that stays inside the file, and telling pictures from vectors."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from foresightil.errors import BrokenEpisodeError
from foresightil.sources.pictures import as_bytes, decode_still, require_size
from foresightil.sources.streams import Camera, Vector

BATCH_BYTES, MAX_READ_BYTES = 4 << 20, 256 << 20
MAX_LINKS = 8
MAX_CHANNELS = 4
RATES = (2, 500)
"""Any robot's rate is in here, and the range is too narrow for two units of time to fit one clock."""
_STILL_STARTS = (b"\xff\xd8\xff", b"\x89PNG")
_NAMED_PICTURES = re.compile(r"(^|/)images/|(image|rgb)$", re.IGNORECASE)
_NOT_COLOUR = re.compile(
    r"(?<![a-z])(depths?|distance|seg|segmentations?|masks?|normals|point_?clouds?|pcd|flow)(?![a-z])(?!.*(rgb|color)$)",
    re.IGNORECASE,
)


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    """Without HDF5's lock, which would stop a recorder from appending."""
    with h5py.File(path, "r", locking=False) as file:
        yield file


def member(group: h5py.Group, path: str, links: int = 0) -> Any:
    """The group or array at `path`, or None. Indexing would follow links and storage into other files."""
    found = group.file if path.startswith("/") else group
    for name in (name for name in path.split("/") if name not in ("", ".")):
        link = found.get(name, getlink=True) if isinstance(found, h5py.Group) else None
        if link is None or links > MAX_LINKS:
            return None
        if isinstance(link, h5py.ExternalLink):
            raise BrokenEpisodeError(f"{name} is a link to another file, so it is not read")
        found = member(found, link.path, links + 1) if isinstance(link, h5py.SoftLink) else found[name]
    if isinstance(found, h5py.Dataset) and (found.is_virtual or found.external):
        raise BrokenEpisodeError(f"{path} keeps its values in another file, so it is not read")
    return found


def arrays(group: h5py.Group, *paths: str) -> dict[str, h5py.Dataset]:
    """Every array at or below `paths`, under its own path."""
    found, seen, waiting = {}, set(), list(paths)
    while waiting:
        item = member(group, path := waiting.pop())
        if isinstance(item, h5py.Dataset):
            found[path] = item
        elif isinstance(item, h5py.Group) and item.id not in seen:
            seen.add(item.id)
            waiting += [f"{path}/{name}" for name in item]
    return dict(sorted(found.items()))


def values(array: h5py.Dataset) -> np.ndarray:
    _require_whole(array)
    if array.nbytes > MAX_READ_BYTES:
        raise BrokenEpisodeError(f"{_name(array)} is over the limit of {MAX_READ_BYTES >> 20} MB")
    return np.asarray(array[()])


def text(value: object) -> str:
    """Recorders keep text as a string, as bytes, or as a list of either."""
    if isinstance(value, np.ndarray | list):
        value = next(iter(np.asarray(value, object).flat), None)
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    return value.encode(errors="replace").decode().strip() if isinstance(value, str) else ""


def as_dict(value: object) -> dict[str, Any]:
    """A JSON object, or its text. Anything else says nothing."""
    with suppress(ValueError):
        value = value if isinstance(value, dict) else json.loads(text(value))
    return value if isinstance(value, dict) else {}


def flag(value: object) -> bool | None:
    """An attribute that says yes or no. None if it is absent, or says something else."""
    if (array := np.asarray(value)).dtype.kind in "biuf":
        return bool(array.all()) if array.size and np.isin(array, (0, 1)).all() else None
    return {"true": True, "false": False}.get(text(value).lower())


def positive(value: Any) -> float | None:
    with suppress(TypeError, ValueError):
        number = float(np.asarray(value).item())
        return number if 0 < number < math.inf else None
    return None


def seconds(array: h5py.Dataset) -> np.ndarray | None:
    """A clock's readings, if seconds or one of their thousandths gives a rate that a robot can have."""
    if array.dtype.kind not in "fiu" or not array.shape or array.size != len(array):
        return None
    stamps = values(array).ravel().astype(float)
    steps = np.diff(stamps[np.isfinite(stamps)])
    step = abs(np.median(steps)) if len(steps) else 0
    unit = next((unit for unit in (1, 1e3, 1e6, 1e9) if RATES[0] * step <= unit <= RATES[1] * step), None)
    return stamps / unit if unit else None


@dataclass(frozen=True)
class Streams:
    """Arrays with a row for each step. They open the file anew when read, so none is left open."""

    vectors: dict[str, Vector] = field(default_factory=dict)
    cameras: dict[str, Camera] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)


def streams(path: Path, found: dict[str, h5py.Dataset]) -> Streams:
    result = Streams()
    for key, array in found.items():
        if not array.shape:
            continue
        try:
            if _looks_like_pictures(key, array):
                if not _NOT_COLOUR.search(key):
                    result.cameras[key] = _camera(path, array)
            elif array.dtype.kind in "fiub" and (width := math.prod(array.shape[1:])):
                result.vectors[key] = Vector(width=width, read=partial(_vector, path, array.name, width))
        except BrokenEpisodeError as error:
            result.absent[key] = str(error)
    return result


def _vector(path: Path, name: str, width: int) -> np.ndarray:
    with opened(path) as file:
        return values(member(file, name)).reshape(-1, width)


def _row_shape(array: h5py.Dataset) -> list[int]:
    return [side for side in array.shape[1:] if side != 1]


def _holds_bytes(array: h5py.Dataset) -> bool:
    sides = len(_row_shape(array))
    return (sides == 0 and array.dtype.kind in "SOV") or (sides == 1 and array.dtype == np.uint8)


def _looks_like_pictures(key: str, array: h5py.Dataset) -> bool:
    if _holds_bytes(array):
        return bool(_NAMED_PICTURES.search(key)) or _first_bytes(array).startswith(_STILL_STARTS)
    shape = _row_shape(array)
    if len(shape) > 1 and _NAMED_PICTURES.search(key):
        return True
    # A table of floats may be a Jacobian, and a stack of 4 x 4 matrices is poses.
    is_grid = sum(side > MAX_CHANNELS for side in shape) > 1
    return is_grid and (len(shape) > 2 or array.dtype.kind == "u" or bool(_NOT_COLOUR.search(key)))


def _camera(path: Path, array: h5py.Dataset) -> Camera:
    _require_filters(array)
    if not (count := len(array)):
        raise BrokenEpisodeError(f"{_name(array)} has no frames")
    if _holds_bytes(array):
        size = require_size(*decode_still(_first_bytes(array)).shape[:2])
        # OpenCV encodes RGB as if it were BGR and decodes it back, so a recorder never notices a swap.
        return Camera(size=size, count=count, read=partial(_stills, path, array.name, count), colours_known=False)
    size = require_size(*_sides(array))
    if array.dtype != np.uint8:
        _pixels(array, array[:1])  # so that normalised or metric values are not offered as a camera
    return Camera(size=size, count=count, read=partial(_frames, path, array.name, count))


def _sides(array: h5py.Dataset) -> list[int]:
    shape = _row_shape(array)
    if len(shape) == 3 and array.dtype.kind in "fiu":
        for channels, sides in ((shape[2], shape[:2]), (shape[0], shape[1:])):
            if channels in (3, 4) and min(sides) > MAX_CHANNELS:
                return sides
    shown = " x ".join(map(str, array.shape[1:]))
    raise BrokenEpisodeError(f"the frames of {_name(array)} are {shown}, which is not clearly a colour picture")


def _pixels(array: h5py.Dataset, batch: np.ndarray) -> np.ndarray:
    batch = batch.reshape(len(batch), *_row_shape(array))
    batch = batch if batch.shape[3] <= MAX_CHANNELS else batch.transpose(0, 2, 3, 1)
    return np.ascontiguousarray(as_bytes(batch[..., :3], _name(array)))


def _frames(path: Path, name: str, count: int) -> Iterator[np.ndarray]:
    with opened(path) as file:
        array = member(file, name)
        for batch in _batches(array, count):
            yield from _pixels(array, batch)


def _stills(path: Path, name: str, count: int) -> Iterator[np.ndarray]:
    with opened(path) as file:
        for batch in _batches(member(file, name), count):
            yield from (decode_still(_unpadded(row)) for row in batch)


def _first_bytes(array: h5py.Dataset) -> bytes:
    _require_filters(array)
    return _unpadded(array[0]) if len(array) else b""


def _unpadded(row: Any) -> bytes:
    """A decoder would take the padding after half a JPEG for the rest of it."""
    return (row if isinstance(row, bytes) else np.asarray(row).tobytes()).rstrip(b"\0")


def _batches(array: h5py.Dataset, count: int) -> Iterator[np.ndarray]:
    _require_whole(array)
    row_bytes = BATCH_BYTES // 8 if array.dtype.kind == "O" else array.nbytes // len(array)
    # Whole chunks, so that none is decompressed twice.
    chunk = array.chunks[0] if array.chunks else 1
    step = max(1, min(chunk * max(1, BATCH_BYTES // (chunk * row_bytes)), MAX_READ_BYTES // row_bytes))
    for first in range(0, count, step):
        yield array[first : min(first + step, count)]


def _require_whole(array: h5py.Dataset) -> None:
    """HDF5 gives zeros for what a recorder made room for and never wrote."""
    _require_filters(array)
    if array.chunks:
        needed = math.prod(-(-side // chunk) for side, chunk in zip(array.shape, array.chunks, strict=True))
        if array.id.get_num_chunks() < needed:
            raise BrokenEpisodeError(f"it is cut off: not all of {_name(array)} was written")
    elif array.size and not array.id.get_storage_size():
        raise BrokenEpisodeError(f"it is cut off: {_name(array)} was never written")


def _require_filters(array: h5py.Dataset) -> None:
    made = array.id.get_create_plist()
    for code, *_ in map(made.get_filter, range(made.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            raise BrokenEpisodeError(
                f"{_name(array)} is compressed with HDF5 filter {code}, which is not installed; "
                "point HDF5_PLUGIN_PATH at its plugin, or save the file again with gzip"
            )


def _name(array: h5py.Dataset) -> str:
    return array.name.rpartition("/")[2]
