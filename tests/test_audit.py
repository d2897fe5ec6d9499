import json
import shutil
from contextlib import chdir

import numpy as np
import pytest
from helpers import catalog_rows, foresightil, foresightil_json, outputs, reached, shell, write_zarr
from hypothesis import given
from hypothesis import strategies as st

from foresightil.audit.difference import difference
from foresightil.audit.report import report
from foresightil.audit.reproduction import reproduce
from foresightil.audit.search import bundles_with
from foresightil.audit.subject import find_subject
from foresightil.audit.verification import verify
from foresightil.bundle.lineage import Lineage, Step
from foresightil.errors import BundleError, DamagedError, ForesightError, SourceError
from foresightil.files import hash_file, hash_files, hash_value
from foresightil.params_file import assign
from foresightil.pipeline.curation import exclude_episodes
from foresightil.pipeline.driver import run_pipeline
from foresightil.pipeline.graph import leading_to, read_graph
from foresightil.pipeline.intake import add_source
from foresightil.pipeline.stage import run_stage
from foresightil.spec import ACTION, STATE
from foresightil.store.episodes import EpisodeStore, finish_entry
from foresightil.store.source_list import SourceList
from foresightil.workspace import Workspace

MODELS = ["encoder", "policy", "world_model", "value", "uncertainty", "benefit"]


def subject(workspace, name="bundle", **options):
    return find_subject(str(workspace.data / name), **options)


def one(workspace, role="expert", split="train"):
    return next(row for row in catalog_rows(workspace) if (row.role, row.split) == (role, split) and row.frames > 8)


def uses(audited, episode):
    return next(each for each in audited["episodes"] if each["id"] == episode.id)


def weights(workspace):
    return {name: digest for name, digest in hash_files(workspace.data / "bundle").items() if "safetensors" in name}


def test_a_bundle_alone_says_how_each_episode_was_used(reacher, tmp_path):
    shutil.copytree(reacher.data / "bundle", tmp_path / "alone")
    audited = foresightil_json(tmp_path, "audit", "alone")
    listed = [(row.id, row.source, row.role, row.split) for row in catalog_rows(reacher)]
    assert [(each["id"], each["source"], each["role"], each["split"]) for each in audited["episodes"]] == listed

    taught, held_out, play = (uses(audited, one(reacher, *kind)) for kind in [(), ("expert", "held_out"), ("play",)])
    assert (taught["used_by"], taught["validated_by"], taught["through"]["policy"]) == (MODELS, [], ["encoder"])
    assert (held_out["used_by"], held_out["influenced"]) == ([], [])
    assert held_out["validated_by"] == [*MODELS[1:], "calibrate"]
    assert play["used_by"] == ["world_model", "uncertainty", "benefit"]
    assert play["influenced"] == ["uncertainty", "benefit", "calibrate"]
    # Shorter than a stride: the settings say that play trains the world model, and this one gave it nothing.
    short = next(each for each in audited["episodes"] if each["frames"] < 8)
    assert short["used_by"] == short["validated_by"] == short["influenced"] == []

    stages = audited["stages"]
    assert stages["policy"]["inputs"] == {
        "latents": stages["latents"]["hash"],
        "models/encoder": stages["encoder"]["hash"],
    }
    assert stages["policy"]["weights"] == hash_file(reacher.data / "models/policy/model.safetensors")
    assert (audited["seed"], audited["settings"]["policy"]["steps"], audited["backbone"]["weights"]) == (0, 20, None)
    shown = foresightil(tmp_path, "audit", "alone").stdout
    assert all(each in shown for each in (taught["id"], taught["hash"][:12], "steps=20", "torch "))


def test_the_policy_behind_the_rollouts_counts(pusht):
    audited = report(subject(Workspace(pusht)))
    assert uses(audited, one(Workspace(pusht)))["through"]["world_model"] == ["encoder", "rollouts"]
    assert audited["backbone"]["revision"] == Workspace(pusht).settings.features.backbone.revision
    assert audited["results"].episodes == 2


def test_the_weights_depend_on_an_episode_just_where_the_audit_says(reacher, reacher_copy):
    """Its rows are changed under its id, so that nothing but their content differs."""
    store, audited = EpisodeStore(reacher_copy.store, SourceList(reacher_copy).robot(), None), report(subject(reacher))
    episode = one(reacher, "play")
    (state, action), pixels = store.steps(episode), store.record(episode).pixels
    (store.folder / episode.entry / "entry.json").unlink()
    finish_entry(store.folder / episode.entry, {STATE: state + 0.1, ACTION: action}, pixels)
    for name in leading_to(read_graph(reacher_copy), "bundle")[2:]:
        run_stage(reacher_copy, name)
    differing = difference(subject(reacher_copy), subject(reacher))
    assert list(differing["weights"]) == uses(audited, episode)["used_by"]
    assert [(each["id"], *each["changes"]) for each in differing["episodes"]["changed"]] == [(episode.id, "hash")]


