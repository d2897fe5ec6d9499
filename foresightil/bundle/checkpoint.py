"""A stage's output folder, which carries its whole lineage as a bundle does."""

from pathlib import Path

from foresightil.bundle.inventory import Inventory
from foresightil.bundle.layout import EPISODES, LINEAGE
from foresightil.bundle.lineage import Lineage
from foresightil.errors import BundleError
from foresightil.files import hash_file, hash_files, hash_value

RECORD, METRICS = "inputs.json", "metrics.json"


def own_files(folder: Path) -> dict[str, str]:
    """The hash of each, without the two that hold these hashes and the sources' labels."""
    return {name: digest for name, digest in hash_files(folder).items() if name not in (LINEAGE, EPISODES)}


def hash_made(path: Path) -> str:
    """What a stage's output is called in lineages and in the history."""
    return hash_value(own_files(path)) if path.is_dir() else hash_file(path)


def read_lineage(folder: Path) -> tuple[Lineage, Inventory]:
    try:
        return (
            Lineage.parse((folder / LINEAGE).read_bytes(), str(folder / LINEAGE)),
            Inventory.parse((folder / EPISODES).read_bytes(), str(folder / EPISODES)),
        )
    except FileNotFoundError as error:
        raise BundleError(f"{error.filename} is missing. `foresightil run` rebuilds it.") from None
