from foresightil.pipeline.model_stage import ModelStage
from foresightil.pipeline.stage import Stage
from foresightil.store.catalog import require_enough
from foresightil.training.encoder import train_encoder


def run(stage: Stage) -> None:
    work = ModelStage(stage)
    store = work.features()
    require_enough(store.manifest.episodes)
    episodes = [episode for episode in store.manifest.episodes if episode.role == "expert" and episode.split == "train"]
    encoder, metrics = train_encoder(work.trainer, store, episodes, stage.settings.timing, stage.settings.encoder)
    with work.saving(metrics, [episode.id for episode in episodes]) as folder:
        encoder.save(folder)
