from statistics import fmean

import torch

from foresightil.files import hash_value, short
from foresightil.models.fusion import specialist_name
from foresightil.pipeline.model_stage import ModelStage
from foresightil.pipeline.stage import Stage
from foresightil.seeds import derive_seed
from foresightil.training.policy import train_policy


def run(stage: Stage) -> None:
    work, settings = ModelStage(stage), stage.settings
    data = work.trajectories("latents")
    if settings.policy.kind == "vqbet":
        stage.libraries = ("lerobot",)
    arguments = work.trainer, data, settings.policy, settings.goals == "per_episode"
    trained = {}
    if settings.policy.specialists and len(data.tasks) > 1:
        for number, task in enumerate(data.tasks):
            torch.manual_seed(derive_seed(stage.name, settings.seed, task))
            # Labelled by the task, so that after a new one a warm start cannot go on from another's specialist.
            label = short(hash_value(task))
            trained[specialist_name(number, len(data.tasks))] = train_policy(*arguments, [task], label)
    else:
        trained["."] = train_policy(*arguments)
    every = [metrics for _, metrics in trained.values()]
    means = {key: fmean(each[key] for each in every if key in each) for metrics in every for key in metrics}
    with work.saving(means, data.experts("train"), data.experts("held_out")) as folder:
        for name, (policy, _) in trained.items():
            (folder / name).mkdir(exist_ok=True)
            policy.save(folder / name)
