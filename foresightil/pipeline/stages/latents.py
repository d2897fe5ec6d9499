from foresightil.files import replacing
from foresightil.models.encoder import Encoder
from foresightil.pipeline.model_stage import ModelStage
from foresightil.pipeline.stage import Stage
from foresightil.progress import track
from foresightil.store.latents import write_latents
from foresightil.training.encoding import encode_episode


def run(stage: Stage) -> None:
    work = ModelStage(stage)
    store, encoder = work.features(), work.load(Encoder, "encoder")
    episodes = (encode_episode(encoder, store, episode) for episode in track(store.manifest.episodes, "latents"))
    with replacing(stage.output("latents")) as draft:
        write_latents(draft, store.manifest.episodes, episodes)
        work.record(draft)
