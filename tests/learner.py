"""A workspace with no camera, whose policy really learns in seconds, and demonstrations that would spoil it."""

from helpers import new_workspace, reaching, write_zarr

from foresightil.pipeline.driver import run_pipeline
from foresightil.pipeline.intake import add_source

SETTINGS = ["dataset.held_out=0.4", "threads=1", "policy.steps=300", "policy.flow_steps=2", "policy.batch=64"]


def trained_learner(root):
    workspace = new_workspace(root, *SETTINGS)
    add_source(workspace, write_zarr(root / "demos.zarr", [*map(reaching, range(20))]), {"fps": 10})
    run_pipeline(workspace, "bundle")
    return workspace


def astray(seeds):
    return [reaching(seed, target=(-0.5, -0.5)) for seed in seeds]
