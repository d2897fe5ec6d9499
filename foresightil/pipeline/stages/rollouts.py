from foresightil.control.decider import Decider
from foresightil.evaluation.closed_loop import closed_loop, task_of
from foresightil.files import replacing
from foresightil.models.encoder import Encoder
from foresightil.pipeline.model_stage import ModelStage
from foresightil.pipeline.stage import Stage
from foresightil.sim import simulator_libraries
from foresightil.store.latents import write_latents
from foresightil.training.rollouts import as_episode


def run(stage: Stage) -> None:
    work, settings, episodes = ModelStage(stage), stage.settings, []
    if settings.simulator and settings.rollouts.episodes:
        stage.libraries = simulator_libraries(settings.simulator)
        decider = Decider(work.load(Encoder, "encoder"), work.policy())
        with closed_loop(settings.simulator, stage.resources.simulators) as loop:
            starts = loop.starts("rollouts", settings.seed, settings.rollouts.episodes, decider.tasks)
            rollouts = loop.run(decider, starts, "rollouts", settings.rollouts.noise, keep_latents=True)
        tasks, has_patches = len({start.task for start in starts}), decider.encoder.layout.has_patches
        episodes = [
            as_episode(n, each, task_of(each.start, decider), tasks, has_patches) for n, each in enumerate(rollouts)
        ]
    with replacing(stage.output("rollouts")) as draft:
        write_latents(draft, [episode.use for episode in episodes], episodes)
        work.record(draft)
