from foresightil.pipeline.model_stage import ModelStage
from foresightil.pipeline.stage import Stage
from foresightil.training.splits import splits, unseen
from foresightil.training.world_model import check_world_models, train_world_model


def run(stage: Stage) -> None:
    work = ModelStage(stage)
    data = work.trajectories("latents", "rollouts")
    parts = splits(data.episodes)
    models = [(train_world_model(work.trainer, data, split, stage.settings.world_model), split) for split in parts]
    trained_on, checked_on = data.with_transitions(parts[0].train), data.with_transitions(unseen(parts))
    with work.saving(check_world_models(models, data), trained_on, checked_on) as folder:
        for model, split in models:
            model.save(folder / split.folder)
