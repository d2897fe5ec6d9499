"""Studies: what they reuse, what they leave alone, and what they measure."""

import json
import shutil
from contextlib import chdir

import numpy as np
import pytest
import torch
from helpers import REPOSITORY, foresightil, foresightil_json, outputs
from PIL import Image

from foresightil.bundle.checkpoint import hash_made
from foresightil.errors import SettingsError
from foresightil.params_file import recipe_settings
from foresightil.pipeline.driver import run_pipeline, stale_stages
from foresightil.pipeline.stage import Stage
from foresightil.sim import simulator_class
from foresightil.spec import IMAGE
from foresightil.studies.definition import Study, built_in, read_study
from foresightil.studies.running import run_study
from foresightil.studies.summary import summarise, table
from foresightil.training.value import straightness
from foresightil.workspace import Workspace

PROGRESS = "value.held_out_rank_correlation"


def of_values(**changes):
    variants = {"as it is": {}, "narrow": {"settings": {"value": {"width": 16}}}}
    values = {"title": "", "seeds": 1, "episodes": 0, "metrics": [PROGRESS], "figure": PROGRESS, "variants": variants}
    return Study.model_validate(values | changes)


def test_a_variant_is_what_a_run_would_make_and_the_workspace_stays_as_it_was(reacher_copy):
    before, history = outputs(reacher_copy), sorted(reacher_copy.history.glob("*/*"))
    shutil.rmtree(reacher_copy.data / "scan")  # as in a fresh clone
    stale, (results, ran) = stale_stages(reacher_copy), run_study(reacher_copy, of_values())
    assert ran == ["value"] and results["as it is"] != results["narrow"]
    assert (outputs(reacher_copy), stale_stages(reacher_copy)) == (before, stale)
    assert sorted(reacher_copy.history.glob("*/*")) == history

    run_pipeline(reacher_copy, "value", ["value.width=16"])
    (made,) = reacher_copy.data.glob("studies/made/value-*/models/value")
    assert hash_made(made) == hash_made(reacher_copy.data / "models/value")


def test_a_stopped_study_goes_on_and_its_variants_share_what_they_do_not_change(reacher_copy, monkeypatch):
    perform = Stage.perform

    def stopped(stage):
        if stage.name == "value" and stage.settings.seed == 1:
            raise KeyboardInterrupt
        return perform(stage)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Stage, "perform", stopped)
        run_study(reacher_copy, of_values(seeds=2))
    assert len(list(reacher_copy.data.glob("studies/made/encoder-*"))) == 1
    results, ran = run_study(reacher_copy, of_values(seeds=2))
    assert ran == ["value", "value"]
    assert run_study(reacher_copy, of_values(seeds=2)) == (results, [])


def test_the_command_compares_controllers_on_shared_starts(pusht_copy):
    (pusht_copy / "mine.yaml").write_text(
        "title: A $title$ <b>\nseeds: 1\nepisodes: 2\nvariants:\n"
        "  alone: {mode: policy}\n  1: {settings: {planner: {candidates: 1, success: 0.0, follow: false}}}\n"
        "  gated: {mode: gated}\n"
        "  by time: {parts: [temporal-regression], authors: 0.5}\n"
        "  recoloured: {mode: policy, tested_in: pusht-block-recoloured}\n"
    )
    first = foresightil_json(pusht_copy, "study", "mine.yaml")
    figures = {name: row["figures"] for name, row in first["variants"].items()}
    assert first["ran"] == []
    assert [figures[name]["planned"]["mean"] for name in ("alone", "1")] == [0, 1]
    assert figures["1"]["score"]["mean"] == pytest.approx(figures["alone"]["score"]["mean"], abs=0.05)

    played = {file: file.stat().st_mtime_ns for file in pusht_copy.glob("data/studies/played/*")}
    printed = foresightil(pusht_copy, "study", "mine.yaml", "--seeds", "1", "--episodes", "2").stdout
    assert len(played) == 5 and played == {file: file.stat().st_mtime_ns for file in played}
    assert "From 1 seed of 2 episodes" in printed and f"{figures['by time']['score']['mean']:.3f}" in printed
    assert json.loads((pusht_copy / "data/reports/studies/mine.json").read_text())["variants"] == first["variants"]
    assert np.ptp(np.array(Image.open(pusht_copy / "data/reports/studies/mine.png"))) > 200


