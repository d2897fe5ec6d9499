"""The real Hub client, against the double."""

import getpass
import json
import shutil

import numpy as np
import pytest
from helpers import foresightil, foresightil_json, reached, write_zarr
from hub_double import READ_TOKEN, TOKEN
from huggingface_hub import ModelCard, constants

from foresightil import Controller
from foresightil.audit.reproduction import reproduce
from foresightil.audit.search import bundles_with
from foresightil.audit.subject import find_subject
from foresightil.bundle.markdown import END, literal
from foresightil.bundle.published import Published
from foresightil.bundle.pulling import pull
from foresightil.errors import BundleError, HubError, SettingsError
from foresightil.files import hash_files
from foresightil.pipeline.driver import run_pipeline
from foresightil.pipeline.intake import add_source
from foresightil.pipeline.publishing import publish

REPO, DATASET = "someone/reacher", "someone/reaching"
MODELS = f"models/{REPO}"


def changed(workspace, fraction=0.5):
    run_pipeline(workspace, "bundle", [f"gate.fraction={fraction}"])
    return workspace


def first_actions(controller):
    controller.reset(seed=0)
    return controller.decide({key: np.ones(shape, "uint8") for key, shape in controller.spec.shapes.items()}).actions


def test_publish_list_and_pull_as_commands(hub, pusht_copy, tmp_path):
    assert f"{REPO}@v1, privately" in foresightil(pusht_copy, "publish", REPO).stdout
    assert MODELS in hub.private
    assert len(hub.commits) == 2  # the repository's first, and ours

    results = json.loads((pusht_copy / "data/reports/evaluation/metrics.json").read_text())
    score = f"{results['gated']['score']:.3f}"
    card = ModelCard(hub.files(MODELS, "v1")["README.md"].decode())
    assert card.data.library_name == "foresightil"
    said = ["observation.image", "96 x 96", "scripted demonstrations", "10 episodes", score, "over 2 episodes"]
    assert all(each in card.text for each in [*said, "| Threshold |", f'from_pretrained("{REPO}", revision="v1")'])
    assert f"{score} (2 episodes)" in foresightil(tmp_path, "pull", "--list", REPO).stdout

    pulled = foresightil_json(tmp_path, "pull", f"{REPO}@v1")
    ours, theirs = (Controller.from_pretrained(at) for at in (pusht_copy / "data/bundle", tmp_path / "reacher"))
    assert pulled["bundle"] == ours.bundle.id == theirs.bundle.id
    assert np.array_equal(first_actions(ours), first_actions(theirs))
    assert foresightil_json(tmp_path, "audit", REPO)["episodes"] == foresightil_json(pusht_copy, "audit")["episodes"]


def test_nothing_of_this_machine_is_published(hub, reacher_copy):
    publish(reacher_copy, REPO, dataset=DATASET)
    files = hub.files(MODELS)
    assert {name.rpartition(".")[2] for name in files} == {"json", "safetensors", "md", "gitattributes"}
    private = [reacher_copy.settings.features.backbone.weights, "pytest-of", TOKEN]
    assert not any(
        each.encode() in data for each in private for data in (*files.values(), *hub.files(DATASET).values())
    )
    assert not any(getpass.getuser().encode() in data for name, data in files.items() if "safetensors" not in name)


def test_a_version_never_moves_and_the_same_bundle_changes_nothing(hub, reacher_copy):
    first = publish(reacher_copy, REPO).publication.bundle
    tags, commits = hub.tags(MODELS), len(hub.commits)
    assert not publish(reacher_copy, REPO).is_new
    assert len(hub.commits) == commits

    assert publish(changed(reacher_copy), REPO).publication.version == "v2"
    assert hub.tags(MODELS)["v1"] == tags["v1"]
    assert Controller.from_pretrained(REPO).fraction == 0.5
    assert Controller.from_pretrained(REPO, revision="v1").bundle.id == first
    assert Controller.from_pretrained(f"{REPO}@{tags['v1']}").bundle.id == first

    again = publish(changed(reacher_copy, 0.3), REPO)
    assert (again.is_new, again.publication.version, again.newest) == (False, "v1", "v2")
    del hub.refs[MODELS]["v2"]
    assert publish(changed(reacher_copy, 0.7), REPO).publication.version == "v3"
    del hub.refs[MODELS]["v3"]
    assert publish(reacher_copy, REPO, dataset=DATASET).publication.version == "v4"


