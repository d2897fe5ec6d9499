"""LeRobot's Diffusion Policy and ACT, trained by stock lerobot-train for a set time and scored on our Push-T starts.

    uv run python benchmarks/peers.py WORKSPACE --seconds 405 [--policy act] [--episodes N] [--ddim 10] [--keep DIR]

Diffusion Policy has LeRobot's settings for Push-T, which are no longer its defaults. For ACT on Push-T's pictures it
has none: the batch and learning rate are those of its run on Push-T's keypoints, and the chunks are Diffusion Policy's.
The time buys training steps alone; starting and saving come on top.
"""

import argparse
import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from huggingface_hub import hf_hub_download
from lerobot.configs.policies import PreTrainedConfig
from lerobot.datasets.lerobot_dataset import LeRobotDatasetMetadata
from lerobot.datasets.video_utils import decode_video_frames
from lerobot.policies.factory import get_policy_class, make_pre_post_processors
from lerobot.utils.import_utils import register_third_party_plugins
from PIL import Image
from safetensors.torch import load_file
from torchvision.models import ResNet18_Weights

from foresightil.evaluation.closed_loop import EVALUATE, seeds
from foresightil.evaluation.statistics import paired_difference, share_interval
from foresightil.files import WEIGHTS, read_json, write_json
from foresightil.models.device import pick_device
from foresightil.sim.pusht import PushT
from foresightil.spec import IMAGE, STATE

SETTINGS = {
    "diffusion": {
        "policy.horizon": 16,
        "policy.crop_shape": "[84,84]",
        "policy.use_group_norm": "true",
        "policy.pretrained_backbone_weights": "null",
    },
    # Its learning rate never falls, so its weights are averaged.
    "act": {
        "policy.chunk_size": 16,
        "policy.optimizer_lr": 3e-5,
        "policy.optimizer_lr_backbone": 3e-5,
        "ema.type": "power",
    },
}
SHARED = {"policy.n_action_steps": 8, "batch_size": 64, "seed": 100_000, "dataset.repo_id": "local/pusht"}
SHARED |= {"policy.push_to_hub": "false", "trackio.enable": "false", "save_freq": 0}
WARM_UP = 500
BACKBONE = "timm/resnet18.tv_in1k"
"""The Hub's copy of the torchvision weights that ACT starts from."""


