"""The commands, with real DVC and the real simulator."""

import json
import os
import subprocess
import sys
import zipfile

import av
import pytest
from helpers import REPOSITORY, foresightil, foresightil_json, new_workspace, reaching, shell, write_zarr

from foresightil.bundle.checkpoint import hash_made
from foresightil.files import hash_files, read_json
from foresightil.pipeline import fingerprint
from foresightil.pipeline.graph import read_graph
from foresightil.pipeline.intake import add_source
from foresightil.workspace import Workspace

STAGES = list(read_graph(Workspace(REPOSITORY)))[1:]


def test_ten_episodes_reach_a_bundle_and_a_second_run_does_nothing(pusht):
    first = read_json(pusht.parent / "first-run.json")
    assert sorted(first["ran"]) == sorted(STAGES)
    assert (first["episodes_converted"], first["episodes_encoded"]) == (10, 10)
    assert foresightil_json(pusht, "status")["stale"] == []
    again = foresightil_json(pusht / "data", "run")
    assert (again["ran"], again["episodes_converted"], again["episodes_encoded"]) == ([], 0, 0)
    assert list(json.loads(shell(pusht, "dvc", "status", "--json"))) == ["scan"]
    with av.open(pusht / "data/reports/evaluation/rollout.mp4") as video:
        assert video.streams.video[0].frames > 100


def test_each_model_records_what_it_read(pusht):
    episodes = foresightil_json(pusht, "episodes")
    record = read_json(pusht / "data/models/policy/inputs.json")
    assert record["trained_on"] == [episode["id"] for episode in episodes if episode["split"] == "train"]
    assert record["inputs"] == {name: hash_made(pusht / "data" / name) for name in ("latents", "models/encoder")}
    assert record["settings"]["policy"]["steps"] == 20
    assert not any(str(pusht.parent).encode() in path.read_bytes() for path in pusht.glob("data/bundle/**/*.*"))


def test_plain_dvc_in_a_git_repository_makes_the_same_bundle(pusht, tmp_path):
    shell(tmp_path, "git", "init")
    foresightil(tmp_path, "init", ".", "--recipe", "pusht")
    (tmp_path / "params.yaml").write_bytes((pusht / "params.yaml").read_bytes())
    foresightil(tmp_path, "record", "--episodes", "10")
    shell(tmp_path, "dvc", "repro", "bundle")
    assert hash_files(tmp_path / "data/bundle") == hash_files(pusht / "data/bundle")
    assert "held_out_auroc" in shell(tmp_path, "dvc", "metrics", "show", "--json")
    assert "policy_loss" in shell(tmp_path, "dvc", "plots", "show", "--json")
    untracked = shell(tmp_path, "git", "status", "--porcelain", "--untracked-files=all").splitlines()
    shared = [line.rpartition("data/")[2] for line in untracked if "data/" in line]
    assert shared == ["sources/robot.json", "sources/scripted-1.jsonl", "sources/scripted-1.yaml"]
    assert foresightil_json(tmp_path, "status")["stale"] == ["evaluate", "decoder", "report"]


def test_changing_p_reruns_calibrate_and_what_follows(pusht_copy):
    params = pusht_copy / "params.yaml"
    params.write_text(params.read_text().replace("fraction: 0.3", "fraction: 0.6"))
    status = foresightil_json(pusht_copy, "status")
    assert status["stale"] == ["calibrate", "bundle", "evaluate", "report"]
    assert status["why"]["calibrate"] == ["settings changed: gate.fraction"]
    assert foresightil_json(pusht_copy, "run", "bundle")["ran"] == ["calibrate", "bundle"]
    assert read_json(pusht_copy / "data/bundle/calibration.json")["fraction"] == 0.6
    assert len(list(pusht_copy.glob("data/store/history/bundle/*"))) == 2


def test_without_the_simulator_it_trains_as_for_a_real_robot_and_can_still_be_evaluated(pusht_copy):
    ran = foresightil_json(pusht_copy, "run", "--set", "simulator=null")["ran"]
    assert ran == [stage for stage in STAGES[STAGES.index("rollouts") :] if stage not in ("value", "decoder")]
    assert read_json(pusht_copy / "data/bundle/calibration.json")["simulator"] is None
    summary = foresightil_json(pusht_copy, "evaluate", "--episodes", "3", "--seed", "7")
    assert (summary["policy"]["planned"], summary["plan"]["planned"]) == (0, 1)
    for name in ("score", "max_coverage", "final_coverage", "success"):
        difference = summary["gated"]["difference"][name]
        assert difference["low"] <= difference["mean"] <= difference["high"]
        assert difference["mean"] == pytest.approx(summary["gated"][name] - summary["policy"][name])


