import io
import json
import shutil
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from huggingface_hub import constants

from foresightil.errors import SourceError
from foresightil.params_file import recipe_settings
from foresightil.pipeline.intake import add_source
from foresightil.sources.hub import fetch
from foresightil.store.catalog import build_catalog
from foresightil.store.source_list import SourceList
from foresightil.workspace import Workspace

REPO = "someone/reaching"


def dataset(episodes):
    files = {"meta/info.json": json.dumps({"codebase_version": "v2.1", "fps": 10}).encode()}
    for episode in range(episodes):
        values = [[row, episode + row / 2] for row in range(10)]
        pq.write_table(pa.table({"observation.state": values, "action": values}), file := io.BytesIO())
        files[f"data/chunk-000/episode_{episode:06d}.parquet"] = file.getvalue()
    return files


def test_a_branch_tag_or_commit_resolves_to_a_commit(hub):
    tagged, newest = hub.commit(REPO, {"a": b"old"}, "v3.0"), hub.commit(REPO, {"a": b"new"})
    for revision, commit, content in [(None, newest, b"new"), ("v3.0", tagged, b"old"), (tagged, tagged, b"old")]:
        folder, found = fetch(REPO, revision)
        assert (found, (folder / "a").read_bytes()) == (commit, content)


def test_a_cached_commit_needs_no_network_and_a_branch_is_never_stale(hub):
    hub.commit(REPO, dataset(1))
    folder, commit = fetch(REPO, None)
    hub.stop()
    assert fetch(REPO, commit) == (folder, commit)
    with pytest.raises(SourceError, match="the Hub cannot be reached"):
        fetch(REPO, None)


def test_half_a_download_is_never_taken_for_the_dataset(hub):
    commit = hub.commit(REPO, dataset(3))
    hub.refusals["episode_000002.parquet"] = 400, ""
    for _ in range(2):
        with pytest.raises(SourceError, match="error 400"):
            fetch(REPO, commit)
    hub.refusals.clear()
    folder, _ = fetch(REPO, commit)
    files = list(folder.rglob("*.parquet"))
    assert len(files) == 3
    # As an older client leaves it: some files, and no list of them.
    files[0].unlink()
    shutil.rmtree(folder.parents[1] / "trees")
    hub.stop()
    with pytest.raises(SourceError, match="cannot be reached"):
        fetch(REPO, commit)


@pytest.mark.parametrize(
    ("repo", "revision", "refusal", "message"),
    [
        ("someone/else", None, None, "no Hub dataset that you may read.*token"),
        (REPO, "v9", None, "no branch, tag or commit v9"),
        (REPO, "a" * 40, None, "no branch, tag or commit a{40}"),
        (REPO, None, (403, "GatedRepo"), "is gated"),
        (REPO, None, (429, ""), "rate limit"),
        (REPO, None, (503, ""), "error 503"),
    ],
)
def test_each_refusal_is_named_at_once(hub, repo, revision, refusal, message):
    hub.commit(REPO, dataset(1))
    hub.refusals[""], started = refusal, time.monotonic()
    with pytest.raises(SourceError, match=message):
        fetch(repo, revision)
    assert time.monotonic() - started < 10


def test_offline_mode_asks_nothing(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(SourceError, match="HF_HUB_OFFLINE"):
        fetch(REPO, None)
    assert not hub.requests


def test_add_pins_the_commit_until_the_dataset_is_added_again(hub, tmp_path):
    workspace = Workspace.create(tmp_path / "workspace", recipe_settings("robot"))
    first = hub.commit(REPO, dataset(2))
    added = add_source(workspace, REPO, {})
    assert (added.record.hub.repo, added.record.hub.commit, len(added.episodes)) == (REPO, first, 2)

    second = hub.commit(REPO, dataset(3))
    assert len(build_catalog(SourceList(workspace)).in_use) == 2
    shutil.rmtree(tmp_path / "hf")
    assert len(SourceList(workspace).open(added.label, added.record).episodes) == 2

    again = add_source(workspace, REPO, {})
    assert (again.label, again.record.hub.commit) == (added.label, second)
    assert len(build_catalog(SourceList(workspace)).in_use) == 3
