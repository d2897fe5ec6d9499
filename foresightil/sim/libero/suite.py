"""The suite's tasks, and the files that LIBERO keeps for each."""

from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np

SUITE = "libero_goal"
TASKS = (
    "open the middle drawer of the cabinet",
    "put the bowl on the stove",
    "put the wine bottle on top of the cabinet",
    "open the top drawer and put the bowl inside",
    "put the bowl on top of the cabinet",
    "push the plate to the front of the stove",
    "put the cream cheese in the bowl",
    "turn on the stove",
    "put the bowl on the plate",
    "put the wine bottle on the rack",
)
"""In the benchmark's words and order. It takes them from the files' names; five definitions word them otherwise."""


def file_stem(task: str) -> str:
    return task.replace(" ", "_")


def definition(task: str) -> Path:
    return _file("bddl_files", task, ".bddl")


@cache
def stored_states(task: str) -> np.ndarray:
    import torch  # late, since recording needs none

    return np.asarray(torch.load(_file("init_files", task, ".pruned_init"), weights_only=False))


def _file(kind: str, task: str, suffix: str) -> Path:
    return Path(str(files("libero.libero")), kind, SUITE, file_stem(task) + suffix)
