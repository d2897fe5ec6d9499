"""A stage's output folder, which carries its whole lineage as a bundle does."""

from pathlib import Path

from foresightil.bundle.inventory import Inventory
from foresightil.bundle.layout import EPISODES, LINEAGE, write_files
from foresightil.bundle.lineage import Lineage
from foresightil.errors import BundleError
from foresightil.files import hash_bytes, hash_file, hash_files, hash_value

RECORD, METRICS = "inputs.json", "metrics.json"
SEAL = "lineage.sha256"


def own_files(folder: Path) -> dict[str, str]:
    """The hash of each, without its lineage, which holds these hashes and the sources' labels."""
    return {name: digest for name, digest in hash_files(folder).items() if name not in (LINEAGE, EPISODES, SEAL)}


def hash_made(path: Path) -> str:
    """What a stage's output is called in lineages and in the history."""
    return hash_value(own_files(path)) if path.is_dir() else hash_file(path)


def write_lineage(folder: Path, lineage: Lineage, inventory: Inventory) -> None:
    files = {LINEAGE: lineage.encoded(), EPISODES: inventory.encoded()}
    write_files(folder, files | {SEAL: b"".join(map(_seal, files, files.values(), strict=True))})


def read_lineage(folder: Path) -> tuple[Lineage, Inventory]:
    try:
        files = {name: (folder / name).read_bytes() for name in (LINEAGE, EPISODES, SEAL)}
    except FileNotFoundError as error:
        raise BundleError(f"{error.filename} is missing. `foresightil run` rebuilds it.") from None
    if altered := [name for name in (LINEAGE, EPISODES) if _seal(name, files[name]) not in files[SEAL]]:
        raise BundleError(f"{folder / altered[0]} is damaged or was altered. `foresightil run` rebuilds it.")
    return (
        Lineage.parse(files[LINEAGE], str(folder / LINEAGE)),
        Inventory.parse(files[EPISODES], str(folder / EPISODES)),
    )


def _seal(name: str, content: bytes) -> bytes:
    """A line as `sha256sum` writes it."""
    return f"{hash_bytes(content)}  {name}\n".encode()
