"""What `add` finds in a source, and how it holds one source to another."""

import numpy as np
import pytest
import zarr
from helpers import catalog_rows, foresightil, foresightil_json, new_workspace, reaching, write_zarr

from foresightil.errors import SourceError
from foresightil.pipeline.curation import exclude_episodes, include_episodes
from foresightil.pipeline.intake import add_source

RATE = {"fps": 10}


@pytest.fixture
def workspace(tmp_path):
    return new_workspace(tmp_path / "workspace")


def arm(seed, **changes):
    """Five joints in radians and a gripper from 0 to 1, before a camera."""
    rng, made = np.random.default_rng(seed), reaching(seed, cameras={"img": (24, 32)})
    joints = np.array([0, 1.5, -1.5, 3, -3]) + 0.3 * np.sin(np.arange(41)[:, None] / 6 + rng.uniform(0, 6, 5))
    path = np.hstack([joints, np.linspace(0, 1, 41)[:, None]]).astype("f4")
    made |= {"state": path[:-1], "action": path[1:]}
    return made | {key: change(made[key]) for key, change in changes.items()}


def both(change):
    return {"state": change, "action": change}


def test_findings_are_shown_and_stop_nothing(workspace, tmp_path):
    def stuck(pictures):
        return np.concatenate([pictures[:10], pictures[[10] * 30]])

    still = both(lambda rows: rows[[0] * 40])
    recorded = [arm(0), arm(1, img=np.zeros_like), arm(2, img=stuck), arm(3, **still), arm(0)]
    recorded.append(arm(0, img=lambda pictures: pictures ^ 1))
    printed = foresightil(workspace.root, "add", write_zarr(tmp_path / "a.zarr", recorded), "--fps", "10").stdout
    assert all(words in printed for words in ("5 episodes", "is black", "is frozen", "never moves", "duplicate"))
    listed = {row["name"]: row for row in foresightil_json(workspace.root, "episodes")}
    assert not any(row["excluded"] for row in listed.values())
    assert {name: [each.partition(":")[0] for each in row["findings"]] for name, row in listed.items()} == {
        "0": ["a duplicate, counted once"],
        "1": ["observation.image is black"],
        "2": ["observation.image is frozen"],
        "3": ["the arm never moves"],
        "5": ["a duplicate, with its video encoded again"],
    }


def test_a_declared_rate_gives_way_to_the_clock(workspace, tmp_path):
    source = write_zarr(tmp_path / "a.zarr", [arm(n) | {"timestamp": np.arange(40) / 15} for n in range(2)])
    zarr.open_group(source).attrs["fps"] = 30
    added = add_source(workspace, source, {})
    assert added.robot.fps == 15
    assert "30 Hz declared, 15 Hz by its clock" in added.episodes[0].findings[0]


@pytest.mark.parametrize(
    ("changes", "shown"),
    [
        (both(np.degrees), r"state 1: 6\d\.\d+ to 10\d.* in b\.zarr, 1\.2.* to 1\.8 here"),
        (both(lambda rows: rows * [1, 1, 1, 1, 1, 100]), r"state 5: 0 to 97\.5 in b\.zarr, 0 to 0\.975 here"),
        (both(lambda rows: rows[:, [0, 2, 1, 3, 4, 5]]), "another order of joints"),
    ],
)
def test_other_units_or_another_order_are_refused_with_both_sides(workspace, tmp_path, changes, shown):
    add_source(workspace, write_zarr(tmp_path / "a.zarr", [arm(n) for n in range(3)]), RATE)
    other = write_zarr(tmp_path / "b.zarr", [arm(n, **changes) for n in range(3, 6)])
    with pytest.raises(SourceError, match=shown):
        add_source(workspace, other, {})
    assert len(catalog_rows(workspace)) == 3
    add_source(workspace, other, {}, same_robot=True)
    assert len(catalog_rows(workspace)) == 6


def test_a_joint_that_one_task_hardly_uses_is_no_reason_to_refuse(workspace, tmp_path):
    add_source(workspace, write_zarr(tmp_path / "a.zarr", [arm(n) for n in range(3)]), RATE)
    quiet = both(lambda rows: rows * [0.04, 1, 1, 1, 1, 0])
    assert add_source(workspace, write_zarr(tmp_path / "b.zarr", [arm(n, **quiet) for n in range(3, 6)]), {}).is_new


def test_an_episode_appended_in_other_units_is_set_aside(workspace, tmp_path):
    add_source(workspace, write_zarr(tmp_path / "a.zarr", [arm(n) for n in range(3)]), RATE)
    write_zarr(tmp_path / "a.zarr", [*map(arm, range(3)), arm(3, **both(np.degrees))])
    assert [row.name for row in catalog_rows(workspace) if row.set_aside] == ["3"]


