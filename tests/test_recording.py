"""A controller's own episodes, from the recorder to the world model's transitions."""

import errno
import json
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from helpers import catalog_rows, new_workspace, reached, run_in_process
from websockets.sync.client import connect

from foresightil import Controller
from foresightil.control import recorder
from foresightil.control.decider import Decision
from foresightil.control.recorder import Recorder
from foresightil.errors import SettingsError
from foresightil.files import read_json
from foresightil.models.encoder import Encoder
from foresightil.pipeline.episode_changes import EpisodeChanges
from foresightil.pipeline.intake import add_source
from foresightil.serving.server import ServerOptions, serving
from foresightil.serving.wire import pack, unpack
from foresightil.sources.listed import ONLY_FAILURES
from foresightil.sources.pictures import as_rgb
from foresightil.sources.recorded.layout import HEADER, OUTCOME, PICTURES, STEPS
from foresightil.sources.source import Source
from foresightil.spec import IMAGE, STATE, RobotSpec
from foresightil.store.catalog import Catalog, build_catalog, read_catalog, write_catalog
from foresightil.store.features import FeatureManifest, FeatureStore
from foresightil.store.latents import LatentFile
from foresightil.store.source_list import SourceList
from foresightil.training.trajectories import Trajectories
from foresightil.training.view_table import Room
from foresightil.workspace import Workspace

SPEC = RobotSpec(fps=10, cameras={IMAGE: (32, 32)}, state_size=2, action_size=2)
ACTIONS = np.zeros((1, 2))
DECISION = Decision(
    ACTIONS, ACTIONS, planned=True, gate=np.inf, values=None, score=0.5, late=False, limited=False, seconds=0.01
)


def numbered(row, size=(32, 32)):
    return {IMAGE: np.full((*size, 3), 40 + 5 * row, np.uint8), STATE: np.array([row, -row], "f4") / 40}


def record(root, rows, steps=1, spec=SPEC, size=(32, 32)):
    """An open recording that saw `rows`. The action at each row is its number."""
    recording = Recorder(root, spec, {"task": None})
    for row in rows:
        recording.add(numbered(row, size), np.arange(row, row + steps)[:, None].repeat(2, 1) / 40, DECISION)
    return recording


def added(tmp_path, *assignments, **fields):
    workspace = new_workspace(tmp_path / "workspace", *assignments)
    add_source(workspace, tmp_path / "recordings", {}, **fields)
    return workspace, sorted(catalog_rows(workspace), key=lambda row: row.name)


def episode_of(workspace, row):
    sources = SourceList(workspace)
    source = sources.records()[row.source]
    return sources.reading(source).episode(sources.open(row.source, source).episode(row.name))


def shown_rows(episode):
    return [round((as_rgb(picture).mean() - 40) / 5) for picture in episode.pictures(IMAGE)]


def test_recordings_are_play_unless_the_user_says_otherwise_and_a_failure_always_is(tmp_path):
    for length, success in ((5, True), (6, None), (7, False)):
        folder = record(tmp_path / "recordings", range(length)).close(success)
    workspace, rows = added(tmp_path)
    assert [(row.role, row.frames, row.seen) for row in rows] == [("play", n, None) for n in (5, 6, 7)]
    assert "seen" not in rows[0].model_dump()  # or every stored hash would have changed

    add_source(workspace, tmp_path / "recordings", {}, role="expert")
    add_source(workspace, tmp_path / "recordings", {})
    assert [row.role for row in sorted(catalog_rows(workspace), key=lambda row: row.name)] == [*["expert"] * 2, "play"]
    Recorder.mark(folder, None, discarded=True)
    assert [row.excluded for row in catalog_rows(workspace) if row.excluded] == ["its operator discarded it"]


def test_the_catalog_has_each_outcome_and_follows_a_new_mark(tmp_path):
    for length, success in ((5, None), (6, False), (7, True)):
        folder = record(tmp_path / "recordings", range(length)).close(success)
    workspace, rows = added(tmp_path)
    assert [row.succeeded for row in rows] == [None, False, True]
    assert ["succeeded" in row.model_dump() for row in rows] == [False, True, True]
    write_catalog(file := workspace.data / "catalog.parquet", Catalog(spec=SPEC, rows=rows))
    assert read_catalog(file).rows == rows

    Recorder.mark(folder, False)
    changes = EpisodeChanges.since_last_run(workspace, build_catalog(SourceList(workspace)))
    assert str(changes) == "1 changed episode"
    shutil.rmtree(workspace.local)  # as in a fresh clone
    assert {row.frames: row.succeeded for row in catalog_rows(workspace)} == {5: None, 6: False, 7: False}


