"""Load a pickle of numpy arrays and plain values, and of nothing else.

The pickle never gets hold of numpy's own constructors, which can be talked into treating bytes as objects. It fills
in stand-ins, and each array is made from checked parts.
"""

import io
import pickle
import pickletools
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from foresightil.errors import BrokenEpisodeError

MAX_BYTES, MAX_OPCODES = 256 << 20, 50_000


class _Refused(Exception):
    pass


class _Dtype:
    def __init__(self, code: str, *_flags: object) -> None:
        if not re.fullmatch(r"[biufcSU]\d{1,6}", code):
            raise _Refused(f"an array of type {code[:20]}")
        self.value = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.value = self.value.newbyteorder(state[1])


class _Array:
    def __init__(self, *_placeholders: object) -> None:
        self.value: np.ndarray | None = None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, is_fortran, data = state[-4:]
        self.value = _values(data, dtype).reshape(shape, order="F" if is_fortran else "C")


def _values(data: bytes | bytearray, dtype: _Dtype) -> np.ndarray:
    if not (isinstance(data, bytes | bytearray) and isinstance(dtype, _Dtype)):
        raise _Refused("an array of objects")
    return np.frombuffer(data, dtype.value) if data else np.zeros(0, dtype.value)


def _from_buffer(data: bytes, dtype: _Dtype, shape: Any, order: Any, axes: Any = None) -> _Array:
    array, values = _Array(), _values(data, dtype)
    array.value = values.reshape(shape, order=order) if axes is None else values.reshape(shape).transpose(axes)
    return array


_STAND_INS: dict[str, Callable[..., object]] = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": lambda: None,  # only ever an argument
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": lambda dtype, data: _values(data, dtype)[0].item() if data else "",
    "numpy.core.numeric._frombuffer": _from_buffer,
    # Older protocols spell these values as calls.
    "_codecs.encode": lambda text, _encoding: str.encode(text, "latin1"),
    "builtins.bytes": lambda: b"",
    "builtins.bytearray": lambda data=b"": bytearray(memoryview(data)),
    "builtins.complex": complex,
    "builtins.set": set,
    "builtins.frozenset": frozenset,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        known = f"{module}.{name}".replace("numpy._core.", "numpy.core.").replace("__builtin__.", "builtins.")
        if known not in _STAND_INS:
            raise _Refused(f"{module}.{name}"[:80])
        return partial(_STAND_INS[known])  # a new object, since a pickle can set attributes on what it is given


def load_fields(path: Path) -> dict[str, Any]:
    """The values of a pickled dict, by name. Any other plain value has none."""
    if path.stat().st_size > MAX_BYTES:
        raise BrokenEpisodeError(f"{path.name} is larger than the limit of {MAX_BYTES >> 20} MB")
    data = path.read_bytes()
    try:
        _require_modest(data)
        loaded = _Unpickler(io.BytesIO(data)).load()
    except _Refused as refused:
        raise BrokenEpisodeError(
            f"{path.name} holds {refused}, and only numpy arrays and plain values are loaded, since others can run code"
        ) from None
    except Exception:
        raise BrokenEpisodeError(f"{path.name} is cut off or damaged") from None
    fields = loaded.items() if isinstance(loaded, dict) else ()
    return {key: each.value if isinstance(each, _Array) else each for key, each in fields if isinstance(key, str)}


def _require_modest(data: bytes) -> None:
    """The unpickler reserves whatever memory a length or an index asks for. This walk fails on a false one."""
    for count, (opcode, argument, _) in enumerate(pickletools.genops(data)):
        if count > MAX_OPCODES or (opcode.name.endswith("PUT") and (argument or 0) > MAX_OPCODES):
            raise _Refused(f"more than {MAX_OPCODES:,} parts")
