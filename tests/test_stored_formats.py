"""What users stored opens whole in every later release. An archive is never made again once it is released."""

import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from helpers import REPOSITORY, catalog_rows, decisions

from foresightil.audit.report import report
from foresightil.audit.reproduction import reproduce
from foresightil.audit.subject import find_subject
from foresightil.audit.verification import verify
from foresightil.bundle.layout import FORMAT
from foresightil.files import read_json
from foresightil.pipeline.driver import run_pipeline
from foresightil.workspace import Workspace


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request, tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).parent / f"stored_formats/version-{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path / "stored", filter="data")
    with (tmp_path / "stored/params.yaml").open("a") as params:  # the changelog's steps
        params.write("practice: {}\noutcome: {}\nbenefit: {}\ndecoder: {}\n")
    shutil.copy(REPOSITORY / "dvc.yaml", tmp_path / "stored")
    monkeypatch.chdir(tmp_path / "stored")
    return Workspace(tmp_path / "stored")


def test_its_bundle_decides_as_it_did_and_can_be_audited(stored, tmp_path):
    assert np.allclose(decisions(stored.data / "bundle"), read_json(stored.root / "decisions.json"), atol=1e-4)
    subject, in_use = find_subject(None), [row.id for row in catalog_rows(stored) if not row.excluded]
    assert [episode["id"] for episode in report(subject)["episodes"]] == in_use
    assert report(find_subject("data/models/value"))["stages"]["value"]["trained_on"]
    found = verify(subject)
    assert (found.faults, found.copies) == ([], {"store": len(in_use), "dataset": len(in_use)})
    made = reproduce(subject, tmp_path / "again")
    assert (made.missing_episodes, made.missing) == ([], [])


def test_its_workspace_goes_on_from_its_store_and_models_without_its_recordings(stored):
    assert [row.place for row in catalog_rows(stored) if row.excluded] == ["demos:0"]
    parent = find_subject("data/models/policy").id
    result = run_pipeline(stored, assignments=["policy.steps=8", "decoder.steps=8"], warm=True)
    assert (result.episodes_converted, result.episodes_encoded) == (0, 0)
    assert report(find_subject(None))["stages"]["policy"]["parent"] == parent
    assert "a test take" in stored.report.read_text(encoding="utf-8")
