"""openpi's messages: msgpack maps, in which a numpy value is a map of its bytes, dtype and shape."""

import math
import re
from collections.abc import Mapping, Sized
from typing import Any

import msgpack
import numpy as np

from foresightil.errors import ForesightError

MAX_VALUES = 10_000
"""In all of a message's maps and lists. An array counts as one, so only a flood of small values comes near it."""
_PLAIN_DTYPE = re.compile(r"[<>|=]?[biufSU]\d{1,6}")


class RequestError(ForesightError):
    """A client's request cannot be answered. The message goes to the client."""


def pack(message: Mapping[str, Any]) -> bytes:
    return msgpack.packb(message, default=_pack_numpy)


def unpack(frame: bytes | str) -> dict[Any, Any]:
    """The frame's map. Its arrays are read-only."""
    if isinstance(frame, str):
        raise RequestError("The request is a text frame. Send a msgpack map in a binary frame.")
    values = 0

    def count[T: Sized](container: T) -> T:
        nonlocal values
        values += len(container) + 1
        if values > MAX_VALUES:
            raise RequestError(f"The request has over {MAX_VALUES:,} separate values. Send pictures as numpy arrays.")
        return container

    try:
        message = msgpack.unpackb(
            frame,
            object_hook=lambda fields: _unpack_numpy(count(fields)),
            list_hook=count,
            max_array_len=min(MAX_VALUES, len(frame)),
            max_map_len=min(MAX_VALUES, len(frame)),
        )
    except msgpack.StackError:
        raise RequestError("The request is nested too deeply. Send one map of arrays.") from None
    except (ValueError, TypeError, OverflowError) as error:
        cause = str(error) or "an unknown type code"
        raise RequestError(f"The request is not valid msgpack ({cause}). Pack it as openpi-client does.") from None
    if not isinstance(message, dict):
        raise RequestError(f"The request is a {type(message).__name__}. Send a map of keys to arrays.")
    return message


def _pack_numpy(array: np.ndarray | np.generic) -> dict[bytes, Any]:
    if isinstance(array, np.generic):
        return {b"__npgeneric__": True, b"data": array.item(), b"dtype": array.dtype.str}
    return {b"__ndarray__": True, b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}


def _unpack_numpy(fields: dict[Any, Any]) -> Any:
    if b"__npgeneric__" in fields:
        return fields.get(b"data")  # already a Python value
    if b"__ndarray__" not in fields:
        return fields
    content, dtype, shape = (fields.get(key) for key in (b"data", b"dtype", b"shape"))
    if not (isinstance(dtype, str) and isinstance(content, bytes) and isinstance(shape, list)):
        raise RequestError("An array lacks its data, dtype or shape. Pack it as openpi-client does.")
    if not _PLAIN_DTYPE.fullmatch(dtype):
        raise RequestError(f"An array has dtype {dtype[:20]!r}. Send plain numbers, such as '|u1' or '<f4'.")
    if len(shape) > 8 or not all(type(side) is int and side >= 0 for side in shape):
        raise RequestError("An array's shape is not a short list of sizes. Pack it as openpi-client does.")
    if (needed := math.prod(shape) * np.dtype(dtype).itemsize) != len(content):
        raise RequestError(f"An array of shape {shape} and dtype {dtype} takes {needed} bytes, but has {len(content)}.")
    return np.frombuffer(content, dtype).reshape(shape)
