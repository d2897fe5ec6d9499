"""Small recordings, and ways to run the product as its users do."""

import json
import os
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import zarr
from safetensors.numpy import save_file

from foresightil.bundle.checkpoint import hash_made
from foresightil.params_file import assign, recipe_settings
from foresightil.pipeline.dvc_config import configure_dvc
from foresightil.pipeline.graph import read_graph
from foresightil.pipeline.intake import add_source
from foresightil.pipeline.stage import run_stage
from foresightil.spec import IMAGE, STATE
from foresightil.store.catalog import build_catalog
from foresightil.store.features import FeatureManifest, FeatureStore
from foresightil.store.source_list import SourceList
from foresightil.workspace import Workspace

REPOSITORY = Path(__file__).parents[1]
SCRIPTS = Path(sys.executable).parent
TINY = [
    *(f"{model}.steps=20" for model in ("encoder", "policy", "world_model", "value", "uncertainty")),
    "outcome.steps=20",
    "decoder.steps=20",
    "decoder.frames=40",
    "benefit.steps=20",
    "benefit.searches=20",
    "policy.distill_steps=20",
    "policy.width=32",
    "encoder.batch=8",
    "world_model.width=32",
    "planner.candidates=8",
    "features.views=2",
    "features.every=0.4",
    "rollouts.episodes=4",
    "gate.episodes=2",
    "evaluation.episodes=2",
]
SMALL = ["features.backbone.size=32", "dataset.held_out=0.5", "threads=1"]
"""With twelve or more episodes, enough are held out that no folds are trained."""


def foresightil(folder, *arguments, fails=False):
    """Run the command with no environment activated."""
    environment = os.environ | {"PATH": os.defpath}
    done = subprocess.run(
        [SCRIPTS / "foresightil", *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert bool(done.returncode) == fails, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def shell(folder, *command):
    """Run git or DVC as a user with the environment activated."""
    path = f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"
    person = {f"GIT_{role}_{field}": "test" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")}
    environment = os.environ | person | {"PATH": path, "DVC_NO_ANALYTICS": "1"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert not done.returncode, done.stdout + done.stderr
    return done.stdout


def foresightil_json(folder, *arguments):
    return json.loads(foresightil(folder, *arguments, "--json").stdout)


def new_workspace(root, *assignments, recipe="robot"):
    workspace = Workspace.create(root, recipe_settings(recipe))
    assign(workspace.params, [*TINY, *assignments])
    configure_dvc(root)
    return workspace


def run_in_process(workspace, last="bundle"):
    """The stages without DVC, which spares each a start of Python."""
    names = list(read_graph(workspace))
    with chdir(workspace.root):
        for name in names[: names.index(last) + 1]:
            run_stage(workspace, name)


def report_page(workspace):
    """Of a workspace that has its bundle."""
    with chdir(workspace.root):
        for name in ("scan", "evaluate", "decoder", "report"):
            run_stage(workspace, name)
    return workspace.report.read_text(encoding="utf-8")


def catalog_rows(workspace):
    return build_catalog(SourceList(workspace)).rows


def outputs(workspace):
    """A hash of every file that a run makes for its user, and of the features in use."""
    made = {name: hash_made(workspace.data / name) for name in ("lerobot", "latents", "models", "bundle")}
    manifest = FeatureManifest.model_validate_json((workspace.data / "features.json").read_bytes())
    folder = FeatureStore(workspace.store, manifest).folder
    return made | {each.id: hash_made(folder / each.entry) for each in manifest.episodes if manifest.spec.cameras}


def reaching(seed, target=(0.5, 0.5), frames=40, cameras=()):
    """A point that walks to `target`. Its action is its next position, and each camera paints it."""
    rng = np.random.default_rng(seed)
    start = rng.uniform(-1, 1, 2)
    path = start + np.linspace(0, 1, frames + 1)[:, None] * (np.array(target) - start)
    episode = {"state": path[:-1].astype("f4"), "action": path[1:].astype("f4")}
    for name, (height, width) in dict(cameras).items():
        episode[name] = np.full((frames, height, width, 3), 40, np.uint8)
        for picture, (x, y) in zip(episode[name], (path[:-1] + 1) / 2.4, strict=True):
            picture[int(y * height) :, int(x * width) :][:6, :6] = 255, 60, 0
    return episode


def reached(seeds, frames=14):
    return [reaching(seed, frames=frames, cameras={"img": (32, 32)}) for seed in seeds]


def reacher_workspace(root, backbone, *assignments):
    """Demonstrations and play, one episode of it shorter than a stride, for a random backbone in a folder."""
    stem = {"conv1.weight": np.random.default_rng(0).normal(0, 0.1, (64, 3, 7, 7))}
    stem |= {f"bn1.{name}": np.ones(64) for name in ("weight", "bias", "running_mean", "running_var")}
    backbone.mkdir()
    save_file({name: values.astype("f4") for name, values in stem.items()}, backbone / "model.safetensors")
    workspace = new_workspace(root, *SMALL, f"features.backbone.weights={backbone}", *assignments)
    add_source(workspace, write_zarr(root / "demos.zarr", reached(range(14))), {"fps": 10})
    play = write_zarr(root / "play.zarr", reached(range(30, 35)) + reached([35], frames=6))
    add_source(workspace, play, {}, role="play")
    return workspace


def decisions(bundle):
    """A planning controller's actions along one episode."""
    from foresightil import Controller

    controller, (episode,) = Controller.from_pretrained(bundle, "plan"), reached([77])
    controller.reset(seed=0)
    seen = zip(episode["img"], episode["state"], strict=True)
    return [controller.select_action({IMAGE: image, STATE: state}).tolist() for image, state in seen]


def write_zarr(path, episodes, zarr_format=2, chunk=16):
    root = zarr.create_group(path, zarr_format=zarr_format, overwrite=True)
    root.create_group("data")
    for key in episodes[0] if episodes else ():
        rows = np.concatenate([episode[key] for episode in episodes])
        root.create_array(
            f"data/{key}", data=rows, chunks=(chunk, *rows.shape[1:]), config={"write_empty_chunks": True}
        )
    ends = np.cumsum([len(episode["action"]) for episode in episodes], dtype=np.int64)
    root.create_array("meta/episode_ends", data=ends, chunks=(1000,))
    return path
