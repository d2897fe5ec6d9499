"""The deployment, served by the real command against real Prefect servers and the Hub's double."""

import hashlib
import json
import os
import re
import shutil
import signal
import time

import httpx
import psutil
import pytest
from helpers import REPOSITORY, foresightil, foresightil_json, reaching, shell, write_zarr
from learner import astray, trained_learner
from prefect_parts import PRIVATE, eventually, prefect_server, started

from foresightil.bundle.markdown import literal
from foresightil.flows.refresh import Refresh
from foresightil.params_file import assign, read_yaml
from foresightil.pipeline import growth
from foresightil.pipeline.curation import exclude_episodes
from foresightil.pipeline.driver import run_pipeline
from foresightil.pipeline.dvc_repo import freeing_replaced_latents
from foresightil.pipeline.intake import add_source
from foresightil.store.catalog import read_catalog
from foresightil.workspace import Workspace

REPO = "someone/reacher"
MODELS = f"models/{REPO}"
DEPLOYMENT = "foresightil-nightly/nightly-someone-reacher"
LABEL = "[a](b) <img> | *c*"
NO_TOLERANCES = (None, None)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return trained_learner(tmp_path_factory.mktemp("learner"))


@pytest.fixture
def learner(trained, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("PREFECT_")]:
        monkeypatch.delenv(name)
    for name, value in (PRIVATE | {"PREFECT_HOME": str(tmp_path / "prefect-home")}).items():
        monkeypatch.setenv(name, value)
    return Workspace(shutil.copytree(trained.root, tmp_path / "My Lab"))


def client_of(url, login=None):
    from prefect.client.orchestration import SyncPrefectClient  # only once PREFECT_HOME is set

    return SyncPrefectClient(url, auth_string=login)


def serving(workspace, *options, environment=()):
    workspace.local.mkdir(exist_ok=True)
    log = workspace.local / "schedule.log"
    arguments = ["schedule", REPO, "--rest-seconds=0", "--workers=1", *options]
    environment = {"PREFECT_RUNNER_POLL_FREQUENCY": "1", **dict(environment)}
    return log, started(log, "foresightil", *arguments, environment=environment)


def await_serving(log, process):
    eventually(lambda: "Serving" in log.read_text() or process.poll() is not None)
    assert process.poll() is None, log.read_text()


def artifacts(client):
    """The newest for each key."""
    return {each.key: each.data for each in sorted(client.read_artifacts(), key=lambda each: each.created)}


def test_the_served_deployment_publishes_growth_and_refuses_a_worse_bundle(hub, learner, tmp_path, monkeypatch):
    with prefect_server(tmp_path / "server") as environment, client_of(environment["PREFECT_API_URL"]) as client:
        log, command = serving(learner, "--cron=0 3 1 1 *", "--error-tolerance=0.5", environment=environment)
        with command as process:
            await_serving(log, process)
            deployment = client.read_deployment_by_name(DEPLOYMENT)
            assert deployment.schedules[0].schedule.cron == "0 3 1 1 *"
            (defined,) = read_yaml(REPOSITORY / "pipelines/deployments/nightly.yaml")["deployments"]
            assert deployment.entrypoint == defined["entrypoint"]  # which `prefect deploy` goes by

            def night():
                run = client.create_flow_run_from_deployment(deployment.id).id
                eventually(lambda: client.read_flow_run(run).state.is_final() or time.sleep(0.3), 300)
                return "{0.name}: {0.message}".format(client.read_flow_run(run).state)

            with learner.locked():
                assert night().startswith("Failed: This workspace is held by")
            for name, value in environment.items():
                monkeypatch.setenv(name, value)
            once = ["schedule", REPO, "--once", "--rest-seconds=0"]
            assert foresightil_json(learner.root, *once)["version"] == "v1"
            asked = len(hub.requests)
            assert night() == "Unchanged: The sources have not grown."
            assert foresightil(learner.root, *once).stdout == "The sources have not grown.\n"
            assert len(hub.requests) == asked

            more = write_zarr(tmp_path / f"{LABEL}.zarr", [*map(reaching, range(20, 30))])
            add_source(learner, more, {}, task=LABEL)
            assert re.match(r"Published: .*@v2, privately. It is no worse than v1", night())
            shown = artifacts(client)
            metrics = json.loads((learner.data / "models/policy/metrics.json").read_text())
            assert {row["metric"]: row["value"] for row in json.loads(shown["my-lab-policy-metrics"])} == metrics
            assert "made from 30 episodes" in shown["my-lab-audit"]
            assert literal(LABEL) in shown["my-lab-audit"] and "<img>" not in shown["my-lab-audit"]
            assert shown["my-lab-verdict"].startswith("# Published")

            add_source(learner, write_zarr(tmp_path / "astray.zarr", astray(range(100, 160))), {})
            assert re.match(r"Refused: .*It is worse than v", night())
            verdict = artifacts(client)["my-lab-verdict"]
            assert verdict.startswith("# Refused") and "| action error |" in verdict
            assert list(hub.tags(MODELS)) == ["v1", "v2"] and MODELS in hub.private

            process.terminate()
            assert process.wait(60) == 0
        assert client.read_deployment(deployment.id).paused
    assert "Traceback" not in log.read_text() and "measure: action error" in log.read_text()


