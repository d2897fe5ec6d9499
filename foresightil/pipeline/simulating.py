"""What the stages that keep simulated episodes have in common."""

from collections.abc import Callable

from foresightil.control.decider import Decider
from foresightil.evaluation.closed_loop import closed_loop
from foresightil.files import replacing
from foresightil.pipeline.model_stage import ModelStage
from foresightil.settings import RolloutSettings
from foresightil.sim import simulator_libraries
from foresightil.store.latents import write_latents
from foresightil.training.rollouts import roll_out


def keep_rollouts(work: ModelStage, wanted: RolloutSettings, decider: Callable[[], Decider]) -> None:
    """Without a simulator the list is empty, and no model is read, so that none counts as an influence."""
    stage, settings, episodes = work.stage, work.stage.settings, []
    if settings.simulator and wanted.episodes:
        stage.libraries = simulator_libraries(settings.simulator)
        with closed_loop(settings.simulator, stage.resources.simulators) as loop:
            episodes = roll_out(loop, decider(), stage.name, wanted, settings.seed)
    with replacing(stage.output(stage.name)) as draft:
        write_latents(draft, [episode.use for episode in episodes], episodes)
        work.record(draft)