@pytest.mark.parametrize("step", ["/lfs/", "/commit/", "/tag/"])
def test_an_upload_that_breaks_off_leaves_no_version_and_is_finished_later(hub, reacher_copy, step):
    hub.refusals[step] = 400, ""
    with pytest.raises(HubError, match="error 400"):
        publish(reacher_copy, REPO)
    assert not hub.tags(MODELS)
    hub.refusals.clear()
    with pytest.raises((HubError, BundleError), match=r"no version yet|holds no ForesightIL bundle"):
        Controller.from_pretrained(REPO)
    assert publish(reacher_copy, REPO).publication.version == "v1"
    assert len(hub.commits) == 2
    assert Controller.from_pretrained(REPO, revision="v1").spec.fps == 10


def test_what_lacks_its_tag_is_not_the_newest_version(hub, reacher_copy):
    publish(reacher_copy, REPO)
    hub.refusals["/tag/"] = 500, ""
    with pytest.raises(HubError, match="server error 500"):
        publish(changed(reacher_copy), REPO)
    assert Controller.from_pretrained(REPO).fraction == 0.3


def test_a_public_repository_needs_the_flag_before_anything_is_uploaded(hub, reacher_copy):
    hub.commit(DATASET, {})
    with pytest.raises(HubError, match=f"{DATASET} is public.*--public"):
        publish(reacher_copy, REPO, dataset=DATASET)
    assert {method for method, _ in hub.requests} == {"GET"}
    publish(reacher_copy, REPO, public=True)
    assert not hub.private
    with pytest.raises(HubError, match=f"{REPO} is public.*--public"):
        publish(reacher_copy, REPO)


@pytest.mark.parametrize("mishap", ["new episodes", "half built", "altered", "missing"])
def test_a_stale_or_half_built_bundle_is_refused(hub, reacher_copy, tmp_path, mishap):
    if mishap == "new episodes":
        add_source(reacher_copy, write_zarr(tmp_path / "more.zarr", reached([99])), {})
    elif mishap == "half built":
        run_pipeline(reacher_copy, "value", ["value.steps=21"])
    elif mishap == "altered":
        (reacher_copy.data / "bundle/calibration.json").write_text("{}")
    else:
        shutil.rmtree(reacher_copy.data / "bundle")
    with pytest.raises(BundleError, match="nothing was published"):
        publish(reacher_copy, REPO)
    assert not hub.requests


@pytest.mark.parametrize(
    ("token", "repo", "refusal", "message"),
    [
        ("", REPO, None, "needs a token.*hf auth login"),
        ("hf_expired", REPO, None, "refused your token"),
        (READ_TOKEN, REPO, None, "no permission to write"),
        (TOKEN, "another/reacher", None, "no permission to write"),
        (TOKEN, "reacher", None, "OWNER/NAME"),
        (TOKEN, REPO, (429, ""), "rate limit"),
        (TOKEN, REPO, (503, ""), "server error 503"),
    ],
)
def test_each_refusal_to_publish_is_named(hub, reacher, monkeypatch, token, repo, refusal, message):
    monkeypatch.setenv("HF_TOKEN", token)
    hub.refusals[""] = refusal
    with pytest.raises(HubError, match=message):
        publish(reacher, repo)


def test_each_refusal_to_pull_is_named(hub, reacher, monkeypatch):
    publish(reacher, REPO)
    with pytest.raises(HubError, match=r"no version v7.*pull --list"):
        Controller.from_pretrained(REPO, revision="7")
    with pytest.raises(SettingsError, match="revision="):
        Controller.from_pretrained(reacher.data / "bundle", revision="v1")
    for status, message in [(429, "rate limit"), (502, "server error 502")]:
        hub.refusals[""] = status, ""
        with pytest.raises(HubError, match=message):
            Controller.from_pretrained(REPO, revision="v1")
    hub.refusals.clear()
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(HubError, match="no token here"):
        Controller.from_pretrained(REPO)


def test_a_path_that_looks_like_an_id_is_not_sent_to_the_hub(hub, tmp_path):
    (tmp_path / "bundles").mkdir()
    for path in ("data/bundle", "bundles/mnoday"):
        with pytest.raises(BundleError, match="no bundle at"):
            Controller.from_pretrained(path)
    assert not hub.requests


def test_once_cached_it_needs_no_hub(hub, reacher_copy, tmp_path, monkeypatch):
    publish(reacher_copy, REPO)
    pull(Published.find(REPO), tmp_path / "online")
    publish(changed(reacher_copy), REPO)
    find_subject(REPO)  # which caches only the records of v2
    hub.stop()
    for offline in (False, True):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
        assert [Controller.from_pretrained(REPO, revision=each).fraction for each in ("v1", None)] == [0.3, 0.3]
        pull(Published.find(REPO, "v1"), tmp_path / "offline")
        assert hash_files(tmp_path / "offline") == hash_files(tmp_path / "online")
        with pytest.raises(HubError, match="HF_HUB_OFFLINE" if offline else "cannot be reached"):
            Controller.from_pretrained(REPO, revision="v2")


