from dataclasses import replace

from foresightil.bundle.checkpoint import METRICS, RECORD
from foresightil.bundle.layout import CALIBRATION
from foresightil.bundle.parts import Calibration
from foresightil.control.decider import Decider
from foresightil.evaluation.closed_loop import closed_loop
from foresightil.files import read_json, write_json
from foresightil.models.benefit import Benefit
from foresightil.models.uncertainty import Uncertainty
from foresightil.models.world_model import WorldModel
from foresightil.pipeline.model_stage import ModelStage
from foresightil.pipeline.planning import planning_decider
from foresightil.pipeline.stage import Stage
from foresightil.sim import simulator_libraries
from foresightil.training.calibration import calibrate_in_closed_loop, calibrate_on_held_out
from foresightil.training.evidence import default_mode
from foresightil.training.splits import splits, unseen


def run(stage: Stage) -> None:
    work, settings = ModelStage(stage), stage.settings
    planning, benefit = planning_decider(work, outcome=True), work.load(Benefit, "benefit")

    def decider(folder: str = ".") -> Decider:
        assert planning.lookahead
        lookahead = replace(
            planning.lookahead,
            world_model=work.load(WorldModel, "world_model", folder),
            uncertainty=work.load(Uncertainty, "uncertainty", folder),
            benefit=benefit,
        )
        return replace(planning, lookahead=lookahead, signal=settings.gate.signal, accumulate=settings.gate.accumulate)

    # The episodes of the held-out checks that pick the mode, and of the read-out that gives the scores.
    judges = (read_json(stage.input(f"models/{name}") / RECORD) for name in ("world_model", "value", "uncertainty"))
    calibrated_on = [episode for record in judges for episode in record["validated_on"]]
    if settings.simulator:
        stage.libraries = simulator_libraries(settings.simulator)
        with closed_loop(settings.simulator, stage.resources.simulators) as loop:
            curve, metrics = calibrate_in_closed_loop(loop, decider(), settings.gate, settings.seed)
    else:
        data = work.trajectories("latents", views=1)
        parts = splits(data.episodes)
        deciders, own_goals = [(decider(split.folder), split) for split in parts], settings.goals == "per_episode"
        curve, metrics = calibrate_on_held_out(data, deciders, settings.gate.fraction, own_goals)
        calibrated_on += set(unseen(parts)) & {episode.id for episode in data.episodes if episode.role == "expert"}

    world_model_check, value_check = (
        read_json(stage.input(f"models/{name}") / METRICS) for name in ("world_model", "value")
    )
    mode, reason = default_mode(world_model_check, value_check, metrics)
    calibration = Calibration(
        thresholds=curve.thresholds,
        fraction=settings.gate.fraction,
        signal=settings.gate.signal,
        accumulate=settings.gate.accumulate,
        planner=settings.planner,
        simulator=settings.simulator,
        default_mode=mode,
        reason=reason,
    )
    with work.saving(metrics, validated_on=calibrated_on) as folder:
        write_json(folder / CALIBRATION, calibration.model_dump())
