"""What only a GPU can show. Without one these are skipped."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import outputs, reached, reacher_workspace
from replaying import STATES, TARGETS, assert_alike, episode, specialists
from toy_large import observations, toy_workspace

from foresightil import Controller
from foresightil.models.outcome import Outcome, OutcomeConfig
from foresightil.pipeline.driver import run_pipeline
from foresightil.spec import IMAGE, STATE

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
MANY_PATCHES = "features.backbone.size=196"
"""More than attention takes in one block, where the order of its sums begins to matter."""


def made(root, recipe, device):
    if recipe == "large":
        workspace, seen = toy_workspace(root / "large", f"device={device}", MANY_PATCHES), observations(77)
    else:
        workspace = reacher_workspace(root / "robot", root / "backbone", f"device={device}")
        (episode,) = reached([77])
        seen = [{IMAGE: episode["img"][at], STATE: episode["state"][at]} for at in (0, 4, 8, 12)]
    run_pipeline(workspace, "bundle")
    return workspace, seen


@pytest.fixture(scope="module", params=[(r, d) for r in ("robot", "large") for d in ("cuda", "cpu")], ids="-".join)
def trained(request, tmp_path_factory):
    return *made(tmp_path_factory.mktemp("cuda"), *request.param), request.param


def load(trained, device, mode="gated", **options):
    bundle = trained[0].data / "bundle"
    return Controller.from_pretrained(bundle, mode, device=device, fraction=1.0, check_wiring=False, **options)


def test_a_bundle_from_either_device_decides_alike_on_both(trained):
    on_gpu, on_cpu = (episode(load(trained, device, "policy"), trained[1]) for device in ("cuda", "cpu"))
    assert np.allclose([each.chunk for each in on_gpu], [each.chunk for each in on_cpu], atol=5e-3)
    assert on_gpu[-1].score == pytest.approx(on_cpu[-1].score, rel=0.05)
    on_gpu, on_cpu = (episode(load(trained, device), trained[1])[-1].values for device in ("cuda", "cpu"))
    assert np.allclose(on_gpu, on_cpu, rtol=0.05, atol=0.05 * np.ptp(on_cpu))


def test_graphs_decide_as_the_plain_planner_does_from_any_thread(trained, monkeypatch):
    controller, plain, replays = load(trained, "cuda"), load(trained, "cuda", cuda_graphs=False), []
    with ThreadPoolExecutor(4) as threads:
        runs = list(threads.map(lambda seed: episode(controller.fork(), trained[1], seed), range(8)))
    for seed, run in enumerate(runs):
        assert_alike(run, episode(plain, trained[1], seed))
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(graph))
    controller.decide(trained[1][0])
    assert len(set(replays)) == 5  # seeing, proposing, scoring, the whole search, and the limits


def test_graphs_rank_by_outcomes_too(trained):
    controllers = [load(trained, "cuda", cuda_graphs=captured) for captured in (True, False)]
    layout = controllers[0].bundle.encoder.layout
    outcome = Outcome(OutcomeConfig(layout=layout, width=32, depth=1, goal_conditioned=True, aims=False)).cuda()
    for each in controllers:
        each.decider = replace(each.decider, lookahead=replace(each.decider.lookahead, outcome=outcome))
    assert_alike(*(episode(each, trained[1]) for each in controllers))


@pytest.mark.parametrize(("kind", "signal"), [("diffusion", "error"), ("vqbet", "benefit")])
def test_graphs_hold_specialists_of_the_other_kinds(kind, signal, tmp_path):
    workspace = specialists(tmp_path, kind, signal)
    controllers = [load([workspace], "cuda", cuda_graphs=captured) for captured in (True, False)]
    for task in TARGETS:
        assert_alike(*(episode(each, STATES, task=task) for each in controllers))


def test_a_deadline_holds_for_a_captured_search(trained):
    for deadline in (0.0, 5.0):
        controller = load(trained, "cuda", "plan", deadline=deadline)
        controller.warm_up()
        assert [each.late for each in episode(controller, trained[1])] == [deadline == 0] * 4


def test_the_users_own_random_numbers_and_graphs_still_work(trained):
    episode(load(trained, "cuda"), trained[1])
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        drawn = torch.rand(4, device="cuda")
    graph.replay()
    assert drawn.any()


def test_one_seed_gives_the_same_bundle_again(trained, tmp_path):
    if trained[2][1] == "cpu":
        pytest.skip("other tests show that for the CPU")
    assert outputs(made(tmp_path, *trained[2])[0]) == outputs(trained[0])