def test_a_damaged_cache_is_mended_and_an_altered_repository_is_refused(hub, reacher, tmp_path):
    publish(reacher, REPO)
    expected, name = first_actions(Controller.from_pretrained(REPO)), "value/model.safetensors"
    next(tmp_path.glob(f"hf/hub/models--*/snapshots/*/{name}")).write_bytes(b"cut off")
    assert np.array_equal(first_actions(Controller.from_pretrained(REPO)), expected)
    hub.commit(MODELS, hub.files(MODELS) | {name: b"other weights"})
    with pytest.raises(BundleError, match=f"{name}.*altered"):
        Controller.from_pretrained(REPO, revision="main")


def test_pull_replaces_only_a_pulled_bundle(hub, reacher_copy, tmp_path):
    publish(reacher_copy, REPO)
    pull(Published.find(REPO), tmp_path / "robot")
    newer = publish(changed(reacher_copy), REPO).publication.bundle
    assert pull(Published.find(REPO), tmp_path / "robot").id == newer
    (tmp_path / "robot/notes.txt").write_text("mine")
    for folder in (tmp_path / "robot", reacher_copy.data / "bundle"):
        before = hash_files(folder)
        with pytest.raises(BundleError, match="would be lost"):
            pull(Published.find(REPO, "v1"), folder)
        assert hash_files(folder) == before


def test_other_models_and_datasets_are_neither_overwritten_nor_fetched(hub, reacher):
    hub.commit(MODELS, {"config.json": b'{"type": "diffusion"}', "model.safetensors": b"theirs"})
    hub.commit(DATASET, {"meta/info.json": b"{}"})
    with pytest.raises(HubError, match="another kind of model"):
        publish(reacher, REPO, public=True)
    with pytest.raises(HubError, match="did not put there"):
        publish(reacher, "someone/new", public=True, dataset=DATASET)
    with pytest.raises(BundleError, match="does not describe a ForesightIL bundle"):
        Controller.from_pretrained(REPO)
    assert not any(method == "POST" or "safetensors" in path for method, path in hub.requests)


def test_no_version_is_made_of_files_that_the_hub_ignored(hub, reacher):
    hub.commit(MODELS, {".gitignore": b"lineage.json"})
    with pytest.raises(HubError, match=r"did not store lineage\.json"):
        publish(reacher, REPO, public=True)
    assert not hub.tags(MODELS)


def test_the_card_keeps_its_owners_words_and_shows_tasks_as_text(hub, reacher_copy):
    hub.commit(MODELS, {"README.md": b"---\nlicense: mit\ntags: [lab]\n---\nOur first arm.\n"})
    publish(reacher_copy, REPO, public=True)
    publish(changed(reacher_copy), REPO, public=True)
    card = ModelCard(hub.files(MODELS)["README.md"].decode())
    assert (card.data.license, card.data.tags[0], card.text.count(END)) == ("mit", "lab", 1)
    assert "Our first arm." in card.text
    assert "version v2" in card.text
    assert "version v1" not in card.text
    assert not set("<>|[]`$\n") & set(literal("<b>x</b> | [a](b) `$$`\n# y")[len("<code>") : -len("</code>")])
    assert literal("see www.a.example or me@a.example!").count("<wbr>") == 2  # or each would become a link


def test_lerobot_loads_the_dataset_by_id_and_the_bundle_pins_its_commit(hub, reacher_copy, tmp_path):
    from lerobot.datasets import LeRobotDataset

    first = publish(reacher_copy, REPO, dataset=DATASET).publication
    episodes = find_subject(REPO).inventory.episodes
    assert DATASET in hub.private
    assert first.dataset.commit == hub.tags(DATASET)["v3.0"]
    assert not publish(reacher_copy, REPO, dataset=DATASET).is_new

    gone = next(each["id"] for each in episodes if each["role"] == "play")
    foresightil(reacher_copy.root, "exclude", gone)
    assert publish(changed(reacher_copy), REPO, dataset=DATASET).publication.dataset != first.dataset
    dataset = LeRobotDataset(DATASET, tmp_path / "lerobot", video_backend="pyav")
    assert dataset.num_episodes == len(episodes) - 1 == len([name for name in hub.files(DATASET) if "mp4" in name])
    assert dataset[3]["observation.image"].shape == (3, 32, 32)

    # Far from the workspace, the first version still finds the episode that has left the dataset since.
    assert [each["locations"] for each in bundles_with(gone, REPO)["bundles"]] == [[f"{REPO}@v1"]]
    made = reproduce(find_subject(f"{REPO}@v1"), tmp_path / "again")
    assert (made.episodes, made.missing_episodes, made.differences) == (len(episodes), [], [])
    assert "The backbone" in made.missing[0]
