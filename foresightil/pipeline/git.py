"""What a workspace asks of git, which it may not have."""

import shutil
import subprocess
from pathlib import Path


def git(root: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    if not shutil.which("git"):
        return subprocess.CompletedProcess(arguments, 127, "")
    return subprocess.run(["git", *arguments], cwd=root, capture_output=True, text=True)


def is_tracked(root: Path) -> bool:
    # check-ignore answers 1 for a path in a repository that is not ignored.
    return git(root, "check-ignore", "-q", "dvc.yaml").returncode == 1


def has_remote(root: Path) -> bool:
    return is_tracked(root) and bool(git(root, "remote").stdout.strip())


def commits_of(root: Path, file: str, most: int) -> list[str]:
    """The newest commits that changed `file`, on every branch and on both sides of every merge."""
    return git(root, "log", "--all", "--full-history", f"--max-count={most}", "--format=%H", "--", file).stdout.split()
