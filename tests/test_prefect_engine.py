"""The Prefect engine, on a real Prefect server and real Dask workers."""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import httpx
import psutil
import pytest
from helpers import REPOSITORY, SCRIPTS, outputs, shell
from prefect_parts import LOOPBACK, dask_cluster, eventually, free_port, prefect_server

from foresightil.bundle.checkpoint import hash_made
from foresightil.errors import ForesightError, TrainingError, WorkerError
from foresightil.files import PARTIAL, adding_folder, permitted_by, write_text
from foresightil.flows import cluster, dask_client
from foresightil.flows.expectations import Expectations
from foresightil.params_file import read_yaml
from foresightil.pipeline.driver import run_pipeline
from foresightil.pipeline.graph import read_graph
from foresightil.pipeline.leftovers import remove_drafts

EPISODES = 20


class Meddling:
    """See tests/meddling."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        (folder / "placed").touch()
        path = [str(REPOSITORY / "tests" / "meddling"), *filter(None, [os.environ.get("PYTHONPATH")])]
        self.environment = {"MEDDLING": str(folder), "PYTHONPATH": os.pathsep.join(path)}

    def ask(self, fault, part, passing=0):
        (self.folder / fault).write_text(f"{part} {passing}")

    def lines(self, name):
        return file.read_text().splitlines() if (file := self.folder / name).exists() else []

    def held(self, command):
        eventually(lambda: self.lines("held") or command.poll() is not None)
        assert command.poll() is None, command.communicate()
        return psutil.Process(int(self.lines("held")[0]))

    def processes(self):
        """All that were started with this environment, whoever their parent is by now."""
        found = set()
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("MEDDLING") == str(self.folder):
                    found.add(process.pid)
        return found

    @contextmanager
    def running(self, root, *arguments, server=()):
        own = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
        command = subprocess.Popen(
            [SCRIPTS / "foresightil", "run", "--engine", "prefect", "--json", *arguments],
            cwd=root,
            env=own | {"PREFECT_HOME": str(self.folder / "prefect")} | self.environment | dict(server),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        try:
            yield command
        finally:
            command.kill()
        assert not self.lines("outside")


@pytest.fixture
def meddling(tmp_path):
    return Meddling(tmp_path / "meddling")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with prefect_server(tmp_path_factory.mktemp("prefect")) as environment:
        yield environment


def finish(command, status=0):
    printed, said = command.communicate(timeout=300)
    assert command.returncode == status, said
    assert not any(noise in said for noise in ("Traceback", "Warning", "WARNING", "ERROR", "INFO")), said
    return json.loads(printed) if printed else None, said


def listed(server, kind):
    return httpx.post(f"{server['PREFECT_API_URL']}/{kind}/filter", json={}, trust_env=False).json()


def without_outputs(workspace):
    for path in workspace.data.iterdir():
        if path != workspace.sources:
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)
    (workspace.root / "dvc.lock").unlink()
    return workspace


def test_a_lost_worker_and_a_failed_stage_change_nothing(reacher, reacher_copy, server, meddling, tmp_path):
    workspace = without_outputs(reacher_copy)
    meddling.ask("hold", "/store/features/", passing=6)
    meddling.ask("fail", "/data/models/world_model")
    with (
        dask_cluster(tmp_path / "dask", environment=meddling.environment) as dask,
        meddling.running(workspace.root, "bundle", "--scheduler", dask.address, server=server) as command,
    ):
        held = meddling.held(command)
        (lost,) = (worker for worker in dask.workers if worker.pid == held.ppid())
        lost.kill()
        result, said = finish(command)
        eventually(lambda: meddling.processes() == {worker.pid for worker in dask.workers if worker is not lost})

    assert result["ran"] == [
        name for name in read_graph(workspace) if name not in ("scan", "evaluate", "decoder", "report")
    ]
    assert (result["episodes_converted"], result["episodes_encoded"]) == (EPISODES, EPISODES)
    assert outputs(workspace) == outputs(reacher)
    ours, theirs = (list(read_yaml(each.root / "dvc.lock")["stages"].items()) for each in (workspace, reacher))
    assert ours == theirs
    assert list(json.loads(shell(workspace.root, "dvc", "status", "--json", *result["ran"], "scan"))) == ["scan"]

    entries = Counter(path for path in meddling.lines("placed") if "/store/episodes/" in path or "/features/" in path)
    assert list(entries.values()) == [1] * 2 * EPISODES
    assert not [*workspace.root.rglob(f"{PARTIAL}*"), *workspace.attempts.iterdir()]
    assert "again. A worker was lost." in said
    assert "Trying world_model again. RuntimeError: a passing fault" in said

    def tries():
        done = [each for each in listed(server, "task_runs") if each["state_type"] == "COMPLETED"]
        return {each["name"]: each["run_count"] for each in done if each["name"] in result["ran"]}

    eventually(lambda: tries() == dict.fromkeys(result["ran"], 1) | {"world_model": 2})
    assert {"reacher-copy-policy-metrics", "reacher-copy-audit"} <= {
        each["key"] for each in listed(server, "artifacts")
    }


def test_by_default_it_needs_nothing_running_and_leaves_nothing_running(pusht, pusht_copy, meddling):
    shutil.rmtree(pusht_copy / "data" / "rollouts")  # made by a pool of processes
    shutil.rmtree(pusht_copy / "data" / "models" / "value")
    with meddling.running(pusht_copy) as command:
        result, said = finish(command)

    assert result["ran"] == ["rollouts", "value"]  # what follows them finds its inputs unchanged
    assert "Running value, beside rollouts." in said
    assert all(
        hash_made(pusht_copy / "data" / name) == hash_made(pusht / "data" / name) for name in ("rollouts", "models")
    )
    assert list(json.loads(shell(pusht_copy, "dvc", "status", "--json"))) == ["scan"]
    eventually(lambda: not meddling.processes(), seconds=20)


def test_a_users_mistake_is_not_tried_again(reacher_copy, server, meddling):
    with pytest.raises(TrainingError) as in_turn:
        run_pipeline(reacher_copy, "value", ["value.learning_rate=1e30"])
    with meddling.running(reacher_copy.root, "value", server=server) as command:
        _, said = finish(command, status=1)

    assert said.endswith(f"Error: {in_turn.value}\n")
    assert "Trying" not in said
    assert not meddling.processes()


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_stopped_run_leaves_no_process(reacher_copy, server, meddling, number, status):
    shutil.rmtree(reacher_copy.store / "episodes")
    shutil.rmtree(reacher_copy.data / "lerobot")
    meddling.ask("hold", "/store/episodes/", passing=3)
    temporary = number == signal.SIGKILL  # where nothing can stop the server for it
    with meddling.running(reacher_copy.root, "convert", server={} if temporary else server) as command:
        meddling.held(command)
        (os.killpg if number == signal.SIGINT else os.kill)(command.pid, number)  # as a terminal sends it
        finish(command, status)
    eventually(lambda: not meddling.processes(), seconds=20)

    assert 0 < run_pipeline(reacher_copy, "convert").episodes_converted < EPISODES
    assert not [*reacher_copy.root.rglob(f"{PARTIAL}*"), *reacher_copy.attempts.iterdir()]


def test_a_killed_command_frees_the_users_workers(reacher_copy, server, meddling, tmp_path):
    """Their one worker has two threads, and the two stages still get a process each."""
    for name in ("policy", "value"):
        shutil.rmtree(reacher_copy.data / "models" / name)
    meddling.ask("hold", "/data/models/policy")
    with (
        dask_cluster(tmp_path / "dask", workers=1, threads=2, environment=meddling.environment) as dask,
        meddling.running(reacher_copy.root, "--scheduler", dask.address, server=server) as command,
    ):
        meddling.held(command)
        eventually((reacher_copy.data / "models" / "value").exists)
        assert len(psutil.Process(dask.workers[0].pid).children()) == 2
        command.kill()
        eventually(lambda: meddling.processes() == {dask.workers[0].pid}, seconds=20)


def test_a_run_with_nothing_to_do_starts_neither_prefect_nor_dask(reacher_copy):
    script = (
        "import sys; from foresightil.flows.engine import Workspace, run_with_prefect\n"
        "print(run_with_prefect(Workspace.find(), 'bundle').ran, {'prefect', 'distributed'} & set(sys.modules))"
    )
    assert shell(reacher_copy.root, sys.executable, "-c", script) == "[] set()\n"


def test_a_scheduler_that_cannot_work_is_named(reacher_copy, tmp_path, monkeypatch):
    monkeypatch.setattr(dask_client, "CONNECT_SECONDS", 0.5)
    for address in (f"tcp://{LOOPBACK}:{free_port()}", "slurm://", ""):
        with pytest.raises(ForesightError, match="Cannot reach a Dask scheduler"):
            cluster.open_cluster(reacher_copy, address, None).__enter__()
    monkeypatch.undo()
    monkeypatch.setattr(cluster, "PATIENCE_SECONDS", 0)
    with dask_cluster(tmp_path / "dask", workers=0) as dask, pytest.raises(ForesightError, match="has no workers"):
        cluster.open_cluster(reacher_copy, dask.address, None).__enter__()


def test_a_worker_with_other_code_is_refused_before_any_work(reacher_copy, tmp_path):
    theirs = shutil.copytree(REPOSITORY / "foresightil", tmp_path / "theirs" / "foresightil")
    with (theirs / "training" / "value.py").open("a") as file:
        file.write("# another\n")
    for name in ("pipelines", "dvc.yaml"):
        (theirs.parent / name).symlink_to(REPOSITORY / name)
    with (
        dask_cluster(tmp_path / "dask", workers=1, environment={"PYTHONPATH": str(theirs.parent)}) as dask,
        pytest.raises(ForesightError, match="has other foresightil code"),
    ):
        cluster.open_cluster(reacher_copy, dask.address, None).__enter__()


def test_a_worker_must_see_what_the_command_sees(reacher_copy, tmp_path):
    here, gone = Expectations.here(reacher_copy, tmp_path, tmp_path), tmp_path / "gone"
    here.require()
    faults = {
        "does not see the workspace": Expectations.here(reacher_copy, gone, tmp_path),
        "does not see the store": Expectations.here(reacher_copy, tmp_path, gone),
        "and this command 0.1": replace(here, libraries={"torch": "0.1"}),
        "does not see the source play": here,
    }
    shutil.rmtree(reacher_copy.root / "play.zarr")
    for message, expected in faults.items():
        with pytest.raises(ForesightError, match=message):
            (expected if "source" in message else replace(expected, sources={})).require()


def test_local_workers_take_a_listed_gpu_each(reacher_copy, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    with cluster.open_cluster(reacher_copy, None, 2) as workers:
        shown = [child.environ().get("CUDA_VISIBLE_DEVICES") for child in psutil.Process().children()]
        assert (shown.count("3"), shown.count("5")) == (1, 1)
        with pytest.raises(WorkerError, match="lost the process"):
            workers.attempt("crash", partial(os._exit, 1))
        assert workers.attempt("ask", partial(os.getenv, "CUDA_VISIBLE_DEVICES")) in ("3", "5")


def test_an_attempt_that_was_given_up_writes_nothing(reacher_copy, tmp_path):
    permit, entry = tmp_path / "permit", reacher_copy.store / "features" / "key" / "entry"
    before = (reacher_copy.data / "features.json").read_bytes()
    permit.mkdir()
    with permitted_by(permit):
        with pytest.raises(FileNotFoundError), adding_folder(entry):  # it has yet to see that its permit is gone
            remove_drafts(reacher_copy, permit.name)
        permit.rmdir()
        with pytest.raises(WorkerError):
            write_text(reacher_copy.data / "features.json", "late")
    assert not entry.exists()
    assert (reacher_copy.data / "features.json").read_bytes() == before
