from foresightil.pipeline.model_stage import ModelStage
from foresightil.pipeline.planning import planning_decider
from foresightil.pipeline.simulating import keep_rollouts
from foresightil.pipeline.stage import Stage


def run(stage: Stage) -> None:
    work = ModelStage(stage)
    keep_rollouts(work, stage.settings.practice, lambda: planning_decider(work, outcome=False))
