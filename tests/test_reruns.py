"""The daily loop: record more, throw some out, run again. Whatever happens on the way, it ends as a clean run does."""

import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import (
    SCRIPTS,
    SMALL,
    catalog_rows,
    foresightil,
    foresightil_json,
    new_workspace,
    outputs,
    reached,
    run_in_process,
    shell,
    write_zarr,
)

from foresightil.bundle.checkpoint import hash_made
from foresightil.errors import SourceError, TrainingError
from foresightil.files import hash_files, read_json
from foresightil.params_file import assign
from foresightil.pipeline.curation import exclude_episodes, include_episodes
from foresightil.pipeline.driver import run_pipeline, stale_stages
from foresightil.pipeline.garbage import collect_garbage
from foresightil.pipeline.intake import add_source
from foresightil.training.optimiser import Soap
from foresightil.workspace import Workspace

EPISODES = 14


def started(root, seeds, *assignments):
    """A workspace with its source inside it, so that a copy of it has its own."""
    workspace = new_workspace(root, *SMALL, *assignments)
    add_source(workspace, write_zarr(root / "demos.zarr", reached(seeds)), {"fps": 10})
    return workspace


def counts(result):
    return result.episodes_converted, result.episodes_encoded


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    workspace = started(tmp_path_factory.mktemp("clean"), range(EPISODES))
    run_pipeline(workspace, "bundle")
    return workspace


@pytest.fixture
def done(clean, tmp_path):
    return Workspace(shutil.copytree(clean.root, tmp_path / "copy"))


def test_appending_removing_and_excluding_end_as_a_clean_run_does(clean, tmp_path):
    workspace = started(tmp_path, [100, 101, *range(EPISODES - 10)])
    assert counts(run_pipeline(workspace, "features")) == (6, 6)

    write_zarr(tmp_path / "demos.zarr", reached([100, 101, *range(EPISODES)]))
    assert stale_stages(workspace)["convert"] == ["10 new episodes"]
    assert counts(run_pipeline(workspace, "bundle")) == (10, 10)

    exclude_episodes(workspace, ["demos:1"], "dropped the cube")
    write_zarr(tmp_path / "demos.zarr", reached([*range(EPISODES), 101]))
    assert stale_stages(workspace)["convert"] == ["1 retired episode, 1 excluded episode"]
    printed = foresightil(tmp_path, "run", "convert").stdout
    assert "Retired 1 episode" in printed and "1 episode excluded" in printed and "converted" not in printed
    assert counts(run_pipeline(workspace, "bundle")) == (0, 0)
    assert outputs(workspace) == outputs(clean)


def test_moving_adding_again_and_including_convert_nothing(done):
    moved = (done.root / "demos.zarr").rename(done.root / "elsewhere.zarr")
    assert run_pipeline(done, "bundle").ran == []
    add_source(done, moved, {})
    assert run_pipeline(done, "bundle").ran == []
    episode = catalog_rows(done)[0].id
    assert episode in foresightil(done.root, "exclude", episode[:6], "--why", "shaky").stdout
    assert foresightil_json(done.root, "episodes")[0]["excluded"] == "shaky"
    assert counts(run_pipeline(done, "features")) == (0, 0)
    foresightil(done.root, "include", episode)
    result = run_pipeline(done, "bundle")
    assert (result.ran, counts(result)) == (["convert", "features"], (0, 0))


@pytest.mark.parametrize("mishap", ["deleted", "unmounted", "damaged"])
def test_converted_episodes_outlive_their_source(clean, done, mishap):
    source = done.root / "demos.zarr"
    if mishap == "damaged":
        (source / "data/img/0.0.0.0").write_bytes(b"no chunk")
    else:
        shutil.rmtree(source)
    if mishap == "unmounted":
        source.mkdir()
    shutil.rmtree(done.data / "lerobot")
    assert collect_garbage(done).episodes == 0
    assert run_pipeline(done, "convert").episodes_retired == 0
    assert hash_made(done.data / "lerobot") == hash_made(clean.data / "lerobot")


def test_training_refuses_to_start_while_a_listed_episode_is_missing(done):
    add_source(done, extra := write_zarr(done.root / "extra.zarr", reached([50, 51])), {})
    shutil.rmtree(extra)
    with pytest.raises(SourceError, match=r"(?s)listed episodes are missing.*2 of extra"):
        run_pipeline(done)


def test_killed_at_many_points_it_ends_as_a_clean_run_does(clean, tmp_path):
    workspace = started(tmp_path, range(EPISODES))
    killing = [sys.executable, Path(__file__).with_name("killing.py"), tmp_path, "0"]
    assert int(shell(tmp_path, *killing)) >= 15
    assert outputs(workspace) == outputs(clean)
    assert list(stale_stages(workspace)) == ["evaluate", "decoder", "report"]
    assert not list(workspace.data.rglob(".partial-*/*/*"))
    shutil.rmtree(workspace.data / "models")
    models = "encoder", "policy", "world_model", "value", "uncertainty", "outcome", "benefit", "calibrate"
    shell(tmp_path, "dvc", "checkout", "bundle", *models)
    assert outputs(workspace) == outputs(clean)