def test_a_camera_of_another_name_is_refused_until_it_is_renamed(workspace, tmp_path):
    def named(seed, name):
        return {name if key == "img" else key: rows for key, rows in arm(seed).items()}

    add_source(workspace, write_zarr(tmp_path / "a.zarr", [named(0, "top")]), RATE)
    other = write_zarr(tmp_path / "b.zarr", [named(1, "overhead")])
    with pytest.raises(SourceError, match=r"(?s)images\.overhead.*images\.top.*--camera top=KEY"):
        add_source(workspace, other, {})
    assert list(add_source(workspace, other, {"cameras": ["top=overhead"]}).robot.cameras) == ["observation.images.top"]


def test_an_exclusion_follows_a_new_encoding_and_a_new_choice_of_arrays(workspace, tmp_path):
    def excluded():
        return [row.name for row in catalog_rows(workspace) if row.excluded]

    # With the arm at rest every episode has the same state, and only the pictures differ.
    recorded = [arm(n, **both(np.zeros_like)) for n in range(4)]
    source = write_zarr(tmp_path / "a.zarr", recorded)
    add_source(workspace, source, RATE)
    exclude_episodes(workspace, ["a:1"], "lens cap")
    write_zarr(source, [each | {"img": each["img"] ^ (np.arange(32)[:, None] % 8 == 0)} for each in recorded[1:]])
    assert excluded() == ["0"]
    add_source(workspace, source, {"state": ["state[0:3]"]})
    assert excluded() == ["0"]
    include_episodes(workspace, ["a:0"])
    assert excluded() == []


def test_an_unknown_or_broken_episode_changes_nothing(workspace, tmp_path):
    add_source(workspace, write_zarr(tmp_path / "a.zarr", [arm(0), arm(1, state=lambda rows: rows * np.nan)]), RATE)
    with pytest.raises(SourceError, match=r"no episode 'a:7'"):
        exclude_episodes(workspace, ["a:0", "a:7"], "why")
    with pytest.raises(SourceError, match=r"is broken: .*NaN"):
        include_episodes(workspace, ["a:1"])
    assert [row.name for row in catalog_rows(workspace) if not row.excluded] == ["0"]
    for _ in range(2):
        assert "1 episode set aside as broken" in foresightil(workspace.root, "run", "convert").stdout


def test_a_folder_of_sources_is_one_source_that_can_grow(workspace, tmp_path):
    write_zarr(tmp_path / "week/monday.zarr", [arm(0), arm(1)])
    (tmp_path / "week/elsewhere.zarr").symlink_to(write_zarr(tmp_path / "outside.zarr", [arm(2)]))
    add_source(workspace, tmp_path / "week", RATE)
    write_zarr(tmp_path / "week/late/tuesday.zarr", [arm(3)])
    assert {row.name: row.broken for row in catalog_rows(workspace)} == {
        "monday.zarr/0": False,
        "monday.zarr/1": False,
        "late/tuesday.zarr/0": False,
        "elsewhere.zarr": True,
    }


def test_one_task_typed_in_two_ways_is_one_task(workspace, tmp_path):
    for seed, task in enumerate(["caf\u00e9 cup", "cafe\u0301\xa0cup"]):
        add_source(workspace, write_zarr(tmp_path / f"{seed}.zarr", [arm(seed)]), RATE, task=task)
    assert len({row.task for row in catalog_rows(workspace)}) == 1


def test_text_from_a_source_cannot_steer_the_terminal(workspace, tmp_path):
    write_zarr(tmp_path / "week/\x1b[2J.zarr", [arm(0)])
    add_source(workspace, tmp_path / "week", RATE, task="[red]\x1b]0;pour")
    printed = foresightil(workspace.root, "episodes").stdout
    assert "\x1b" not in printed and r"[red]\x1b]0;pour" in printed


def test_an_arm_that_one_task_leaves_parked_is_no_reason_to_refuse(workspace, tmp_path):
    def two_arms(share):
        return both(lambda rows: np.hstack([rows, share * rows]))

    add_source(workspace, write_zarr(tmp_path / "a.zarr", [arm(n, **two_arms(1)) for n in range(3)]), RATE)
    assert add_source(workspace, write_zarr(tmp_path / "b.zarr", [arm(n, **two_arms(0.001)) for n in range(3)]), {})


def test_exclusions_outlive_dropping_a_source_to_choose_other_arrays(workspace, tmp_path):
    add_source(workspace, source := write_zarr(tmp_path / "a.zarr", [arm(n) for n in range(3)]), RATE)
    exclude_episodes(workspace, ["a:1"], "why")
    (workspace.sources / "a.yaml").unlink()
    add_source(workspace, source, RATE | {"state": ["state[0:3]"]})
    assert [row.name for row in catalog_rows(workspace) if row.excluded] == ["1"]


def test_the_same_motions_in_another_scene_do_not_replace_a_source_that_is_offline(workspace, tmp_path):
    add_source(workspace, first := write_zarr(tmp_path / "a.zarr", [arm(n) for n in range(3)]), RATE)
    first.rename(tmp_path / "unplugged")
    brighter = write_zarr(tmp_path / "b.zarr", [arm(n, img=lambda pictures: pictures | 128) for n in range(3)])
    assert add_source(workspace, brighter, {}).is_new
    assert len(catalog_rows(workspace)) == 6
