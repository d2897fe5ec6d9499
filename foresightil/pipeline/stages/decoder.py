from foresightil.models.encoder import Encoder
from foresightil.pipeline.model_stage import ModelStage
from foresightil.pipeline.stage import Stage
from foresightil.store.latents import LatentFile
from foresightil.training.decoder import relative_error, sample_frames, train_decoder

FRAMES_PER_EPISODE = 10
"""At least, so that a large dataset costs few videos to open."""
CHECK_EPISODES, CHECK_FRAMES = 20, 100


def run(stage: Stage) -> None:
    work, settings = ModelStage(stage), stage.settings.decoder
    file, layout = LatentFile(stage.input("latents")), work.load(Encoder, "encoder").layout
    if not layout.visual:
        with work.saving({}):
            return
    # In id order, which is as good as random.
    train = [use for use in file.uses if use.split == "train"][: max(1, settings.frames // FRAMES_PER_EPISODE)]
    held_out = [use for use in file.uses if use.split == "held_out"][:CHECK_EPISODES]
    store = work.episodes([*train, *held_out])
    model = train_decoder(work.trainer, sample_frames(file, store, train, settings.frames, layout), layout, settings)
    metrics: dict[str, float] = {"held_out_episodes": len(held_out)}
    if held_out:
        unseen = sample_frames(file, store, held_out, CHECK_FRAMES, layout)
        metrics["held_out_relative_error"] = relative_error(model, unseen)
    with work.saving(metrics, [use.id for use in train], [use.id for use in held_out]) as folder:
        model.save(folder)
