"""Two people share a workspace through git and a DVC remote, and neither has the other's recordings."""

import pytest
from helpers import SMALL, catalog_rows, new_workspace, outputs, reaching, shell, write_zarr

from foresightil.errors import SourceError
from foresightil.pipeline.curation import exclude_episodes
from foresightil.pipeline.driver import run_pipeline
from foresightil.pipeline.intake import add_source
from foresightil.workspace import Workspace


def test_two_clones_each_add_a_source_then_merge_pull_and_run(tmp_path):
    shell(tmp_path, "git", "init", "--bare", "--initial-branch=main", "origin")
    shell(tmp_path, "git", "clone", "origin", "first")
    first = new_workspace(tmp_path / "first", *SMALL)

    def share(workspace):
        shell(workspace.root, "git", "add", "--all")
        shell(workspace.root, "git", "commit", "--message", "Run")
        shell(workspace.root, "git", "pull", "--no-rebase", "--no-edit", "origin", "main")
        shell(workspace.root, "git", "push", "origin", "HEAD:main")

    shell(first.root, "dvc", "remote", "add", "--default", "shelf", tmp_path / "shelf")
    shell(first.root, "git", "add", "--all")
    shell(first.root, "git", "commit", "--message", "Start")
    shell(first.root, "git", "push", "origin", "HEAD:main")
    shell(tmp_path, "git", "clone", "origin", "second")
    second = Workspace(tmp_path / "second")

    for number, workspace in enumerate([first, second]):
        episodes = [reaching(8 * number + seed, frames=14, cameras={"img": (32, 32)}) for seed in range(8)]
        added = add_source(workspace, write_zarr(tmp_path / f"desk-{number}" / "demos.zarr", episodes), {"fps": 10})
        exclude_episodes(workspace, [f"{added.label}:0"], "a test take")
        run_pipeline(workspace, "features")
        share(workspace)

    with pytest.raises(SourceError, match=r"(?s)listed episodes are missing.*7 of demos.*dvc push"):
        run_pipeline(second, "bundle")
    shell(first.root, "dvc", "push")
    result = run_pipeline(second, "bundle")
    assert (result.episodes_converted, result.episodes_encoded) == (0, 7)
    assert [bool(row.excluded) for row in catalog_rows(second)].count(False) == 14
    shell(second.root, "dvc", "push")
    share(second)

    shell(first.root, "git", "pull", "origin", "main")
    shell(first.root, "dvc", "pull", "--allow-missing")
    assert run_pipeline(first, "bundle").ran == []
    assert not shell(first.root, "git", "status", "--porcelain")

    # Someone with no recordings at all trains the same models from the dataset alone.
    shell(tmp_path, "git", "clone", "origin", "third")
    third = Workspace(tmp_path / "third")
    shell(third.root, "dvc", "pull", "convert")
    assert run_pipeline(third, "bundle").episodes_converted == 0
    assert outputs(third) == outputs(second)
