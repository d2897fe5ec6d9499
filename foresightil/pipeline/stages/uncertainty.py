from foresightil.models.world_model import WorldModel
from foresightil.pipeline.model_stage import ModelStage
from foresightil.pipeline.stage import Stage
from foresightil.training.splits import splits, unseen
from foresightil.training.uncertainty import train_uncertainty


def run(stage: Stage) -> None:
    work = ModelStage(stage)
    data = work.trajectories("latents", "rollouts", views=1)
    parts = splits(data.episodes)
    world_models = [(work.load(WorldModel, "world_model", split.folder), split) for split in parts]
    heads, metrics = train_uncertainty(work.trainer, data, world_models, stage.settings.uncertainty)
    with work.saving(metrics, data.with_transitions(parts[0].train), data.with_transitions(unseen(parts))) as folder:
        for head, split in zip(heads, parts, strict=True):
            head.save(folder / split.folder)
