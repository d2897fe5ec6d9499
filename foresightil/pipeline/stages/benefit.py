from foresightil.pipeline.model_stage import ModelStage
from foresightil.pipeline.planning import planning_decider
from foresightil.pipeline.stage import Stage
from foresightil.training.benefit import train_benefit
from foresightil.training.splits import splits


def run(stage: Stage) -> None:
    work, settings = ModelStage(stage), stage.settings
    data, decider = work.trajectories("latents", "rollouts", "practice", views=1), planning_decider(work, outcome=True)
    own_goals = settings.goals == "per_episode"
    usable = set(data.with_transitions([episode.id for episode in data.episodes if episode.task in data.tasks]))
    (split,) = splits([episode for episode in data.episodes if episode.id in usable], enough_held_out=True)
    model, metrics = train_benefit(work.trainer, data, decider, own_goals, split, settings.benefit)
    with work.saving(metrics, split.train, split.unseen) as folder:
        model.save(folder)