def test_a_checkpoint_alone_has_its_own_lineage(reacher, tmp_path):
    folder = shutil.copytree(reacher.data / "models/policy", tmp_path / "policy")
    (folder / ".DS_Store").write_text("a file browser's")
    audited = report(find_subject(str(folder / "model.safetensors")))
    assert list(audited["stages"]) == ["convert", "features", "encoder", "latents", "policy"]
    assert {(each["role"], each["source"]) for each in audited["episodes"]} == {("expert", "demos")}
    assert uses(audited, one(reacher))["used_by"] == ["encoder", "policy"]
    lineage = (folder / "lineage.json").read_text()
    (folder / "lineage.json").write_text(lineage.replace('"seed":0', '"seed":7'))
    with pytest.raises(BundleError, match=r"lineage\.json.*altered"):
        find_subject(str(folder))
    (folder / "lineage.json").write_text(lineage)
    shutil.copy(reacher.data / "models/value/model.safetensors", folder)
    with pytest.raises(BundleError, match=r"model\.safetensors.*altered"):
        find_subject(str(folder))


def test_a_bundle_is_not_made_of_models_from_different_runs(reacher_copy):
    run_pipeline(reacher_copy, "encoder", ["encoder.steps=21"])
    with pytest.raises(DamagedError, match="different runs of"):
        run_stage(reacher_copy, "bundle")


def test_episode_and_against_follow_an_exclusion_through_the_history(reacher_copy):
    bad, before = one(reacher_copy), subject(reacher_copy).id
    exclude_episodes(reacher_copy, [bad.id], "it hit the table")
    run_pipeline(reacher_copy, "bundle", ["policy.steps=22"])
    found = foresightil_json(reacher_copy.root, "audit", "--episode", bad.place)
    assert ([each["id"] for each in found["bundles"]], found["searched"]) == ([before], 2)
    with chdir(reacher_copy.root):
        assert len(bundles_with(one(reacher_copy, "play").id[:6].upper(), None)["bundles"]) == 2
        with pytest.raises(SourceError, match="no episode"):
            bundles_with("0123456789", None)

    differing = foresightil_json(reacher_copy.root, "audit", "data/bundle", "--against", before[:8])
    assert [[each["id"] for each in part] for part in differing["episodes"].values()] == [[], [bad.id], []]
    assert differing["settings"] == {"policy.steps": {"this": 22, "against": 20}}
    assert (differing["code"], list(differing["weights"])) == ({}, MODELS)
    assert "world_model.held_out_error" in differing["results"]
    assert "0 in, 1 out" in foresightil(reacher_copy.root, "audit", "--against", before[:8]).stdout


def test_an_episode_is_still_found_after_its_pictures_were_encoded_again(reacher_copy):
    old, again = one(reacher_copy), reached(range(14))
    for episode in again:
        episode["img"] += np.uint8(1) * (episode["img"] < 255)
    write_zarr(reacher_copy.root / "demos.zarr", again)
    new = next(row for row in catalog_rows(reacher_copy) if row.place == old.place)
    with chdir(reacher_copy.root):
        assert [each["episode"] for each in bundles_with(new.id, None)["bundles"]] == [old.id] != [new.id]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("data/bundle/value/model.safetensors", "value/model.safetensors in the bundle"),
        ("data/bundle/lineage.json", "lineage.json in the bundle"),
        ("data/store/episodes/*/*/*.mp4", "differs in the store"),
        ("data/lerobot/videos/*/*/*.mp4", "differs in data/lerobot"),
    ],
)
def test_verify_finds_one_changed_byte(reacher_copy, pattern, message):
    content = bytearray((file := next(reacher_copy.root.glob(pattern))).read_bytes())
    content[-20] ^= 1
    file.write_bytes(content)
    (fault,) = verify(subject(reacher_copy, verifying=True)).faults
    assert message in fault


def test_verify_rereads_the_sources_and_fails_as_a_command(reacher_copy):
    count = len(catalog_rows(reacher_copy))
    found = foresightil_json(reacher_copy.root, "audit", "--verify")
    assert (found["ok"], found["copies"]) == (True, {"store": count, "dataset": count, "sources": count})
    edited, episodes = next(row for row in catalog_rows(reacher_copy) if row.place == "demos:3"), reached(range(14))
    episodes[3]["action"][5] += 0.01
    write_zarr(reacher_copy.root / "demos.zarr", episodes)
    said = foresightil(reacher_copy.root, "audit", "--verify", fails=True).stdout
    assert f"{edited.id} (demos) was changed in its source" in said

    shutil.rmtree(reacher_copy.root / "demos.zarr")
    found = verify(subject(reacher_copy))
    assert (found.faults, found.unchecked) == ([], ["Recordings that cannot be read on this machine: 14 of demos."])
    shutil.rmtree(reacher_copy.store / "episodes")
    shutil.rmtree(reacher_copy.data / "lerobot")
    assert len(verify(subject(reacher_copy)).faults) == 14


