"""Make a workspace a DVC repository, with or without git. A remote's settings are left as they are."""

import re
from pathlib import Path

from foresightil.errors import SettingsError
from foresightil.files import write_text
from foresightil.pipeline.git import git, is_tracked
from foresightil.progress import console

MERGE_DRIVER = "merge.foresightil-lock.driver"
DEFAULT_FILES = {
    ".dvc/.gitignore": "/config.local\n/tmp\n/cache\n",
    ".dvc/config": "[core]\n    analytics = false\n    check_update = false\n",
    ".dvcignore": "# Large, and nothing in them is a stage.\n/data/raw/\n/data/store/\nsite-packages/\n.DS_Store\n",
}
SECRET = re.compile(r"^\s*(secret_access_key|session_token|sse_customer_key|password)\s*=", re.MULTILINE)


def configure_dvc(root: Path) -> None:
    """Use git if it tracks this folder now. That can change, and differs by machine, so it is a local setting."""
    for name, text in DEFAULT_FILES.items():
        if not (root / name).exists():
            write_text(root / name, text)
    in_git, local_file = is_tracked(root), root / ".dvc" / "config.local"
    if not (local_file.exists() and f"no_scm = {not in_git}".encode() in local_file.read_bytes()):
        _set_no_scm(root, not in_git)
    if in_git and git(root, "config", MERGE_DRIVER).returncode:
        # Two runs' lock files cannot be merged line by line. This keeps ours, and the next run brings it up to date.
        git(root, "config", MERGE_DRIVER, "true")
    if secret := SECRET.search((root / ".dvc" / "config").read_text(encoding="utf-8", errors="replace")):
        console.print(
            f".dvc/config, which is for git, holds a remote's {secret[1]}. Delete that line, and set it with "
            f"`dvc remote modify --local REMOTE {secret[1]} VALUE`. If it was committed, have a new one issued."
        )


def _set_no_scm(root: Path, no_scm: bool) -> None:
    from dvc.config import Config, ConfigError  # late, since `status` has no other need of DVC

    try:
        with Config(str(root / ".dvc"), validate=False).edit("local") as local:
            local["core"]["no_scm"] = no_scm
    except ConfigError as error:
        raise SettingsError(f"DVC cannot use its settings: {error}. Mend .dvc/config or .dvc/config.local.") from None