def test_an_older_list_gains_its_successes_where_the_source_is_and_keeps_its_failures_elsewhere(tmp_path, monkeypatch):
    for length, success in ((5, True), (6, False)):
        record(tmp_path / "recordings", range(length)).close(success)
    with monkeypatch.context() as patch:
        patch.setattr("foresightil.store.listing.READING", 1)
        workspace, _ = added(tmp_path, role="expert")
    for file in (workspace.sources / "recordings.jsonl", workspace.local / "listings/recordings.json"):
        file.write_text(file.read_text().replace('"succeeded":true,', "").replace('"succeeded":false', '"failed":true'))
    clone = Workspace(shutil.copytree(workspace.root, tmp_path / "clone"))
    shutil.rmtree(clone.local)

    def outcomes(workspace):
        rows = sorted(catalog_rows(workspace), key=lambda row: row.frames)
        return [(row.role, row.succeeded, ONLY_FAILURES in row.findings) for row in rows]

    assert outcomes(clone) == [("expert", None, False), ("play", False, True)]
    assert outcomes(workspace) == [("expert", True, False), ("play", False, False)]


def test_of_whole_chunks_only_the_observed_rows_count_as_seen(tmp_path):
    large = SPEC.model_copy(update={"cameras": {IMAGE: (180, 240)}})
    record(tmp_path / "recordings", [0], 12, large).close()  # a throw-away request by itself
    record(tmp_path / "recordings", [0, 0, 12, 24], 12, large, size=(224, 224)).close()  # and one that opens an episode
    workspace, (row,) = added(tmp_path)
    assert (row.frames, row.seen, row.findings) == (25, [(0, 1), (12, 13), (24, 25)], [])
    episode = episode_of(workspace, row)
    assert shown_rows(episode) == [0] * 12 + [12] * 12 + [24]
    assert np.allclose(episode.action[:, 0] * 40, range(25))
    assert next(episode.pictures(IMAGE)).shape == (180, 240, 3)


@pytest.mark.parametrize(("fps", "seen"), [(5, {0: 0, 3: 6, 6: 12}), (20, {6 * n: 3 * n for n in range(6)})])
def test_after_resampling_a_seen_row_still_has_its_own_picture(tmp_path, fps, seen):
    record(tmp_path / "recordings", range(0, 16, 3), 3).close()
    workspace, (row,) = added(tmp_path, f"dataset.fps={fps}")
    pictures = shown_rows(episode_of(workspace, row))
    assert {at: pictures[at] for at in np.flatnonzero(row.was_seen())} == seen
    assert row.frames == max(seen) + 1


def test_an_open_recording_is_set_aside_and_a_cut_off_one_keeps_its_whole_steps(tmp_path):
    cut = record(tmp_path / "recordings", range(8)).close()
    lines = (cut / STEPS).read_bytes().splitlines(keepends=True)
    (cut / STEPS).write_bytes(b"".join(lines[:7]) + lines[7][:20])
    (cut / PICTURES).write_bytes((cut / PICTURES).read_bytes()[: json.loads(lines[6])["pictures"][0][1] - 1])
    running = record(tmp_path / "recordings", range(4))
    while not (running.folder / HEADER).exists():
        threading.Event().wait(0.01)

    workspace, rows = added(tmp_path)
    assert (rows[0].frames, rows[0].findings) == (6, ["its recorder was cut off, so it ends early"])
    assert rows[1].excluded == "it is still being recorded"
    running.close()
    assert sorted(row.frames for row in catalog_rows(workspace) if not row.excluded) == [4, 6]


def test_a_slow_disk_costs_pictures_and_never_holds_up_the_caller(tmp_path, monkeypatch):
    may_write, append = threading.Event(), recorder._append_picture
    monkeypatch.setattr(recorder, "_append_picture", lambda *given: may_write.wait() and append(*given))
    monkeypatch.setattr(recorder, "MAX_WAITING_BYTES", 4 * 32 * 32 * 3)
    recording, observation = Recorder(tmp_path / "recordings", SPEC, {}), numbered(0)
    for row in range(9):
        for key, values in numbered(row).items():
            observation[key][:] = values  # as a camera's driver reuses its buffer
        recording.add(observation, ACTIONS, None if row % 4 else DECISION)
    may_write.set()
    recording.close()
    workspace, (row,) = added(tmp_path)
    assert row.seen == [(0, 2), (4, 5), (8, 9)]
    assert shown_rows(episode_of(workspace, row)) == [0, 1, 1, 1, 4, 4, 4, 4, 8]


