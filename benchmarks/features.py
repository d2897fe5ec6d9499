"""The features stage, with its decoding and writing, beside the backbone's bare forward pass.

uv run python benchmarks/features.py
"""

import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from measuring import seconds
from synthetic import write_episodes

from foresightil.models.backbone import Backbone
from foresightil.models.device import prepare_process
from foresightil.pipeline.stage import run_stage
from foresightil.store.features import FeatureManifest, FeatureStore
from foresightil.training.features import load_backbone
from foresightil.workspace import Workspace

CASES = {
    "one camera of 96 x 96": ("pusht", 30, (96, 96), 1),
    "three of 240 x 320": ("yam", 6, (240, 320), 3),
}
FRAMES, ROUNDS = 600, 3
BATCHES, BARE_PICTURES = (3, 12, 48), 480


def bare_rate(backbone: Backbone, threads: int, batch: int) -> float:
    """Pictures a second that are already decoded and resized, a batch to a thread."""
    pixels = 255 * torch.rand(batch, backbone.config.size, backbone.config.size, 3)
    with ThreadPoolExecutor(threads, initializer=prepare_process, initargs=(1,)) as pool:
        began = time.perf_counter()
        done = sum(map(len, pool.map(torch.inference_mode()(backbone), [pixels] * (BARE_PICTURES // batch))))
        return done / (time.perf_counter() - began)


def stage_rate(workspace: Workspace) -> float:
    manifest = FeatureManifest.model_validate_json((workspace.data / "features.json").read_bytes())
    store = FeatureStore(workspace.store, manifest)
    shutil.rmtree(store.folder)
    began = time.perf_counter()
    run_stage(workspace, "features")
    frames = sum(len(store.frames(episode)) for episode in manifest.episodes)
    return frames * manifest.settings.views * len(manifest.spec.cameras) / (time.perf_counter() - began)


def main() -> None:
    for title, (recipe, episodes, size, cameras) in CASES.items():
        with tempfile.TemporaryDirectory() as name:
            source, workspace = Path(name) / "source", Workspace(Path(name) / "workspace")
            write_episodes(source, range(episodes), FRAMES, size, cameras)
            seconds(source, "init", workspace.root, "--recipe", recipe)
            seconds(workspace.root, "add", source, "--state", "observations/qpos", "--fps", 30)
            seconds(workspace.root, "run", "features", "--set=simulator=null")
            backbone, threads = load_backbone(workspace.settings.features.backbone), workspace.settings.threads
            # In turns, so that a busy moment slows both alike.
            rounds = [
                (stage_rate(workspace), max(bare_rate(backbone, threads, batch) for batch in BATCHES))
                for _ in range(ROUNDS)
            ]
            stage, bare = map(max, zip(*rounds, strict=True))
            print(f"{title}: {stage:,.0f} pictures a second, {stage / bare:.0%} of the backbone's {bare:,.0f}")


if __name__ == "__main__":
    main()
