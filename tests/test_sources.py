import shutil

import numpy as np
import pytest
from helpers import REPOSITORY, new_workspace, reaching, write_zarr
from helpers import catalog_rows as rows

from foresightil.errors import SourceError
from foresightil.files import hash_files
from foresightil.pipeline.intake import add_source
from foresightil.store.listing import usable

CAMERA = {"img": (24, 32)}
RATE = {"fps": 10}


@pytest.fixture
def workspace(tmp_path):
    return new_workspace(tmp_path / "workspace")


def episodes(count=3):
    return [reaching(seed, cameras=CAMERA) for seed in range(count)]


def ids(added):
    return usable(added.episodes)


def test_ids_follow_content_and_not_storage(workspace, tmp_path):
    plain = write_zarr(tmp_path / "a.zarr", episodes())
    forms = [
        write_zarr(tmp_path / "v3.zarr", episodes()[::-1], zarr_format=3, chunk=7),
        write_zarr(tmp_path / "floats.zarr", [e | {"img": e["img"].astype("f4")} for e in episodes()]),
        write_zarr(tmp_path / "unit.zarr", [e | {"img": e["img"] / 255} for e in episodes()]),
        tmp_path / shutil.make_archive(tmp_path / "a.zarr", "zip", plain),
        tmp_path / shutil.make_archive(tmp_path / "with-folder", "zip", tmp_path, "a.zarr"),
    ]
    plain_ids = ids(add_source(workspace, plain, RATE))
    assert len(plain_ids) == 3
    for form in forms:
        assert ids(add_source(workspace, form, RATE)) == plain_ids, form
    assert [(row.id, row.source) for row in rows(workspace)] == [(each, "a") for each in sorted(plain_ids)]


def test_appended_episodes_appear_and_move_no_other(workspace, tmp_path):
    add_source(workspace, write_zarr(tmp_path / "a.zarr", episodes(30)), RATE)
    before = rows(workspace)
    write_zarr(tmp_path / "a.zarr", episodes(40))
    after = rows(workspace)
    assert len(after) == 40
    assert all(row in after for row in before)


def test_a_moved_source_keeps_its_label_and_role(workspace, tmp_path):
    add_source(workspace, write_zarr(tmp_path / "a.zarr", episodes()), RATE, role="play")
    before = rows(workspace)
    moved = (tmp_path / "a.zarr").rename(tmp_path / "elsewhere.zarr")
    assert rows(workspace) == before
    assert not add_source(workspace, moved, {}).is_new
    assert rows(workspace) == before
    assert str(tmp_path) not in (workspace.sources / "a.yaml").read_text()


def test_broken_episodes_are_set_aside_and_the_source_is_untouched(workspace, tmp_path):
    recorded = episodes(5)
    recorded[1]["action"][7, 0] = np.nan
    source = write_zarr(tmp_path / "a.zarr", recorded, chunk=40)
    (source / "data/img/2.0.0.0").unlink()
    (source / "data/state/3.0").write_bytes(b"not a chunk")
    before = hash_files(source)
    reasons = [episode.broken for episode in add_source(workspace, source, RATE).episodes]
    assert reasons[0] is None and reasons[4] is None
    assert "action is NaN or infinite at frame 7" in reasons[1]
    assert "img is missing" in reasons[2]
    assert "state is damaged" in reasons[3]
    assert hash_files(source) == before


@pytest.mark.parametrize(
    ("extra", "mapping", "message"),
    [
        ({}, {}, "--fps"),
        ({"keypoint": np.zeros((40, 9, 2))}, RATE, r"--state from: .*keypoint \(18 values\)"),
        ({}, RATE | {"state": ["state[0:5]"]}, "which has 2 values"),
        ({}, RATE | {"cameras": ["wrist"]}, "--camera from: img"),
        ({}, RATE | {"cameras": [], "state": []}, "nothing to observe"),
    ],
)
def test_what_the_files_leave_open_is_asked(workspace, tmp_path, extra, mapping, message):
    with pytest.raises(SourceError, match=message):
        add_source(workspace, write_zarr(tmp_path / "a.zarr", [e | extra for e in episodes()]), mapping)
    assert rows(workspace) == []


def test_another_robot_is_refused_with_both_sides(workspace, tmp_path):
    add_source(workspace, write_zarr(tmp_path / "a.zarr", episodes()), RATE)
    other = write_zarr(tmp_path / "b.zarr", [reaching(9, cameras={"img": (48, 48)})])
    with pytest.raises(SourceError, match=r"(?s)48 x 48.*24 x 32"):
        add_source(workspace, other, {})


def test_what_is_not_a_recording_is_refused(workspace, tmp_path):
    (tmp_path / "notes.zip").write_text("hello")
    (tmp_path / "day.tar.gz").touch()
    (tmp_path / "photos").mkdir()
    write_zarr(tmp_path / "empty.zarr", [])
    cases = {
        "absent": "does not exist",
        ".": "holds this workspace",
        "photos": "not in a format",
        "day.tar.gz": "Unpack it",
        "notes.zip": "cut off or damaged",
        "empty.zarr": "no episodes",
    }
    for name, message in cases.items():
        with pytest.raises(SourceError, match=message):
            add_source(workspace, tmp_path / name, RATE)


def test_the_pusht_recipe_hides_the_blocks_pose(tmp_path):
    workspace = new_workspace(tmp_path / "workspace", recipe="pusht")
    recorded = [e | {"state": np.hstack([e["state"], np.ones((40, 3))])} for e in episodes()]
    assert add_source(workspace, write_zarr(tmp_path / "a.zarr", recorded), {}).robot.state_size == 2


def test_the_human_demonstrations_are_read_whole(tmp_path):
    if not (source := REPOSITORY.parent / "shared/data/pusht-human.zarr").exists():
        pytest.skip("the human Push-T demonstrations are not beside this checkout")
    added = add_source(new_workspace(tmp_path / "workspace", recipe="pusht"), source, {})
    assert (len(ids(added)), sum(episode.frames for episode in added.episodes)) == (206, 25_650)