def test_a_full_disk_ends_the_recording_and_not_the_episode(tmp_path, monkeypatch, caplog):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(recorder, "_append_picture", full)
    record(tmp_path, range(30)).close(True)
    assert caplog.text.count("No space left on device") == 1
    (tmp_path / "file").touch()
    with pytest.raises(SettingsError, match="Cannot record into"):
        Recorder.prepare(tmp_path / "file" / "recordings")


def test_a_recording_left_open_is_finished_when_python_exits(tmp_path):
    script = (
        "import sys, pathlib, numpy as np\n"
        "from foresightil.control.recorder import Recorder, RobotSpec, STATE\n"
        "spec = RobotSpec(fps=10, cameras={'a': (480, 640)}, state_size=1, action_size=1)\n"
        "recording = Recorder(pathlib.Path(sys.argv[1]), spec, {})\n"
        "for row in range(20): recording.add({'a': np.ones((480, 640, 3), 'u1'), STATE: np.ones(1)}, np.eye(1), None)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    recording = Source(tmp_path).episodes[0].read()
    assert (recording.seen.sum(), recording.findings) == (20, [])


def test_the_world_model_gets_the_true_transitions_of_recorded_episodes(reacher_copy, tmp_path, capsys):
    workspace, folder = reacher_copy, tmp_path / "recordings"
    controller = Controller.from_pretrained(workspace.data / "bundle", "gated", record=folder, check_wiring=False)
    stride, (path,) = controller.steps, reached([77], frames=26)
    views = [{IMAGE: image, STATE: state} for image, state in zip(path["img"], path["state"], strict=True)]

    controller.reset(seed=0)
    handed = [np.stack([controller.select_action(view) for view in views])]
    own = controller.finish(success=False)
    with serving(controller, ServerOptions(port=0)) as port:
        for steps in (stride, 5):
            with connect(f"ws://127.0.0.1:{port}") as client:
                client.recv()
                replies = [client.send(pack(view | {"steps": steps})) or client.recv() for view in views[::steps]]
                handed.append(np.concatenate([unpack(reply)["actions"] for reply in replies]))

    lines = [json.loads(line) for line in (own / STEPS).read_text().splitlines()]
    assert [number for number, line in enumerate(lines) if "decision" in line] == [0, 8, 16, 24]
    assert lines[0]["decision"]["planned"]
    assert read_json(own / OUTCOME)["success"] is False
    assert str(tmp_path) not in (own / HEADER).read_text()

    add_source(workspace, folder, {})
    run_in_process(workspace, "uncertainty")
    assert "learns nothing from 1 of the recordings" in capsys.readouterr().err
    rows = [row for row in read_catalog(workspace.data / "catalog.parquet").rows if row.source == "recordings"]
    rows.sort(key=lambda row: row.name)
    encoder, latents = Encoder.load(workspace.data / "models/encoder", "cpu"), LatentFile(workspace.data / "latents")
    data = Trajectories(latents.uses, latents, encoder, Room(1e9, tmp_path))
    live = encoder([torch.from_numpy(path["img"])], torch.from_numpy(path["state"]))
    for row, actions, starts in zip(rows, handed, (range(26 - stride), [0, 8, 16], []), strict=True):
        frames = data.transitions([row.id])
        assert (frames - data.first[frames]).tolist() == list(starts)
        assert np.array_equal(data.actions[data.frames([row.id])], actions[: row.frames])

    frames = data.transitions([rows[1].id])
    for offset in (0, stride):  # each end is nearest to what the controller saw at that very step
        distances = torch.cdist(data.latent(frames + offset).flatten(1), live[::stride].flatten(1))
        assert (distances.argmin(1) * stride).tolist() == [offset, 8 + offset, 16 + offset]
    assert data.steps_to_next_seen(frames).tolist() == [stride] * 3
    manifest = FeatureManifest.model_validate_json((workspace.data / "features.json").read_bytes())
    assert FeatureStore(workspace.store, manifest).get(rows[2]).frames.tolist() == [0, 5, 10, 15, 20, 25]

    def used_by(stage):
        inputs = read_json(workspace.data / "models" / stage / "inputs.json")
        return [row.id in inputs["trained_on"] + inputs["validated_on"] for row in rows]

    assert used_by("world_model") == used_by("uncertainty") == [True, True, False]
    assert used_by("policy") == used_by("encoder") == [False] * 3
    laid_out = [found.read().seen for found in Source(workspace.data / "lerobot").episodes]
    assert sorted(seen.sum() for seen in laid_out if not seen.all()) == [4, 6]
