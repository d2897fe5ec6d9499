"""Make a workspace a DVC repository, with or without git."""

import shutil
import subprocess
from pathlib import Path

from dvc.config import Config

DVCIGNORE = "# Large, and nothing in them is a stage.\n/data/raw/\n/data/store/\nsite-packages/\n"


def configure_dvc(root: Path) -> None:
    """Use git if it tracks this folder now. That can change, and differs by machine, so it is a local setting."""
    if not (root / ".dvc" / "config").exists():
        (root / ".dvc").mkdir(exist_ok=True)
        (root / ".dvc" / ".gitignore").write_text("/config.local\n/tmp\n/cache\n")
        (root / ".dvc" / "config").write_text("[core]\n    analytics = false\n    check_update = false\n")
    if not (root / ".dvcignore").exists():
        (root / ".dvcignore").write_text(DVCIGNORE)
    # check-ignore answers 1 for a path in a repository that is not ignored.
    asked = ["git", "check-ignore", "-q", "dvc.yaml"]
    in_git = shutil.which("git") and subprocess.run(asked, cwd=root, capture_output=True).returncode == 1
    with Config(str(root / ".dvc"), validate=False).edit("local") as local:
        local["core"]["no_scm"] = not in_git
