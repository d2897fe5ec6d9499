"""Robots that are not Push-T reach a bundle that decides."""

import numpy as np
import pytest
from helpers import new_workspace, reaching, report_page, run_in_process, write_zarr

from foresightil import Controller
from foresightil.audit.report import report
from foresightil.audit.subject import find_subject
from foresightil.errors import SettingsError, TrainingError
from foresightil.pipeline.intake import add_source
from foresightil.store.catalog import read_catalog

SMALL = "features.backbone.size=32"


def blank(controller):
    return {key: np.zeros(shape, np.uint8) for key, shape in controller.spec.shapes.items()}


def test_two_cameras_a_still_joint_play_data_and_three_context_frames(tmp_path):
    def episode(seed):
        made = reaching(seed, cameras={"front": (30, 40), "left wrist": (48, 48)})
        return made | {
            "state": np.hstack([made["state"], np.full((40, 1), 7.0)]),
            "action": made["action"][:, [0, 1, 0, 1, 0]],
        }

    timing = "timing.context=3", "timing.execute=0.2", "timing.stride=0.4"
    workspace = new_workspace(tmp_path / "robot", SMALL, *timing)
    add_source(workspace, write_zarr(tmp_path / "good.zarr", [episode(n) for n in range(10)]), {"fps": 15})
    add_source(workspace, write_zarr(tmp_path / "bad.zarr", [episode(n) for n in range(10, 14)]), {}, role="play")
    run_in_process(workspace)

    controller = Controller.from_pretrained(workspace.data / "bundle", mode="gated")
    assert controller.spec.shapes == {
        "observation.images.front": (30, 40, 3),
        "observation.images.left_wrist": (48, 48, 3),
        "observation.state": (3,),
    }
    decisions = [controller.decide(blank(controller) | {"observation.state": [0, 0, 7]}) for _ in range(6)]
    assert [decision.gate is None for decision in decisions] == [True] * 4 + [False] * 2
    assert all(decision.actions.shape == (3, 5) and np.isfinite(decision.actions).all() for decision in decisions)

    rows = [row for row in read_catalog(workspace.data / "catalog.parquet").rows if row.split == "train"]
    used_by = {each["id"]: each["used_by"] for each in report(find_subject(str(workspace.data / "bundle")))["episodes"]}
    for row in rows:
        imitated_by = {"encoder", "policy", "value"} if row.role == "expert" else set()
        assert set(used_by[row.id]) == {"world_model", "uncertainty", "benefit", *imitated_by}
    assert report_page(workspace).count("<video") == 2


def test_a_camera_and_no_state(tmp_path):
    workspace = new_workspace(tmp_path / "robot", SMALL, "timing.context=1", "world_model.members=1")
    source = write_zarr(tmp_path / "a.zarr", [reaching(n, cameras={"img": (32, 32)}) for n in range(10)])
    add_source(workspace, source, {"fps": 10, "state": []})
    run_in_process(workspace)
    controller = Controller.from_pretrained(workspace.data / "bundle", mode="plan")
    assert list(controller.spec.shapes) == ["observation.image"]
    assert np.isfinite(controller.decide(blank(controller)).values).all()
    assert 'alt="predicted"' in report_page(workspace)


def test_without_a_camera_it_learns_two_tasks_and_does_the_one_asked(tmp_path):
    targets = {"north": (0, 0.9), "south": (0, -0.9)}
    steps = "policy.steps=600", "policy.distill_steps=300", "world_model.steps=200", "value.steps=200"
    workspace = new_workspace(tmp_path / "robot", "policy.width=64", "dataset.held_out=0.2", *steps)
    for task, target in targets.items():
        source = write_zarr(tmp_path / f"{task}.zarr", [reaching(n, target) for n in range(30)])
        add_source(workspace, source, {"fps": 10}, task=task)
    run_in_process(workspace)

    controller = Controller.from_pretrained(workspace.data / "bundle")
    assert controller.mode == "gated"
    for task, target in targets.items():
        controller.reset(seed=0, task=task)
        position = np.array([0.6, 0.1])
        for _ in range(48):
            position = controller.select_action({"observation.state": position})
        assert np.linalg.norm(position - target) < 0.25
    with pytest.raises(SettingsError, match="north"):
        controller.reset()


def test_on_recordings_that_cannot_be_predicted_the_bundle_falls_back_to_the_policy(tmp_path):
    rng = np.random.default_rng(0)
    walks = [{"state": rng.normal(size=(60, 3)).cumsum(0), "action": rng.normal(size=(60, 2))} for _ in range(10)]
    workspace = new_workspace(tmp_path / "robot")
    add_source(workspace, write_zarr(tmp_path / "a.zarr", walks), {"fps": 10})
    run_in_process(workspace)
    controller = Controller.from_pretrained(workspace.data / "bundle")
    assert controller.mode == "policy"
    assert "world model failed" in controller.bundle.calibration.reason
    page = report_page(workspace)
    assert "that the planner relies on failed" in page and "p = 0, policy alone" in page


def test_episodes_shorter_than_a_stride_are_a_clear_error(tmp_path):
    workspace = new_workspace(tmp_path / "robot")
    add_source(workspace, write_zarr(tmp_path / "a.zarr", [reaching(n, frames=6) for n in range(10)]), {"fps": 10})
    with pytest.raises(TrainingError, match=r"too short.*timing\.stride"):
        run_in_process(workspace)
