"""A bundle's folder: safetensors and JSON, each file listed with its hash."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from foresightil.errors import BundleError
from foresightil.files import CONFIG, WEIGHTS, hash_file, hash_files, read_json, require_format, write_json

FORMAT = 1
CALIBRATION = "calibration.json"
LINEAGE = "lineage.json"
DEFAULT_POLICY = "default"
MODEL_FOLDERS = {
    "encoder": "encoder",
    "policy": f"policies/{DEFAULT_POLICY}",
    "world_model": "world_model",
    "value": "value",
    "uncertainty": "uncertainty",
}
MODEL_FILES = {f"{stage}/{name}": f"{to}/{name}" for stage, to in MODEL_FOLDERS.items() for name in (CONFIG, WEIGHTS)}
REMEDY = "Copy the bundle again, or rebuild it with `foresightil run`."


def write_bundle(folder: Path, models: Path, lineage: Mapping[str, Any]) -> None:
    for source, target in {**MODEL_FILES, f"calibrate/{CALIBRATION}": CALIBRATION}.items():
        (folder / target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(models / source, folder / target)
    write_json(folder / LINEAGE, lineage)
    write_json(folder / CONFIG, {"format": FORMAT, "policies": [DEFAULT_POLICY], "files": hash_files(folder)})


def verify_bundle(folder: Path) -> None:
    if not folder.is_dir():
        raise BundleError(
            f"There is no bundle at {folder}. Give a bundle's folder, or make one with `foresightil run`."
        )
    try:
        config = read_json(folder / CONFIG)
        require_format(config["format"], FORMAT, f"The bundle at {folder}", BundleError)
        hashes = {name: config["files"][name] for name in (*MODEL_FILES.values(), CALIBRATION, LINEAGE)}
    except FileNotFoundError:
        raise BundleError(f"The bundle at {folder} is missing {CONFIG}. {REMEDY}") from None
    except (ValueError, KeyError, TypeError):
        raise BundleError(f"{folder / CONFIG} does not describe a ForesightIL bundle. {REMEDY}") from None
    for name, expected in hashes.items():
        if not (folder / name).is_file():
            raise BundleError(f"The bundle at {folder} is missing {name}. {REMEDY}")
        if hash_file(folder / name) != expected:
            raise BundleError(f"{name} in the bundle at {folder} is damaged or was altered. {REMEDY}")