def as_pictures(source: Path, target: Path) -> None:
    """The same frames as a LeRobot dataset of images. Seeking in video for each sample would starve a GPU."""
    meta = LeRobotDatasetMetadata("local/pusht", source)
    shutil.copytree(source / "meta", target / "meta", copy_function=shutil.copyfile)
    info = read_json(source / "meta/info.json")
    info["features"][IMAGE] |= {"dtype": "image", "info": None}
    write_json(target / "meta/info.json", info | {"video_path": None})
    for file in source.glob("data/*/*.parquet"):
        table, pictures = pq.read_table(file), []
        for number, rows in table.select(["episode_index", "timestamp"]).to_pandas().groupby("episode_index"):
            times = rows["timestamp"] + meta.episodes[number][f"videos/{IMAGE}/from_timestamp"]
            video = source / meta.get_video_file_path(number, IMAGE)
            for frame in decode_video_frames(video, times.tolist(), 1e-3, "pyav", return_uint8=True):
                Image.fromarray(frame.permute(1, 2, 0).numpy()).save(content := io.BytesIO(), "BMP")
                pictures.append({"bytes": content.getvalue(), "path": None})
        (copy := target / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        column = pa.array(pictures, datasets.Image.pa_type)
        pq.write_table(table.replace_schema_metadata().append_column(IMAGE, column), copy)


def place_backbone(weights: str, torch_home: Path) -> None:
    """Where torchvision looks before it downloads."""
    file = Path(weights, WEIGHTS) if Path(weights).is_dir() else hf_hub_download(weights, WEIGHTS)
    (folder := torch_home / "hub/checkpoints").mkdir(parents=True)
    torch.save(load_file(file), folder / Path(ResNet18_Weights.IMAGENET1K_V1.url).name)


def lerobot_train(settings: dict[str, object], scratch: Path) -> float:
    """Seconds a step, as last logged."""
    command = [Path(sys.executable).with_name("lerobot-train"), *(f"--{k}={v}" for k, v in settings.items())]
    own = {"TORCH_HOME": str(scratch), "HF_DATASETS_CACHE": str(scratch / "cache")}
    lines = []
    with subprocess.Popen(command, env=os.environ | own, stdout=sys.stderr, stderr=subprocess.PIPE, text=True) as run:
        for line in run.stderr or ():
            lines.append(line)
            if "step_s:" in line:
                print(line[line.find("step:") :], end="", file=sys.stderr, flush=True)
    if run.returncode:
        sys.exit(f"lerobot-train failed:\n{''.join(lines[-30:])}")
    return float(re.findall(r"step_s:([\d.]+)", "".join(lines))[-1])


def train(name: str, output: Path, scratch: Path, options: argparse.Namespace) -> None:
    if not (dataset := scratch / "pictures").exists():
        as_pictures(options.workspace / "data/lerobot", dataset)
    if name == "act":
        place_backbone(options.backbone, scratch)
    on_cpu = options.device == "cpu"
    settings: dict[str, object] = {"policy.type": name, "policy.device": options.device, "dataset.root": dataset}
    settings |= SHARED | SETTINGS[name] | {"num_workers": 0 if on_cpu else options.workers}
    if not (steps := options.steps):
        timed = 3 if on_cpu else 100  # after as many that are not
        trial = {"steps": 2 * timed, "log_freq": timed, "save_checkpoint": "false", "output_dir": scratch / "trial"}
        steps = max(1, round(options.seconds / lerobot_train(settings | trial, scratch)))
    if name == "diffusion":  # a short run would otherwise end before its learning rate had risen
        settings["policy.scheduler_warmup_steps"] = min(WARM_UP, steps // 10)
    began = time.perf_counter()
    lerobot_train(settings | {"steps": steps, "log_freq": max(1, steps // 10), "output_dir": output}, scratch)
    print(f"{name}: {steps:,} steps of {SHARED['batch_size']} in {time.perf_counter() - began:.0f} s", flush=True)


@torch.inference_mode()
def play(checkpoint: Path, starts: list[int], device: str, ddim: int | None) -> list[dict[str, float]]:
    """All episodes in one batch. Only the frames that the policy reads are drawn."""
    config = PreTrainedConfig.from_pretrained(checkpoint)
    config.device = device
    if config.type == "act":
        config.pretrained_backbone_weights = None  # the checkpoint holds them
    elif ddim:
        config.noise_scheduler_type, config.num_inference_steps = "DDIM", ddim
    policy = get_policy_class(config.type).from_pretrained(checkpoint, config=config).eval()
    before, after = make_pre_post_processors(
        config, str(checkpoint), preprocessor_overrides={"device_processor": {"device": device}}
    )
    torch.manual_seed(starts[0])
    context, execute = config.n_obs_steps, config.n_action_steps
    seen = {world: deque([world.observe()] * context, context) for world in map(PushT, starts)}
    while live := [world for world in seen if not world.done]:
        images, states = (
            torch.from_numpy(np.array([[each[key] for each in seen[world]] for world in live])).squeeze(1).to(device)
            for key in (IMAGE, STATE)
        )
        batch = before({IMAGE: images.movedim(-1, -3) / 255, STATE: states})
        chunks = after(policy.predict_action_chunk({key: batch[key] for key in (IMAGE, STATE)}))
        for world, chunk in zip(live, chunks.cpu().numpy(), strict=True):
            for step in range(execute):
                world.step(chunk[step])
                if world.done:
                    break
                if step >= execute - context:
                    seen[world].append(world.observe())
    return [world.figures() for world in seen]


def report(episodes: list[dict[str, float]]) -> None:
    for figure in ("score", "max_coverage", "final_coverage"):
        interval = paired_difference([each[figure] for each in episodes], 0)
        print("  {:15} {mean:.3f} ({low:.3f} to {high:.3f})".format(figure, **interval))
    won = round(sum(each["success"] for each in episodes))
    low, high = share_interval(won, len(episodes))
    print(f"  {'success':15} {won / len(episodes):.1%} ({low:.1%} to {high:.1%})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workspace", type=Path, help="a Push-T workspace, converted; it is only read")
    parser.add_argument("--policy", choices=SETTINGS, action="append", help="default: each in turn")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--seconds", type=float, default=405, help="for each; a short trial turns it into steps")
    length.add_argument("--steps", type=int)
    parser.add_argument("--device", choices=("cpu", "cuda", "mps"), default=pick_device().type)
    parser.add_argument("--workers", type=int, default=6, help="that load batches for a GPU")
    parser.add_argument("--backbone", default=BACKBONE, help="ACT's ResNet-18: a Hub id or a folder")
    parser.add_argument("--episodes", type=int, default=500)
    parser.add_argument("--starts", type=int, default=2029, help="the evaluation seed")
    parser.add_argument(
        "--ddim", type=int, metavar="STEPS", help="in place of 100 DDPM steps, which a CPU cannot afford"
    )
    parser.add_argument("--keep", type=Path, help="for checkpoints and each episode's figures; those there are reused")
    options = parser.parse_args()
    if options.episodes < 2:
        parser.error("an interval needs at least 2 episodes")
    if not (options.workspace / "data/lerobot/meta/info.json").is_file():
        parser.error(f"{options.workspace} has no dataset; run `foresightil run convert` there")

    register_third_party_plugins()  # ours, which mends the parser of LeRobot's configurations
    hardware = torch.cuda.get_device_name() if options.device == "cuda" else f"{torch.get_num_threads()} threads"
    print(f"{options.device}: {hardware}, with torch {torch.__version__}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name in dict.fromkeys(options.policy or SETTINGS):
            output = (options.keep or Path(scratch)) / name
            checkpoint = output / "checkpoints/last" / f"pretrained_model{'_ema' * ('ema.type' in SETTINGS[name])}"
            if not checkpoint.exists():
                train(name, output, Path(scratch), options)
            episodes = play(checkpoint, seeds(EVALUATE, options.starts, options.episodes), options.device, options.ddim)
            write_json(output / "episodes.json", episodes)
            print(f"{name}: {len(episodes)} episodes, evaluation seed {options.starts}, with 95% intervals")
            report(episodes)


if __name__ == "__main__":
    main()
