from foresightil.control.decider import Decider
from foresightil.evaluation.closed_loop import closed_loop, starts
from foresightil.files import replacing
from foresightil.models.encoder import Encoder
from foresightil.models.policy import Policy
from foresightil.pipeline.model_stage import ModelStage
from foresightil.pipeline.stage import Stage
from foresightil.sim import simulator_libraries
from foresightil.store.latents import write_latents
from foresightil.training.rollouts import as_episode


def run(stage: Stage) -> None:
    work, settings, episodes = ModelStage(stage), stage.settings, []
    if settings.simulator and settings.rollouts.episodes:
        stage.libraries = simulator_libraries(settings.simulator)
        decider = Decider(work.load(Encoder, "encoder"), work.load(Policy, "policy"))
        seeds = starts("rollouts", settings.seed, settings.rollouts.episodes)
        with closed_loop(settings.simulator, settings.threads) as loop:
            rollouts = loop.run(decider, seeds, "rollouts", settings.rollouts.noise, keep_latents=True)
        task, has_patches = decider.policy.config.tasks[0], decider.encoder.layout.has_patches
        episodes = [as_episode(number, each, task, has_patches) for number, each in enumerate(rollouts)]
    with replacing(stage.output("rollouts")) as draft:
        write_latents(draft, [episode.use for episode in episodes], episodes)
        work.record(draft)
