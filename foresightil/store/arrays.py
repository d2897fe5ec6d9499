"""Named arrays as a zarr v3 group that knows its format, and never reads a lost chunk as zeros."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from foresightil.errors import ForesightError
from foresightil.files import require_format

FORMAT = 1
CHUNK_BYTES = 8 << 20


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray], attributes: Mapping[str, Any] | None = None) -> None:
    group = zarr.create_group(path, attributes={"format": FORMAT, "arrays": list(arrays), **(attributes or {})})
    for name, values in arrays.items():
        rows = min(len(values), CHUNK_BYTES // max(1, values[:1].nbytes))
        group.create_array(
            name,
            data=values,
            chunks=tuple(max(1, size) for size in (rows, *values.shape[1:])),
            compressors=[BloscCodec(cname="zstd", clevel=1), Crc32cCodec()],
            config={"write_empty_chunks": True},
        )


def read_arrays(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    try:
        group: Any = zarr.open_group(path, mode="r")
        require_format(group.attrs["format"], FORMAT, path)
        strict = {name: group[name].with_config({"read_missing_chunks": False}) for name in group.attrs["arrays"]}
        return {name: array[...] for name, array in strict.items()}, dict(group.attrs)
    except (OSError, KeyError, ValueError, RuntimeError) as error:
        raise ForesightError(
            f"{path} is damaged ({error!r}). Delete it, then rebuild it with `dvc repro --force`."
        ) from None
