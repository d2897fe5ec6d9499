"""Import LIBERO without its questions, chatter and settings files, and find its meshes."""

import io
import os
import sys
import tempfile
from contextlib import redirect_stdout
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from unittest.mock import patch

from foresightil.errors import ForesightError, HubError
from foresightil.hub import describe, explained
from foresightil.sim.opengl import load_mujoco

ASSETS_VARIABLE = "FORESIGHTIL_LIBERO_ASSETS"
ASSETS_REPO = "lerobot/libero-assets"
ASSETS = (
    "scenes/libero_tabletop_base_style.xml",
    "textures/light-gray-floor-tile.png",
    "textures/light-gray-plaster.png",
    "textures/martin_novak_wood_table.png",
    "articulated_objects/flat_stove.xml",
    "articulated_objects/flat_stove/*",
    "articulated_objects/wooden_cabinet.xml",
    "articulated_objects/wooden_cabinet/*",
    "stable_hope_objects/cream_cheese/*",
    "stable_scanned_objects/akita_black_bowl/*",
    "stable_scanned_objects/plate/*",
    "turbosquid_objects/wine_bottle/*",
    "turbosquid_objects/wine_rack/*",
)
"""What this suite needs of them."""


def load_libero() -> None:
    if not find_spec("libero"):
        raise ForesightError(
            "The simulator libero-goal needs the `libero` extra, which runs on Linux: `uv pip install '.[libero]'`."
        )
    load_mujoco("libero")
    # Without these private settings, robosuite warns at each import and logs to a fixed file in /tmp.
    settings = ModuleType("robosuite.macros_private")
    vars(settings).update(FILE_LOGGING_LEVEL=None)
    sys.modules.setdefault(settings.__name__, settings)
    # LIBERO writes a settings file as it loads, and asks about it on a terminal. Nothing that we call reads it.
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.dict(os.environ, LIBERO_CONFIG_PATH=folder),
        redirect_stdout(io.StringIO()),
    ):
        import_module("libero.libero")


def find_assets() -> Path:
    if named := os.environ.get(ASSETS_VARIABLE):
        folder = Path(named).expanduser().resolve()
        if lacking := _lacking(folder):
            raise ForesightError(
                f"{ASSETS_VARIABLE} names {folder}, which lacks LIBERO's {lacking[0]}. "
                f"Name a copy of the Hub's dataset {ASSETS_REPO}, or unset it to have that downloaded."
            )
        return folder
    folder = Path.home() / ".cache/libero/assets"  # LIBERO's own download
    return _download() if _lacking(folder) else folder


def _lacking(folder: Path) -> list[str]:
    return [pattern for pattern in ASSETS if not any(folder.glob(pattern))]


def _download() -> Path:
    from huggingface_hub import constants, snapshot_download

    folder = Path(constants.HF_ASSETS_CACHE, "foresightil", "libero-goal")
    if not (whole := folder / ".complete").exists():
        try:
            with explained(ASSETS_REPO, "dataset"):
                commit = describe(ASSETS_REPO, "dataset").sha
                snapshot_download(
                    ASSETS_REPO, repo_type="dataset", revision=commit, allow_patterns=list(ASSETS), local_dir=folder
                )
            if lacking := _lacking(folder):
                raise HubError(f"{ASSETS_REPO} has no {lacking[0]}.")
        except HubError as error:
            raise HubError(
                f"LIBERO's meshes could not be downloaded. {error}\n"
                f"Or set {ASSETS_VARIABLE} to a folder that holds a copy of {ASSETS_REPO}."
            ) from None
        whole.touch()
    return folder
