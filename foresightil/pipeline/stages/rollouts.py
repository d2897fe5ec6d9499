from foresightil.control.decider import Decider
from foresightil.models.encoder import Encoder
from foresightil.pipeline.model_stage import ModelStage
from foresightil.pipeline.simulating import keep_rollouts
from foresightil.pipeline.stage import Stage


def run(stage: Stage) -> None:
    work = ModelStage(stage)
    keep_rollouts(work, stage.settings.rollouts, lambda: Decider(work.load(Encoder, "encoder"), work.policy()))
