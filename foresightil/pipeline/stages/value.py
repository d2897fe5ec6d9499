from foresightil.pipeline.model_stage import ModelStage
from foresightil.pipeline.stage import Stage
from foresightil.training.splits import splits, unseen
from foresightil.training.value import check_values, train_value


def run(stage: Stage) -> None:
    work = ModelStage(stage)
    data = work.trajectories("latents")
    parts, per_episode = splits(data.demonstrations()), stage.settings.goals == "per_episode"
    models = [(train_value(work.trainer, data, split, stage.settings.value, per_episode), split) for split in parts]
    with work.saving(check_values(models, data, per_episode), parts[0].train, unseen(parts)) as folder:
        models[0][0].save(folder)
