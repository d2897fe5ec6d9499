"""Specialists for a point that walks to one of three targets."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import foresightil, foresightil_json, new_workspace, reaching, run_in_process, write_zarr
from serving_client import client

from foresightil import Controller
from foresightil.errors import BundleError
from foresightil.models.fusion import specialist_name
from foresightil.pipeline.driver import run_pipeline
from foresightil.pipeline.intake import add_source
from foresightil.pipeline.publishing import publish
from foresightil.serving.server import ServerOptions, serving
from foresightil.spec import STATE

TARGETS = {"east": (1.5, 0), "north | up": (0, 1.5), "west": (-1.5, 0)}
STEPS = {"policy": 300, "world_model": 300, "value": 200}


@pytest.fixture(scope="module")
def fused(tmp_path_factory):
    root = tmp_path_factory.mktemp("fused")
    settings = ["policy.specialists=true", "policy.flow_steps=4", "threads=1", "dataset.held_out=0.2"]
    workspace = new_workspace(root, *settings, *(f"{model}.steps={steps}" for model, steps in STEPS.items()))
    for number, (task, target) in enumerate(TARGETS.items()):
        episodes = [reaching(100 * number + seed, target) for seed in range(20 + number)]
        add_source(workspace, write_zarr(root / f"{number}.zarr", episodes), {"fps": 10}, task=task)
    run_pipeline(workspace, "bundle")
    return workspace


def walk(controller, **aim):
    controller.reset(seed=0, **aim)
    position, decisions = np.float32([0.1, -0.5]), []
    for _ in range(8):
        decisions.append(controller.decide({STATE: position}))
        position = decisions[-1].actions[-1]
    return min(TARGETS, key=lambda task: np.linalg.norm(position - TARGETS[task])), decisions


@pytest.mark.parametrize("mode", ["policy", "plan", "gated"])
def test_a_task_or_a_goal_leads_to_its_target(fused, mode):
    controller = Controller.from_pretrained(fused.data / "bundle", mode)
    assert controller.goals == tuple(TARGETS)
    for task, target in TARGETS.items():
        assert walk(controller, task=task)[0] == walk(controller, goal={STATE: np.float32(target)})[0] == task


def test_behind_a_server_the_prompt_leads_to_its_target(fused):
    controller = Controller.from_pretrained(fused.data / "bundle", "plan")
    with serving(controller, ServerOptions(port=0)) as port, client(port) as robot:
        for task in TARGETS:
            position = np.float32([0.1, -0.5])
            for _ in range(8):
                position = robot.ask({STATE: position, "prompt": task})["actions"][-1]
            assert min(TARGETS, key=lambda each: np.linalg.norm(position - TARGETS[each])) == task


def test_every_specialist_offers_candidates_and_the_goal_alone_picks_among_them(fused):
    controller = Controller.from_pretrained(fused.data / "bundle", "plan", candidates=8)
    for number, task in enumerate(TARGETS):
        values = walk(controller, task=task)[1][0].values
        assert len(values) == 9 and values.argmax() % 3 == number


def test_a_specialist_acts_in_the_fusion_as_it_does_alone(fused):
    decider = Controller.from_pretrained(fused.data / "bundle", "policy").decider
    seen = [{STATE: np.float32([0.2, 0.1])}] * 3
    together = decider.decide(seen, [decider.start(1, task) for task in TARGETS])
    for specialist, decision in zip(decider.policy.specialists, together, strict=True):
        assert not specialist.config.goal_conditioned
        alone = replace(decider, policy=specialist, lookahead=None)
        assert np.allclose(alone.decide(seen[:1], [alone.start(1)])[0].chunk, decision.chunk, atol=1e-5)


def test_it_publishes_pulls_and_audits(fused, hub, tmp_path):
    publish(fused, "someone/fused")
    assert "a specialist policy for each task" in hub.files("models/someone/fused", "v1")["README.md"].decode()
    foresightil(tmp_path, "pull", "someone/fused", "pulled")
    assert walk(Controller.from_pretrained(tmp_path / "pulled", "plan"), task="west")[0] == "west"
    report = foresightil_json(tmp_path, "audit", "pulled")
    trained = [episode["task"] for episode in report["episodes"] if "policy" in episode["used_by"]]
    listed = {each["task"]: each["trained_on"] for each in report["specialists"].values()}
    assert listed == {task: trained.count(task) for task in TARGETS}
    assert "north | up" in foresightil(fused.root, "audit", "data/models/policy/task-2").stdout
    foresightil(fused.root, "audit", "--verify")

    (tmp_path / "pulled/policies/task-2/model.safetensors").unlink()
    with pytest.raises(BundleError, match="missing policies/task-2"):
        Controller.from_pretrained(tmp_path / "pulled")


def test_one_task_needs_no_specialists(tmp_path):
    workspace = new_workspace(tmp_path, "policy.specialists=true", "threads=1", "dataset.held_out=0.5")
    add_source(workspace, write_zarr(tmp_path / "a.zarr", [reaching(seed) for seed in range(14)]), {"fps": 10})
    run_in_process(workspace)
    assert [each.name for each in (workspace.data / "bundle/policies").iterdir()] == ["default"]


def test_names_sort_as_the_tasks_do():
    names = [specialist_name(number, 12) for number in range(12)]
    assert names == sorted(set(names))
