"""`publish --if-no-worse`: its rule on figures that are made up, and the comparison on real bundles."""

import json
import shutil

import numpy as np
import pytest
from helpers import catalog_rows, foresightil, reached, reaching, write_zarr
from learner import astray, trained_learner

from foresightil import Controller
from foresightil.errors import BundleError, HubError, SettingsError
from foresightil.evaluation.closed_loop import run_episodes, seeds
from foresightil.evaluation.comparison import figure
from foresightil.evaluation.replay import DRAWS, replayed_actions
from foresightil.evaluation.verdict import Finding, Tolerance, best_after, objection
from foresightil.files import file_names
from foresightil.params_file import assign
from foresightil.pipeline.curation import exclude_episodes
from foresightil.pipeline.driver import run_pipeline
from foresightil.pipeline.intake import add_source
from foresightil.pipeline.publishing import RefusedError, publish
from foresightil.pipeline.recording import record_source
from foresightil.seeds import derive_seed
from foresightil.sim.interface import Start
from foresightil.spec import IMAGE, STATE
from foresightil.store.episodes import EpisodeStore
from foresightil.workspace import Workspace

REPO = "someone/reacher"
MODELS = f"models/{REPO}"
ANY = Tolerance(error=100.0, score=1.0)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return trained_learner(tmp_path_factory.mktemp("learner"))


@pytest.fixture
def learner(trained, tmp_path):
    return Workspace(shutil.copytree(trained.root, tmp_path / "learner"))


def errors(rng, count, factor=1.0, noise=0.15, version="v1", task=None):
    """Episodes differ far more than two trainings do on one of them."""
    hardness = rng.uniform(0.5, 2, count)
    ours, theirs = hardness * rng.lognormal(0, noise / 2**0.5, (2, count))
    return Finding.of("error", version, "episodes", factor * ours, theirs, Tolerance(), task)


@pytest.mark.parametrize("count", [3, 7, 30, 200])
def test_an_equal_bundle_gets_through_and_a_clearly_worse_one_does_not(count):
    rng = np.random.default_rng(0)
    equal, worse = (np.mean([not objection([errors(rng, count, by)]) for _ in range(500)]) for by in (1, 1.35))
    assert equal > {3: 0.3, 7: 0.7, 30: 0.9, 200: 0.99}[count]
    assert worse < (0.01 if count == 3 else 0.002)


def test_a_good_mean_of_figures_that_scatter_is_not_enough():
    scattered = Finding.of("score", "v1", "starts", [1, 0] * 10, [0, 1] * 10, Tolerance())
    assert scattered.loss == 0
    assert "vary too much" in objection([scattered])
    assert "worse than v1" in objection([Finding.of("score", "v1", "starts", [0.9] * 20, [0.93] * 20, Tolerance())])
    assert objection([Finding.of("score", "v1", "starts", [0.93] * 20, [0.9] * 20, Tolerance())]) is None
    assert "worse" in objection([Finding.of("error", "v1", "episodes", [np.nan] * 3, [1] * 3, Tolerance())])


def test_one_task_cannot_hide_among_the_others():
    rng = np.random.default_rng(0)
    assert objection([errors(rng, 200), errors(rng, 5, 1.07, task="pour")]) is None
    assert "of the task 'pour'" in objection([errors(rng, 200), errors(rng, 5, 2, task="pour")])


def test_small_losses_do_not_add_up():
    published, best = [1.0], {}
    for error in 1.02 ** np.arange(1, 10):
        versions = {f"v{len(published)}", *best.values()}
        findings = [
            Finding.of("error", each, "episodes", [error] * 5, [published[int(each[1:]) - 1]] * 5, Tolerance())
            for each in versions
        ]
        if not objection(findings):
            published, best = [*published, error], best_after(findings)
    assert published == pytest.approx([1, 1.02, 1.0404])


def test_a_tolerance_must_be_a_number_from_zero_up():
    for wrong in (-0.1, float("nan")):
        with pytest.raises(SettingsError, match="error"):
            Tolerance.given(wrong, None)


def test_replaying_gives_the_actions_of_the_controller(reacher):
    controller = Controller.from_pretrained(reacher.data / "bundle", "plan", check_wiring=False)
    store, episode = EpisodeStore(reacher.store, controller.spec, None), catalog_rows(reacher)[0]
    actions = replayed_actions(controller.decider, store, episode)
    assert actions.shape == (DRAWS, episode.frames, 2)
    assert np.array_equal(actions, replayed_actions(controller.decider, store, episode))
    assert not np.allclose(actions[0], actions[1])

    controller.reset(seed=derive_seed("replay", episode.id, 0))
    seen = {IMAGE: store.pictures(episode, IMAGE, [0])[0], STATE: store.steps(episode)[0][0]}
    np.testing.assert_allclose(controller.decide(seen).actions, actions[0, : controller.steps], atol=1e-4)