def test_reproducing_an_earlier_bundle_gives_its_weights(reacher, reacher_copy, tmp_path):
    write_zarr(reacher_copy.root / "demos.zarr", reached(range(16)))
    exclude_episodes(reacher_copy, [one(reacher).id], "no longer wanted")
    run_pipeline(reacher_copy, "convert", ["seed=5", "dataset.held_out=0.1"])
    said = foresightil(reacher_copy.root, "audit", "--reproduce", tmp_path / "again").stdout
    assert "may differ" not in said
    run_pipeline(again := Workspace(tmp_path / "again"), "bundle")
    assert subject(again).id == subject(reacher).id
    assert outputs(again) == outputs(reacher)


def test_reproduce_names_what_is_missing_and_takes_only_its_own_from_recordings(reacher, tmp_path):
    alone, again = str(shutil.copytree(reacher.data / "bundle", tmp_path / "alone")), tmp_path / "again"
    done = foresightil(tmp_path, "audit", alone, "--reproduce", again, fails=True)
    assert all(row.id in done.stdout for row in catalog_rows(reacher))
    with pytest.raises(SourceError, match="listed episodes are missing"):
        run_pipeline(Workspace(again), "bundle")
    with pytest.raises(ForesightError, match="not empty"):
        reproduce(subject(reacher), tmp_path / "alone")

    with chdir(tmp_path):
        made = reproduce(find_subject(alone), again, [write_zarr(tmp_path / "grown.zarr", reached(range(20)))])
        assert {each["source"] for each in made.missing_episodes} == {"play"}
        assign(again / "params.yaml", [f"features.backbone.weights={reacher.settings.features.backbone.weights}"])
        made = reproduce(find_subject(alone), again, [reacher.root / "play.zarr"])
    assert (made.missing_episodes, made.missing, made.differences) == ([], [], [])
    run_pipeline(Workspace(again), "bundle")
    assert weights(Workspace(again)) == weights(reacher)


def test_a_warm_start_shows_its_parent_and_is_reproduced_from_it(reacher, reacher_copy, tmp_path):
    parent = report(subject(reacher))["stages"]["policy"]["hash"]
    add_source(reacher_copy, write_zarr(tmp_path / "more.zarr", reached(range(40, 44))), {})
    run_pipeline(reacher_copy, "bundle", warm=True)
    audited = report(subject(reacher_copy))
    new = next(each for each in audited["episodes"] if (each["source"], each["split"]) == ("more", "train"))
    assert audited["stages"]["policy"]["parent"] == parent in [each["hash"] for each in audited["ancestors"]]
    assert uses(audited, one(reacher))["through"]["policy"] == ["parent", "encoder"]
    assert new["through"]["policy"] == ["encoder"]

    assert not reproduce(subject(reacher_copy), tmp_path / "again").missing
    run_pipeline(again := Workspace(tmp_path / "again"), "bundle")
    assert weights(again) == weights(reacher_copy)
    # Its parent learned from this episode, so without it the models start anew.
    exclude_episodes(again, [one(reacher).id], "bad")
    run_pipeline(again, "encoder")
    assert report(subject(again, "models/encoder"))["ancestors"] == []

    shutil.rmtree(reacher_copy.store / "history")
    assert parent[:12] in reproduce(subject(reacher_copy), tmp_path / "orphan").missing[0]


def test_a_clone_pulls_the_bundle_from_a_folder_remote_and_verifies_it(reacher_copy, tmp_path):
    shell(reacher_copy.root, "git", "init")
    foresightil(reacher_copy.root, "status")
    shell(reacher_copy.root, "dvc", "remote", "add", "--default", "shelf", tmp_path / "shelf")
    shell(reacher_copy.root, "git", "add", "--", ".", ":!*.zarr")
    shell(reacher_copy.root, "git", "commit", "--message", "Train")
    shell(reacher_copy.root, "dvc", "push", "--with-deps", "bundle")
    shell(tmp_path, "git", "clone", reacher_copy.root, "clone")
    shell(tmp_path / "clone", "dvc", "pull", "convert", "bundle")
    clone = subject(Workspace(tmp_path / "clone"))
    found = verify(clone)
    assert (clone.id, found.faults, list(found.copies)) == (subject(reacher_copy).id, [], ["dataset"])


IDS = st.sets(st.sampled_from("abcdefghijklmnopqrstuvwxyz"))


@given(st.lists(st.tuples(IDS, IDS), min_size=1, max_size=4))
def test_joining_lineages_keeps_each_steps_episodes(sets):
    parts = []
    for number, (trained, others) in enumerate(sets):
        key, episodes = hash_value(number), dict.fromkeys(sorted(trained | others), "")
        parts.append(part := Lineage(heads=[key], steps={key: Step(stage="policy")}, episodes=episodes))
        part.steps[key].trained_on = part.mask(trained)
    whole = Lineage.parse(Lineage.joined(parts).encoded(), "it")
    assert [set(whole.ids(step, "trained_on")) for step in whole.steps.values()] == [trained for trained, _ in sets]


def test_a_newer_record_is_refused_by_name():
    with pytest.raises(BundleError, match=r"lineage\.json has format 2.*Upgrade"):
        Lineage.parse(json.dumps({"format": 2, "anything": []}).encode(), "lineage.json")
