"""For holding recorded graphs to the plain controller."""

import numpy as np
import pytest
from helpers import new_workspace, reaching, write_zarr

from foresightil.pipeline.driver import run_pipeline
from foresightil.pipeline.intake import add_source
from foresightil.spec import STATE

TARGETS = {"east": (1, 0), "west": (-1, 0)}
STATES = [{STATE: state} for state in reaching(77)["state"][:16:4]]


def episode(controller, seen, seed=0, task=None):
    controller.reset(seed, task=task)
    return [controller.decide(each) for each in seen]


def assert_alike(replayed, plain):
    for one, other in zip(replayed, plain, strict=True):
        assert (one.score or 0) == pytest.approx(other.score or 0, rel=1e-4)  # None while the context fills
        assert np.allclose(one.values, other.values, rtol=1e-4, atol=1e-4)
        assert np.allclose(one.chunk, other.chunk, atol=1e-5)


def specialists(tmp_path, kind, signal):
    settings = [f"policy.kind={kind}", f"gate.signal={signal}", "policy.specialists=true", "policy.quantiser_steps=20"]
    workspace = new_workspace(tmp_path, *settings, "dataset.held_out=0.5")
    for task, target in TARGETS.items():
        episodes = [reaching(seed, target) for seed in range(14)]
        add_source(workspace, write_zarr(tmp_path / f"{task}.zarr", episodes), {"fps": 10}, task=task)
    run_pipeline(workspace, "bundle")
    return workspace
