"""The registered readers."""

from pathlib import Path

from foresightil.errors import SourceError
from foresightil.sources.diffusion_zarr import DiffusionZarr
from foresightil.sources.reader import Reader

READERS: list[type[Reader]] = [DiffusionZarr]


def open_source(path: Path) -> Reader:
    if not path.exists():
        raise SourceError(f"{path} does not exist.")
    for reader in READERS:
        if reader.recognises(path):
            return reader(path)
    known = ", ".join(reader.title for reader in READERS)
    raise SourceError(f"{path} is not in a format that can be read. Give the folder or zip of one of: {known}.")
