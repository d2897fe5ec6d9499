"""The large recipe at toy size, on a DINOv2 of random weights."""

import torch
from helpers import new_workspace, reaching, write_zarr
from safetensors.torch import save_file

from foresightil.pipeline.intake import add_source
from foresightil.spec import STATE

WIDTH = 32
CAMERAS = {"top": (32, 32), "wrist": (24, 40)}
TOY = [
    *("threads=1", "dataset.held_out=0.5", "features.backbone.size=42", "encoder.channels=8"),
    *(
        f"{model}.{size}"
        for model in ("policy", "world_model", "value")
        for size in ("width=32", "depth=1", "batch=16")
    ),
]


def write_dinov2(folder):
    shapes = {"embeddings.cls_token": (1, 1, WIDTH), "embeddings.position_embeddings": (1, 17, WIDTH)}
    layers = {"embeddings.patch_embeddings.projection": (WIDTH, 3, 14, 14), "layernorm": (WIDTH,)}
    block = {f"attention.attention.{part}": (WIDTH, WIDTH) for part in ("query", "key", "value")}
    block |= {"attention.output.dense": (WIDTH, WIDTH), "mlp.fc1": (4 * WIDTH, WIDTH), "mlp.fc2": (WIDTH, 4 * WIDTH)}
    layers |= {
        f"encoder.layer.0.{name}": shape for name, shape in (block | {"norm1": (WIDTH,), "norm2": (WIDTH,)}).items()
    }
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    shapes |= {f"encoder.layer.0.layer_scale{number}.lambda1": (WIDTH,) for number in (1, 2)}
    random = torch.Generator().manual_seed(0)
    folder.mkdir(parents=True)
    save_file(
        {name: torch.randn(shape, generator=random) / 5 for name, shape in shapes.items()}, folder / "model.safetensors"
    )
    return folder


def episodes(seeds):
    return [reaching(seed, frames=30, cameras=CAMERAS) for seed in seeds]


def observations(seed):
    (episode,) = episodes([seed])
    cameras = {f"observation.images.{name}": episode[name] for name in CAMERAS}
    return [{key: values[at] for key, values in (cameras | {STATE: episode["state"]}).items()} for at in (0, 8, 16, 24)]


def toy_workspace(root, *assignments):
    weights = f"features.backbone.weights={write_dinov2(root.with_name(f'{root.name}-dinov2'))}"
    workspace = new_workspace(root, *TOY, weights, *assignments, recipe="large")
    add_source(workspace, write_zarr(root / "demos.zarr", episodes(range(14))), {"fps": 10})
    return workspace
