"""An episode that its owner removed is retired. One that was only lost or damaged is not."""

import shutil

import numpy as np
import pytest
from helpers import catalog_rows, new_workspace, reaching, run_in_process, write_zarr

from foresightil.errors import SourceError
from foresightil.pipeline.curation import exclude_episodes
from foresightil.pipeline.intake import add_source

SPOILT = reaching(99) | {"action": np.full((40, 2), np.nan)}


@pytest.fixture
def converted(tmp_path):
    """Monday has three episodes and a broken one, and Tuesday two."""
    write_zarr(tmp_path / "week/monday.zarr", [*map(reaching, range(3)), SPOILT], chunk=40)
    write_zarr(tmp_path / "week/tuesday.zarr", [reaching(3), reaching(4)])
    workspace = new_workspace(tmp_path / "workspace")
    add_source(workspace, tmp_path / "week", {"fps": 10})
    run_in_process(workspace, last="convert")
    return workspace


def in_use(workspace):
    return sorted(row.name for row in catalog_rows(workspace) if not row.excluded)


def test_a_damaged_episode_stays_even_when_its_source_is_added_again(converted, tmp_path):
    before = in_use(converted)
    (tmp_path / "week/monday.zarr/data/state/1.0").write_bytes(b"no chunk")
    assert in_use(converted) == before
    add_source(converted, tmp_path / "week", {}, task="reach")
    assert in_use(converted) == before


def test_a_part_that_is_no_longer_recognised_is_damaged_and_one_that_is_gone_is_removed(converted, tmp_path):
    write_zarr(tmp_path / "week/monday.zarr", [*map(reaching, range(3))])
    before = in_use(converted)
    shutil.rmtree(tmp_path / "week/monday.zarr/meta")
    assert in_use(converted) == before
    shutil.rmtree(tmp_path / "week/monday.zarr")
    assert in_use(converted) == ["tuesday.zarr/0", "tuesday.zarr/1"]


def test_a_removed_episode_is_retired_although_a_broken_one_takes_its_number(converted, tmp_path):
    write_zarr(tmp_path / "week/monday.zarr", [*map(reaching, range(2)), SPOILT])
    assert "monday.zarr/2" not in in_use(converted)
    with pytest.raises(SourceError, match="set aside already"):
        exclude_episodes(converted, ["week:monday.zarr/2"], "why")


def test_an_episode_that_was_removed_around_a_move_is_retired(converted, tmp_path):
    write_zarr(tmp_path / "week/tuesday.zarr", [reaching(4)])
    assert not add_source(converted, (tmp_path / "week").rename(tmp_path / "archive"), {}).is_new
    assert len(in_use(converted)) == 4


def test_other_recordings_in_a_sources_place_retire_nothing(converted, tmp_path):
    before = in_use(converted)
    shutil.rmtree(tmp_path / "week")
    write_zarr(tmp_path / "week/monday.zarr", [reaching(7)])
    assert in_use(converted) == [*(f"earlier/{name}" for name in before), "monday.zarr/0"]
    write_zarr(tmp_path / "week/monday.zarr", [reaching(7), reaching(8)])
    assert len(in_use(converted)) == 7