def test_the_table_gives_the_spread_over_seeds_and_the_paired_lead():
    study = Study(title="", seeds=2, variants={"a": {}, "b": {"authors": 0.81}})
    results = {"a": [{"score": [0.0, 1.0]}, {"score": [0.6, 0.8]}], "b": [{"score": [0.1, 1.1]}, {"score": [0.7, 0.9]}]}
    assert table(study, summarise(study, results))[1:] == [
        ["a", "0.600 ± 0.141", "", ""],
        ["b", "0.700 ± 0.141", "+0.100 (+0.100 to +0.100)", "0.81"],
    ]


@pytest.mark.parametrize("name", built_in())
def test_each_of_our_studies_fits_the_recipes(name):
    study = read_study(name)
    for recipe in (file.stem for file in (REPOSITORY / "pipelines").glob("*.yaml")):
        chosen = [study.settings_of(variant, recipe_settings(recipe), 2) for variant in study.variants]
        assert {settings.seed for settings in chosen} == {2}
    assert study.seeds >= 3 and (study.episodes >= 50 or study.metrics)


@pytest.mark.parametrize(
    ("variants", "message"),
    [
        ("a: {settings: {planner: {candidate: 4}}}", "Did you mean planner.candidates"),
        ("a: {settings: {seed: 4}}", "cannot change seed"),
        ("a: {settings: {goals: {b: 4}}}", "goals"),
        ("a: {parts: [hql]}", "no part 'hql'"),
        ("a: {parts: [no-value], mode: gated}", "needs `mode: plan`"),
        ("a: {parts: [hiql]}", "needs `mode: policy`"),
        ("a:", "no simulator"),
        ("a: {tested_in: pusht-block}", "is unknown"),
        ("a: {tested_in: pusht}", "not the robot that was recorded"),
    ],
)
def test_a_mistake_is_named_before_any_training(reacher, tmp_path, variants, message):
    (tmp_path / "bad.yaml").write_text(f"title: t\nvariants:\n  {variants}\n")
    with chdir(tmp_path), pytest.raises(SettingsError, match=message):
        run_study(Workspace(shutil.copytree(reacher.root, tmp_path / "copy")), read_study("bad.yaml"))
    assert not (tmp_path / "copy/data/studies").exists()


@pytest.mark.parametrize(
    ("variant", "message"),
    [
        ({"tested_in": "pusht-goal-recoloured"}, "other colours"),
        ({"tested_in": "pusht", "parts": ["gpc-reward"]}, "own"),
    ],
)
def test_a_simulator_of_the_same_robot_but_another_task_is_refused(tmp_path, variant, message):
    workspace = Workspace.create(tmp_path, recipe_settings("pusht-multi"))
    with pytest.raises(SettingsError, match=message):
        run_study(workspace, Study(title="", variants={"a": variant}))


def test_recolouring_changes_only_the_goal_or_only_the_block():
    usual, goal, block = (
        simulator_class(f"pusht{name}")(5).observe()[IMAGE] for name in ("", "-goal-recoloured", "-block-recoloured")
    )
    green, grey = ((usual == colour).all(2) for colour in ((144, 238, 144), (143, 163, 184)))
    for picture, changed, kept in ((goal, green, grey), (block, grey, green)):
        differs = (picture != usual).any(2)
        assert changed.any() and differs[changed].all() and not differs[kept].any()


def test_a_line_is_straight_and_a_square_is_not():
    assert straightness(torch.arange(5.0)[:, None] * torch.ones(3)) == pytest.approx((0, 1), abs=1e-5)
    assert straightness(torch.tensor([[0.0, 0], [1, 0], [1, 1], [0, 1]])) == pytest.approx((1, 0.5))
