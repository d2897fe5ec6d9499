"""A DVC remote on an S3-compatible server: moto's, on loopback."""

import os
import shutil
import subprocess

import boto3
import pytest
from helpers import SMALL, decisions, foresightil_json, new_workspace, reached, reaching, shell, write_zarr
from moto.server import ThreadedMotoServer

from foresightil.errors import ForesightError, SourceError
from foresightil.pipeline.curation import exclude_episodes, include_episodes
from foresightil.pipeline.driver import run_pipeline, stale_stages
from foresightil.pipeline.dvc_config import configure_dvc
from foresightil.pipeline.intake import add_source
from foresightil.pipeline.publishing import publish
from foresightil.workspace import Workspace

KEY, SECRET = "dummy-key-0f3a", "dummy-secret-77c1"


@pytest.fixture
def endpoint(tmp_path, monkeypatch):
    """Of a server with a bucket. The only credentials to be found are those that a test gives to DVC."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = "http://{}:{}".format(*server.get_host_and_port())
    boto3.Session(KEY, SECRET, region_name="us-east-1").client("s3", endpoint_url=url).create_bucket(Bucket="lab")
    yield url
    server.stop()


def add_remote(root, endpoint):
    shell(root, "dvc", "remote", "add", "--default", "lab", f"s3://lab/{root.parent.name}")
    shell(root, "dvc", "remote", "modify", "lab", "endpointurl", endpoint)
    give_credentials(root)


def give_credentials(root):
    shell(root, "dvc", "remote", "modify", "--local", "lab", "access_key_id", KEY)
    shell(root, "dvc", "remote", "modify", "--local", "lab", "secret_access_key", SECRET)


def commit(root):
    shell(root, "git", "add", "--all")
    shell(root, "git", "commit", "--message", "Run")


def test_a_fresh_clone_pulls_from_s3_and_goes_on_without_the_sources(endpoint, hub, reacher_copy, tmp_path):
    first = reacher_copy.root
    for source in first.glob("*.zarr"):
        shutil.rmtree(source)
    shell(first, "git", "init")
    add_remote(first, endpoint)
    run_pipeline(reacher_copy)  # which finds git, and so rewrites the file that has the credentials
    commit(first)
    shell(first, "dvc", "push")

    shell(tmp_path, "git", "clone", first, "clone")
    clone = Workspace(tmp_path / "clone")
    give_credentials(clone.root)
    shell(clone.root, "dvc", "pull")
    assert stale_stages(clone) == {}
    assert decisions(clone.data / "bundle") == decisions(first / "data/bundle")
    verified = foresightil_json(clone.root, "audit", "--verify")
    assert verified["ok"] and verified["copies"]["dataset"] == 20
    assert not shell(clone.root, "git", "status", "--porcelain")

    add_source(clone, write_zarr(tmp_path / "more.zarr", reached(range(50, 53))), {})
    assert run_pipeline(clone).episodes_converted == 3
    assert len(foresightil_json(clone.root, "audit")["episodes"]) == 23
    commit(clone.root)
    assert "pushed" in shell(clone.root, "dvc", "push")

    publish(clone, "someone/reacher", dataset="someone/reaching")
    shared = [content for files in hub.commits.values() for content in files.values()]
    shared.append(subprocess.check_output(["git", "cat-file", "--batch-all-objects", "--batch"], cwd=clone.root))
    assert not any(each.encode() in content for content in shared for each in (KEY, SECRET))
    assert not any(endpoint.encode() in content for content in shared[:-1])


def test_episodes_of_an_earlier_commit_come_from_s3(endpoint, tmp_path):
    shell(tmp_path, "git", "init", "first")
    first = new_workspace(tmp_path / "first", *SMALL)
    label = add_source(first, write_zarr(tmp_path / "demos.zarr", [*map(reaching, range(3))]), {"fps": 10}).label
    run_pipeline(first, "convert")
    commit(first.root)
    add_remote(first.root, endpoint)
    shell(first.root, "dvc", "push")
    exclude_episodes(first, [f"{label}:0"], "a doubt")
    run_pipeline(first, "convert")
    commit(first.root)
    shell(first.root, "dvc", "push")

    shell(tmp_path, "git", "clone", "first", "clone")
    clone = Workspace(tmp_path / "clone")
    include_episodes(clone, [f"{label}:0"])
    with pytest.raises(SourceError, match=r"(?s)listed episodes are missing.*credentials"):
        run_pipeline(clone, "convert")
    give_credentials(clone.root)
    assert run_pipeline(clone, "convert").ran == ["convert"]


def test_credentials_are_kept_from_git(tmp_path, capsys):
    shell(tmp_path, "git", "init")
    new_workspace(tmp_path)
    (tmp_path / ".dvc/.gitignore").unlink()
    with (tmp_path / ".dvc/config").open("a") as config:
        config.write(f"['remote \"lab\"']\n    url = s3://lab\n    secret_access_key = {SECRET}\n")
    configure_dvc(tmp_path)
    assert shell(tmp_path, "git", "check-ignore", ".dvc/config.local")
    warning = capsys.readouterr().err
    assert "secret_access_key" in warning and "--local" in warning and SECRET not in warning


def test_credentials_for_a_remote_that_is_gone_are_explained(tmp_path):
    new_workspace(tmp_path)
    (tmp_path / ".dvc/config.local").write_text(f"['remote \"lab\"']\n    secret_access_key = {SECRET}\n")
    with pytest.raises(ForesightError, match=r"config\.local"):
        configure_dvc(tmp_path)
