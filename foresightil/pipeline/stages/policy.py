from foresightil.pipeline.model_stage import ModelStage
from foresightil.pipeline.stage import Stage
from foresightil.training.policy import train_policy


def run(stage: Stage) -> None:
    work = ModelStage(stage)
    data = work.trajectories("latents")
    policy, metrics = train_policy(work.trainer, data, stage.settings.policy, stage.settings.goals == "per_episode")
    with work.saving(metrics, data.experts("train"), data.experts("held_out")) as folder:
        policy.save(folder)