def test_its_own_server_keeps_the_schedule_behind_a_password_and_ends_with_it(hub, learner):
    log, command = serving(learner, "--port=0", "--timezone=Asia/Tokyo")
    with command as process:
        await_serving(log, process)
        url = re.search(r"http://127\.0\.0\.1:\d+", log.read_text())[0]
        assert "<html" in httpx.get(url, follow_redirects=True).text
        assert httpx.post(f"{url}/api/deployments/filter").status_code == 401
        with client_of(f"{url}/api", (learner.local / "prefect/password").read_text()) as client:
            runs = eventually(lambda: client.read_flow_runs() or time.sleep(0.3))
        assert {(run.state_name, run.expected_start_time.utctimetuple().tm_hour) for run in runs} == {("Scheduled", 17)}
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert not psutil.wait_procs(children, 30)[1]
    assert "Traceback" not in log.read_text()


def test_what_would_fail_at_night_is_said_at_once(hub, learner):
    hub.commit(MODELS, {})
    assert "is public" in foresightil(learner.root, "schedule", REPO, fails=True).stderr
    assert "five fields" in foresightil(learner.root, "schedule", REPO, "--public", "--cron=soon", fails=True).stderr


def test_only_growth_starts_a_night_and_any_change_follows_a_refusal(learner):
    def refresh(tolerances=NO_TOLERANCES):
        return Refresh(Workspace(learner.root), REPO, tolerances)

    assert refresh().idle() is None
    refresh().published(row.id for row in read_catalog(learner.data / "catalog.parquet").in_use)
    exclude_episodes(learner, ["demos:0"], "a test")
    assign(learner.params, ["seed=1"])
    assert refresh().idle() == "The sources have not grown."

    # A copy that has not got to the last episode's actions yet.
    source = write_zarr(learner.root / "demos.zarr", [*map(reaching, range(21))])
    for chunk in ("50.0", "51.0", "52.0"):
        (source / "data/action" / chunk).unlink()
    assert refresh().idle() == "The sources have not grown."
    write_zarr(source, [*map(reaching, range(21))])

    night = refresh()
    assert night.idle() is None
    night.refused("It is worse.")
    assert refresh().idle() == "Nothing has changed since the last refusal. It is worse."
    assert refresh((0.2, None)).idle() is None
    assign(learner.params, ["seed=2"])
    assert refresh().idle() is None


def test_training_waits_until_a_copy_has_ended(learner, monkeypatch):
    chunks = [learner.root / "demos.zarr" / f"part-{number}" for number in range(3)]
    coming = list(chunks)
    monkeypatch.setattr(growth.time, "sleep", lambda _: coming and coming.pop().touch())
    assert growth.wait_for_rest(learner, 30) == growth.source_signatures(learner)
    assert all(chunk.exists() for chunk in chunks)


def test_replaced_latents_leave_the_cache_and_nothing_else_does(reacher_copy):
    def cached():
        return {path.parent.name + path.name for path in reacher_copy.root.glob(".dvc/cache/files/md5/*/*")}

    before = cached()
    old = {hashlib.md5(path.read_bytes()).hexdigest() for path in reacher_copy.data.glob("latents/latents/c/*/*/*/*")}
    with freeing_replaced_latents(reacher_copy):
        pass
    assert old and cached() == before
    with freeing_replaced_latents(reacher_copy):
        run_pipeline(reacher_copy, "latents", ["seed=1"])
    assert before - cached() == old
    assert "not in cache" not in shell(reacher_copy.root, "dvc", "status")
    before = cached()
    with freeing_replaced_latents(reacher_copy):
        (reacher_copy.root / "dvc.lock").write_text("stages: [")
    assert cached() == before