def test_stopped_by_a_full_disk_it_ends_as_a_clean_run_does(clean, tmp_path):
    workspace = started(tmp_path, range(EPISODES))
    for largest_file in (1_000, 20_000, 300_000):

        def limit(size=largest_file):
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

        command = [SCRIPTS / "foresightil", "run", "bundle"]
        failed = subprocess.run(command, cwd=tmp_path, preexec_fn=limit, capture_output=True, text=True)
        assert failed.returncode == 1 and "Traceback" not in failed.stderr, failed.stderr
    run_pipeline(workspace, "bundle")
    assert outputs(workspace) == outputs(clean)


def test_training_goes_on_from_its_last_checkpoint(clean, tmp_path, monkeypatch):
    workspace, steps, step = started(tmp_path, range(EPISODES), "resources.checkpoint_seconds=0"), [], Soap.step

    def interrupted(self, learning_rate):
        steps.append(learning_rate)
        if len(steps) in (13, 30, 52):  # in the encoder, the policy and its flow map
            raise KeyboardInterrupt
        step(self, learning_rate)

    monkeypatch.setattr(Soap, "step", interrupted)
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            run_pipeline(workspace, "policy")
    run_pipeline(workspace, "policy")
    assert len(steps) == 3 * 20 + 3
    for model in ("encoder", "policy"):
        assert hash_files(workspace.data / "models" / model) == hash_files(clean.data / "models" / model)
    assert not list(workspace.checkpoints.iterdir())


def test_training_from_disk_gives_the_same_models(clean, done):
    assign(done.params, ["resources.memory_gb=0.000001"])
    shutil.rmtree(done.data / "models")
    run_in_process(done)
    assert outputs(done) == outputs(clean)


def test_what_is_damaged_in_the_store_or_the_outputs_is_rebuilt(clean, done):
    entries = sorted(done.store.glob("features/*/*"))
    next((entries[0] / "levels/c").rglob("0/0/0/0/0/0")).unlink()
    (entries[1] / "frames/c/0").write_bytes(b"0" * 40)
    shutil.rmtree(entries[2])
    video = next(done.store.glob(f"episodes/*/{entries[2].name}/*.mp4"))
    video.write_bytes(bytes(video.stat().st_size))
    (done.data / "latents/actions/c/0/0").unlink()
    assert stale_stages(done)["latents"] == ["data/latents is modified"]
    assert run_pipeline(done, "bundle").ran == ["latents"]
    assert outputs(done) == outputs(clean)


def test_gc_frees_only_what_nothing_uses(done, tmp_path):
    assert collect_garbage(done).bytes == 0
    neighbour = started(tmp_path / "neighbour", [0, 60], f"store={done.store}")
    assert counts(run_pipeline(neighbour, "features")) == (1, 1)

    write_zarr(done.root / "demos.zarr", reached(range(2, EPISODES)))
    exclude_episodes(done, ["demos:0"], "bad")
    assert collect_garbage(done).bytes == 0  # the present dataset still has them
    run_pipeline(done, "features")
    before = hash_files(done.store)
    assert foresightil_json(done.root, "gc", "--dry-run")["episodes"] == 2
    assert hash_files(done.store) == before
    freed = collect_garbage(done)
    assert (freed.episodes, freed.features) == (2, 2)  # one retired and one excluded; the neighbour uses the other
    include_episodes(done, ["demos:0"])
    assert counts(run_pipeline(done, "features")) == (1, 1)


def test_a_warm_run_goes_on_from_the_last_models_for_a_quarter_of_the_steps(clean, tmp_path):
    workspace = started(tmp_path, range(EPISODES - 1))
    with pytest.raises(TrainingError, match="no earlier"):
        run_pipeline(workspace, "bundle", warm=True)
    run_pipeline(workspace, "bundle")
    parent, models = hash_made(workspace.data / "models/policy"), workspace.data / "models"
    write_zarr(tmp_path / "demos.zarr", reached(range(EPISODES)))
    run_pipeline(workspace, "bundle", warm=True)
    assert read_json(models / "policy/inputs.json")["parent"] == parent
    assert (models / "policy/plots/metrics/policy_loss.tsv").read_text().splitlines()[-1].startswith("5\t")
    assert run_pipeline(workspace, "bundle").ran == []
    run_pipeline(workspace, "bundle", warm=False)
    assert outputs(workspace) == outputs(clean)


def test_a_warm_run_refuses_models_that_saw_an_excluded_episode_or_have_another_shape(done):
    episode = read_json(done.data / "models/policy/inputs.json")["trained_on"][0]
    exclude_episodes(done, [episode], "unsafe")
    assert f"{episode} (excluded)" in foresightil(done.root, "run", "--warm", fails=True).stderr
    include_episodes(done, [episode])
    with pytest.raises(TrainingError, match=r"policy\.width"):
        run_pipeline(done, assignments=["policy.width=16"], warm=True)
