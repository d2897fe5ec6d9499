"""A bundle's folder: safetensors and JSON, each file listed with its hash."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from foresightil.errors import BundleError
from foresightil.files import CONFIG, WEIGHTS, hash_bytes, hash_value, require_format

FORMAT = 1
CALIBRATION, LINEAGE, EPISODES = "calibration.json", "lineage.json", "episodes.json"
PUBLICATION, CARD = "publication.json", "README.md"
"""What `publish` adds. The card is not listed, since its owner may edit it."""
LEROBOT_TYPE = {"type": "foresightil"}
"""What makes LeRobot's `--policy.path` hand a bundle to our plugin."""
POLICIES, DEFAULT_POLICY = "policies", "default"
SHARED_MODELS = ("encoder", "world_model", "value", "uncertainty")
"""Each has a folder named after its stage. The policies have theirs under `POLICIES`."""
OPTIONAL_MODELS = ("outcome", "benefit")
MAX_CONFIG_BYTES, MAX_FILES = 1 << 20, 1000
REMEDY = "Copy or pull the bundle again, or rebuild it with `foresightil run`."
_NAME = re.compile(r"(\w[\w-]*/)*\w[\w-]*\.(json|safetensors)")


@dataclass(frozen=True)
class BundleFiles:
    folder: Path
    hashes: dict[str, str]
    title: str
    """What messages call it."""

    @classmethod
    def open(cls, folder: Path, title: str | None = None) -> Self:
        """Reads only the list. Each part is checked as it is read."""
        if not folder.is_dir():
            raise BundleError(
                f"There is no bundle at {folder}. Give a bundle's folder or a Hub id as OWNER/NAME@VERSION, "
                "or make one with `foresightil run`."
            )
        title = title or str(folder)
        if not (folder / CONFIG).is_file():
            raise BundleError(f"The bundle {title} is missing {CONFIG}. {REMEDY}")
        try:
            with (folder / CONFIG).open("rb") as file:
                config = json.loads(file.read(MAX_CONFIG_BYTES))
            if "files" in config or config.keys() == {"format"}:
                require_format(config["format"], FORMAT, f"The bundle {title}", BundleError)
            hashes = dict(config["files"])
            if config != _config(hashes) or len(hashes) > MAX_FILES or not all(map(_NAME.fullmatch, hashes)):
                raise ValueError
        except ValueError, KeyError, TypeError, AttributeError, RecursionError:
            raise BundleError(f"{CONFIG} of {title} does not describe a ForesightIL bundle. {REMEDY}") from None
        folders = [*SHARED_MODELS, *(f"{POLICIES}/{name}" for name in _policies(hashes) or [DEFAULT_POLICY])]
        needed = [*(f"{each}/{name}" for each in folders for name in (CONFIG, WEIGHTS)), CALIBRATION, LINEAGE]
        if unlisted := [name for name in needed if name not in hashes]:
            raise BundleError(f"{CONFIG} of the bundle {title} does not list {unlisted[0]}. {REMEDY}")
        return cls(folder, hashes, title)

    @property
    def id(self) -> str:
        """The same before and after it is published."""
        return hash_value({name: digest for name, digest in self.hashes.items() if name != PUBLICATION})

    @property
    def policies(self) -> list[str]:
        return _policies(self.hashes)

    def read(self, name: str) -> bytes:
        if name not in self.hashes or not (self.folder / name).is_file():
            raise BundleError(f"The bundle {self.title} is missing {name}. {REMEDY}")
        if hash_bytes(content := (self.folder / name).read_bytes()) != self.hashes[name]:
            raise BundleError(f"{name} in the bundle {self.title} is damaged or was altered. {REMEDY}")
        return content

    def read_all(self) -> dict[str, bytes]:
        """What is checked is what is used, even if a run replaces the folder meanwhile."""
        return {name: self.read(name) for name in self.hashes}

    def faults(self) -> Iterator[tuple[str, str]]:
        """Each part that is missing or altered, with what to say of it."""
        for name in self.hashes:
            try:
                self.read(name)
            except BundleError as error:
                yield name, str(error).removesuffix(f" {REMEDY}")


def listed(parts: Mapping[str, bytes]) -> dict[str, bytes]:
    """The parts, and last the file that lists them."""
    config = _config({name: hash_bytes(parts[name]) for name in sorted(parts)})
    return {**parts, CONFIG: f"{json.dumps(config, indent=1)}\n".encode()}


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _config(hashes: Mapping[str, str]) -> dict[str, object]:
    return {**LEROBOT_TYPE, "format": FORMAT, "policies": _policies(hashes), "files": hashes}


def _policies(hashes: Mapping[str, str]) -> list[str]:
    return sorted({name.split("/")[1] for name in hashes if name.startswith(f"{POLICIES}/")})