def test_bad_demonstrations_are_refused_though_they_are_what_it_does_best(hub, learner):
    assert publish(learner, REPO, tolerance=Tolerance()).verdict.findings == []
    add_source(learner, write_zarr(learner.root / "astray.zarr", astray(range(100, 160))), {})
    run_pipeline(learner, "bundle")
    with pytest.raises(RefusedError, match=r"worse than v1.*that it held out") as refusal:
        publish(learner, REPO, tolerance=Tolerance())
    own, all_unseen = refusal.value.verdict.findings
    assert own.loss > own.limit and all_unseen.loss < 0
    held_out = [row.source for row in catalog_rows(learner) if row.split == "held_out"]
    assert (own.pairs, all_unseen.pairs) == (held_out.count("demos"), len(held_out))
    assert list(hub.tags(MODELS)) == ["v1"]

    # A wider tolerance lets it through, and later bundles are still held to the better version.
    assert publish(learner, REPO, tolerance=ANY).publication.best == {"error": "v1"}
    run_pipeline(learner, "bundle", ["gate.fraction=0.31"])
    with pytest.raises(RefusedError, match="worse than v1") as refusal:
        publish(learner, REPO, tolerance=Tolerance())
    assert objection([each for each in refusal.value.verdict.findings if each.version == "v2"]) is None
    assert publish(learner, REPO).publication.best == {}


def test_without_evidence_nothing_is_published(hub, reacher_copy):
    publish(reacher_copy, REPO)
    first = dict(hub.files(MODELS))
    # The new one holds out episodes, but the published one trained on all of those that are left.
    unseen = [row.id for row in catalog_rows(reacher_copy) if (row.role, row.split) == ("expert", "held_out")]
    again = [episode | {"img": episode["img"] // 2} for episode in reached(range(14))]
    add_source(reacher_copy, write_zarr(reacher_copy.root / "again.zarr", again), {})
    run_pipeline(reacher_copy, "convert")
    traces = {row.trace for row in catalog_rows(reacher_copy) if row.id in unseen}
    exclude_episodes(reacher_copy, [row.id for row in catalog_rows(reacher_copy) if row.trace in traces], "a test")
    run_pipeline(reacher_copy, "bundle")
    assert sum(
        (row.source, row.split) == ("again", "held_out") and not row.excluded for row in catalog_rows(reacher_copy)
    )
    with pytest.raises(RefusedError, match="neither trained on, and there are 0"):
        publish(reacher_copy, REPO, tolerance=ANY)

    hub.refusals["/refs"] = (503, "")
    with pytest.raises(HubError, match="server error"):
        publish(reacher_copy, REPO, tolerance=ANY)
    assert hub.files(MODELS) == first


def test_another_robot_is_not_published(hub, reacher_copy, learner):
    publish(reacher_copy, REPO)
    with pytest.raises(RefusedError, match=r"another robot than v1.*no camera.*32 x 32"):
        publish(learner, REPO, tolerance=ANY)


def test_only_new_episodes_may_come_between_a_run_and_its_publication(hub, learner):
    add_source(learner, write_zarr(learner.root / "late.zarr", [reaching(99)]), {})
    with pytest.raises(BundleError, match="is stale"):
        publish(learner, REPO)
    assert publish(learner, REPO, may_have_grown=True).is_new
    assign(learner.params, ["seed=1"])
    with pytest.raises(BundleError, match="is stale"):
        publish(Workspace(learner.root), REPO, may_have_grown=True)
    assign(learner.params, ["seed=0"])
    exclude_episodes(learner, ["demos:0"], "someone is in the picture")
    with pytest.raises(BundleError, match="is stale"):
        publish(learner, REPO, may_have_grown=True)


def test_the_command_compares_scores_on_the_same_starts(pusht, pusht_copy, request):
    workspace = Workspace(pusht_copy)
    record_source(workspace, 14, "expert")
    run_pipeline(workspace, "bundle", ["dataset.held_out=0.5"])
    hub = request.getfixturevalue("hub")  # only now, since it hides the cached backbone
    bundle = pusht / "data/bundle"
    hub.commit(MODELS, {name: (bundle / name).read_bytes() for name in file_names(bundle)})  # uploaded by other means
    hub.private.add(MODELS)
    assert (
        "goes with --if-no-worse" in foresightil(pusht_copy, "publish", REPO, "--score-tolerance=1", fails=True).stderr
    )
    options = ["--if-no-worse", "--error-tolerance=100", "--score-tolerance=1", "--json"]
    result = json.loads(foresightil(pusht_copy, "publish", REPO, *options).stdout)
    assert result["version"] == "v1" and result["verdict"]["no_worse"]
    score = result["verdict"]["findings"][-1]
    assert (score["measure"], score["version"], score["pairs"]) == ("score", "main", 20)
    theirs = Controller.from_pretrained(bundle).decider
    rollouts = [run_episodes(theirs, "pusht", [Start(seed)])[0] for seed in seeds("evaluate", 0, 20)]
    assert score["theirs"] == pytest.approx(figure(rollouts, "score").mean(), abs=1e-3)
    assert score["loss"] == pytest.approx(score["theirs"] - score["ours"])
