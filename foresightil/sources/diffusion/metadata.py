"""Find a zarr store's arrays, and judge what they declare before zarr acts on it."""

import re
from collections.abc import Iterator
from typing import Any

from foresightil.errors import BrokenEpisodeError
from foresightil.sources.diffusion.files import Files

MAX_DEPTH = 3
# Each only turns bytes into numbers. Others, such as `pickle`, would run what the store tells them to.
HARMLESS = {
    *("blosc", "bz2", "gzip", "lz4", "lzma", "zlib", "zstd"),
    *("adler32", "crc32", "crc32c", "fletcher32", "jenkins_lookup3"),
    *("bitround", "delta", "fixedscaleoffset", "packbits", "quantize", "shuffle"),
    *("bytes", "sharding_indexed", "transpose"),
}
_NUMBERS = re.compile(r"[<>|=]?[biuf][1248]|bool|(u?int|float)(8|16|32|64)")
_CHUNK = re.compile(r"(c|\d+)(\.\d+)*")
_IMAGE_CODEC = re.compile(r"imagecodecs|jpeg|jxl|png|webp|avif")


def array_document(files: Files, key: str) -> dict[str, Any] | None:
    document = files.document(f"{key}/zarr.json") or files.document(f"{key}/.zarray")
    if document is None or document.get("node_type") == "group":
        return None
    shape = document.get("shape")
    if not (isinstance(shape, list) and all(type(side) is int and side >= 0 for side in shape)):
        raise BrokenEpisodeError(f"the shape that {key} declares is damaged")
    return document


def arrays_under(files: Files, group: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Those that have rows of numbers."""
    names = files.names(group)
    if group != "data" and not {".zgroup", "zarr.json"} & set(names) and any(map(_CHUNK.fullmatch, names)):
        raise BrokenEpisodeError(f"{group} has chunks, and the file that describes them is missing")
    for name in names:
        key = f"{group}/{name}"
        if name.startswith(".") or name == "zarr.json":
            continue
        if document := array_document(files, key):
            if document["shape"] and holds_numbers(document):
                yield key, document
        elif key.count("/") <= MAX_DEPTH:
            yield from arrays_under(files, key)


def attributes(files: Files) -> dict[str, Any]:
    return (files.document("zarr.json") or {}).get("attributes") or files.document(".zattrs") or {}


def type_name(document: dict[str, Any]) -> str:
    return str(document.get("data_type") or document.get("dtype"))


def holds_numbers(document: dict[str, Any]) -> bool:
    return bool(_NUMBERS.fullmatch(type_name(document)))


def require_harmless(document: dict[str, Any], name: str) -> None:
    for codec in _codec_names([document.get(key) for key in ("compressor", "filters", "codecs")]):
        if _IMAGE_CODEC.search(codec):
            raise BrokenEpisodeError(
                f"{name} is compressed with {codec[:40]}, an image codec that is not supported; "
                "add the recording that it was made from, or save it again with Blosc"
            )
        if codec.removeprefix("numcodecs.") not in HARMLESS:
            raise BrokenEpisodeError(f"{name} uses the codec {codec[:40]}, which is not known to be harmless")


def _codec_names(codecs: Any) -> Iterator[str]:
    """Version 2 names a codec by `id` and version 3 by `name`, and a shard has codecs of its own."""
    if isinstance(codecs, list):
        for codec in codecs:
            yield from _codec_names(codec)
    elif isinstance(codecs, dict):
        yield from [str(codecs[key]) for key in ("id", "name") if key in codecs] or ["without a name"]
        if isinstance(inner := codecs.get("configuration"), dict):
            yield from _codec_names([inner.get(key) for key in ("id", "codecs", "index_codecs")])
    elif codecs is not None:
        yield str(codecs)
