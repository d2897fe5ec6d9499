"""Make a workspace a DVC repository, with or without git."""

from pathlib import Path

from foresightil.files import write_text
from foresightil.pipeline.git import git, is_tracked

MERGE_DRIVER = "merge.foresightil-lock.driver"
DVCIGNORE = "# Large, and nothing in them is a stage.\n/data/raw/\n/data/store/\nsite-packages/\n.DS_Store\n"


def configure_dvc(root: Path) -> None:
    """Use git if it tracks this folder now. That can change, and differs by machine, so it is a local setting."""
    if not (root / ".dvc" / "config").exists():
        write_text(root / ".dvc" / ".gitignore", "/config.local\n/tmp\n/cache\n")
        write_text(root / ".dvc" / "config", "[core]\n    analytics = false\n    check_update = false\n")
    if not (root / ".dvcignore").exists():
        write_text(root / ".dvcignore", DVCIGNORE)
    in_git, local_file = is_tracked(root), root / ".dvc" / "config.local"
    if not (local_file.exists() and f"no_scm = {not in_git}".encode() in local_file.read_bytes()):
        from dvc.config import Config  # late, since `status` has no other need of DVC

        with Config(str(root / ".dvc"), validate=False).edit("local") as local:
            local["core"]["no_scm"] = not in_git
    if in_git and git(root, "config", MERGE_DRIVER).returncode:
        # Two runs' lock files cannot be merged line by line. This keeps ours, and the next run brings it up to date.
        git(root, "config", MERGE_DRIVER, "true")
