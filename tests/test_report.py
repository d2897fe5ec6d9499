"""The report, as Chromium shows it."""

import re
import shutil

import numpy as np
import pytest
import torch
from browsing import opened
from helpers import (
    SMALL,
    catalog_rows,
    foresightil,
    foresightil_json,
    new_workspace,
    reached,
    reaching,
    report_page,
    run_in_process,
    write_zarr,
)
from playwright.sync_api import expect
from toy_large import toy_workspace

from foresightil import Controller
from foresightil.evaluation.runs import RUNS, Runs
from foresightil.evaluation.trials import Trials
from foresightil.files import read_json
from foresightil.pipeline import fingerprint
from foresightil.pipeline.curation import exclude_episodes
from foresightil.pipeline.driver import run_pipeline, stale_stages
from foresightil.pipeline.intake import add_source
from foresightil.pipeline.stage import run_stage
from foresightil.report.decision import searched
from foresightil.report.subject import Subject
from foresightil.sources.recorded.layout import STEPS
from foresightil.spec import IMAGE, STATE
from foresightil.store.catalog import read_catalog, write_catalog
from foresightil.store.latents import LatentFile
from foresightil.training.view_table import Room
from foresightil.workspace import Workspace

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
TASKS = {'<img src=x onerror="alert(1)"> {{ 7 * 7 }}': (1.5, 0), "</script><script>alert(2)</script> $抓取$": (0, 1.5)}
REASON = "<b>dropped</b> & \x1b[31m"


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    """No camera, and a specialist for each of two tasks with awkward names. One episode goes the wrong way."""
    root = tmp_path_factory.mktemp("named")
    steps = (f"{model}.steps=150" for model in ("policy", "value"))
    workspace = new_workspace(root, "policy.specialists=true", "threads=1", "dataset.held_out=0.4", *steps)
    for number, (task, target) in enumerate(TASKS.items()):
        episodes = [reaching(100 * number + seed, target) for seed in range(12)]
        episodes += [reaching(50, (-1.5, -1.5))] * number
        add_source(workspace, write_zarr(root / f"{number}.zarr", episodes), {"fps": 10}, task=task)
    exclude_episodes(workspace, ["0:0"], REASON)
    run_in_process(workspace, "report")
    return workspace


def cursor(film):
    """How far along the timeline it is."""
    mark, track = (film.locator(name).bounding_box() for name in (".cursor", ".track"))
    return (mark["x"] + mark["width"] / 2 - track["x"]) / track["width"]


def test_it_opens_offline_with_the_evaluations_figures_and_a_cursor_that_follows_the_video(pusht):
    modes = read_json(pusht / "data/reports/evaluation/metrics.json")
    with opened(Workspace(pusht).report) as page:
        expect(page.locator("h1")).to_have_text("Planning is not shown to help in the simulator")
        expect(page.locator("#answer")).to_contain_text("too few to tell")
        expect(page.locator("#advice")).to_be_in_viewport()
        for mode, title in {"policy": "policy alone", "gated": "gated at p = 0.3", "plan": "always plan"}.items():
            cells = page.locator("#evidence tr", has_text=title).locator("td").all_inner_texts()
            assert (cells[1], cells[5]) == (f"{modes[mode]['score']:.3f}", f"{modes[mode]['planned']:.0%}")

        film = page.locator(".film").first
        video, track = film.locator("video"), film.locator(".track")
        assert cursor(film) == pytest.approx(0, abs=0.01)
        film.get_by_role("button", name="Play").click()
        expect(film.locator(".cursor")).not_to_have_css("left", "0px")
        film.get_by_role("button", name="Pause").click()
        track.click(position={"x": 0.75 * track.bounding_box()["width"], "y": 5})
        expect(video).to_have_js_property("seeking", False)
        assert video.evaluate("video => video.currentTime / video.duration") == pytest.approx(0.75, abs=0.01)
        assert cursor(film) == pytest.approx(0.75, abs=0.01)

        ranks = [float(rank) for rank in page.locator("#decision dd b").all_inner_texts()]
        assert len(ranks) == 8 and ranks == sorted(ranks, reverse=True)
        expect(page.locator("#decision .winner dd b")).to_have_text(f"{ranks[0]:z.2f}")
        expect(page.locator("#decision .proposal")).to_have_count(1)
        expect(page.locator("#decision .picture")).to_have_count(8)


def test_further_fractions_are_measured_on_the_same_starts(pusht, pusht_copy):
    workspace = Workspace(pusht_copy)
    assert run_pipeline(workspace, assignments=["evaluation.fractions=[0.3, 0.9]"]).ran == ["evaluate", "report"]
    before, now = (Runs.parse((at / "data/reports/evaluation" / RUNS).read_bytes(), "") for at in (pusht, pusht_copy))
    *usual, further = now.runs
    assert usual == before.runs and further.fraction == 0.9 and further.planned > usual[-1].planned
    page = workspace.report.read_text(encoding="utf-8")
    assert "gated at p = 0.9" in page and "The gain at each p" in page