def test_new_episodes_alone_are_converted_and_encoded(pusht_copy):
    foresightil(pusht_copy, "record", "--episodes", "2", "--role", "play")
    assert foresightil_json(pusht_copy, "status")["why"]["convert"] == ["2 new episodes"]
    result = foresightil_json(pusht_copy, "run", "features")
    assert (result["ran"], result["episodes_converted"], result["episodes_encoded"]) == (["convert", "features"], 2, 2)


def test_a_diverging_loss_stops_the_run_and_keeps_every_output(pusht, pusht_copy):
    failed = foresightil(pusht_copy, "run", "--set", "policy.learning_rate=1e30", fails=True)
    assert "NaN" in failed.stderr and "policy.learning_rate" in failed.stderr
    for output in ("models", "bundle"):
        assert hash_files(pusht_copy / "data" / output) == hash_files(pusht / "data" / output)
    assert foresightil_json(pusht_copy, "run", "--set", "policy.learning_rate=0.003")["ran"] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--set", "seed=1", "--set", "gate.fracton=0.5"], "Did you mean gate.fraction?"),
        (["run", "--set", "simulator=pusth"], "Choose pusht"),
        (["run", "polcy"], "There is no stage 'polcy'"),
        (["run"], "no episodes"),
        (["record"], "needs a simulator"),
        (["evaluate"], "There is no bundle"),
        (["init", "."], "already has params.yaml"),
        (["init", "other", "--recipe", "tea"], "no recipe 'tea'"),
        (["demo", "."], "did not make"),
    ],
)
def test_a_mistake_is_named_before_any_work(tmp_path, arguments, message):
    before = new_workspace(tmp_path).params.read_bytes()
    assert message in foresightil(tmp_path, *arguments, fails=True).stderr
    assert (tmp_path / "params.yaml").read_bytes() == before
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["sources"]


def test_too_few_episodes_and_a_simulator_of_another_robot_are_refused(tmp_path):
    workspace = new_workspace(tmp_path / "robot")
    add_source(workspace, write_zarr(tmp_path / "a.zarr", [reaching(n) for n in range(3)]), {"fps": 10})
    assert "Too few episodes" in foresightil(workspace.root, "run", fails=True).stderr
    write_zarr(tmp_path / "a.zarr", [reaching(n) for n in range(12)])
    assert "is not the robot" in foresightil(workspace.root, "run", "--set", "simulator=pusht", fails=True).stderr


def test_a_second_command_does_not_work_beside_the_first(pusht):
    with Workspace(pusht).locked():
        assert f"process {os.getpid()} of" in foresightil(pusht, "run", fails=True).stderr
        assert foresightil_json(pusht, "status")["stale"] == []


def test_the_demo_prints_the_comparison_and_its_video(pusht_copy):
    params = pusht_copy / "params.yaml"
    params.write_text(params.read_text().replace("recipe: pusht", "recipe: demo"))
    printed = foresightil(pusht_copy.parent, "demo", "copy").stdout
    assert all(words in printed for words in ("policy alone", "always plan", "gated", "maximum coverage"))
    assert (pusht_copy.parent / printed.split("Video:")[1].split()[0]).is_file()
    assert (pusht_copy.parent / printed.split("Report:")[1].strip()).is_file()


def test_a_stage_is_stale_only_for_code_that_it_imports(monkeypatch):
    def fingerprints():
        return {stage: fingerprint.code_fingerprint(stage) for stage in STAGES}

    before, source = fingerprints(), fingerprint._source
    monkeypatch.setattr(
        fingerprint, "_source", lambda name: "edited" if name.endswith("models.value") else source(name)
    )
    changed = {stage for stage, value in fingerprints().items() if value != before[stage]}
    assert "value" in changed
    assert not changed & {"convert", "features", "encoder", "policy", "world_model"}


def test_a_wheel_makes_workspaces_outside_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=REPOSITORY, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    script = (
        "import json, foresightil.cli as c, foresightil.params_file as p; print(json.dumps(str(p.TEMPLATES))); c.main()"
    )
    command = [sys.executable, "-c", script, "init", "../made", "--recipe", "demo"]
    printed = subprocess.run(command, cwd=tmp_path / "site", check=True, capture_output=True, text=True).stdout
    assert json.loads(printed.splitlines()[0]).startswith(str(tmp_path))
    assert (tmp_path / "made/dvc.yaml").read_bytes() == (REPOSITORY / "dvc.yaml").read_bytes()
