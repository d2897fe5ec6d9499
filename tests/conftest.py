import os
import shutil

import pytest
from helpers import TINY, foresightil, reacher_workspace
from hub_double import serving
from hypothesis import settings

from foresightil.pipeline.driver import run_pipeline
from foresightil.workspace import Workspace

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
# Two test processes share the cores, and torch's threads would spin while they wait for each other.
os.environ.update(OMP_NUM_THREADS="1", OMP_WAIT_POLICY="PASSIVE")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a trained workspace go to one process, so that it is trained once."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("pusht" if "pusht" in item.fixturenames else item.path.stem))


@pytest.fixture(scope="session")
def pusht(tmp_path_factory):
    """A Push-T workspace taken from ten scripted demonstrations to a bundle. Tests only read it."""
    root = tmp_path_factory.mktemp("pusht") / "my robot"
    foresightil(root.parent, "init", root.name, "--recipe", "pusht")
    foresightil(root, "record", "--episodes", "10")
    first_run = foresightil(root, "run", "--json", *(f"--set={each}" for each in TINY))
    (root.parent / "first-run.json").write_text(first_run.stdout)
    return root


@pytest.fixture(scope="session")
def reacher(tmp_path_factory):
    """A workspace with no simulator, taken to a bundle. Tests only read it."""
    workspace = reacher_workspace(tmp_path_factory.mktemp("reacher"), tmp_path_factory.mktemp("weights") / "backbone")
    run_pipeline(workspace, "bundle")
    return workspace


@pytest.fixture
def reacher_copy(reacher, tmp_path):
    return Workspace(shutil.copytree(reacher.root, tmp_path / "reacher-copy"))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with serving(tmp_path / "hf", monkeypatch) as double:
        yield double


@pytest.fixture
def pusht_copy(pusht, tmp_path):
    return shutil.copytree(pusht, tmp_path / "copy")