def test_without_a_simulator_it_claims_nothing_until_there_are_trials(reacher_copy):
    workspace = reacher_copy
    assert "Report: data/reports/report.html" in foresightil(workspace.root, "run").stdout
    with opened(workspace.report) as page:
        expect(page.locator("h1")).to_have_text("Whether planning helps is unmeasured")
        expect(page.locator("#gain strong")).to_have_text("unknown")
        held_out = {row.place for row in catalog_rows(workspace) if row.split == "held_out"}
        titles = page.locator("#episodes h3").all_inner_texts()
        assert len(titles) == 2 and {title.split()[-1] for title in titles} <= held_out

    recordings = workspace.data / "raw" / "trials"
    controller = Controller.from_pretrained(workspace.data / "bundle", check_wiring=False, record=recordings)
    trials, (path,) = Trials(controller, workspace.trials, trials=20), reached([5], frames=80)
    for _ in range(3 * 8 + 2):
        trials.begin()
        controller.reset()
        for row in (60, 68, 76):
            controller.decide({IMAGE: path["img"][row], STATE: path["state"][row]})
        trials.score("failure" if controller.mode == "policy" else "success")
    controller.finish()
    lost, damaged, *_ = (recordings / entry.recording for entry in trials.series.entries)
    shutil.rmtree(lost)
    (damaged / STEPS).write_text('{"state": [0]}\n')
    assert stale_stages(workspace) == {"report": ["the trials changed"]}
    assert foresightil_json(workspace.root, "report") == {"report": str(workspace.report), "ran": ["report"]}
    with opened(workspace.report) as page:
        expect(page.locator("h1")).to_have_text("Planning helps on the robot")
        expect(page.locator("#answer")).to_contain_text("8 blind trials of each mode (of 20 intended)")
        expect(page.locator("#gain strong")).to_have_text("success 0% → 100%")
        expect(page.locator("#advice strong")).to_have_text("p = 0.3, gated")
        expect(page.locator("#evidence tr", has_text="always plan").locator("td").nth(3)).to_have_text("100%")
        damaged_round, whole_round = (film.locator("span").all_inner_texts() for film in page.locator(".film").all())
        assert len(damaged_round) == 1
        assert whole_round == ["policy alone: failure", "gated: success", "always plan: success"]
        expect(page.locator("video").last).to_have_js_property("videoWidth", 680)


def test_text_from_users_files_stays_text(named):
    with opened(named.report) as page:
        for task in TASKS:
            expect(page.locator("#data td").get_by_text(task, exact=True)).to_be_visible()
        expect(page.locator("#data li")).to_contain_text(r"<b>dropped</b> & \x1b[31m")
        expect(page.locator("script")).to_have_count(1)
        expect(page.locator("video, .picture")).to_have_count(0)
        expect(page.get_by_alt_text("The observed and the predicted state")).to_have_count(2)


def test_the_episode_that_went_the_wrong_way_comes_first(named):
    (astray,) = (row.id for row in catalog_rows(named) if row.place == "1:12")
    assert re.search(r'class="outlier">.*?<code>(\w+)', named.report.read_text(encoding="utf-8"), re.S)[1] == astray


@torch.inference_mode()
def test_the_opened_decision_is_the_controllers_own(named):
    controller = Controller.from_pretrained(named.data / "bundle", "plan")
    catalog, latents = read_catalog(named.data / "catalog.parquet"), LatentFile(named.data / "latents")
    subject = Subject(controller.bundle, None, catalog, latents, None, False, Room())
    for episode in subject.examples[:2]:
        session = subject.session(episode)
        for frame in (0, 8, 16):
            controller.mode = "plan" if frame == 16 else "policy"
            choice = controller.decider.choose(episode.data.latent(episode.at([frame])), [session])
        found = searched(subject, episode, 16)
        assert np.array_equal(found.ranks[0], choice.ranks[0])
        assert found.chunks[0][found.ranks.argmax()].equal(choice.chunks[0])
    assert {episode.row.task for episode in subject.examples[:2]} == set(TASKS)


def test_the_page_hardly_grows_with_what_was_set_aside(named, tmp_path):
    workspace = Workspace(shutil.copytree(named.root, tmp_path / "copy"))
    catalog = read_catalog(path := workspace.data / "catalog.parquet")
    for number in range(5000):
        long = f"{number} " + "very long " * 100
        catalog.rows.append(
            catalog.rows[0].model_copy(update=dict.fromkeys(("id", "source", "task", "excluded"), long))
        )
    write_catalog(path, catalog)
    run_stage(workspace, "report")
    assert workspace.report.stat().st_size < named.report.stat().st_size + 50_000
    assert "4,982 more sources" in workspace.report.read_text(encoding="utf-8")


def test_five_episodes_with_their_own_goals_and_none_held_out(reacher, tmp_path):
    weights = f"features.backbone.weights={reacher.settings.features.backbone.weights}"
    settings = "dataset.held_out=0", "goals=per_episode", "gate.fraction=1", "planner.candidates=40"
    workspace = new_workspace(tmp_path, *SMALL, weights, *settings)
    add_source(workspace, write_zarr(tmp_path / "a.zarr", reached(range(5), frames=10)), {"fps": 10})
    run_in_process(workspace, "report")
    page = workspace.report.read_text(encoding="utf-8")
    assert "No usable demonstration is held out" in page and "held-out episode " not in page
    assert "<th>goal</th>" in page and "of the candidates, best first" in page


def test_patches_from_two_cameras_are_drawn_after_the_store_was_lost(tmp_path):
    run_in_process(workspace := toy_workspace(tmp_path / "large"))
    shutil.rmtree(workspace.store / "episodes")
    assert report_page(workspace).count('alt="predicted"') >= 4
    assert read_json(workspace.data / "models/decoder/config.json")["cameras"] == 2


def test_its_templates_count_as_its_code():
    assert "Which p to use" in fingerprint._source("foresightil.report.pages")
